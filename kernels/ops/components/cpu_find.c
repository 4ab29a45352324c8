/* Compares pixels with their neighbours, a word at a time, to find the runs and their links. */
#include "kernels/ops/components/runs.h"

enum { PREFETCH_BYTES = 2048 };

/* One bit for each element of `bytes` bytes that is equal in both. */
SIMD_INLINE uint64_t equal_bits(vbits a, vbits b, int bytes) {
#if SIMD_BYTES == 64
    return bytes == 1   ? _mm512_cmpeq_epi8_mask(a, b)
           : bytes == 2 ? _mm512_cmpeq_epi16_mask(a, b)
           : bytes == 4 ? _mm512_cmpeq_epi32_mask(a, b)
                        : _mm512_cmpeq_epi64_mask(a, b);
#else
    if (bytes == 4)
        return vi32_mask_bits((vi32)a == (vi32)b);
#ifdef SIMD_X86
    if (bytes == 1)
        return (uint32_t)SIMD_X86(movemask_epi8)((vbits)((vu8)a == (vu8)b));
    if (bytes == 8) { /* SSE2 can only compare the halves. */
        vu64 halves = (vu64)((vi32)a == (vi32)b);
        return (uint32_t)SIMD_X86(movemask_pd)((vf64)(halves & halves << 32));
    }
    /* Packing leaves eight results at the start of each 16 bytes. */
    vbits packed = SIMD_X86(packs_epi16)((vbits)((vu16)a == (vu16)b), (vbits){0});
    uint32_t bits = (uint32_t)SIMD_X86(movemask_epi8)(packed);
    return (bits | bits >> 8) & 0xffff;
#else
    if (bytes == 8)
        return vaddvq_u64((uint64x2_t)((a == b) & (vbits){1, 2}));
    if (bytes == 2)
        return vaddvq_u16((vu16)((vu16)a == (vu16)b) & (vu16){1, 2, 4, 8, 16, 32, 64, 128});
    vu8 weighed = (vu8)((vu8)a == (vu8)b) & (vu8)((vu64){0} + 0x8040201008040201);
    return vaddv_u8(vget_low_u8(weighed)) | (uint64_t)vaddv_u8(vget_high_u8(weighed)) << 8;
#endif
#endif
}

/* `value`, of `bytes` bytes, in every element. */
SIMD_INLINE vbits repeat(uint64_t value, int bytes) {
    return (vbits)((vu64){0} + value * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * bytes))));
}

SIMD_INLINE vbits load(const char *from) {
    return (vbits)vu8_load((const uint8_t *)from);
}

/* Where a word's pixels are, and their neighbours. */
struct sources {
    const char *here, *left, *up;
};

/* The foreground, and those of its pixels that equal their neighbour. */
struct matches {
    uint64_t foreground, left, up;
};

enum kind { BOOLS, INTEGERS, FLOATS };

SIMD_INLINE struct matches match(const struct components_view *view, struct sources from,
                                 enum kind kind, int bytes) {
    vbits zero = {0}, magnitude = repeat(view->magnitude, bytes);
    /* Adding this to a NaN's magnitude carries into the sign, and never into the next element. */
    vbits past_greatest = repeat(view->magnitude - view->greatest, bytes);
    uint64_t background = 0, numbers = 0, left = 0, up = 0;
#pragma GCC unroll 8
    for (int at = 0; at < WORD_PIXELS * bytes; at += SIMD_BYTES) {
        int shift = at / bytes;
        vbits here = load(from.here + at), size = kind == FLOATS ? here & magnitude : here;
        background |= equal_bits(size, zero, bytes) << shift;
        left |= equal_bits(load(from.left + at), kind == BOOLS ? zero : here, bytes) << shift;
        up |= equal_bits(load(from.up + at), kind == BOOLS ? zero : here, bytes) << shift;
        if (kind == FLOATS) {
            vbits sum = (vbits)((vu64)size + (vu64)past_greatest);
            numbers |= equal_bits(sum & ~magnitude, zero, bytes) << shift;
        }
        if (at % 64 == 0)
            __builtin_prefetch((const void *)((uintptr_t)from.here + at + PREFETCH_BYTES));
    }
    if (kind == BOOLS)
        return (struct matches){~background, ~background & ~left, ~background & ~up};
    uint64_t joinable = kind == FLOATS ? ~background & numbers : ~background;
    return (struct matches){~background, joinable & left, joinable & up};
}

