#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <png.h>
#include <stdlib.h>

#include "client/cli/formats/picture.h"
#include "kernels/common/element.h"

/* Much faster than zlib's default, for slightly larger files. */
enum { COMPRESSION_LEVEL = 3 };

struct frame {
    int64_t height, width, channels;
};

/* Fails unless the shape is [H,W], [H,W,C] or [1,H,W,C], with lengths that a PNG can have. */
static bool find_frame(const gpud_tensor *tensor, struct frame *frame) {
    bool is_batch_of_one = tensor->rank == 4 && tensor->shape[0] == 1;
    if (tensor->rank != 2 && tensor->rank != 3 && !is_batch_of_one)
        return false;
    const int64_t *shape = tensor->shape + is_batch_of_one;
    *frame = (struct frame){shape[0], shape[1], tensor->rank == 2 ? 1 : shape[2]};
    return gpud_tensor_elements(tensor) > 0 && frame->height <= PNG_UINT_31_MAX &&
           frame->width <= PNG_UINT_31_MAX && frame->channels <= 4;
}

enum outcome picture_check(const char *path, const gpud_tensor *tensor) {
    if (tensor->dtype == GPUD_C64 || tensor->dtype == GPUD_C128)
        return complain(INVALID, "%s: the output is %s, which a PNG cannot hold; write a .npy file",
                        path, gpud_dtype_name(tensor->dtype));
    if (find_frame(tensor, &(struct frame){0}))
        return DONE;
    char shape[GPUD_MAX_RANK * 24] = "", *end = shape;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        end += sprintf(end, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    return complain(INVALID,
                    "%s: the output has shape [%s]; a PNG holds [H, W], [H, W, C] or [1, H, W, C], "
                    "with H and W from 1 to 2^31 - 1 and C from 1 to 4; write a .npy file",
                    path, shape);
}

static double value_at(const gpud_tensor *tensor, int64_t i) {
    double value = element_get(tensor, i);
    return tensor->dtype == GPUD_BOOL ? value != 0 : value;
}

struct tones picture_tones(const gpud_tensor *tensor, bool prefers_deep) {
    if (tensor->dtype == GPUD_U8)
        return (struct tones){TONES_8_BITS};
    if (tensor->dtype == GPUD_U16)
        return (struct tones){TONES_16_BITS};
    if (tensor->dtype == GPUD_BOOL)
        return (struct tones){TONES_BOOL, 0, 1};

    double least = INFINITY, greatest = -INFINITY;
    for (int64_t i = gpud_tensor_elements(tensor); i-- > 0;) {
        double value = value_at(tensor, i);
        if (isfinite(value)) {
            least = value < least ? value : least;
            greatest = value > greatest ? value : greatest;
        }
    }
    if (prefers_deep && tensor->dtype == GPUD_I32 && least >= 0 && greatest <= UINT16_MAX)
        return (struct tones){TONES_16_BITS};
    if (least >= 0 && greatest <= 1) /* Also if nothing is finite. */
        return (struct tones){TONES_RESCALED, 0, 1};
    if (least == greatest)
        return (struct tones){TONES_RESCALED, fmin(least, 0), fmax(greatest, 0)};
    return (struct tones){TONES_RESCALED, least, greatest};
}

static unsigned char rescale(double value, const struct tones *tones) {
    /* Halves keep the differences finite, however far apart the ends are. */
    double fraction = (value / 2 - tones->black / 2) / (tones->white / 2 - tones->black / 2);
    return fraction >= 1 ? 255 : fraction > 0 ? (unsigned char)lround(fraction * 255) : 0;
}

static void fill_row(const gpud_tensor *tensor, const struct tones *tones, int64_t first,
                     int64_t count, unsigned char *row) {
    for (int64_t i = 0; i < count; i++) {
        if (tones->kind == TONES_8_BITS)
            row[i] = ((const uint8_t *)tensor->data)[first + i];
        else if (tones->kind == TONES_16_BITS)
            png_save_uint_16(row + 2 * i, (unsigned)element_get(tensor, first + i));
        else
            row[i] = rescale(value_at(tensor, first + i), tones);
    }
}

/* With a checked shape only a write or an allocation can fail, and errno says which. */
static void on_error(png_structp png, const char *message) {
    (void)message;
    png_longjmp(png, 1);
}

static bool encode(png_structp png, png_infop info, const gpud_tensor *tensor,
                   const struct frame *frame, const struct tones *tones, unsigned char *row) {
    static const int colour_types[] = {PNG_COLOR_TYPE_GRAY, PNG_COLOR_TYPE_GRAY_ALPHA,
                                       PNG_COLOR_TYPE_RGB, PNG_COLOR_TYPE_RGB_ALPHA};
    if (setjmp(png_jmpbuf(png)))
        return false;
    png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_set_compression_level(png, COMPRESSION_LEVEL);
    png_set_IHDR(png, info, (uint32_t)frame->width, (uint32_t)frame->height,
                 tones->kind == TONES_16_BITS ? 16 : 8, colour_types[frame->channels - 1],
                 PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
    png_write_info(png, info);
    int64_t samples = frame->width * frame->channels;
    for (int64_t y = 0; y < frame->height; y++) {
        fill_row(tensor, tones, y * samples, samples, row);
        png_write_row(png, row);
    }
    png_write_end(png, NULL);
    return true;
}

bool picture_write(FILE *file, const gpud_tensor *tensor, const struct tones *tones) {
    struct frame frame;
    if (!find_frame(tensor, &frame)) {
        errno = EINVAL;
        return false;
    }
    unsigned char *row = malloc((size_t)(frame.width * frame.channels) * 2); /* Fits 16 bits. */
    png_structp png = png_create_write_struct(PNG_LIBPNG_VER_STRING, NULL, on_error, NULL);
    png_infop info = png_create_info_struct(png);
    png_init_io(png, file);
    bool is_written = row && info && encode(png, info, tensor, &frame, tones, row);
    int cause = errno;
    png_destroy_write_struct(&png, &info);
    free(row);
    errno = cause;
    return is_written;
}
