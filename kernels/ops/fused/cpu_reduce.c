/* Reductions. A lane's arrays hold, for each part:
 *
 *   a float sum       the total, and the sum of its rounding errors, as doubles
 *   a float product   the product, as a double
 *   a variance        the sum of squared distances, the mean less a shift, and that shift
 *   argmin, argmax    the extreme, and its index
 *   any other         the result so far, in the values' type */
#include "kernels/ops/fused/cpu.h"

enum { VALUE, ERROR, INDEX = 1, MEAN = 1, SHIFT, WAYS = 4, SHORT_RUN = 1024 };
enum { LANE_STEP = 32 }; /* At most a bundle. There are often few lanes. */

static void *array(const struct accumulators *a, int part, int which) {
    return a->arrays + (part * (a->output->kind == FUSED_VARIANCE ? 3 : 2) + which) * a->pitch;
}

static double *doubles(const struct accumulators *a, int part, int which) {
    return array(a, part, which);
}

static bool seeks_least(const struct fused_output *output) {
    return output->kind == FUSED_MIN || output->kind == FUSED_ARGMIN;
}

/* Whether the reduction just applies one instruction again and again. */
static bool is_plain(const struct accumulators *a) {
    int kind = a->output->kind;
    return kind == FUSED_MIN || kind == FUSED_MAX || (kind == FUSED_SUM && a->adds_floats) ||
           (kind <= FUSED_PRODUCT && !fused_is_float(a->output->type));
}

static int opcode_of(const struct fused_output *output) {
    if (output->kind <= FUSED_PRODUCT)
        return output->kind == FUSED_SUM ? FUSED_ADD : FUSED_MULTIPLY;
    return seeks_least(output) ? FUSED_MINIMUM : FUSED_MAXIMUM;
}

/* Knuth's TwoSum. */
SIMD_INLINE void add_exactly(double *total, double *error, double x) {
    double sum = *total + x, share = sum - *total;
    *error += (*total - (sum - share)) + (x - share);
    *total = sum;
}

/* NOLINTBEGIN(bugprone-macro-parentheses, misc-redundant-expression) */
#define FOR_EACH_LANE(i, lanes)                                \
    for (int64_t start = 0; start < lanes; start += LANE_STEP) \
    INDEPENDENT for (int64_t k = 0, i = start; k < LANE_STEP; k++, i++)
#define FOR_EACH_WAY(way) _Pragma("GCC unroll 4") for (int way = 0; way < WAYS; way++)

/* Prefetches as many bytes as WAYS vectors have. */
SIMD_INLINE void prefetch_ways(uintptr_t upcoming, size_t offset) {
    for (size_t k = 0; upcoming && k < WAYS * SIMD_BYTES; k += 64)
        __builtin_prefetch((const void *)(upcoming + offset + k));
}

/* The extreme of a run, or NaN if it has one. A vector may be compared twice, so the last overlaps.
 * Floats are also added, and only if that gives NaN are they searched for one.
 * find_ gives the first place of a value, and improve_ gives each lane one more candidate. */
