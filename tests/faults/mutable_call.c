#include "faults/mutable_call.h"

#include "base/machine.h"
#include "kernels/runtime/backend.h"

/* Draws tame data until the operator takes it. */
static void draw_version(struct mutable_call *subject, enum version version) {
    const struct drawn_call *call = &subject->call;
    struct backend cpu = cpu_with(machine_isa(), 1);
    struct error error;
    do {
        for (size_t i = 0; i < call->input_count; i++) {
            struct data_recipe data = {0};
            do {
                memcpy(&data, &(uint64_t){random_bits()}, offsetof(struct data_recipe, spoils));
            } while (!recipe_fill(&data, call, &subject->versions[version][i]));
        }
    } while (drawn_call_run(call, subject->versions[version], subject->want, &cpu, &error));
}

static bool works_on_zeros(const struct mutable_call *subject) {
    struct backend cpu = cpu_with(machine_isa(), 1);
    struct error error;
    return !drawn_call_run(&subject->call, subject->versions[ORIGINAL], subject->want, &cpu,
                           &error);
}

void mutable_call_make(size_t op, double most_elements, struct mutable_call *subject) {
    struct drawn_call *call = &subject->call;
    do {
        struct call_recipe recipe;
        recipe_find(op, most_elements / 8, most_elements, &recipe, call);
        for (enum version version = 0; version < VERSIONS; version++)
            tensors_like(call->inputs, call->input_count, subject->versions[version]);
        tensors_like(call->outputs, call->output_count, subject->want);
    } while (!drawn_call_is_tame(call) || !works_on_zeros(subject));
    draw_version(subject, ALTERED);
    draw_version(subject, ORIGINAL);
    for (size_t i = 0; i < call->input_count; i++)
        fill_with_hostile_values(&subject->versions[HOSTILE][i], random_bits());
}

static void copy_data(const gpud_tensor *to, const gpud_tensor *from) {
    memcpy(to->data, from->data, gpud_tensor_bytes(from));
}

void mutable_call_load(const struct mutable_call *subject, enum version version,
                       gpud_tensor *inputs) {
    for (size_t i = 0; i < subject->call.input_count; i++)
        copy_data(&inputs[i], &subject->versions[version][i]);
}

void mutable_call_rewrite(const struct mutable_call *subject, const gpud_tensor *inputs,
                          const gpud_tensor *outputs, uint64_t random) {
    static const uint8_t nonsense[] = {0x7f, 0xff, 0x80, 0x01};
    for (size_t i = 0; i < subject->call.input_count; i++, random /= VERSIONS)
        copy_data(&inputs[i], &subject->versions[random % VERSIONS][i]);
    for (size_t i = 0; i < subject->call.output_count; i++, random /= 8) {
        if (random % 8 < COUNT_OF(nonsense))
            memset(outputs[i].data, nonsense[random % 8], gpud_tensor_bytes(&outputs[i]));
    }
}

void mutable_call_check(const struct mutable_call *subject, const gpud_tensor *outputs) {
    struct error error;
    if (!drawn_call_agrees(&subject->call, subject->versions[ORIGINAL], outputs, subject->want,
                           &error)) {
        drawn_call_print(&subject->call);
        fail_msg("%s", error.message);
    }
}
