/* Writes gpud/_operator_stubs.pyi, the built-in operators' signatures, during the build. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "kernels/runtime/registry.h"

static const char header[] = "# The build writes this from the operators' schemas.\n"
                             "from collections.abc import Sequence\n"
                             "from typing import Literal\n\n"
                             "from numpy.typing import DTypeLike\n\n"
                             "from ._types import Array, Input, Out, Place\n";

/* A parameter that is named like one of Python's keywords gets an underscore. */
static void print_parameter(const char *name) {
    static const char keywords[] =
        " and as assert async await break class continue def del elif else except finally for from"
        " global if import in is lambda nonlocal not or pass raise return try while with yield ";
    char word[80];
    snprintf(word, sizeof word, " %s ", name);
    printf("    %s%s: ", name, strstr(keywords, word) ? "_" : "");
}

static void print_type(const gpud_attr_schema *attr) {
    static const char *const types[] = {
        [GPUD_ATTR_BOOL] = "bool",   [GPUD_ATTR_INT] = "int",
        [GPUD_ATTR_FLOAT] = "float", [GPUD_ATTR_CHOICE] = "DTypeLike",
        [GPUD_ATTR_TEXT] = "str",    [GPUD_ATTR_INTS] = "int | Sequence[int] | Array"};
    if (attr->type != GPUD_ATTR_CHOICE || strcmp(attr->name, "dtype") == 0) {
        printf("%s", types[attr->type]);
        return;
    }
    for (size_t i = 0; attr->choices[i]; i++)
        printf("%s\"%s\"", i ? ", " : "Literal[", attr->choices[i]);
    printf("]");
}

static void print_default(const gpud_attr_schema *attr) {
    printf(" | None = ");
    if (attr->type == GPUD_ATTR_BOOL)
        printf("%s", attr->default_int ? "True" : "False");
    else if (attr->type == GPUD_ATTR_INT)
        printf("%" PRId64, attr->default_int);
    else if (attr->type == GPUD_ATTR_FLOAT && isfinite(attr->default_float))
        printf("%.15g", attr->default_float);
    else if (attr->type == GPUD_ATTR_CHOICE)
        printf("\"%s\"", attr->choices[0]);
    else
        printf("%s", attr->type == GPUD_ATTR_INTS ? "None" : "...");
}

static void print_stub(const gpud_schema *schema) {
    printf("\ndef %s(\n", schema->name);
    for (uint32_t i = 0; i < schema->input_count; i++) {
        print_parameter(schema->inputs[i].name);
        bool is_optional = i >= schema->input_count - schema->optional_inputs;
        printf("Input%s,\n", is_optional ? " | None = None" : "");
    }
    printf("    *,\n");
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        print_parameter(schema->attrs[i].name);
        print_type(&schema->attrs[i]);
        if (!(schema->attrs[i].flags & GPUD_ATTR_REQUIRED))
            print_default(&schema->attrs[i]);
        printf(",\n");
    }
    printf("    out: Out = None,\n    on: Place = None,\n    timeout: float | None = None,\n) -> ");
    if (schema->optional_outputs) {
        printf("Array | tuple[Array, ...]:\n    r\"\"\"%s\"\"\"\n", schema->summary);
        return;
    }
    bool is_tuple = schema->output_count > 1;
    for (uint32_t i = 0; i < schema->output_count; i++)
        printf("%sArray", i ? ", " : is_tuple ? "tuple[" : "");
    printf("%s:\n    r\"\"\"%s\"\"\"\n", is_tuple ? "]" : "", schema->summary);
}

int main(int count, char **arguments) {
    if (count != 2 || !freopen(arguments[1], "w", stdout)) {
        fprintf(stderr, "Usage: write-stubs FILE, which must be writable\n");
        return 1;
    }
    printf("%s", header);
    for (const gpud_op *const *op = builtin_pack.ops; *op; op++)
        print_stub((*op)->schema);
    return fclose(stdout) != 0;
}
