/* Runs a program's instructions over a block: its loads, its loops and its stores. */
#include "kernels/ops/fused/cpu_block.h"

enum { STAGING = SPARE_BUFFERS - 1 };

/* Positions along an axis whose addresses are evenly spaced. */
struct segment {
    int64_t offset, stride, length;
};

/* The longest from `position` on, of at most `most`. */
SIMD_INLINE struct segment segment_at(const struct fused_access *access, uint32_t axis,
                                      int64_t position, int64_t most) {
    if (axis == NO_AXIS)
        return (struct segment){0, 0, most};
    const struct fused_axis *own = &access->axes[axis];
    int mode = access->modes[axis];
    if (mode == FUSED_PLAIN)
        return (struct segment){own->stride * position, own->stride, most};
    int64_t at = own->start + own->step * position, step = own->step;
    int64_t folded = fused_fold(at, own->length, mode), length = most;
    if (mode == FUSED_EDGE && at != folded) {
        if (step && (step > 0) == (at < 0))
            length = (folded - at) / step + 1;
        return (struct segment){own->stride * folded, 0, lesser(length, most)};
    }
    if (mode >= FUSED_REFLECT && at != folded) {
        int64_t period = 2 * own->length - (mode == FUSED_REFLECT ? 2 : 0);
        step = (at - folded) % period ? -step : step;
    }
    if (step)
        length = lesser((step > 0 ? own->length - 1 - folded : -folded) / step + 1, most);
    return (struct segment){own->stride * folded, length > 1 ? own->stride * step : 0, length};
}

static void write_addresses(int64_t *to, int64_t pitch, int64_t first, struct segment row,
                            struct segment column) {
    for (int64_t i = 0; i < row.length; i++) {
        int64_t address = first + i * row.stride;
        for (int64_t j = 0; j < column.length; j++, address += column.stride)
            to[i * pitch + j] = address;
    }
}

/* Copies a load's elements to `to` as they are, or writes an index. */
static void gather(const struct block_program *program, const struct block_step *step,
                   const struct block *block, int64_t address, char *to) {
    const struct fused_access *access = &program->p.accesses[step->instruction.access];
    uint32_t row_axis = program->plan.row_axis, column_axis = program->plan.column_axis;
    int bytes = type_bytes(step->loaded);
    struct segment row, column;
    for (int64_t i = 0; i < block->rows; i += row.length) {
        row = segment_at(access, row_axis, block->starts[row_axis] + i, block->rows - i);
        for (int64_t j = 0; j < block->columns; j += column.length) {
            column =
                segment_at(access, column_axis, block->starts[column_axis] + j, block->columns - j);
            char *corner = to + (i * block->columns + j) * bytes;
            int64_t first = address + row.offset + column.offset;
            if (step->instruction.opcode == FUSED_INDEX)
                write_addresses((int64_t *)corner, block->columns, first, row, column);
            else
                fused_copy(corner, (struct strides){block->columns, 1},
                           (const char *)program->call->inputs[access->input].data + first * bytes,
                           (struct strides){row.stride, column.stride}, row.length, column.length,
                           bytes);
        }
    }
}

/* The hardware's prefetching pauses while a block is computed. This guesses that the next run is as
 * far from this one as this one was from the last. A wrong guess does no harm. */
static void expect_next_run(struct interpreter *in, uint32_t stream, const void *run,
                            int64_t bytes) {
    uintptr_t *last = &in->last_runs[stream], next = 2 * (uintptr_t)run - *last;
    *last = (uintptr_t)run;
    in->prefetches[in->prefetch_count++] = (struct prefetch){
        next, next + (uintptr_t)bytes, (uintptr_t)bytes / in->program->loop_count};
}

static void prefetch_some(struct interpreter *in) {
    for (struct prefetch *p = in->prefetches; p < in->prefetches + in->prefetch_count; p++) {
        uintptr_t at = p->at, end = at + p->share < p->end ? at + p->share : p->end;
        for (; at < end; at += 64)
            __builtin_prefetch((const void *)at, 0, 2);
        p->at = at;
    }
}

