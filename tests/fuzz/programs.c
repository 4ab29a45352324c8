/* Any text as the fused operator's program, on inputs of any dtypes and small shapes. It must be
 * refused with a message, or else run within its tensors and give the same bits on more threads. */
#include <stdlib.h>

#include "ops/fused_programs.h"

#include "base/machine.h"
#include "fuzz.h"
#include "kernels/runtime/backend.h"

enum { SEEDS = 300, MOST_COST = 1000000, MOST_BYTES = 1 << 20 };

/* The text follows this. */
struct header {
    uint8_t isa, input_count;
    struct {
        uint8_t dtype, rank, shape[DRAWN_RANK];
    } inputs[DRAWN_INPUTS];
};

static bool make_inputs(const struct header *header, struct program *program, uint32_t *values) {
    for (int i = 0; i < header->input_count % (DRAWN_INPUTS + 1); i++) {
        gpud_tensor x = {NULL, drawn_dtypes[header->inputs[i].dtype % COUNT_OF(drawn_dtypes)],
                         header->inputs[i].rank % (DRAWN_RANK + 1)};
        for (uint32_t k = 0; k < x.rank; k++)
            x.shape[k] = header->inputs[i].shape[k];
        if (gpud_tensor_bytes(&x) > MOST_BYTES / 16)
            return false;
        x = tensor_new(x.dtype, x.rank, x.shape);
        draw_data(&(struct drawn_program){.has_special_values = i % 2}, &x);
        fuzz_require(program_add_input(program, &x, &values[i], &(struct error){0}) == GPUD_OK);
    }
    return true;
}

/* Returns how many outputs there are, or 0 if the program is refused or too large to run. */
static uint32_t run(const struct header *header, const char *text, struct backend cpu,
                    gpud_tensor *outputs) {
    struct program program;
    struct error error = {0};
    uint32_t values[DRAWN_INPUTS], count = 0;
    gpud_attr attr = {"program", GPUD_ATTR_TEXT, .value.text = text};
    const struct op_entry *entry = registry_find("fused");
    struct step_arguments arguments = {values, header->input_count % (DRAWN_INPUTS + 1), &attr, 1,
                                       entry->schema.output_count};
    random_seed(1);
    program_init(&program);
    bool runs = make_inputs(header, &program, values);
    if (runs && program_add_step(&program, entry, &arguments, &error)) {
        fuzz_require(error.message[0]);
        runs = false;
    }
    runs = runs && program_cost(&program) <= MOST_COST;
    for (uint32_t i = (uint32_t)arguments.input_count; runs && i < program.value_count; i++) {
        struct value *value = program.values[i];
        if (!(runs = value->bytes <= MOST_BYTES))
            break;
        outputs[count] = tensor_new(value->tensor.dtype, value->tensor.rank, value->tensor.shape);
        value->tensor.data = memset(outputs[count++].data, (int)cpu.threads, value->bytes);
        value->role = VALUE_OUTPUT;
    }
    if (runs && program_execute(&program, &cpu, NULL, NULL, &error))
        fuzz_abort("a checked program failed: %s", error.message);
    program_release(&program);
    return runs ? count : 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct header header;
    if (size < sizeof header)
        return 0;
    memcpy(&header, data, sizeof header);
    char *text = strndup((const char *)data + sizeof header, size - sizeof header);
    fuzz_require(text);
    gpud_isa isa = header.isa % (machine_isa() + 1);
    gpud_tensor first[CASE_OPERANDS], second[CASE_OPERANDS];
    uint32_t count = run(&header, text, cpu_with(isa, 1), first);
    fuzz_require(!count || run(&header, text, cpu_with(isa, 3), second) == count);
    for (uint32_t i = 0; i < count; i++)
        fuzz_require(memcmp(first[i].data, second[i].data, gpud_tensor_bytes(&first[i])) == 0);
    free(text);
    tensors_free();
    return 0;
}

void fuzz_make_seeds(void) {
    static struct drawn_program drawn;
    static struct {
        struct header header;
        char text[sizeof drawn.text];
    } seed;
    random_seed(1);
    for (int i = 0; i < SEEDS; i++) {
        draw_any_program(&drawn, i % 2 ? 50 : 250);
        seed.header = (struct header){(uint8_t)(i / 2), (uint8_t)drawn.input_count};
        for (int k = 0; k < drawn.input_count; k++) {
            const gpud_tensor *x = &drawn.test.inputs[k];
            while (drawn_dtypes[seed.header.inputs[k].dtype] != x->dtype)
                seed.header.inputs[k].dtype++;
            seed.header.inputs[k].rank = (uint8_t)x->rank;
            for (uint32_t axis = 0; axis < x->rank; axis++)
                seed.header.inputs[k].shape[axis] = (uint8_t)x->shape[axis];
        }
        memcpy(seed.text, drawn.text, sizeof seed.text);
        fuzz_add_seed(&seed, sizeof seed.header + strlen(seed.text));
        tensors_free();
    }
}
