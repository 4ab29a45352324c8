/* Converts a call's tensors on its own device, before and after the operator's code runs. */
#include "kernels/common/convert.h"

#include "kernels/common/bfloat16.h"
#include "kernels/common/conversions.h"
#include "kernels/common/launch.h"
#include "kernels/common/simd/half.h"

enum {
    BLOCK_ELEMENTS = 64, /* Compilers vectorise a loop whose length they know. */
    GRAIN_ELEMENTS = 1 << 17,
    THREAD_ELEMENTS = 4
};

static inline uint16_t half_from_float(float value) {
    return half_from_double(value);
}

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-signed-char-misuse): the arguments are types, and
 * an int8_t is a number. */
#define DEFINE_TASK(from_dtype, From, to_dtype, To, result)                                      \
    static inline void run_##from_dtype##_##to_dtype(const From *restrict from, To *restrict to, \
                                                     int64_t count) {                            \
        for (int64_t i = 0; i < count; i++) {                                                    \
            From x = from[i];                                                                    \
            to[i] = (To)(result);                                                                \
        }                                                                                        \
    }                                                                                            \
    static void task_##from_dtype##_##to_dtype(void *context, int64_t at, int64_t end,           \
                                               uint32_t thread) {                                \
        (void)thread;                                                                            \
        const From *from = ((const struct conversion *)context)->from;                           \
        To *to = ((const struct conversion *)context)->to;                                       \
        for (; end - at >= BLOCK_ELEMENTS; at += BLOCK_ELEMENTS)                                 \
            run_##from_dtype##_##to_dtype(from + at, to + at, BLOCK_ELEMENTS);                   \
        run_##from_dtype##_##to_dtype(from + at, to + at, end - at);                             \
    }
CONVERSIONS(DEFINE_TASK)
/* NOLINTEND(bugprone-macro-parentheses,bugprone-signed-char-misuse) */

#define ENTRY(from, From, to, To, result) {from, to, task_##from##_##to},
static const struct {
    gpud_dtype from, to;
    gpud_task *task;
} tasks[] = {CONVERSIONS(ENTRY)};

static gpud_task *find_task(gpud_dtype from, gpud_dtype to) {
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        if (tasks[i].from == from && tasks[i].to == to)
            return tasks[i].task;
    }
    return NULL;
}

static void convert(gpud_call *call, const gpud_tensor *from, const gpud_tensor *to, bool on_gpu) {
    if (from->dtype == to->dtype)
        return;
    struct conversion job = {from->data, to->data, gpud_tensor_elements(from), from->dtype,
                             to->dtype};
    gpud_task *task = find_task(from->dtype, to->dtype);
    if (on_gpu)
        LAUNCH(call, "convert_elements",
               blocks_for(job.count, CONVERSION_THREADS * THREAD_ELEMENTS), CONVERSION_THREADS,
               job);
    else
        call->host->parallel(call, job.count, GRAIN_ELEMENTS, task, &job);
}

static bool any_differs(const gpud_tensor *tensors, uint32_t count, dtype_choice *choose) {
    for (uint32_t i = 0; i < count; i++) {
        if (choose(tensors[i].dtype) != tensors[i].dtype)
            return true;
    }
    return false;
}

/* Gives each tensor of another dtype scratch memory. Returns false if that runs out. */
static bool make_copies(gpud_call *call, const gpud_tensor *tensors, uint32_t count,
                        dtype_choice *choose, gpud_tensor *copies) {
    for (uint32_t i = 0; i < count; i++) {
        copies[i] = tensors[i];
        copies[i].dtype = choose(tensors[i].dtype);
        if (copies[i].dtype != tensors[i].dtype &&
            !(copies[i].data = call->host->scratch(call, gpud_tensor_bytes(&copies[i]))))
            return false;
    }
    return true;
}

gpud_status run_converted(gpud_call *call, gpud_callback *run, dtype_choice *choose,
                          uint32_t output_count, bool on_gpu) {
    const gpud_tensor *inputs = call->inputs;
    gpud_tensor *outputs = call->outputs;
    if (!any_differs(inputs, call->input_count, choose))
        return run(call);

    gpud_tensor input_copies[GPUD_MAX_OPERANDS], output_copies[GPUD_MAX_OPERANDS];
    if (!make_copies(call, inputs, call->input_count, choose, input_copies) ||
        !make_copies(call, outputs, output_count, choose, output_copies))
        return GPUD_NO_MEMORY;
    for (uint32_t i = 0; i < call->input_count; i++)
        convert(call, &inputs[i], &input_copies[i], on_gpu);

    /* The host knows a call by its address, so this one is changed rather than copied. */
    call->inputs = input_copies;
    call->outputs = output_copies;
    gpud_status status = run(call);
    call->inputs = inputs;
    call->outputs = outputs;

    for (uint32_t i = 0; !status && i < output_count; i++)
        convert(call, &output_copies[i], &outputs[i], on_gpu);
    return status;
}
