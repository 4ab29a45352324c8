/* Examples drawn from a schema alone. */
#include "base/error.h"
#include "client/cli/selftest/selftest.h"

#define add(text, ...) text_append(text, EXAMPLE_TEXT_BYTES, __VA_ARGS__)
#define PICK(state, array) (array)[below(state, COUNT_OF(array))]

enum { USUAL_RANK = 4, MAX_GUESSES = 2000 };

static size_t below(uint64_t *state, size_t bound) {
    return (size_t)(example_random(state) * (double)bound);
}

/* `shared` is preferred, as operators often want one dtype for several inputs. */
static gpud_dtype draw_dtype(const gpud_dtype *dtypes, gpud_dtype shared, uint64_t *state) {
    size_t count = 0;
    for (; dtypes[count]; count++) {
        if (dtypes[count] == shared && below(state, 4))
            return shared;
    }
    return dtypes[below(state, count)];
}

/* Most axes repeat those of the input before, or the draws would hardly ever fit together. */
static void draw_inputs(const gpud_schema *schema, uint64_t *state, char *text) {
    static const char *const lengths[] = {"N", "N", "N+2", "1", "2", "3", "4", "8"};
    static const char *const values[] = {"", "", ":0..2", ":0..1"};
    const char *axes[GPUD_MAX_RANK] = {0};
    gpud_dtype dtype = 0;
    size_t count = schema->input_count - below(state, schema->optional_inputs + 1);
    for (const gpud_input_schema *rule = schema->inputs; count--; rule++) {
        size_t most = rule->max_rank < USUAL_RANK ? rule->max_rank : USUAL_RANK;
        size_t rank = rule->min_rank;
        rank += most > rank ? below(state, most - rank + 1) : 0;
        dtype = draw_dtype(rule->dtypes, dtype, state);
        add(text, "%s=%s[", rule->name, gpud_dtype_name(dtype));
        for (size_t axis = 0; axis < rank; axis++) {
            if (!axes[axis] || !below(state, 4))
                axes[axis] = axis < USUAL_RANK ? PICK(state, lengths) : "1";
            add(text, "%s%s", axis ? "," : "", axes[axis]);
        }
        add(text, "]%s ", PICK(state, values));
    }
}

static const char *draw_value(const gpud_attr_schema *attr, uint64_t *state) {
    static const char *const bools[] = {"false", "true"}, *const reals[] = {"0.5", "1", "2"};
    static const char *const integers[] = {"0", "1", "1", "2", "3", "5"};
    static const char *const lists[] = {"1", "3", "2,3", "5,4", "2,3,4"};
    size_t count = 0;
    switch (attr->type) {
    case GPUD_ATTR_BOOL:
        return PICK(state, bools);
    case GPUD_ATTR_INT:
        return PICK(state, integers);
    case GPUD_ATTR_FLOAT:
        return PICK(state, reals);
    case GPUD_ATTR_INTS:
        return PICK(state, lists);
    default:
        while (attr->choices[count])
            count++;
        return attr->choices[below(state, count)];
    }
}

static void draw_example(const gpud_schema *schema, uint64_t *state,
                         char text[EXAMPLE_TEXT_BYTES]) {
    *text = '\0';
    draw_inputs(schema, state, text);
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        const gpud_attr_schema *attr = &schema->attrs[i];
        if (attr->flags & GPUD_ATTR_REQUIRED || below(state, 2))
            add(text, "%s=%s ", attr->name, draw_value(attr, state));
    }
}

static gpud_status try_guess(struct subject *subject, const char *pattern) {
    static const size_t sizes[] = {0, BATCH_BYTES, USUAL_BYTES};
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < COUNT_OF(sizes); i++) {
        struct example example;
        struct call call = {0};
        bool is_read = example_read(&example, subject->schema, pattern, 0, sizes[i]);
        status = !is_read || !example_fill(&example, i) ? GPUD_INVALID
                 : subject->oracle[0] ? subject_run_oracle(subject, &example, &call)
                                      : subject_run(subject, subject->tested, &example, &call);
        call_free(&call);
        example_free(&example);
    }
    return status;
}

const char *const *selftest_guess(struct subject *subject) {
    static char texts[GPUD_MAX_EXAMPLES][EXAMPLE_TEXT_BYTES];
    static const char *patterns[GPUD_MAX_EXAMPLES + 1];
    uint64_t state = subject->seed;
    for (size_t count = 0, guesses = 0; count < GPUD_MAX_EXAMPLES && guesses < MAX_GUESSES;
         guesses++) {
        draw_example(subject->schema, &state, texts[count]);
        gpud_status status = try_guess(subject, texts[count]);
        if (status == GPUD_INVALID || status == GPUD_TOO_LARGE)
            continue;
        patterns[count] = texts[count];
        count++;
        if (status)
            break; /* The test proper reports it. */
    }
    return patterns;
}
