/* gpudctl's readers of .npy files and PNG pictures. What they accept must be a whole tensor, which
 * comes back the same after it is written as a .npy file. */
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "client/cli/formats/npy.h"
#include "client/cli/formats/picture.h"
#include "fuzz.h"

enum { CHUNK_FRAMING = 12, MOST_REWRITTEN = 1 << 20 };

static enum outcome load(int descriptor, struct input *input) {
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    *input = (struct input){0};
    enum outcome outcome = input_load(path, input);
    close(descriptor);
    return outcome;
}

/* A pipe's length is not known ahead, so the readers treat it differently. */
static int serve(const uint8_t *data, size_t size, bool as_pipe) {
    int ends[2];
    if (as_pipe) {
        fuzz_require(pipe(ends) == 0);
    } else {
        ends[0] = memfd_create("fuzz", 0);
        ends[1] = dup(ends[0]);
    }
    fuzz_require(write(ends[1], data, size) == (ssize_t)size);
    close(ends[1]);
    return ends[0];
}

static void require_same(const gpud_tensor *a, const gpud_tensor *b) {
    fuzz_require(a->dtype == b->dtype && a->rank == b->rank && a->rank <= GPUD_MAX_RANK);
    fuzz_require(memcmp(a->shape, b->shape, a->rank * sizeof *a->shape) == 0);
    size_t bytes = gpud_tensor_bytes(a);
    fuzz_require(bytes == 0 || memcmp(a->data, b->data, bytes) == 0);
}

static void require_round_trip(const gpud_tensor *tensor) {
    int descriptor = memfd_create("fuzz", 0);
    FILE *file = fdopen(dup(descriptor), "wb");
    fuzz_require(file && npy_write(file, tensor) && fclose(file) == 0);
    struct input again;
    fuzz_require(load(descriptor, &again) == DONE);
    require_same(tensor, &again.tensor);
    free(again.tensor.data);
}

/* Otherwise hardly any change to a picture would get past its checksums. */
static void mend_checksums(uint8_t *data, size_t size) {
    if (size < SIGNATURE_BYTES || memcmp(data, PICTURE_MAGIC, SIGNATURE_BYTES) != 0)
        return;
    for (size_t at = SIGNATURE_BYTES; size - at >= CHUNK_FRAMING;) {
        size_t length = png_get_uint_32(data + at);
        if (length > size - at - CHUNK_FRAMING)
            return;
        png_save_uint_32(data + at + 8 + length, crc32(0, data + at + 4, length + 4));
        at += length + CHUNK_FRAMING;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    uint8_t content[4096]; /* Any pipe holds as much. */
    size = size < sizeof content ? size : sizeof content;
    mend_checksums(memcpy(content, data, size), size);
    struct input from_file, from_pipe;
    enum outcome outcome = load(serve(content, size, false), &from_file);
    fuzz_require(outcome == DONE || outcome == INVALID);
    fuzz_require(load(serve(content, size, true), &from_pipe) == outcome);
    if (outcome == DONE)
        require_same(&from_file.tensor, &from_pipe.tensor);
    if (outcome == DONE && gpud_tensor_bytes(&from_file.tensor) <= MOST_REWRITTEN)
        require_round_trip(&from_file.tensor);
    free(from_file.tensor.data);
    free(from_pipe.tensor.data);
    return 0;
}

static void add_npy_seed(uint8_t version, const char *header, size_t data_bytes) {
    uint8_t file[512] = NPY_MAGIC;
    size_t length = strlen(header), start = SIGNATURE_BYTES + (version == 1 ? 2 : 4);
    file[strlen(NPY_MAGIC)] = version;
    file[SIGNATURE_BYTES] = (uint8_t)length;
    memcpy(file + start, header, length + 1);
    for (size_t i = 0; i < data_bytes; i++)
        file[start + length + i] = (uint8_t)i;
    fuzz_add_seed(file, start + length + data_bytes);
}

static void add_png_seed(png_uint_32 format) {
    uint16_t samples[64] = {1, 2, 3, 0, 1, 2}, colours[16] = {9, 8, 7, 6, 5};
    png_image image = {.version = PNG_IMAGE_VERSION, .width = 3, .height = 2, .format = format};
    image.colormap_entries = format & PNG_FORMAT_FLAG_COLORMAP ? 4 : 0;
    uint8_t file[1024];
    png_alloc_size_t size = sizeof file;
    fuzz_require(png_image_write_to_memory(&image, file, &size, 0, samples, 0, colours));
    fuzz_add_seed(file, size);
}

void fuzz_make_seeds(void) {
    add_npy_seed(1, "{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }\n", 24);
    add_npy_seed(2, "{'descr': '>c8', 'fortran_order': True, 'shape': (2, 1, 3), }\n", 48);
    add_npy_seed(3, "{\"shape\": (), \"descr\": \"|b1\", \"fortran_order\": False}", 1);
    add_npy_seed(1, "{'descr': '=i8', 'fortran_order': True, 'shape': (0, 4294967296L), }", 0);
    add_npy_seed(1, "{'descr': [('a', '<U3')], 'fortran_order': False, 'shape': (1,), }", 12);
    static const png_uint_32 formats[] = {PNG_FORMAT_GRAY, PNG_FORMAT_RGBA, PNG_FORMAT_LINEAR_Y,
                                          PNG_FORMAT_LINEAR_RGB, PNG_FORMAT_RGBA_COLORMAP};
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        add_png_seed(formats[i]);
}
