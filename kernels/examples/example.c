/* Reads an example's text. */
#include "kernels/examples/example.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/common/tensor.h"

#define LARGEST 0x1p48 /* Of a number with N in it, and of the inputs' bytes. */

#define refuse(example, ...) \
    (snprintf((example)->problem, sizeof(example)->problem, __VA_ARGS__), false)

static size_t count_alternatives(const char *brace) {
    size_t count = 1;
    for (; *brace && *brace != '}'; brace++)
        count += *brace == '|';
    return count;
}

size_t example_forms(const char *pattern) {
    size_t most = 1;
    for (const char *brace = pattern; (brace = strchr(brace, '{')); brace++) {
        size_t count = count_alternatives(brace);
        most = count > most ? count : most;
    }
    return most;
}

static bool choose_alternatives(struct example *example, const char *from, size_t form, char *to) {
    if (strlen(from) >= EXAMPLE_TEXT_BYTES)
        return refuse(example, "it has %d characters or more", EXAMPLE_TEXT_BYTES);
    while (*from) {
        if (*from != '{') {
            *to++ = *from++;
            continue;
        }
        const char *end = from + 1 + strcspn(from + 1, "{}"), *chosen = from + 1;
        if (*end != '}')
            return refuse(example, "the { of \"%.40s\" is not closed", from);
        for (size_t skipped = form % count_alternatives(from); skipped > 0; skipped--)
            chosen += strcspn(chosen, "|") + 1;
        to = mempcpy(to, chosen, strcspn(chosen, "|}"));
        from = end + 1;
    }
    *to = '\0';
    return true;
}

/* Reads a term such as N, 2NN or N+3, and returns what follows it; NULL if there is none. */
static const char *read_term(const char *text, int64_t n, double *value) {
    const char *letters = text + strspn(text, "0123456789");
    const char *end = letters + strspn(letters, "N");
    if (end == letters || isalnum((unsigned char)*end))
        return NULL;
    *value = (letters == text ? 1 : strtod(text, NULL)) * pow((double)n, (double)(end - letters));
    if (*end != '+' || !isdigit((unsigned char)end[1]))
        return end;
    char *rest;
    *value += (double)strtoull(end + 1, &rest, 10);
    return rest;
}

static bool substitute(struct example *example, const char *from) {
    size_t length = 0;
    for (const char *start = from; *from;) {
        if (length + 24 > sizeof example->text)
            return refuse(example, "it is too long once N is filled in");
        double value;
        bool is_in_word = from > start && isalnum((unsigned char)from[-1]);
        const char *end = is_in_word ? NULL : read_term(from, example->n, &value);
        if (end && value > LARGEST)
            return refuse(example, "%.*s is too large", (int)(end - from), from);
        if (end)
            length += (size_t)snprintf(example->text + length, 24, "%" PRId64, (int64_t)value);
        else
            example->text[length++] = *from;
        from = end ? end : from + 1;
    }
    example->text[length] = '\0';
    return true;
}

static bool read_input(struct example *example, const gpud_input_schema *rule, size_t index,
                       char *value) {
    gpud_tensor *tensor = &example->inputs[index];
    char *axes = value;
    const char *dtype = strsep(&axes, "[");
    for (const gpud_dtype *known = rule->dtypes; *known; known++) {
        if (strcmp(dtype, dtype_name(*known)) == 0)
            tensor->dtype = *known;
    }
    if (!tensor->dtype || !axes)
        return refuse(example, "%s is \"%.40s\"; it must be one of its dtypes, and then [AXES]",
                      rule->name, dtype);
    double bytes = (double)gpud_dtype_bytes(tensor->dtype);
    for (tensor->rank = 0; *axes != ']'; tensor->rank++) {
        if (tensor->rank == GPUD_MAX_RANK || (tensor->rank && *axes++ != ',') ||
            !isdigit((unsigned char)*axes))
            return refuse(example, "the axes of %s must be such as [3,N,2N+1]", rule->name);
        tensor->shape[tensor->rank] = strtoll(axes, &axes, 10);
        bytes *= fmax(1, (double)tensor->shape[tensor->rank]);
    }
    if (bytes > LARGEST)
        return refuse(example, "%s is too large", rule->name);
    if (axes[1] && axes[1] != ':')
        return refuse(example, "only :VALUES may follow the axes of %s", rule->name);
    example->ranges[index] = axes[1] ? axes + 2 : NULL;
    example->bytes += gpud_tensor_bytes(tensor);
    example->input_count = index < example->input_count ? example->input_count : index + 1;
    return true;
}

static bool read_tolerance(struct example *example, const char *word) {
    struct tolerance *tolerance = &example->tolerance;
    double *member = strncmp(word, "~abs=", 5) == 0   ? &tolerance->abs
                     : strncmp(word, "~rel=", 5) == 0 ? &tolerance->rel
                     : strncmp(word, "~l2=", 4) == 0  ? &tolerance->l2
                                                      : NULL;
    tolerance->is_given = true;
    if (member && parse_real(strchr(word, '=') + 1, member) && isfinite(*member) && *member >= 0)
        return true;
    return refuse(example, "\"%.40s\" must be ~abs=, ~rel= or ~l2= and a number from 0", word);
}

static bool read_word(struct example *example, const gpud_schema *schema, char *word) {
    if (*word == '~')
        return read_tolerance(example, word);
    size_t length = strcspn(word, "=");
    if (!word[length])
        return refuse(example, "\"%.40s\" must be NAME=VALUE", word);
    for (size_t i = 0; i < schema->input_count; i++) {
        const char *name = schema->inputs[i].name;
        if (strlen(name) != length || strncmp(word, name, length) != 0)
            continue;
        return example->inputs[i].dtype
                   ? refuse(example, "%s is given twice", name)
                   : read_input(example, &schema->inputs[i], i, word + length + 1);
    }
    if (example->attrs.count == GPUD_MAX_ATTRS)
        return refuse(example, "it has more than %d attributes", GPUD_MAX_ATTRS);
    return attrs_add(&example->attrs, schema, word);
}

bool example_read_at(struct example *example, const gpud_schema *schema, const char *pattern,
                     size_t form, int64_t n) {
    *example = (struct example){.n = n};
    if (!choose_alternatives(example, pattern, form, example->words) ||
        !substitute(example, example->words))
        return false;
    memcpy(example->words, example->text, sizeof example->words);
    for (char *rest = example->words, *word; (word = strsep(&rest, " "));) {
        if (*word && !read_word(example, schema, word))
            return false;
    }
    for (size_t i = 0; i < example->input_count; i++) {
        if (!example->inputs[i].dtype)
            return refuse(example, "%s is left out, but a later input is not",
                          schema->inputs[i].name);
    }
    return true;
}

bool example_read(struct example *example, const gpud_schema *schema, const char *pattern,
                  size_t form, size_t bytes) {
    if (!example_read_at(example, schema, pattern, form, 1))
        return false;
    size_t least = example->bytes;
    int64_t n = 1;
    for (int64_t step = INT64_C(1) << 36; step > 0; step /= 2) {
        if (example_read_at(example, schema, pattern, form, n + step) && example->bytes <= bytes &&
            example->bytes > least)
            n += step;
    }
    return example_read_at(example, schema, pattern, form, n);
}
