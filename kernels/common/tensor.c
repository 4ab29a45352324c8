#include "kernels/common/tensor.h"

#include <inttypes.h>
#include <string.h>

#define MAX_TENSOR_BYTES (UINT64_C(1) << 56)

const gpud_dtype float_dtypes[] = {GPUD_F16, GPUD_F32, GPUD_F64, 0};
const gpud_dtype all_float_dtypes[] = {GPUD_F16, GPUD_BF16, GPUD_F32, GPUD_F64, 0};
const gpud_dtype integer_dtypes[] = {INTEGER_DTYPES, 0};

const char *dtype_name(gpud_dtype dtype) {
    static const struct {
        gpud_dtype dtype;
        const char *name;
    } names[] = {{GPUD_F32, "float32"},   {GPUD_U8, "uint8"},        {GPUD_F64, "float64"},
                 {GPUD_F16, "float16"},   {GPUD_I32, "int32"},       {GPUD_I64, "int64"},
                 {GPUD_C64, "complex64"}, {GPUD_C128, "complex128"}, {GPUD_I16, "int16"},
                 {GPUD_BOOL, "bool"},     {GPUD_U16, "uint16"},      {GPUD_BF16, "bfloat16"},
                 {GPUD_I8, "int8"},       {GPUD_U32, "uint32"},      {GPUD_U64, "uint64"}};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        if (names[i].dtype == dtype)
            return names[i].name;
    }
    return NULL;
}

gpud_status tensor_check(const gpud_tensor *tensor, const char *what, struct error *error) {
    if (!dtype_name(tensor->dtype))
        return fail(error, GPUD_INVALID, "%s has dtype 0x%x, which is not one of gpud's", what,
                    tensor->dtype);
    if (tensor->rank > GPUD_MAX_RANK)
        return fail(error, GPUD_INVALID, "%s has rank %u; the most is %d", what, tensor->rank,
                    GPUD_MAX_RANK);
    uint64_t bytes = gpud_dtype_bytes(tensor->dtype);
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        int64_t length = tensor->shape[axis];
        if (length < 0)
            return fail(error, GPUD_INVALID, "%s has shape %s; no axis may be negative", what,
                        shape_text(tensor).text);
        if (length > 0 &&
            (__builtin_mul_overflow(bytes, (uint64_t)length, &bytes) || bytes > MAX_TENSOR_BYTES))
            return fail(error, GPUD_INVALID,
                        "%s has shape %s; a tensor may span at most 2^56 bytes", what,
                        shape_text(tensor).text);
    }
    return GPUD_OK;
}

gpud_status tensor_check_destination(const gpud_tensor *inferred, const gpud_tensor *given,
                                     struct error *error) {
    if (tensor_check(given, "an output", error))
        return error->status;
    if (given->dtype == inferred->dtype && tensor_same_shape(given, inferred))
        return GPUD_OK;
    return fail(error, GPUD_INVALID, "an output is given as %s %s; the operator gives %s %s",
                dtype_name(given->dtype), shape_text(given).text, dtype_name(inferred->dtype),
                shape_text(inferred).text);
}

bool tensor_is_aligned(const gpud_tensor *tensor) {
    bool is_complex = tensor->dtype == GPUD_C64 || tensor->dtype == GPUD_C128;
    size_t alignment = gpud_dtype_bytes(tensor->dtype) / (is_complex ? 2 : 1);
    return ((uintptr_t)tensor->data & (alignment - 1)) == 0;
}

bool tensor_same_shape(const gpud_tensor *a, const gpud_tensor *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0;
}

void tensor_copy_layout(gpud_tensor *to, const gpud_tensor *from) {
    to->dtype = from->dtype;
    to->rank = from->rank;
    for (uint32_t axis = 0; axis < from->rank; axis++)
        to->shape[axis] = from->shape[axis];
}

struct shape_text shape_text(const gpud_tensor *tensor) {
    struct shape_text shape = {"["};
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        text_append(shape.text, sizeof shape.text, "%s%" PRId64, axis ? ", " : "",
                    tensor->shape[axis]);
    text_append(shape.text, sizeof shape.text, "]");
    return shape;
}

void tensor_merge_leading_axes(gpud_tensor *tensor, uint32_t kept) {
    uint32_t leading = tensor->rank - kept;
    int64_t length = 1;
    for (uint32_t axis = 0; axis < leading; axis++)
        length *= tensor->shape[axis];
    memmove(&tensor->shape[1], &tensor->shape[leading], kept * sizeof *tensor->shape);
    tensor->shape[0] = length;
    tensor->rank = kept + 1;
}

void tensor_as_images(gpud_tensor *tensor) {
    if (tensor->rank == 2)
        tensor->shape[tensor->rank++] = 1;
    tensor_merge_leading_axes(tensor, 3);
}