#define DEFINE_EXTREME(name, type, is_better, pick)                                               \
    static fused_value name(const void *data, int64_t count, uintptr_t upcoming) {                \
        typedef type vector __attribute__((vector_size(SIMD_BYTES)));                             \
        enum {                                                                                    \
            WIDTH = SIMD_BYTES / sizeof(type),                                                    \
            IS_FLOAT = _Generic((type)0, float : 1, double : 1, default : 0)                      \
        };                                                                                        \
        const type *x = data;                                                                     \
        type best = x[0];                                                                         \
        int may_have_nan = count < WIDTH, has_nan = false;                                        \
        for (int64_t i = 0; count < WIDTH && i < count; i++)                                      \
            best = x[i] is_better best ? x[i] : best;                                             \
        if (count >= WIDTH) {                                                                     \
            vector all[WAYS], sums[WAYS] = {{0}}, v;                                              \
            FOR_EACH_WAY(way) memcpy(&all[way], x, sizeof v);                                     \
            int64_t i = 0;                                                                        \
            for (; i + WAYS * WIDTH <= count; i += WAYS * WIDTH) {                                \
                prefetch_ways(upcoming, (size_t)i * sizeof *x);                                   \
                FOR_EACH_WAY(way) {                                                               \
                    v = (vector)load_once(x + i + way * WIDTH);                                   \
                    all[way] = (vector)pick(v, is_better, all[way]);                              \
                    sums[way] = IS_FLOAT ? sums[way] + v : v;                                     \
                }                                                                                 \
            }                                                                                     \
            for (; i < count; i += WIDTH) {                                                       \
                v = (vector)load_once(x + lesser(i, count - WIDTH));                              \
                all[0] = (vector)pick(v, is_better, all[0]);                                      \
                sums[0] = IS_FLOAT ? sums[0] + v : v;                                             \
            }                                                                                     \
            v = all[0];                                                                           \
            FOR_EACH_WAY(way) {                                                                   \
                v = (vector)pick(v, is_better, all[way]);                                         \
                may_have_nan |= vi32_mask_bits((vi32)(sums[way] != sums[way])) != 0;              \
            }                                                                                     \
            for (int k = 0; k < WIDTH; k++)                                                       \
                best = v[k] is_better best ? v[k] : best;                                         \
        }                                                                                         \
        for (int64_t i = 0; may_have_nan && i < count; i++)                                       \
            has_nan |= x[i] != x[i];                                                              \
        best = has_nan ? (type)not_a_number : best;                                               \
        fused_value result = {0};                                                                 \
        memcpy(&result, &best, sizeof best);                                                      \
        return result;                                                                            \
    }                                                                                             \
    static void improve_##name(void *extremes, int64_t *indices, const void *data, int64_t lanes, \
                               int64_t index) {                                                   \
        FOR_EACH_LANE(i, lanes) {                                                                 \
            type best = ((type *)extremes)[i], x = ((const type *)data)[i];                       \
            int64_t before = indices[i];                                                          \
            bool wins = ((x is_better best) | (x != x)) & (best == best);                         \
            ((type *)extremes)[i] = wins ? x : best;                                              \
            indices[i] = wins ? index : before;                                                   \
        }                                                                                         \
    }