static struct slot load(struct interpreter *in, const struct block_step *step,
                        const struct block *block) {
    const struct block_program *program = in->program;
    const struct fused_access *access = &program->p.accesses[step->instruction.access];
    uint32_t row_axis = program->plan.row_axis, column_axis = program->plan.column_axis;
    int64_t address = access->offset, count = block->rows * block->columns;
    for (uint32_t k = 0; k < program->p.rank; k++) {
        if (k != row_axis && k != column_axis)
            address += fused_axis_offset(access, k, block->starts[k]);
    }
    struct slot slot = {buffer_of(in, step->buffer), -1};
    void *buffer = buffer_of(in, step->buffer);
    struct segment row = segment_at(access, row_axis, block->starts[row_axis], block->rows);
    struct segment column =
        segment_at(access, column_axis, block->starts[column_axis], block->columns);
    int bytes = type_bytes(step->loaded);
    bool is_narrow = step->loaded >= FUSED_BOOL;
    bool is_run = step->instruction.opcode == FUSED_LOAD && row.length * column.length == count &&
                  (block->rows == 1 || row.stride == column.stride * block->columns);
    const char *from = NULL;
    if (is_run)
        from = (const char *)program->call->inputs[access->input].data +
               (address + row.offset + column.offset) * bytes;

    if (step->part) {
        float *imaginary = buffer_of(in, buffer_for(step->imaginary_target));
        in->slots[step->imaginary_target] = (struct slot){imaginary, -1};
        if (is_run && column.stride == 2 && count >= LANES) {
            fused_deinterleave(buffer, imaginary, (const float *)from, count);
            expect_next_run(in, step->instruction.access, from, 2 * count * bytes);
        } else {
            gather(program, step, block, address, buffer);
            gather(program, step, block, address + 1, (char *)imaginary);
        }
        return slot;
    }
    if (is_run && column.stride >= 1 && column.stride <= 4)
        expect_next_run(in, step->instruction.access, from, count * column.stride * bytes);
    void *raw = is_narrow ? buffer_of(in, STAGING) : buffer;
    struct loaded_values *kept = &in->loaded[step->instruction.access];
    struct loaded_values before = *kept;
    kept->rows = 0;
    if (is_run && column.stride == 0) {
        slot.mask = 0;
        count = BUNDLE;
        fused_copy(raw, (struct strides){0, 1}, from, (struct strides){0}, 1, count, bytes);
    } else if (is_run && column.stride == 1 &&
               program->input_ends[access->input] - from >= (count + BUNDLE) * bytes) {
        slot.data = is_narrow ? buffer : from;
        raw = (void *)from;
    } else {
        *kept = (struct loaded_values){address, block->starts[column_axis], block->rows};
        if (step->repeats && !memcmp(kept, &before, sizeof before))
            return slot;
        gather(program, step, block, address, raw);
    }
    if (is_narrow)
        fused_widen(buffer, step->instruction.result, raw, step->loaded, count);
    return slot;
}

void fused_run_block(struct interpreter *in, const struct block *block) {
    const struct block_program *program = in->program;
    int64_t count = block->rows * block->columns;
    /* A reduction may read past the block, which could be past the output. */
    bool is_dense =
        count % BUNDLE == 0 && program->strides[program->plan.column_axis] == 1 &&
        (block->rows == 1 ||
         (program->strides[program->plan.row_axis] == block->columns && !program->p.reduced));
    int64_t address = address_of(program, program->strides, block);
    in->prefetch_count = 0;
    for (uint32_t i = 0; is_dense && i < program->p.output_count; i++) {
        const struct fused_output *output = &program->p.outputs[i];
        int64_t bytes = (int64_t)type_bytes(output->result) * output->parts;
        if (output->kind == FUSED_STORE)
            expect_next_run(in, FUSED_MAX_ACCESSES + i,
                            (const char *)program->call->outputs[i].data + address * bytes,
                            count * bytes);
    }
    for (const struct block_step *step = program->steps;
         step < program->steps + program->step_count; step++) {
        struct slot *target = &in->slots[step->instruction.target];
        if (!step->loop) {
            *target = load(in, step, block);
            continue;
        }
        void *to = buffer_of(in, step->buffer);
        if (step->output != NO_OUTPUT && is_dense)
            to = (char *)program->call->outputs[step->output].data +
                 address * type_bytes(program->p.outputs[step->output].type);
        prefetch_some(in);
        step->loop(to, &step->instruction, in->slots, count);
        *target = (struct slot){to, -1};
    }
}

void fused_store_block(const struct interpreter *in, uint32_t output, const void *const parts[2],
                       int64_t address, struct strides strides, int64_t rows, int64_t columns) {
    const struct fused_output *own = &in->program->p.outputs[output];
    int bytes = type_bytes(own->result), part_count = own->kind == FUSED_VARIANCE ? 1 : own->parts;
    char *to = (char *)in->program->call->outputs[output].data + address * bytes * part_count;
    int64_t count = rows * columns;
    bool is_dense = strides.column == 1 && (rows == 1 || strides.row == columns);
    struct strides packed = {columns, 1};
    if (part_count == 2 && is_dense) {
        fused_interleave(to, parts[0], parts[1], count, bytes);
    } else if (part_count == 2) {
        for (int part = 0; part < 2; part++)
            fused_copy(to + part * bytes, (struct strides){2 * strides.row, 2 * strides.column},
                       parts[part], packed, rows, columns, bytes);
    } else if (own->result < FUSED_BOOL) {
        if (parts[0] != to)
            fused_copy(to, strides, parts[0], packed, rows, columns, bytes);
    } else if (is_dense && count % BUNDLE == 0) {
        fused_narrow(to, own->result, parts[0], count);
    } else {
        fused_narrow(buffer_of(in, STAGING), own->result, parts[0], count);
        fused_copy(to, strides, buffer_of(in, STAGING), packed, rows, columns, bytes);
    }
}
