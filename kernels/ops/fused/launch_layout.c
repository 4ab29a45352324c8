/* Chooses the order in which the GPU kernels visit the loop, and describes each access in it. */
#include <stdlib.h>
#include <string.h>

#include "kernels/ops/fused/gpu.h"

enum { LEAST_TILE_WIDTH = 8, TILE_WIDTH = 32, MOST_TILE_WIDTH = 128 };

uint32_t fused_gpu_append(struct fused_gpu_code *code, const void *data, size_t bytes) {
    uint32_t offset = code->bytes;
    memcpy((char *)code->words + offset, data, bytes);
    code->bytes += (uint32_t)bytes;
    return offset;
}

/* The margins are for padded rows, complex parts, and the period of a reflection. */
bool fused_gpu_is_small(const gpud_call *call, const struct fused_program *p) {
    const int64_t most = 1 << 29;
    bool is_small = p->count < most && p->kept_count < most;
    for (uint32_t i = 0; i < call->input_count; i++)
        is_small &= gpud_tensor_elements(&call->inputs[i]) < most;
    for (uint32_t i = 0; i < p->access_count && p->count; i++) {
        for (uint32_t k = 0; k < p->rank; k++) {
            const struct fused_axis *axis = &p->accesses[i].axes[k];
            is_small &= !p->accesses[i].modes[k] ||
                        (llabs(axis->start) < most && llabs(axis->step) < most / p->shape[k]);
        }
    }
    return is_small;
}

/* The axis along which the largest input's elements lie closest together. */
static uint32_t closest_axis(const gpud_call *call, const struct fused_program *p) {
    uint32_t closest = p->rank - 1;
    uint64_t most_bytes = 0;
    for (uint32_t i = p->uniform_instructions; i < p->instruction_count; i++) {
        if (p->instructions[i].opcode != FUSED_LOAD)
            continue;
        const struct fused_access *access = &p->accesses[p->instructions[i].access];
        uint64_t bytes = gpud_tensor_bytes(&call->inputs[access->input]);
        /* Of equal inputs, a transposed one decides. */
        if (bytes < most_bytes || (bytes == most_bytes && closest != p->rank - 1))
            continue;
        most_bytes = bytes;
        int64_t least = INT64_MAX;
        for (uint32_t k = 0; k < p->rank; k++) {
            int64_t stride = llabs(access->axes[k].stride);
            if (stride && stride <= least) {
                least = stride;
                closest = k;
            }
        }
    }
    return closest;
}

/* A divisor of the last axis that is near TILE_WIDTH, or 0 if the axis cannot be cut. */
static int64_t tile_width(const struct fused_program *p) {
    for (uint32_t i = 0; i < p->access_count; i++) {
        if (p->accesses[i].modes[p->rank - 1])
            return 0;
    }
    int64_t length = p->shape[p->rank - 1];
    for (int64_t unit = 4; unit; unit /= 4) {
        for (int64_t width = TILE_WIDTH; width <= MOST_TILE_WIDTH; width += unit) {
            if (length % width == 0)
                return width;
        }
        for (int64_t width = TILE_WIDTH; width >= LEAST_TILE_WIDTH; width -= unit) {
            if (length % width == 0)
                return width;
        }
    }
    return 0;
}

static void add_axis(struct fused_gpu_loop *loop, uint32_t source, int64_t length, int64_t scale) {
    loop->axes[loop->rank++] = (struct fused_gpu_loop_axis){source, length, scale};
}

/* A transposed input is read in tiles, so that a block uses all of each sector that it fetches. */
static void order_map(const struct fused_program *p, uint32_t closest,
                      struct fused_gpu_loop *loop) {
    uint32_t last = p->rank - 1;
    int64_t width = closest == last ? 0 : tile_width(p);
    for (uint32_t k = 0; k < last; k++) {
        if (!width || k != closest)
            add_axis(loop, k, p->shape[k], 1);
    }
    if (width && width < p->shape[last])
        add_axis(loop, last, p->shape[last] / width, width);
    if (width)
        add_axis(loop, closest, p->shape[closest], 1);
    add_axis(loop, last, width ? width : p->shape[last], 1);
    loop->rows = 1;
    loop->pitch = loop->columns = p->count;
}

/* Rows are padded to whole packets, by lengthening the first reduced axis. */
static void order_reduction(const struct fused_program *p, struct fused_gpu_loop *loop) {
    for (uint32_t k = 0; k < p->rank; k++) {
        if (!(p->reduced >> k & 1))
            add_axis(loop, k, p->shape[k], 1);
    }
    struct fused_gpu_loop_axis *first_reduced = &loop->axes[loop->rank];
    for (uint32_t k = 0; k < p->rank; k++) {
        if (p->reduced >> k & 1)
            add_axis(loop, k, p->shape[k], 1);
    }
    loop->rows = p->kept_count;
    loop->pitch = loop->columns = p->reduced_count;
    while (p->reduced && loop->pitch % loop->packet_elements)
        loop->pitch += loop->pitch / first_reduced->length++;
    if (!p->reduced) { /* Only axes of length 1 are reduced. */
        add_axis(loop, 0, loop->packet_elements, 0);
        loop->pitch = loop->packet_elements;
    }
}

