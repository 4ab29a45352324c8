/* Runs a program on the CPU, which works on the inputs and outputs where they are. */
#include "kernels/runtime/call.h"

static gpud_status make_resident(const struct program *program, struct value *value,
                                 struct backend *cpu, struct error *error) {
    if (value->resident)
        return GPUD_OK;
    if (value->bytes == 0)
        value->resident = program_nowhere;
    else if (value->role == VALUE_TEMPORARY)
        value->resident =
            run_alloc(program, NULL, cpu, RESOURCE_DEVICE_MEMORY, value->bytes, error);
    else
        value->resident = value->tensor.data;
    return value->resident ? GPUD_OK : error->status;
}

static void evict(struct value *value, struct backend *cpu) {
    if (value->resident && value->bytes && value->role == VALUE_TEMPORARY)
        cpu->release(cpu, value->resident);
    value->resident = NULL;
}

static gpud_status place_and_run(struct program *program, const struct step *step,
                                 struct backend *cpu, struct error *error) {
    for (uint32_t i = 0; i < step->input_count; i++) {
        if (make_resident(program, program->values[step->inputs[i]], cpu, error))
            return error->status;
    }
    for (uint32_t i = 0; i < step->output_count; i++) {
        if (make_resident(program, program->values[step->first_output + i], cpu, error))
            return error->status;
    }
    return step_run(program, step, cpu, error);
}

gpud_status program_execute(struct program *program, struct backend *cpu, stop_check *stop,
                            void *context, struct error *error) {
    if (program_check_code(program, cpu, error))
        return error->status;
    program->stop = stop;
    program->stop_context = context;
    gpud_status status = GPUD_OK;
    for (uint32_t s = 0; s < program->step_count && !status; s++) {
        status = stop ? stop(context, error) : GPUD_OK;
        if (!status)
            status = place_and_run(program, program->steps[s], cpu, error);
        for (uint32_t i = 0; i < program->value_count; i++) {
            if (program->values[i]->last_step == s)
                evict(program->values[i], cpu);
        }
    }
    for (uint32_t i = 0; i < program->value_count; i++)
        evict(program->values[i], cpu);
    return status;
}
