/* Cuts the output into tiles, whose taps stay in the cache under any rotation, and those into
 * segments. Only one image's shape decides the segments, so neither threads nor other images
 * matter. */
#include "kernels/ops/projective/prefetch.h"

enum {
    SEGMENT_BYTES = 4096, /* Wide pixels make shorter segments, down to one vector of them. */
    STAGED_BYTES = 1024,  /* Copying this much costs less than calling a sampler twice. */
    TILE_SEGMENTS = 64,
    CACHED_BYTES = 1 << 20, /* Images this small are likely to be in a cache already. */
    FEW_TILES = 12,
    /* Work is counted as the bytes of the output, and 4 more for locating each pixel. */
    GRAIN_BYTES = 1 << 15,
    THREADED_BYTES = 3 << 16 /* With less, waking a thread costs more than it saves. */
};

struct warp {
    struct projective_job job;
    struct source source;
    struct samplers samplers;
    int64_t segment_width, segment_rows; /* With several rows, the width is the output's. */
    int64_t tile_rows, tiles_across, tiles_down;
    int64_t fill_bytes;     /* Of source.fill; a whole number of pixels. */
    int64_t spoiled_pixels; /* How many a sampler may write over, past a whole vector of pixels. */
    bool prefetches;
    char tail[2 * SIMD_BYTES];
};

static int64_t least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

static void fill_pixels(const struct warp *warp, char *to, int64_t count) {
    int64_t bytes = count * warp->source.pixel_bytes;
    for (int64_t at = 0; at < bytes; at += warp->fill_bytes)
        memcpy(to + at, warp->source.fill, (size_t)least(warp->fill_bytes, bytes - at));
}

/* Hands each run of vectors of one kind to its sampler, from left to right. */
static void sample_runs(const struct warp *warp, const struct segment *segment, int64_t begin,
                        int64_t end, char *to) {
    uint64_t inside = segment->inside, filled = segment->filled;
    uint64_t changes = (inside ^ inside << 1) | (filled ^ filled << 1);
    while (begin < end) {
        uint64_t vector = (uint64_t)begin / LANES, ahead = changes >> vector >> 1;
        int64_t stop = ahead ? least(begin + (__builtin_ctzll(ahead) + 1) * LANES, end) : end;
        if (inside >> vector & 1)
            warp->samplers.inside(segment, begin, stop, to);
        else if (filled >> vector & 1)
            fill_pixels(warp, to, stop - begin);
        else
            warp->samplers.edge(segment, begin, stop, to);
        to += (stop - begin) * warp->source.pixel_bytes;
        begin = stop;
    }
}

/* Samplers may write past narrow pixels, so the end of a segment goes through a buffer, unless this
 * thread will go on to write enough pixels that follow it in memory. */
static void warp_segment(const struct warp *warp, struct segment *segment, int64_t y, int64_t count,
                         int64_t following, char *to) {
    int64_t pixel_bytes = warp->source.pixel_bytes, direct = count;
    if (pixel_bytes < SIMD_BYTES && following < LANES + warp->spoiled_pixels) {
        bool is_staged_whole = warp->spoiled_pixels && count * pixel_bytes <= STAGED_BYTES;
        direct = is_staged_whole ? 0 : (count - least(warp->spoiled_pixels, count)) / LANES * LANES;
    }
    ISA_NAME(projective_locate_inside)(segment, y, count);
    ISA_NAME(projective_locate_edges)(segment, y, count);
    sample_runs(warp, segment, 0, direct, to);
    if (direct < count) {
        _Alignas(64) char staged[STAGED_BYTES + (2 * LANES + 2) * SIMD_BYTES];
        sample_runs(warp, segment, direct, count, staged);
        memcpy(to + direct * pixel_bytes, staged, (size_t)((count - direct) * pixel_bytes));
    }
}

