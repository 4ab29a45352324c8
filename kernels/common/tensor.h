/* Checking and describing tensors. */
#ifndef GPUD_COMMON_TENSOR_H
#define GPUD_COMMON_TENSOR_H

#include <stdbool.h>

#include "base/error.h"

/* NumPy's name, or NULL if gpud has no such dtype. */
const char *dtype_name(gpud_dtype dtype);

/* Whether it is float16, bfloat16, float32 or float64. */
static inline bool dtype_is_float(gpud_dtype dtype) {
    return dtype == GPUD_F32 || dtype == GPUD_F64 || dtype == GPUD_F16 || dtype == GPUD_BF16;
}

/* Lists for gpud_input_schema. */
extern const gpud_dtype float_dtypes[];     /* float16, float32 and float64. */
extern const gpud_dtype all_float_dtypes[]; /* And bfloat16. */
extern const gpud_dtype integer_dtypes[];
#define INTEGER_DTYPES GPUD_I8, GPUD_U8, GPUD_I16, GPUD_U16, GPUD_I32, GPUD_U32, GPUD_I64, GPUD_U64

/* Checks the dtype, rank and shape. The axes that are not 0 multiply to at most 2^56 bytes, so no
 * product of them overflows. `what` names the tensor in the message. */
gpud_status tensor_check(const gpud_tensor *tensor, const char *what, struct error *error);

/* Checks that a tensor given for an output has the layout that the operator inferred. */
gpud_status tensor_check_destination(const gpud_tensor *inferred, const gpud_tensor *given,
                                     struct error *error);

bool tensor_is_aligned(const gpud_tensor *tensor);
bool tensor_same_shape(const gpud_tensor *a, const gpud_tensor *b);

/* Copies the dtype, rank and shape, and leaves `data` alone. */
void tensor_copy_layout(gpud_tensor *to, const gpud_tensor *from);

/* For use within one expression: shape_text(x).text is "[2, 3]". */
struct shape_text {
    char text[128];
};
struct shape_text shape_text(const gpud_tensor *tensor);

/* Reshapes to the last `kept` axes, and one before them for all the others. `kept` is at most the
 * rank, and less than GPUD_MAX_RANK. */
void tensor_merge_leading_axes(gpud_tensor *tensor, uint32_t kept);

/* Reshapes [H, W], [H, W, C] or [N, H, W, C] to the last of these. */
void tensor_as_images(gpud_tensor *tensor);

#endif
