#include "faults/specimen.h"

#include "base/machine.h"
#include "kernels/runtime/backend.h"

/* Draws tame data until the operator takes it. */
static void draw_version(struct specimen *specimen, enum version version) {
    const struct drawn_call *call = &specimen->call;
    struct backend cpu = cpu_with(machine_isa(), 1);
    struct error error;
    do {
        for (size_t i = 0; i < call->input_count; i++) {
            struct data_recipe data = {0};
            do {
                memcpy(&data, &(uint64_t){random_bits()}, offsetof(struct data_recipe, spoils));
            } while (!recipe_fill(&data, call, &specimen->versions[version][i]));
        }
    } while (drawn_call_run(call, specimen->versions[version], specimen->want, &cpu, &error));
}

static bool works_on_zeros(const struct specimen *specimen) {
    struct backend cpu = cpu_with(machine_isa(), 1);
    struct error error;
    return !drawn_call_run(&specimen->call, specimen->versions[HONEST], specimen->want, &cpu,
                           &error);
}

void specimen_make(size_t op, double most_elements, struct specimen *specimen) {
    struct drawn_call *call = &specimen->call;
    do {
        struct recipe recipe;
        recipe_find(op, most_elements / 8, most_elements, &recipe, call);
        for (enum version version = 0; version < VERSIONS; version++)
            tensors_like(call->inputs, call->input_count, specimen->versions[version]);
        tensors_like(call->outputs, call->entry->schema.output_count, specimen->want);
    } while (!drawn_call_is_tame(call) || !works_on_zeros(specimen));
    draw_version(specimen, ALTERED);
    draw_version(specimen, HONEST);
    for (size_t i = 0; i < call->input_count; i++)
        fill_with_hostile_values(&specimen->versions[HOSTILE][i], random_bits());
}

static void copy_data(const gpud_tensor *to, const gpud_tensor *from) {
    memcpy(to->data, from->data, gpud_tensor_bytes(from));
}

void specimen_load(const struct specimen *specimen, enum version version, gpud_tensor *inputs) {
    for (size_t i = 0; i < specimen->call.input_count; i++)
        copy_data(&inputs[i], &specimen->versions[version][i]);
}

void specimen_scribble(const struct specimen *specimen, const gpud_tensor *inputs,
                       const gpud_tensor *outputs, uint64_t random) {
    static const uint8_t nonsense[] = {0x7f, 0xff, 0x80, 0x01};
    for (size_t i = 0; i < specimen->call.input_count; i++, random /= VERSIONS)
        copy_data(&inputs[i], &specimen->versions[random % VERSIONS][i]);
    for (size_t i = 0; i < specimen->call.entry->schema.output_count; i++, random /= 8) {
        if (random % 8 < COUNT_OF(nonsense))
            memset(outputs[i].data, nonsense[random % 8], gpud_tensor_bytes(&outputs[i]));
    }
}

void specimen_check(const struct specimen *specimen, const gpud_tensor *outputs) {
    struct error error;
    if (!drawn_call_agrees(&specimen->call, specimen->versions[HONEST], outputs, specimen->want,
                           &error)) {
        drawn_call_print(&specimen->call);
        fail_msg("%s", error.message);
    }
}
