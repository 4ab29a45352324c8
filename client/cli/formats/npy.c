#include "client/cli/formats/npy.h"

#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/npy_header.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "little-endian data is taken as it is");

enum { LONGEST_HEADER = 1 << 20, DATA_ALIGNMENT = 64 };

static enum outcome read_header_length(struct source *source, uint32_t *length) {
    unsigned major = source->signature[6], minor = source->signature[7];
    if (major < 1 || major > 3 || minor != 0)
        return complain(INVALID, "%s: its .npy version is %u.%u; it must be 1.0, 2.0 or 3.0",
                        source->path, major, minor);
    size_t bytes = major == 1 ? 2 : 4;
    void *field;
    enum outcome outcome = source_read(source, bytes, "header's length", &field);
    if (!outcome)
        memcpy(length, field, bytes);
    free(field);
    if (!outcome && (*length == 0 || *length > LONGEST_HEADER))
        return complain(INVALID, "%s: its .npy header has %u bytes; it must have 1 to %d",
                        source->path, *length, LONGEST_HEADER);
    return outcome;
}

static enum outcome read_header(struct source *source, struct npy_header *header) {
    uint32_t length = 0;
    void *text = NULL;
    enum outcome outcome = read_header_length(source, &length);
    if (!outcome)
        outcome = source_read(source, length, "header", &text);
    if (!outcome)
        outcome = npy_header_parse(source->path, text, length, header);
    free(text);
    return outcome;
}

/* As in NumPy, the other axes of an empty array must not overflow either. */
static bool size_overflows(const gpud_tensor *tensor) {
    int64_t bytes = (int64_t)gpud_dtype_bytes(tensor->dtype);
    for (uint32_t axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] && __builtin_mul_overflow(bytes, tensor->shape[axis], &bytes))
            return true;
    }
    return false;
}

static void swap_bytes(const gpud_tensor *tensor) {
    bool is_complex = tensor->dtype == GPUD_C64 || tensor->dtype == GPUD_C128;
    size_t width = gpud_dtype_bytes(tensor->dtype) / (is_complex ? 2 : 1);
    size_t bytes = gpud_tensor_bytes(tensor);
    for (size_t start = 0; start < bytes; start += width) {
        char *number = (char *)tensor->data + start;
        for (size_t low = 0, high = width - 1; low < high; low++, high--) {
            char byte = number[low];
            number[low] = number[high];
            number[high] = byte;
        }
    }
}

/* Walks the elements in C order, keeping `offset` at each one's place in Fortran order. */
static void copy_in_c_order(const gpud_tensor *tensor, char *to) {
    size_t width = gpud_dtype_bytes(tensor->dtype), stride[GPUD_MAX_RANK];
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        stride[axis] = axis ? stride[axis - 1] * (size_t)tensor->shape[axis - 1] : width;

    int64_t index[GPUD_MAX_RANK] = {0};
    size_t offset = 0;
    for (int64_t left = gpud_tensor_elements(tensor); left > 0; left--) {
        to = mempcpy(to, (const char *)tensor->data + offset, width);
        for (uint32_t axis = tensor->rank; axis-- > 0;) {
            offset += stride[axis];
            if (++index[axis] < tensor->shape[axis])
                break;
            offset -= stride[axis] * (size_t)index[axis];
            index[axis] = 0;
        }
    }
}

static enum outcome reorder(const char *path, gpud_tensor *tensor) {
    char *ordered = malloc(gpud_tensor_bytes(tensor));
    if (!ordered)
        return complain(FAILED, "%s: out of memory to put it in C order", path);
    copy_in_c_order(tensor, ordered);
    free(tensor->data);
    tensor->data = ordered;
    return DONE;
}

enum outcome npy_read(struct source *source, gpud_tensor *tensor) {
    struct npy_header header = {0};
    enum outcome outcome = read_header(source, &header);
    if (outcome)
        return outcome;
    if (size_overflows(&header.layout))
        return complain(INVALID, "%s: the shape in its header spans 2^63 bytes or more",
                        source->path);

    *tensor = header.layout;
    size_t bytes = gpud_tensor_bytes(tensor);
    outcome = source_read(source, bytes, "data", &tensor->data);
    if (outcome)
        return outcome;
    if (fgetc(source->file) != EOF)
        return complain(INVALID,
                        "%s: it goes on after the %zu bytes of data that its header describes; "
                        "a file must hold one array",
                        source->path, bytes);
    if (header.is_big_endian)
        swap_bytes(tensor);
    return header.is_fortran && bytes ? reorder(source->path, tensor) : DONE;
}

bool npy_write(FILE *file, const gpud_tensor *tensor) {
    char text[NPY_HEADER_BYTES];
    size_t used = npy_header_format(tensor, text), prefix = SIGNATURE_BYTES + 2;
    /* Spaces and a newline pad the header, so that the data is aligned. */
    size_t length = ((prefix + used) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - prefix;
    size_t bytes = gpud_tensor_bytes(tensor);
    return fprintf(file, "%s%c%c%c%c%-*s\n", NPY_MAGIC, 1, 0, (int)(length % 256),
                   (int)(length / 256), (int)length - 1, text) > 0 &&
           (bytes == 0 || fwrite(tensor->data, bytes, 1, file) == 1);
}
