/* Describes skip_gram: arguments, output shapes and cost. */
#include <inttypes.h>

#include "kernels/common/convert.h"
#include "kernels/common/operator.h"
#include "kernels/common/stop.h"
#include "kernels/ops/skip_gram/skip_gram.h"

/* Random windows are drawn to find the outputs' length, before any memory vouches for the input's
 * shape. This bounds the time that takes. */
#define MAX_RANDOM_TOKENS (INT64_C(1) << 32)

/* As many as the largest tensor of int64 holds. */
#define MAX_PAIRS (INT64_C(1) << 53)

enum { COUNTING_BATCH = 1 << 16 };

struct skip_gram skip_gram_of(const gpud_call *call) {
    const gpud_arg *args = call->args;
    int64_t length = call->inputs[0].shape[0], limit = args[SKIP_GRAM_LIMIT].integer;
    int64_t start = skip_gram_min(args[SKIP_GRAM_START].integer, length);
    int64_t count = limit < 0 ? length - start : skip_gram_min(length - start, limit);
    int64_t least = args[SKIP_GRAM_MIN_SKIPS].integer, most = args[SKIP_GRAM_MAX_SKIPS].integer;
    int64_t widest = count > 0 ? count - 1 : 0;
    return (struct skip_gram){.start = start,
                              .count = count,
                              .min_skips = skip_gram_min(least, widest),
                              .choices = least >= widest ? 1 : (uint64_t)(most - least) + 1,
                              .key = skip_gram_mix((uint64_t)args[SKIP_GRAM_SEED].integer),
                              .self = args[SKIP_GRAM_EMIT_SELF].integer};
}

int64_t skip_gram_pairs(const struct skip_gram *gram, int64_t begin, int64_t end) {
    if (gram->choices == 1)
        return skip_gram_fixed_pairs(gram, end) - skip_gram_fixed_pairs(gram, begin);
    int64_t pairs = (end - begin) * gram->self,
            widest = gram->min_skips + (int64_t)(gram->choices - 1);
    if (widest <= begin && widest <= gram->count - end) {
        for (int64_t position = begin; position < end; position++)
            pairs += 2 * skip_gram_window(gram, position);
        return pairs;
    }
    for (int64_t position = begin; position < end; position++) {
        struct skip_gram_reach reach = skip_gram_reach_of(gram, position);
        pairs += reach.before + reach.after;
    }
    return pairs;
}

/* Stops with some number above MAX_PAIRS as soon as there are known to be more. */
static int64_t count_pairs(const gpud_call *call, const struct skip_gram *gram) {
    __int128 window = gram->min_skips;
    __int128 least = window * (2 * gram->count - window - 1) + gram->count * gram->self;
    if (least > MAX_PAIRS)
        return MAX_PAIRS + 1;
    if (gram->choices == 1)
        return (int64_t)least;
    int64_t pairs = 0;
    for (int64_t begin = 0; begin < gram->count && pairs <= MAX_PAIRS; begin += COUNTING_BATCH) {
        if (begin > 0 && should_stop(call))
            break;
        pairs += skip_gram_pairs(gram, begin, skip_gram_min(begin + COUNTING_BATCH, gram->count));
    }
    return pairs;
}

static gpud_status infer(gpud_call *call) {
    const gpud_arg *args = call->args;
    int64_t least = args[SKIP_GRAM_MIN_SKIPS].integer, most = args[SKIP_GRAM_MAX_SKIPS].integer;
    if (least < 0 || least > most)
        return call->host->refuse(call,
                                  "min_skips is %" PRId64 " and max_skips is %" PRId64
                                  "; they must satisfy 0 <= min_skips <= max_skips",
                                  least, most);
    if (require_at_least(call, "start", args[SKIP_GRAM_START].integer, 0))
        return GPUD_INVALID;

    struct skip_gram gram = skip_gram_of(call);
    if (gram.choices > 1 && gram.count > MAX_RANDOM_TOKENS)
        return call->host->refuse(call,
                                  "%" PRId64
                                  " tokens are in use; with random windows at most %" PRId64
                                  " may be, so set start and limit",
                                  gram.count, MAX_RANDOM_TOKENS);
    int64_t pairs = count_pairs(call, &gram);
    if (pairs > MAX_PAIRS)
        return call->host->refuse(call,
                                  "%" PRId64 " tokens with windows of %" PRId64 " to %" PRId64
                                  " give too many pairs; there may be at most 2^53",
                                  gram.count, least, most);
    call->outputs[0] = call->outputs[1] = (gpud_tensor){NULL, call->inputs[0].dtype, 1, {pairs}};
    return GPUD_OK;
}

static double cost(const gpud_call *call) {
    struct skip_gram gram = skip_gram_of(call);
    return (gram.choices > 1 ? 4 : 0.25) * (double)gram.count +
           0.13 * (double)gpud_tensor_elements(&call->outputs[0]) + 0.025 * uncached_bytes(call, 2);
}

ISA_DISPATCHER(skip_gram_cpu)

/* The code copies tokens of 2, 4 or 8 bytes. */
static gpud_dtype native_dtype(gpud_dtype dtype) {
    return gpud_dtype_bytes(dtype) == 1 ? GPUD_I16 : dtype;
}

CONVERTED_CALLBACKS(skip_gram, native_dtype, 2)

static const gpud_attr_schema attrs[] = {
    [SKIP_GRAM_MIN_SKIPS] = {"min_skips", "The least window.", GPUD_ATTR_INT, .default_int = 1},
    [SKIP_GRAM_MAX_SKIPS] = {"max_skips", "The greatest window.", GPUD_ATTR_INT, .default_int = 5},
    [SKIP_GRAM_START] = {"start", "The position of the first token to use.", GPUD_ATTR_INT},
    [SKIP_GRAM_LIMIT] = {"limit", "The most tokens to use; if negative, all from start on.",
                         GPUD_ATTR_INT, .default_int = -1},
    [SKIP_GRAM_EMIT_SELF] = {"emit_self_as_target", "Also pair each token with itself.",
                             GPUD_ATTR_BOOL},
    [SKIP_GRAM_SEED] = {"seed", "Chooses the windows, the same on every device.", GPUD_ATTR_INT}};

static const gpud_input_schema inputs[] = {{"input_tensor", integer_dtypes, 1, 1}};

static const char *const examples[] = {
    "input_tensor={int32|int16|int64}[N+2]:0..30000 min_skips={1|2|0} max_skips={5|2|3} "
    "start={0|1|0} emit_self_as_target={false|true|false} seed=N",
    NULL};

SCHEMA(skip_gram, .version = 1,
       .summary = "Pairs each token with those in a random window around it.", INPUTS(inputs),
       OUTPUTS("tokens", "labels"), ATTRS(attrs), .examples = examples);
OPERATOR(skip_gram, .infer = infer, .cost = cost, .reference = converted_skip_gram_reference,
         .run_cpu = converted_skip_gram_cpu, .run_gpu = converted_skip_gram_gpu);
