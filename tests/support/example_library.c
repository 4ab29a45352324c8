/* Gives support/examples.py the operators' examples and cost estimates, through ctypes. */
#include "kernels/examples/example.h"
#include "kernels/runtime/cpu_speed.h"
#include "kernels/runtime/program.h"

#pragma GCC visibility push(default)
const char *example_text(const char *op, size_t index, size_t form, size_t bytes);
const char *example_text_at(const char *op, size_t index, size_t form, int64_t n);
bool example_write(const char *op, const char *text, uint64_t seed, void *const *inputs);
double example_nanoseconds(const char *op, const char *text);
#pragma GCC visibility pop

static struct example example;

/* NULL if there is no such example, or it has no such form. */
static const char *pattern_of(const gpud_schema *schema, size_t index, size_t form) {
    for (size_t i = 0; schema->examples && schema->examples[i]; i++) {
        if (i == index && form < example_forms(schema->examples[i]))
            return schema->examples[i];
    }
    return NULL;
}

/* One form of an example at a size, valid until the next call; NULL if there is no such form. */
const char *example_text(const char *op, size_t index, size_t form, size_t bytes) {
    const gpud_schema *schema = &registry_find(op)->schema;
    const char *pattern = pattern_of(schema, index, form);
    return pattern && example_read(&example, schema, pattern, form, bytes) ? example.text : NULL;
}

/* Likewise, for a value of N. */
const char *example_text_at(const char *op, size_t index, size_t form, int64_t n) {
    const gpud_schema *schema = &registry_find(op)->schema;
    const char *pattern = pattern_of(schema, index, form);
    return pattern && example_read_at(&example, schema, pattern, form, n) ? example.text : NULL;
}

/* `inputs` has the memory of each input, in the schema's order. */
bool example_write(const char *op, const char *text, uint64_t seed, void *const *inputs) {
    if (!example_read_at(&example, &registry_find(op)->schema, text, 0, 1))
        return false;
    for (size_t i = 0; i < example.input_count; i++)
        example.inputs[i].data = inputs[i];
    return example_fill(&example, seed);
}

/* The time that gpud expects the call to take on one thread; negative if the call is invalid. */
double example_nanoseconds(const char *op, const char *text) {
    const struct op_entry *entry = registry_find(op);
    struct program program;
    struct error error;
    uint32_t values[GPUD_MAX_OPERANDS];
    program_init(&program);
    bool is_valid = example_read_at(&example, &entry->schema, text, 0, 1);
    for (size_t i = 0; is_valid && i < example.input_count; i++)
        is_valid = !program_add_input(&program, &example.inputs[i], &values[i], &error);
    struct step_arguments arguments = {values, example.input_count, example.attrs.items,
                                       example.attrs.count, entry->schema.output_count};
    is_valid = is_valid && !program_add_step(&program, entry, &arguments, &error);
    double nanoseconds = is_valid ? program_cost(&program) * cpu_cost_scale() : -1;
    program_release(&program);
    return nanoseconds;
}