#define DEFINE_EXTREMES(name, type, least, most)                                     \
    DEFINE_EXTREME(least_##name, type, <, least)                                     \
    DEFINE_EXTREME(most_##name, type, >, most)                                       \
    static int64_t find_##name(const void *data, int64_t count, fused_value value) { \
        const type *x = data;                                                        \
        int64_t i = 0;                                                               \
        while (i < count - 1 && x[i] != value.name && x[i] == x[i])                  \
            i++;                                                                     \
        return i;                                                                    \
    }

#define PICK(a, is_better, b) \
    (((vbits)(a is_better b) & (vbits)a) | (~(vbits)(a is_better b) & (vbits)b))
#define LEAST_F32(a, is_better, b) vf32_min(a, b)
#define MOST_F32(a, is_better, b) vf32_max(a, b)
#define LEAST_F64(a, is_better, b) vf64_min(a, b)
#define MOST_F64(a, is_better, b) vf64_max(a, b)

#define not_a_number 0
DEFINE_EXTREMES(i32, int32_t, PICK, PICK)
DEFINE_EXTREMES(u32, uint32_t, PICK, PICK)
DEFINE_EXTREMES(i64, int64_t, PICK, PICK)
DEFINE_EXTREMES(u64, uint64_t, PICK, PICK)
#undef not_a_number
#define not_a_number NAN
DEFINE_EXTREMES(f32, float, LEAST_F32, MOST_F32)
DEFINE_EXTREMES(f64, double, LEAST_F64, MOST_F64)

/* Doubles with the same sum. */
SIMD_INLINE vf64 vf32_in_doubles(vf32 v) {
    typedef double doubled __attribute__((vector_size(2 * SIMD_BYTES)));
    doubled wide = __builtin_convertvector(v, doubled);
    vf64 halves[2];
    memcpy(halves, &wide, sizeof halves);
    return halves[0] + halves[1];
}

SIMD_INLINE vf64 vf64_in_doubles(vf64 v) {
    return v;
}

SIMD_INLINE double sum_of_lanes(vf64 v) {
    double totals[2] = {v[0], v[1]};
    for (int k = 2; k < DOUBLE_LANES; k++)
        totals[k % 2] += v[k];
    return totals[0] + totals[1];
}

/* Sums a run's distances from `centre`, and their squares into `squares` if it is not NULL. Each
 * of the WAYS vectors' lanes adds few terms, as at the base of a pairwise sum. */
#define DEFINE_SUMS(name, type, vector)                                                          \
    SIMD_INLINE void short_sum_##name(const type *x, int64_t count, type centre, vf64 *total,    \
                                      vf64 *squares, uintptr_t upcoming) {                       \
        enum { WIDTH = SIMD_BYTES / sizeof(type) };                                              \
        vector sums[WAYS] = {{0}}, second_sums[WAYS] = {{0}};                                    \
        int64_t i = 0;                                                                           \
        for (; i + WAYS * WIDTH <= count; i += WAYS * WIDTH) {                                   \
            prefetch_ways(upcoming, (size_t)i * sizeof *x);                                      \
            FOR_EACH_WAY(way) {                                                                  \
                vector distance = vector##_load(x + i + way * WIDTH) - centre;                   \
                sums[way] += distance;                                                           \
                second_sums[way] = vector##_fma(distance, distance, second_sums[way]);           \
            }                                                                                    \
        }                                                                                        \
        for (; i < count; i += WIDTH) {                                                          \
            vi32 is_used = vi32_lane_numbers() < (int)(count - i) * (int)(sizeof(type) / 4);     \
            vector distance = (vector)((vi32)(vector##_load(x + i) - centre) & is_used);         \
            sums[0] += distance;                                                                 \
            second_sums[0] = vector##_fma(distance, distance, second_sums[0]);                   \
        }                                                                                        \
        *squares += vector##_in_doubles((second_sums[0] + second_sums[1]) +                      \
                                        (second_sums[2] + second_sums[3]));                      \
        *total += vector##_in_doubles((sums[0] + sums[1]) + (sums[2] + sums[3]));                \
    }                                                                                            \
    SIMD_INLINE double sum_##name(const type *x, int64_t count, type centre, double *squares,    \
                                  uintptr_t upcoming) {                                          \
        vf64 total = {0}, second_total = {0};                                                    \
        for (int64_t i = 0; i < count; i += SHORT_RUN)                                           \
            short_sum_##name(x + i, lesser(SHORT_RUN, count - i), centre, &total, &second_total, \
                             upcoming ? upcoming + (size_t)i * sizeof *x : 0);                   \
        if (squares)                                                                             \
            *squares = sum_of_lanes(second_total);                                               \
        return sum_of_lanes(total);                                                              \
    }                                                                                            \
    /* Welford's update, on distances from the first value. */                                   \
    static void update_variances_##name(const struct accumulators *a, int part, const type *x,   \
                                        int64_t lanes, double weight) {                          \
        double *squares = doubles(a, part, VALUE), *means = doubles(a, part, MEAN);              \
        const double *shifts = doubles(a, part, SHIFT);                                          \
        FOR_EACH_LANE(i, lanes) {                                                                \
            double shifted = x[i] - shifts[i], distance = shifted - means[i];                    \
            means[i] += distance * weight;                                                       \
            squares[i] += distance * (shifted - means[i]);                                       \
        }                                                                                        \
    }

DEFINE_SUMS(f32, float, vf32)
DEFINE_SUMS(f64, double, vf64)

