/* What an op.c needs to describe an operator and to check its arguments.
 * docs/contributing/new-operator.md shows it in use. */
#ifndef GPUD_COMMON_OPERATOR_H
#define GPUD_COMMON_OPERATOR_H

#include <gpud/pack.h>

#include "kernels/common/cost.h"
#include "kernels/common/dispatch.h"
#include "kernels/common/tensor.h"

/* SCHEMA(gelu, ...) takes the members of a gpud_schema, and OPERATOR(gelu, ...) after it those of a
 * gpud_op. Together they define the gelu_op that operators.def refers to. */
#define SCHEMA(id, ...) \
    static const gpud_schema id##_schema = {.size = sizeof(gpud_schema), .name = #id, __VA_ARGS__}
#define OPERATOR(id, ...) \
    const gpud_op id##_op = {.size = sizeof(gpud_op), .schema = &id##_schema, __VA_ARGS__}

/* Members of a SCHEMA, with their counts. An operator that shares an array with a larger one takes
 * the entries before the index `end`. */
#define INPUTS_BEFORE(array, end) .inputs = (array), .input_count = (end)
#define INPUTS(array) INPUTS_BEFORE(array, sizeof(array) / sizeof *(array))
#define ATTRS_BEFORE(array, end) .attrs = (array), .attr_count = (end)
#define ATTRS(array) ATTRS_BEFORE(array, sizeof(array) / sizeof *(array))
#define OUTPUTS(...)                               \
    .outputs = (const char *const[]){__VA_ARGS__}, \
    .output_count = sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *)

/* The lists that an input and a CHOICE attribute accept. */
#define DTYPES(...) ((const gpud_dtype[]){__VA_ARGS__, 0})
#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

/* For `infer`. Each returns GPUD_OK, or else refuses the call with a message that uses the names,
 * and returns GPUD_INVALID. */
gpud_status require_same_dtype(gpud_call *call, const char *name, const gpud_tensor *tensor,
                               const char *model_name, const gpud_tensor *model);
gpud_status require_same_shape(gpud_call *call, const char *name, const gpud_tensor *tensor,
                               const char *model_name, const gpud_tensor *model);
gpud_status require_at_least(gpud_call *call, const char *name, int64_t value, int64_t least);

/* The tensor has rank 1 or more. `purpose` may be NULL, or such as "RGB". */
gpud_status require_last_axis(gpud_call *call, const char *name, const gpud_tensor *tensor,
                              int64_t length, const char *purpose);

#endif