void fused_gpu_order_loop(const gpud_call *call, const struct fused_program *p, bool is_wide,
                          struct fused_gpu_loop *loop) {
    *loop =
        (struct fused_gpu_loop){.packet_elements = is_wide ? 2 : 4,
                                .packets = is_wide ? FUSED_GPU_PACKETS_64 : FUSED_GPU_PACKETS_32,
                                .is_wide = is_wide};
    uint32_t closest = closest_axis(call, p);
    bool reduces = false;
    for (uint32_t i = 0; i < p->output_count; i++)
        reduces |= p->outputs[i].kind != FUSED_STORE;
    loop->reduces_rows = reduces && !(p->reduced >> closest & 1);
    if (reduces)
        order_reduction(p, loop);
    else
        order_map(p, closest, loop);
}

static struct fused_gpu_divider divider_for(int64_t divisor, bool is_wide) {
    __extension__ unsigned __int128 one = 1;
    uint64_t d = (uint64_t)divisor, shift = d > 1 ? 64 - (uint64_t)__builtin_clzll(d - 1) : 0;
    return (struct fused_gpu_divider){d, (uint64_t)((one << ((is_wide ? 63 : 31) + shift)) / d) + 1,
                                      shift};
}

static void describe_fold(struct fused_gpu_axis *axis, const struct fused_axis *own, bool is_wide) {
    axis->start = own->start;
    axis->step = own->step;
    axis->folded_length = own->length;
    if (axis->mode == FUSED_EDGE)
        return;
    int64_t period = axis->mode == FUSED_WRAP
                         ? own->length
                         : 2 * own->length - (axis->mode == FUSED_REFLECT ? 2 : 0);
    int64_t descent = own->step < 0 ? -own->step * ((int64_t)axis->length.divisor - 1) : 0;
    axis->start = ((own->start - descent) % period + period) % period + descent;
    axis->period = divider_for(period, is_wide);
}

/* Innermost first, with neighbours merged where this access allows it. Returns how many. */
static uint32_t describe_axes(const struct fused_gpu_loop *loop, const struct fused_access *access,
                              int parts, struct fused_gpu_axis *axes) {
    uint32_t rank = 0;
    for (uint32_t k = loop->rank; k-- > 0;) {
        const struct fused_gpu_loop_axis *along = &loop->axes[k];
        const struct fused_axis *own = &access->axes[along->source];
        int64_t stride = own->stride / parts * along->scale, length = along->length, span;
        int mode = stride ? access->modes[along->source] : FUSED_PLAIN;
        if (rank && !mode && !axes[rank - 1].mode) {
            const struct fused_gpu_axis *inner = &axes[rank - 1];
            int64_t inner_length = (int64_t)inner->length.divisor;
            if (!__builtin_mul_overflow(inner->stride, inner_length, &span) && span == stride) {
                stride = inner->stride;
                length *= inner_length;
                rank--;
            }
        }
        axes[rank] = (struct fused_gpu_axis){divider_for(length, loop->is_wide), stride, mode};
        if (mode)
            describe_fold(&axes[rank], own, loop->is_wide);
        rank++;
    }
    return rank;
}

uint32_t fused_gpu_append_access(struct fused_gpu_code *code, const struct fused_gpu_loop *loop,
                                 const struct fused_access *access, void *data, int parts) {
    struct fused_gpu_axis axes[FUSED_GPU_MAX_RANK] = {0};
    uint32_t rank = describe_axes(loop, access, parts, axes);
    struct fused_gpu_access own = {data, access->offset / parts, axes[0].stride};
    int64_t packet = loop->packet_elements;
    bool is_straight = rank == 1 || (int64_t)axes[0].length.divisor % packet == 0;
    bool is_packed = own.stride == 1 && own.offset % packet == 0;
    for (uint32_t k = 1; k < rank; k++)
        is_packed &= axes[k].stride % packet == 0;
    own.spacing = !is_straight   ? FUSED_GPU_SCATTERED
                  : axes[0].mode ? FUSED_GPU_FOLDED
                  : is_packed    ? FUSED_GPU_PACKED
                                 : FUSED_GPU_EVEN;
    if (rank == 1 && !axes[0].mode && own.stride == 1)
        own.rank = 0;
    else
        own.rank = rank > 1 && !axes[rank - 1].stride ? rank - 1 : rank;
    uint32_t offset = fused_gpu_append(code, &own, sizeof own);
    fused_gpu_append(code, axes, own.rank * sizeof *axes);
    return offset;
}