#define EXTREMES(name) \
    { {most_##name, least_##name}, {improve_most_##name, improve_least_##name}, find_##name }
/* NOLINTEND(bugprone-macro-parentheses, misc-redundant-expression) */

/* By type, and then by seeks_least(). */
static const struct {
    fused_value (*of_run[2])(const void *data, int64_t count, uintptr_t upcoming);
    void (*improve[2])(void *extremes, int64_t *indices, const void *data, int64_t lanes,
                       int64_t index);
    int64_t (*find)(const void *data, int64_t count, fused_value value);
} extremes[] = {EXTREMES(i32), EXTREMES(u32), EXTREMES(i64),
                EXTREMES(u64), EXTREMES(f32), EXTREMES(f64)};

static double real_at(const void *data, int64_t at, int type) {
    return type == FUSED_F32 ? ((const float *)data)[at] : ((const double *)data)[at];
}

/* In order, since the order decides where a product overflows and whether a 0 comes before that. */
static void multiply_run(const struct accumulators *a, int64_t lane, const void *const parts[2],
                         int64_t begin, int64_t end, bool is_first) {
    int type = a->output->type, last = a->output->parts - 1;
    double *reals = doubles(a, 0, VALUE), *imaginaries = doubles(a, last, VALUE);
    double real = is_first ? 1 : reals[lane], imaginary = is_first ? 0 : imaginaries[lane];
    for (int64_t i = begin; i < end && !last; i++)
        real *= real_at(parts[0], i, type);
    for (int64_t i = begin; i < end && last; i++) {
        double x = real_at(parts[0], i, type), y = real_at(parts[1], i, type), before = real;
        real = before * x - imaginary * y;
        imaginary = before * y + imaginary * x;
    }
    imaginaries[lane] = imaginary;
    reals[lane] = real;
}

static void start_lanes(const struct accumulators *a, int part, const void *x, int64_t lanes) {
    int type = a->output->type, kind = a->output->kind;
    size_t bytes = (size_t)whole_bundles(lanes) * sizeof(double);
    fused_convert_block(array(a, part, kind == FUSED_VARIANCE ? SHIFT : VALUE),
                        is_plain(a) || kind >= FUSED_ARGMIN ? type : FUSED_F64,
                        (struct slot){x, -1}, type, lanes);
    if (!is_plain(a))
        memset(array(a, part, ERROR), 0, bytes);
    if (kind == FUSED_VARIANCE)
        memset(array(a, part, VALUE), 0, bytes);
    if (kind == FUSED_SUM && a->adds_floats) { /* A sum starts at +0, so it is never -0. */
        float *totals = array(a, part, VALUE);
        FOR_EACH_LANE(i, lanes) totals[i] += 0.0f;
    }
}

static void update_lanes(const struct accumulators *a, int part, const void *x, int64_t lanes,
                         int64_t seen) {
    int type = a->output->type, kind = a->output->kind;
    double *totals = doubles(a, part, VALUE), *errors = doubles(a, part, ERROR);
    if (is_plain(a)) {
        struct fused_instruction step = {(uint8_t)opcode_of(a->output), (uint8_t)type,
                                         (uint8_t)type, .operands = {0, 1}};
        fused_loop_for (&step)(totals, &step, (struct slot[]){{totals, -1}, {x, -1}}, lanes,
                               NOTHING_UPCOMING);
    } else if (kind >= FUSED_ARGMIN) {
        extremes[type].improve[seeks_least(a->output)](totals, array(a, 0, INDEX), x, lanes, seen);
    } else if (kind == FUSED_VARIANCE && type == FUSED_F32) {
        update_variances_f32(a, part, x, lanes, 1 / (double)(seen + 1));
    } else if (kind == FUSED_VARIANCE) {
        update_variances_f64(a, part, x, lanes, 1 / (double)(seen + 1));
    } else if (type == FUSED_F32) { /* A double has 29 bits to spare. */
        FOR_EACH_LANE(i, lanes) totals[i] += ((const float *)x)[i];
    } else {
        FOR_EACH_LANE(i, lanes) add_exactly(&totals[i], &errors[i], ((const double *)x)[i]);
    }
}

void fused_reduce_lanes(const struct accumulators *a, const void *const parts[2], int64_t lanes,
                        int64_t seen) {
    if (a->output->kind == FUSED_PRODUCT && !is_plain(a)) {
        for (int64_t lane = 0; lane < lanes; lane++)
            multiply_run(a, lane, parts, lane, lane + 1, !seen);
        return;
    }
    for (int part = 0; part < a->output->parts; part++) {
        if (!seen)
            start_lanes(a, part, parts[part], lanes);
        /* An infinite first value must make the variance NaN. */
        if (seen || a->output->kind == FUSED_VARIANCE)
            update_lanes(a, part, parts[part], lanes, seen);
    }
}

/* What a lane would hold of some values alone, in the order of its arrays. */
struct summary {
    fused_value value, second, shift;
};

static bool holds(int opcode, int type, fused_value a, fused_value b) {
    return fused_apply(opcode, type, FUSED_BOOL, a, b, a).i32;
}

static bool is_new_extreme(const struct accumulators *a, int64_t lane, fused_value x,
                           int64_t seen) {
    if (!seen)
        return true;
    int type = a->output->type;
    fused_value best = fused_load(a->arrays, lane, type);
    bool is_least = seeks_least(a->output);
    return !holds(FUSED_LESS_EQUAL, type, is_least ? best : x, is_least ? x : best) &&
           holds(FUSED_EQUAL, type, best, best);
}

/* Never for a float product, nor for a sum that `adds_floats`. */
static void take_summary(const struct accumulators *a, int part, int64_t lane, struct summary s,
                         int64_t count, int64_t seen) {
    int type = a->output->type, kind = a->output->kind;
    fused_value *value = (fused_value *)array(a, part, VALUE) + lane, *second = value + a->pitch;
    if (kind >= FUSED_MIN) {
        if (!is_new_extreme(a, lane, s.value, seen))
            return;
        fused_store(a->arrays, lane, type, s.value);
        second->i64 = seen + s.second.i64;
    } else if (!seen) {
        *value = s.value;
        *second = s.second;
        if (kind == FUSED_VARIANCE)
            doubles(a, part, SHIFT)[lane] = s.shift.f64;
    } else if (!fused_is_float(type)) {
        value->u64 = kind == FUSED_SUM ? value->u64 + s.value.u64 : value->u64 * s.value.u64;
    } else if (kind == FUSED_SUM) {
        add_exactly(&value->f64, &second->f64, s.value.f64);
        second->f64 += s.second.f64;
    } else { /* Chan, Golub and LeVeque's update. */
        double distance =
            (s.shift.f64 - doubles(a, part, SHIFT)[lane]) + (s.second.f64 - second->f64);
        double weight = (double)count / (double)(seen + count);
        second->f64 += distance * weight;
        value->f64 += s.value.f64 + distance * distance * weight * (double)seen;
    }
}

/* Sums the distances from a centre, which equal values make exactly 0. The mean of four samples is
 * nearly always close enough. If it would cost over two bits, a second pass uses the true mean. */
static struct summary variance_of_run(const void *x, int type, int64_t count, uintptr_t upcoming) {
    double first = real_at(x, 0, type), centre = first, share = 1 / (double)count, sum, squares;
    for (int k = 1; k < 4; k++)
        centre += real_at(x, k * (count - 1) / 3, type) / 4 - first / 4;
    for (bool is_last = false;; is_last = true) {
        centre = type == FUSED_F32 ? (float)centre : centre;
        sum = type == FUSED_F32 ? sum_f32(x, count, (float)centre, &squares, upcoming)
                                : sum_f64(x, count, centre, &squares, upcoming);
        if (is_last || (sum * share * sum <= 0.75 * squares && !isinf(squares)))
            break;
        centre += sum * share;
    }
    squares -= isinf(squares) ? 0 : sum * share * sum;
    return (struct summary){
        {.f64 = squares < 0 ? 0 : squares}, {.f64 = sum * share}, {.f64 = centre}};
}

static uint64_t reduce_integers(const uint64_t *x, int64_t count, int kind) {
    uint64_t result = kind == FUSED_PRODUCT;
    for (int64_t i = 0; i < count && kind == FUSED_SUM; i++)
        result += x[i];
    for (int64_t i = 0; i < count && kind == FUSED_PRODUCT; i++)
        result *= x[i];
    return result;
}

void fused_reduce_run(const struct accumulators *a, int64_t lane, const void *const parts[2],
                      int64_t count, int64_t seen, uintptr_t upcoming) {
    int type = a->output->type, kind = a->output->kind;
    if (kind == FUSED_PRODUCT && !is_plain(a)) {
        multiply_run(a, lane, parts, 0, count, !seen);
        return;
    }
    for (int part = 0; part < a->output->parts; part++) {
        const void *x = parts[part];
        struct summary s = {0};
        if (kind >= FUSED_MIN)
            s.value = extremes[type].of_run[seeks_least(a->output)](x, count, upcoming);
        else if (kind == FUSED_VARIANCE)
            s = variance_of_run(x, type, count, upcoming);
        else if (fused_is_float(type))
            s.value.f64 = type == FUSED_F32 ? sum_f32(x, count, 0, NULL, upcoming)
                                            : sum_f64(x, count, 0, NULL, upcoming);
        else
            s.value.u64 = reduce_integers(x, count, kind);
        if (kind >= FUSED_ARGMIN && is_new_extreme(a, lane, s.value, seen))
            s.second.i64 = extremes[type].find(x, count, s.value);
        take_summary(a, part, lane, s, count, seen);
    }
}

void fused_merge(const struct accumulators *a, const struct accumulators *later, int64_t lanes,
                 int64_t count, int64_t seen) {
    int kind = a->output->kind;
    for (int part = 0; part < a->output->parts; part++) {
        for (int64_t lane = 0; lane < lanes; lane++) {
            struct summary s = {fused_load(array(later, part, VALUE), lane,
                                           kind >= FUSED_MIN ? a->output->type : FUSED_U64)};
            if (!is_plain(a))
                s.second = fused_load(array(later, part, ERROR), lane, FUSED_U64);
            if (kind == FUSED_VARIANCE)
                s.shift.f64 = doubles(later, part, SHIFT)[lane];
            take_summary(a, part, lane, s, count, seen);
        }
    }
}

const void *fused_finish(const struct accumulators *a, int part, int64_t lanes, void *spare) {
    const struct fused_output *output = a->output;
    if (output->kind >= FUSED_ARGMIN)
        return array(a, 0, INDEX);
    int type = is_plain(a) ? output->type : FUSED_F64;
    double *x = doubles(a, part, VALUE), *errors = doubles(a, part, ERROR);
    double divisor = output->divisor;
    if (type == FUSED_F32 && (divisor != 1 || output->takes_root)) {
        fused_convert_block(errors, FUSED_F64, (struct slot){x, -1}, type, lanes);
        x = errors;
        type = FUSED_F64;
    }
    for (int64_t i = 0; output->kind == FUSED_SUM && !is_plain(a) && i < lanes; i++)
        x[i] += isfinite(errors[i]) ? errors[i] : 0;
    for (int64_t i = 0; output->kind == FUSED_VARIANCE && output->parts == 2 && i < lanes; i++)
        x[i] += doubles(a, 1, VALUE)[i];
    if (divisor != 1)
        FOR_EACH_LANE(i, lanes) x[i] /= divisor;
    if (output->takes_root)
        FOR_EACH_LANE(i, lanes) x[i] = sqrt(x[i]);
    if (type == output->result)
        return x;
    fused_convert_block(spare, output->result, (struct slot){x, -1}, type, lanes);
    return spare;
}