/* Copies a word's worth of pixels from `first` on, with zeros for those outside the tensor. */
static const char *padded_copy(const struct runs *runs, int64_t first, char *copy) {
    int64_t bytes = runs->view.bytes, begin = first < 0 ? 0 : first, end = first + WORD_PIXELS;
    if (end > runs->view.pixels)
        end = runs->view.pixels;
    memset(copy, 0, WORD_PIXELS * bytes);
    if (begin < end)
        memcpy(copy + (begin - first) * bytes, runs->images + begin * bytes, (end - begin) * bytes);
    return copy;
}

/* Marks, word after word, the pixels whose number leaves one remainder by `period`. */
struct marker {
    uint64_t pattern;
    int64_t period, step;
    int64_t next; /* From the word's first pixel to the next marked one. */
};

static struct marker marker_from(int64_t first, int64_t period, int64_t remainder) {
    struct marker marker = {0, period, WORD_PIXELS % period,
                            (period + remainder - first % period) % period};
    for (int64_t bit = 0; bit < WORD_PIXELS; bit += period)
        marker.pattern |= UINT64_C(1) << bit;
    return marker;
}

SIMD_INLINE uint64_t marker_take(struct marker *marker) {
    uint64_t marks = marker->next < WORD_PIXELS ? marker->pattern << marker->next : 0;
    marker->next -= marker->step;
    marker->next += marker->next < 0 ? marker->period : 0;
    return marks;
}

/* Takes the links out of each image's top row, which find() compares with the image before. */
static void unlink_top_rows(const struct runs *runs, int64_t begin, int64_t end) {
    int64_t width = runs->view.width, area = runs->view.area, first = begin * WORD_PIXELS;
    struct marker images = marker_from(first, area, 0),
                  second_rows = marker_from(first, area, width);
    uint64_t is_in_top_row = (first + area - 1) % area < width;
    for (int64_t word = begin; word < end;) {
        /* The borrow sets every bit from the start of an image up to its second row. */
        uint64_t top_rows = marker_take(&second_rows) - marker_take(&images) - is_in_top_row;
        runs->links[word++] &= ~top_rows;
        is_in_top_row = top_rows >> 63;
        int64_t skipped = is_in_top_row ? 0 : images.next / WORD_PIXELS;
        word += skipped;
        images.next -= skipped * WORD_PIXELS;
        second_rows.next -= skipped * WORD_PIXELS;
    }
}

SIMD_INLINE void find(const struct runs *shared, int64_t begin, int64_t end, enum kind kind,
                      int bytes) {
    struct runs runs = *shared;
    int64_t width = runs.view.width, first = begin * WORD_PIXELS;
    struct marker rows = marker_from(first, width, 0);
    uint64_t joined_up = 0;
    char copies[3][WORD_PIXELS * sizeof(uint64_t)];

    for (int64_t word = begin; word < end; word++, first += WORD_PIXELS) {
        const char *here = runs.images + first * bytes;
        struct sources from;
        if (__builtin_expect(first >= width && first + WORD_PIXELS <= runs.view.pixels, 1))
            from = (struct sources){here, here - bytes, here - width * bytes};
        else if (first > 0 && first + WORD_PIXELS <= width)
            from = (struct sources){here, here - bytes, here}; /* These links are taken out. */
        else
            from = (struct sources){padded_copy(shared, first, copies[0]),
                                    padded_copy(shared, first - 1, copies[1]),
                                    padded_copy(shared, first - width, copies[2])};
        struct matches matches = match(&runs.view, from, kind, bytes);

        uint64_t left = matches.left & ~marker_take(&rows), starts = matches.foreground & ~left;
        runs.foreground[word] = matches.foreground;
        runs.starts[word] = starts;
        runs.links[word] = matches.up & ~(left & (matches.up << 1 | joined_up));
        runs.before[word + 1] = count_bits(starts);
        joined_up = matches.up >> 63;
    }
}

void ISA_NAME(components_find_runs)(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    const struct runs *runs = context;
    bool is_float = runs->view.greatest != runs->view.magnitude;
    switch (runs->view.bytes) {
    case 1:
        runs->view.is_bool ? find(runs, begin, end, BOOLS, 1) : find(runs, begin, end, INTEGERS, 1);
        break;
    case 2:
        is_float ? find(runs, begin, end, FLOATS, 2) : find(runs, begin, end, INTEGERS, 2);
        break;
    case 4:
        is_float ? find(runs, begin, end, FLOATS, 4) : find(runs, begin, end, INTEGERS, 4);
        break;
    default:
        is_float ? find(runs, begin, end, FLOATS, 8) : find(runs, begin, end, INTEGERS, 8);
    }
    unlink_top_rows(runs, begin, end);
}
