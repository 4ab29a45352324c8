/* The ops command: the operators' schemas, for people. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/commands.h"
#include "client/cli/packs.h"

static void print_heading(const gpud_schema *schema) {
    uint32_t required = schema->input_count - schema->optional_inputs;
    printf("%s(", schema->name);
    for (uint32_t i = 0; i < schema->input_count; i++)
        printf("%s%s%s%s", i < required ? "" : "[", i ? ", " : "", schema->inputs[i].name,
               i < required ? "" : "]");
    printf(") ->");
    for (uint32_t i = 0; i < schema->output_count; i++)
        printf("%s %s", i ? "," : "", schema->outputs[i]);
    printf("\n%s\n", schema->summary);
}

static void print_input(const gpud_input_schema *input) {
    printf("  %s: ", input->name);
    for (const gpud_dtype *dtype = input->dtypes; *dtype; dtype++)
        printf("%s%s", gpud_dtype_name(*dtype), dtype[1] ? " | " : "; ");
    if (input->min_rank == input->max_rank)
        printf("rank %u\n", input->min_rank);
    else if (input->max_rank < GPUD_MAX_RANK)
        printf("rank %u to %u\n", input->min_rank, input->max_rank);
    else if (input->min_rank > 0)
        printf("rank %u or more\n", input->min_rank);
    else
        printf("any rank\n");
}

static void print_type(const gpud_attr_schema *attr) {
    if (attr->type == GPUD_ATTR_BOOL)
        printf("true | false");
    else if (attr->type == GPUD_ATTR_INT)
        printf("an integer");
    else if (attr->type == GPUD_ATTR_FLOAT)
        printf("a number%s", attr->flags & GPUD_ATTR_NONFINITE ? ", nan, inf or -inf" : "");
    else if (attr->type == GPUD_ATTR_INTS)
        printf("integers separated by commas");
    else if (attr->type == GPUD_ATTR_TEXT)
        printf("text");
    for (size_t i = 0; attr->type == GPUD_ATTR_CHOICE && attr->choices[i]; i++)
        printf("%s%s", i ? " | " : "", attr->choices[i]);
}

static void print_default(const gpud_attr_schema *attr) {
    if (attr->flags & GPUD_ATTR_REQUIRED)
        printf(" (required)");
    else if (attr->type == GPUD_ATTR_BOOL)
        printf(" (default: %s)", attr->default_int ? "true" : "false");
    else if (attr->type == GPUD_ATTR_INT)
        printf(" (default: %" PRId64 ")", attr->default_int);
    else if (attr->type == GPUD_ATTR_FLOAT)
        printf(" (default: %.15g)", attr->default_float);
    else if (attr->type == GPUD_ATTR_CHOICE)
        printf(" (default: %s)", attr->choices[0]);
}

static void print_schema(const gpud_schema *schema) {
    print_heading(schema);
    if (schema->flags & GPUD_OP_VARIES)
        printf("Results may differ in their last bits from one run to the next.\n");
    if (schema->input_count)
        printf("\nInputs:\n");
    for (uint32_t i = 0; i < schema->input_count; i++)
        print_input(&schema->inputs[i]);
    if (schema->attr_count)
        printf("\nAttributes:\n");
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        printf("  %s: ", schema->attrs[i].name);
        print_type(&schema->attrs[i]);
        print_default(&schema->attrs[i]);
        printf("\n      %s\n", schema->attrs[i].summary);
    }
}

/* Only a listed name is looked up, because the search for any other would wait for a daemon. */
static enum outcome describe_one(gpud_client *client, gpud_place place, char **names,
                                 const char *op) {
    const char *plain = strncmp(op, "gpud.", strlen("gpud.")) == 0 ? op + strlen("gpud.") : op;
    char **name = names;
    while (*name && strcmp(*name, op) != 0 && strcmp(*name, plain) != 0)
        name++;
    if (!*name)
        return refuse_unknown("operator", op, (const char *const *)names, "see gpudctl ops");
    const gpud_schema *schema;
    enum outcome outcome = outcome_of(gpud_describe(client, place, op, &schema));
    if (!outcome)
        print_schema(schema);
    return outcome;
}

static enum outcome list_all(gpud_client *client, gpud_place place, char **names) {
    size_t width = 0;
    for (char **name = names; *name; name++)
        width = strlen(*name) > width ? strlen(*name) : width;
    for (char **name = names; *name; name++) {
        const gpud_schema *schema;
        enum outcome outcome = outcome_of(gpud_describe(client, place, *name, &schema));
        if (outcome)
            return outcome;
        printf("%-*s  %s\n", (int)width, *name, schema->summary);
    }
    return DONE;
}

static void warn(const char *problem, gpud_place place, void *unused) {
    (void)unused;
    say("%s%s", place == GPUD_ON_DAEMON ? "in the daemon, " : "", problem);
}

enum outcome command_ops(gpud_client *client, const struct arguments *arguments) {
    /* A socket on the command line is meant to be asked, whatever GPUD_ON says. */
    gpud_place place = arguments->socket ? GPUD_ON_AUTO : GPUD_ON_DEFAULT;
    char **names;
    enum outcome outcome = outcome_of(gpud_list_ops(client, place, &names));
    if (outcome)
        return outcome;
    outcome = arguments->words.count ? describe_one(client, place, names, arguments->words.items[0])
                                     : list_all(client, place, names);
    gpud_free(names);
    const char *setting = arguments->socket ? NULL : getenv("GPUD_ON");
    if (outcome || !arguments->words.count)
        packs_visit_problems(client, !setting || strcmp(setting, "local") != 0, warn, NULL);
    return outcome;
}
