#include <png.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/formats/picture.h"

/* Deflate cannot do better, so a header that promises more pixels than this allows is wrong. */
enum { BEST_COMPRESSION = 1032 };

struct reader {
    const char *path;
    const unsigned char *next; /* The rest of the file. */
    size_t left;
    enum outcome outcome;
};

/* Leaves libpng, after the reason has been given. */
static _Noreturn void give_up(png_structp png, enum outcome outcome) {
    struct reader *reader = png_get_error_ptr(png);
    reader->outcome = outcome;
    png_longjmp(png, 1);
}

static const char *path_of(png_structp png) {
    return ((const struct reader *)png_get_error_ptr(png))->path;
}

static void on_error(png_structp png, const char *message) {
    give_up(png, complain(INVALID, "%s: the PNG is damaged: %s", path_of(png), message));
}

/* libpng warns of what does not change the samples. */
static void on_warning(png_structp png, const char *message) {
    (void)png, (void)message;
}

static void on_read(png_structp png, unsigned char *data, size_t bytes) {
    struct reader *reader = png_get_io_ptr(png);
    if (bytes > reader->left)
        give_up(png, complain(INVALID, "%s: the file is truncated: it ends before its PNG does",
                              reader->path));
    memcpy(data, reader->next, bytes);
    reader->next += bytes;
    reader->left -= bytes;
}

static int on_extra_chunk(png_structp png, png_unknown_chunkp chunk) {
    if (strcmp((const char *)chunk->name, "acTL") == 0 && chunk->size >= 4 &&
        png_get_uint_32(chunk->data) > 1)
        give_up(png, complain(INVALID, "%s: it is an animated PNG; save the one frame to be used",
                              path_of(png)));
    bool is_optional = chunk->name[0] & 0x20;
    return is_optional;
}

static void read_header(png_structp png, png_infop info, struct reader *reader) {
    png_set_read_fn(png, reader, on_read);
    png_set_sig_bytes(png, SIGNATURE_BYTES);
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_crc_action(png, PNG_CRC_ERROR_QUIT, PNG_CRC_ERROR_QUIT);
    /* Gamma, colour profiles and text are not interpreted. */
    png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
    png_set_read_user_chunk_fn(png, NULL, on_extra_chunk);
    png_read_info(png, info);

    uint32_t width = png_get_image_width(png, info), height = png_get_image_height(png, info);
    if (png_get_rowbytes(png, info) > reader->left * BEST_COMPRESSION / height)
        give_up(png, complain(INVALID,
                              "%s: the file is truncated: it is too short for the %u x %u pixels "
                              "that its header promises",
                              reader->path, width, height));
}

static void read_pixels(png_structp png, png_infop info, struct input *input) {
    png_set_expand(png);
    png_set_swap(png); /* To little-endian. */
    int passes = png_set_interlace_handling(png);
    png_read_update_info(png, info);

    uint32_t height = png_get_image_height(png, info), channels = png_get_channels(png, info);
    input->is_deep_png = png_get_bit_depth(png, info) == 16;
    gpud_tensor *tensor = &input->tensor;
    *tensor = (gpud_tensor){NULL,
                            input->is_deep_png ? GPUD_U16 : GPUD_U8,
                            channels == 1 ? 2 : 3,
                            {height, png_get_image_width(png, info), channels}};
    tensor->data = calloc((size_t)gpud_tensor_elements(tensor), gpud_dtype_bytes(tensor->dtype));
    if (!tensor->data)
        give_up(png, complain(FAILED, "%s: out of memory for its pixels", path_of(png)));

    size_t row_bytes = png_get_rowbytes(png, info);
    for (int pass = 0; pass < passes; pass++) {
        for (uint32_t y = 0; y < height; y++)
            png_read_row(png, (unsigned char *)tensor->data + y * row_bytes, NULL);
    }
    png_read_end(png, NULL);
}

/* Has no variables of its own that the jump could clobber. */
static void decode(png_structp png, png_infop info, struct reader *reader, struct input *input) {
    if (setjmp(png_jmpbuf(png)))
        return;
    read_header(png, info, reader);
    read_pixels(png, info, input);
}

enum outcome picture_read(struct source *source, struct input *input) {
    void *content;
    struct reader reader = {source->path};
    reader.outcome = source_read_rest(source, &content, &reader.left);
    reader.next = content;
    if (!reader.outcome) {
        png_structp png =
            png_create_read_struct(PNG_LIBPNG_VER_STRING, &reader, on_error, on_warning);
        png_infop info = png_create_info_struct(png);
        if (info)
            decode(png, info, &reader, input);
        else
            reader.outcome = complain(FAILED, "%s: out of memory", source->path);
        png_destroy_read_struct(&png, &info, NULL);
    }
    free(content);
    return reader.outcome;
}