/* Lanes past the last pixel repeat it, so that they do not change their vector's kind. */
static void lay_out_segment(struct segment *segment, int64_t first_x, int64_t width, int64_t rows) {
    int64_t i = 0;
    for (int64_t row = 0; row < rows; row++) {
        for (int64_t x = first_x; x < first_x + width; x++, i++) {
            segment->x[i] = (float)x;
            segment->row_of[i] = (float)row;
        }
    }
    for (; i % LANES; i++) {
        segment->x[i] = (float)(first_x + width - 1);
        segment->row_of[i] = (float)(rows - 1);
    }
}

static struct tile tile_at(const struct warp *warp, int64_t index) {
    const struct projective_job *job = &warp->job;
    int64_t band = index / warp->tiles_across, n = band / warp->tiles_down;
    struct tile tile = {index % warp->tiles_across * warp->segment_width,
                        band % warp->tiles_down * warp->tile_rows};
    tile.right = least(tile.left + warp->segment_width, job->output_width);
    tile.bottom = least(tile.top + warp->tile_rows, job->output_height);
    tile.image = job->images + n * job->height * warp->source.row_bytes;
    tile.output =
        job->output + n * job->output_height * job->output_width * warp->source.pixel_bytes;
    const volatile float *transform = job->transforms + n / job->sharing * 8;
    for (int i = 0; i < 8; i++)
        tile.transform[i] = transform[i];
    return tile;
}

static void warp_tile(const struct warp *warp, struct segment *segment, const struct tile *tile,
                      struct footprint next) {
    int64_t width = tile->right - tile->left, pixel_bytes = warp->source.pixel_bytes;
    int64_t rows_to_fetch = divide_up(next.rows * warp->segment_rows, tile->bottom - tile->top);
    int64_t step = warp->segment_rows * warp->job.output_width * pixel_bytes;
    segment->image = tile->image;
    memcpy(segment->transform, tile->transform, sizeof tile->transform);
    for (int64_t y = tile->top; y < tile->bottom; y += warp->segment_rows) {
        char *to = tile->output + (y * warp->job.output_width + tile->left) * pixel_bytes;
        int64_t count = width * least(warp->segment_rows, tile->bottom - y);
        if (warp->prefetches) {
            footprint_fetch(&next, rows_to_fetch, warp->source.row_bytes);
            if (y + warp->segment_rows < tile->bottom)
                prefetch_for_writing(to + step, count * pixel_bytes);
        }
        int64_t following = warp->tiles_across == 1 ? (tile->bottom - y) * width - count : 0;
        warp_segment(warp, segment, y, count, following, to);
    }
}

static void warp_tiles(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct warp *warp = context;
    struct segment segment;
    segment.source = &warp->source;
    segment.has_several_rows = warp->segment_rows > 1;

    struct tile next = tile_at(warp, begin);
    for (int64_t index = begin; index < end; index++) {
        struct tile tile = next;
        struct footprint footprint = {0};
        if (index + 1 < end) {
            next = tile_at(warp, index + 1);
            if (warp->prefetches)
                footprint = footprint_of(&next, &warp->source);
        }
        if (index == begin || warp->tiles_across > 1)
            lay_out_segment(&segment, tile.left, tile.right - tile.left, warp->segment_rows);
        warp_tile(warp, &segment, &tile, footprint);
    }
}

static void choose_tiles(struct warp *warp) {
    const struct projective_job *job = &warp->job;
    int64_t vectors = divide_up(SEGMENT_BYTES, warp->source.pixel_bytes * LANES);
    int64_t pixels = least(vectors * LANES, SEGMENT_PIXELS);
    warp->tiles_across = divide_up(job->output_width, pixels);
    warp->segment_width =
        least(divide_up(job->output_width, warp->tiles_across * LANES) * LANES, job->output_width);
    warp->segment_rows = least(pixels / warp->segment_width, job->output_height);
    warp->tile_rows = warp->segment_rows * TILE_SEGMENTS;
    /* A small call gets flatter tiles, so that threads can share it evenly. */
    if (job->batch * warp->tiles_across * divide_up(job->output_height, warp->tile_rows) <
        FEW_TILES)
        warp->tile_rows /= 4;
    warp->tiles_down = divide_up(job->output_height, warp->tile_rows);
    /* Tiles of very wide pixels outgrow the cache, and the CPU fetches such pixels well itself. */
    warp->prefetches = warp->source.pixel_bytes * LANES <= SEGMENT_BYTES &&
                       job->batch * job->height * warp->source.row_bytes > CACHED_BYTES;
}

