/* Lets an operator take dtypes that it has no code for. Such inputs are converted into scratch
 * memory, the operator's code runs on those copies, and its outputs are converted back. That costs
 * memory and a pass over each, so it is for the dtypes that are seldom used. */
#ifndef GPUD_COMMON_CONVERT_H
#define GPUD_COMMON_CONVERT_H

#include <gpud/pack.h>
#include <stdbool.h>

/* The dtype that the operator's code takes in place of an input's or an output's, or `dtype`
 * itself. conversions.h lists the pairs that are possible. */
typedef gpud_dtype dtype_choice(gpud_dtype dtype);

/* If no input needs converting, this is just run(call). */
gpud_status run_converted(gpud_call *call, gpud_callback *run, dtype_choice *choose,
                          uint32_t output_count, bool on_gpu);

/* Defines converted_NAME_reference, converted_NAME_cpu and converted_NAME_gpu, which call
 * NAME_reference, NAME_cpu and NAME_gpu through run_converted(). */
#define CONVERTED_CALLBACKS(name, choose, output_count)               \
    CONVERTED_CALLBACK(name##_reference, choose, output_count, false) \
    CONVERTED_CALLBACK(name##_cpu, choose, output_count, false)       \
    CONVERTED_CALLBACK(name##_gpu, choose, output_count, true)
#define CONVERTED_CALLBACK(run, choose, output_count, on_gpu)          \
    static gpud_status converted_##run(gpud_call *call) {              \
        return run_converted(call, run, choose, output_count, on_gpu); \
    }

#endif