/* `bytes` is a multiple of the element's size. */
static void repeat_fill(char *to, int64_t bytes, uint64_t fill) {
    int64_t whole = bytes / 8 * 8;
    for (int64_t at = 0; at < whole; at += 8)
        memcpy(to + at, &fill, 8);
    memcpy(to + whole, &fill, (size_t)(bytes - whole));
}

static gpud_status make_fill(gpud_call *call, struct warp *warp) {
    int64_t pixel_bytes = warp->source.pixel_bytes;
    int64_t pixels = pixel_bytes < SIMD_BYTES ? warp->segment_width * warp->segment_rows : 1;
    warp->fill_bytes = pixels * pixel_bytes;
    char *fill = call->host->scratch(call, (size_t)warp->fill_bytes + SIMD_BYTES);
    if (!fill)
        return GPUD_NO_MEMORY;
    repeat_fill(fill, warp->fill_bytes + SIMD_BYTES, warp->job.fill);
    warp->source.fill = fill;
    return GPUD_OK;
}

static void pad_tail(struct warp *warp, int64_t image_bytes) {
    int64_t reach = warp->samplers.reach;
    int64_t bytes = reach > warp->source.pixel_bytes ? least(reach, image_bytes) : 0;
    const char *tail = warp->job.images + image_bytes - bytes;
    memcpy(warp->tail, tail, (size_t)bytes);
    warp->source.tail = (uintptr_t)tail;
    warp->source.tail_shift = (uintptr_t)warp->tail - (uintptr_t)tail;
}

gpud_status ISA_NAME(projective_cpu)(gpud_call *call) {
    const gpud_tensor *images = &call->inputs[0], *output = &call->outputs[0];
    if (gpud_tensor_elements(output) == 0)
        return GPUD_OK;
    struct warp warp = {projective_job_of(call)};
    const struct projective_job *job = &warp.job;
    if (gpud_tensor_elements(images) == 0) {
        repeat_fill(job->output, (int64_t)gpud_tensor_bytes(output), job->fill);
        return GPUD_OK;
    }

    int64_t pixel_bytes = job->channels * (int64_t)gpud_dtype_bytes(images->dtype);
    warp.samplers = job->is_bilinear ? ISA_NAME(projective_blenders)(images->dtype, job->channels)
                                     : ISA_NAME(projective_copiers)(pixel_bytes);
    warp.source = ISA_NAME(projective_source)(job, pixel_bytes, warp.samplers.reach);
    if (warp.samplers.reach > pixel_bytes)
        warp.spoiled_pixels = divide_up(SIMD_BYTES, pixel_bytes);
    choose_tiles(&warp);
    pad_tail(&warp, (int64_t)gpud_tensor_bytes(images));
    if (make_fill(call, &warp))
        return GPUD_NO_MEMORY;

    int64_t tile_pixels = warp.segment_width * least(warp.tile_rows, job->output_height);
    int64_t tiles = job->batch * warp.tiles_down * warp.tiles_across,
            tile_bytes = tile_pixels * (pixel_bytes + 4);
    int64_t grain =
        tiles < divide_up(THREADED_BYTES, tile_bytes) ? tiles : divide_up(GRAIN_BYTES, tile_bytes);
    call->host->parallel(call, tiles, grain, warp_tiles, &warp);
    return GPUD_OK;
}
