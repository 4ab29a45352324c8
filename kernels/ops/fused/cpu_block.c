/* Runs a program's instructions over a block: its loads, its loops and its stores. */
#include "kernels/ops/fused/cpu_block.h"

enum { STAGING = SPARE_BUFFERS - 1, LEAST_STREAMED_BYTES = 512 };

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

/* The address of a block's corner, but for its row and its column. */
static int64_t outer_address(const struct block_program *program, const struct fused_access *access,
                             const struct block *block) {
    int64_t address = access->offset;
    for (uint32_t k = 0; k < program->p.rank; k++) {
        if (k != program->plan.row_axis && k != program->plan.column_axis)
            address += fused_axis_offset(access, k, block->starts[k]);
    }
    return address;
}

/* Copies a load's elements to `to` as they are, or writes an index. `part` is 1 for the imaginary
 * parts that are loaded with it. */
static void gather(const struct block_program *program, const struct block_step *step,
                   const struct block *block, int part, char *to) {
    const struct fused_access *access = &program->p.accesses[step->instruction.access];
    uint32_t row_axis = program->plan.row_axis, column_axis = program->plan.column_axis;
    int bytes = type_bytes(step->loaded);
    int64_t address = outer_address(program, access, block) + part;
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

static enum load_method method_for_run(const struct block_step *step, int64_t stride) {
    bool is_narrow = step->loaded >= FUSED_BOOL;
    if (step->kind != STEP_LOAD)
        return stride != 2                       ? GATHER
               : step->kind == STEP_COMPLEX_LOAD ? DEINTERLEAVE
                                                 : READ_IN_PLACE;
    if (stride == 0 || stride == 1)
        return !stride ? BROADCAST : is_narrow ? WIDEN : READ_IN_PLACE;
    bool is_close = stride > 0 && stride <= MOST_SPACING / type_bytes(step->loaded);
    return SIMD_BYTES > 16 && is_close && step->loaded < FUSED_F16 ? WIDEN_SPACED : GATHER;
}

static void locate(const struct block_program *program, const struct block_step *step,
                   const struct block *block, struct step_state *state) {
    const struct fused_access *access = &program->p.accesses[step->instruction.access];
    uint32_t row_axis = program->plan.row_axis, column_axis = program->plan.column_axis;
    struct segment row = segment_at(access, row_axis, block->starts[row_axis], block->rows);
    struct segment column =
        segment_at(access, column_axis, block->starts[column_axis], block->columns);
    int64_t count = block->rows * block->columns, bytes = type_bytes(step->loaded);
    state->method = GATHER;
    state->spacing = 0;
    state->from = state->last_from = 0;
    if (step->instruction.opcode != FUSED_LOAD || row.length * column.length != count ||
        (block->rows > 1 && row.stride != column.stride * block->columns))
        return;
    state->method = (uint8_t)method_for_run(step, column.stride);
    state->spacing = column.stride > 0 && column.stride <= 4 ? (int)(column.stride * bytes) : 0;
    state->from =
        (uintptr_t)program->call->inputs[access->input].data +
        (uintptr_t)((outer_address(program, access, block) + row.offset + column.offset) * bytes);
    state->last_from = (uintptr_t)program->input_ends[access->input] -
                       (uintptr_t)((count + 2 * BUNDLE) * state->spacing);
}

static void add_pieces(struct pieces *pieces, uintptr_t run, struct shift shift, int spacing,
                       int64_t count) {
    for (int k = 0; shift.usual && k < spacing && pieces->count < MOST_PIECES; k += 4) {
        pieces->addresses[pieces->count] = run + shift.usual + (uintptr_t)(k * count);
        pieces->shifts[pieces->count++] = shift;
    }
}

/* How many pieces a step can prefetch. The reductions come after the last step. */
static int64_t most_pieces(const struct interpreter *in, uint32_t index) {
    const struct block_program *program = in->program;
    if (index == program->step_count)
        return program->plan.reduces_columns;
    if (program->steps[index].kind == STEP_COMPLEX_PRODUCT)
        return MOST_PIECES;
    return program->steps[index].kind == STEP_LOOP || in->states[index].method >= WIDEN_SPACED ? 2
                                                                                               : 0;
}

/* Spreads the pieces over the steps, because the CPU's own prefetching pauses while they run. */
static void share_pieces(struct interpreter *in) {
    int64_t takers = 0, later_places = 0, next = 0;
    for (uint32_t i = 0; i <= in->program->step_count; i++) {
        takers += most_pieces(in, i) > 0;
        later_places += most_pieces(in, i);
    }
    for (uint32_t i = 0; i <= in->program->step_count; i++) {
        int64_t most = most_pieces(in, i), left = in->pieces.count - next;
        int64_t share = most ? (left + takers - 1) / takers : 0;
        takers -= most > 0;
        later_places -= most;
        in->states[i].first_piece = (uint8_t)next;
        next += lesser(most, left - share > later_places ? left - later_places : share);
        in->states[i].piece_count = (uint8_t)(next - in->states[i].first_piece);
    }
}

static struct upcoming upcoming_for(const struct interpreter *in, const struct step_state *state) {
    const uintptr_t *own = in->pieces.addresses + state->first_piece;
    return (struct upcoming){state->piece_count > 0 ? own[0] : 0,
                             state->piece_count > 1 ? own[1] : 0};
}

/* Works out what holds for a block and for those that follow it. */
static void start_blocks(struct interpreter *in, const struct block *block) {
    const struct block_program *program = in->program;
    const struct fused_blocks *plan = &program->plan;
    int64_t count = block->rows * block->columns;
    in->address = address_of(program, program->strides, block);
    /* A reduction may read past the block, which could be past the output. */
    in->is_dense = count % BUNDLE == 0 && program->strides[plan->column_axis] == 1 &&
                   (block->rows == 1 ||
                    (program->strides[plan->row_axis] == block->columns && !program->p.reduced));
    in->pieces.count = 0;
    for (uint32_t i = 0; i < program->step_count; i++) {
        struct step_state *state = &in->states[i];
        if (program->steps[i].kind < STEP_LOAD)
            continue;
        locate(program, &program->steps[i], block, state);
        add_pieces(&in->pieces, state->from, program->steps[i].shift, state->spacing, count);
    }
    for (uint32_t i = 0; in->is_dense && !plan->streams && i < program->p.output_count; i++) {
        const struct fused_output *output = &program->p.outputs[i];
        int bytes = type_bytes(output->result) * output->parts;
        if (output->kind == FUSED_STORE)
            add_pieces(&in->pieces,
                       (uintptr_t)program->call->outputs[i].data + (uintptr_t)(in->address * bytes),
                       shift_in_bytes(program->output_shift, bytes), bytes, count);
    }
    share_pieces(in);
}

static struct slot load(struct interpreter *in, const struct block_step *step,
                        const struct block *block, struct step_state *state) {
    if (block->follows && keeps_values(step))
        return state->loaded;
    if (block->follows && step->is_folded)
        locate(in->program, step, block, state);
    else if (block->follows)
        state->from += step->shift.usual;
    int method = state->from <= state->last_from ? state->method : GATHER;
    int64_t count = block->rows * block->columns;
    const void *from = (const void *)state->from;
    void *buffer = buffer_of(in, step->buffer);
    struct slot slot = {buffer, -1};
    if (method == READ_IN_PLACE) {
        slot = (struct slot){from, step->kind == STEP_LOAD ? -1 : INTERLEAVED};
    } else if (step->kind != STEP_LOAD) {
        void *imaginary = buffer_of(in, buffer_for(step->imaginary_target));
        in->slots[step->imaginary_target] = (struct slot){imaginary, -1};
        if (method == DEINTERLEAVE) {
            fused_deinterleave(buffer, imaginary, from, step->loaded, count,
                               upcoming_for(in, state));
        } else {
            gather(in->program, step, block, 0, buffer);
            gather(in->program, step, block, 1, imaginary);
        }
#if SIMD_BYTES > 16
    } else if (method == WIDEN_SPACED) {
        fused_widen_spaced(buffer, step->instruction.result, from, step->loaded, state->spacing,
                           count, upcoming_for(in, state));
#endif
    } else {
        bool is_narrow = step->loaded >= FUSED_BOOL;
        void *raw = is_narrow ? buffer_of(in, STAGING) : buffer;
        if (method == BROADCAST) {
            slot.mask = 0;
            count = BUNDLE;
            fused_copy(raw, (struct strides){0, 1}, from, (struct strides){0}, 1, count,
                       type_bytes(step->loaded));
        } else if (method == GATHER) {
            gather(in->program, step, block, 0, raw);
        }
        if (is_narrow)
            fused_widen(buffer, step->instruction.result, method == WIDEN ? from : raw,
                        step->loaded, count);
    }
    return state->loaded = slot;
}

/* The totals, which a sum's first block has started, are the product's term and its result. */
static void add_product(struct interpreter *in, const struct block_step *step,
                        const struct step_state *state, int64_t count) {
    struct complex_product product = step->product;
    product.term = PLUS_TERM;
    for (int part = 0; part < 2; part++) {
        uint8_t slot = product.slots[4 + part] = product.slots[6 + part];
        in->slots[slot] = (struct slot){totals_of(&in->accumulators[step->sum], part), -1};
    }
    fused_multiply_complex(&product, step->instruction.type, in->slots, count,
                           in->pieces.addresses + state->first_piece, state->piece_count);
}

static void run_step(struct interpreter *in, const struct block_step *step,
                     const struct step_state *state, int64_t count) {
    const struct block_program *program = in->program;
    bool is_final = step->output != NO_OUTPUT && in->is_dense;
    char *to = buffer_of(in, step->buffer);
    if (is_final && !program->plan.streams) {
        const struct fused_output *output = &program->p.outputs[step->output];
        to = program->call->outputs[step->output].data;
        to += in->address * type_bytes(output->type) * output->parts;
    }
    struct slot *target = &in->slots[step->instruction.target];
    if (step->kind == STEP_LOOP) {
        step->loop(to, &step->instruction, in->slots, count, upcoming_for(in, state));
        *target = (struct slot){to, -1};
        return;
    }
    *target = (struct slot){to, is_final ? INTERLEAVED : -1};
    in->slots[step->imaginary_target] = (struct slot){
        is_final ? NULL : buffer_of(in, buffer_for(step->imaginary_target)), target->mask};
    fused_multiply_complex(&step->product, step->instruction.type, in->slots, count,
                           in->pieces.addresses + state->first_piece, state->piece_count);
}

uintptr_t fused_run_block(struct interpreter *in, const struct block *block) {
    const struct block_program *program = in->program;
    int64_t count = block->rows * block->columns;
    if (block->follows) {
        in->address += (int64_t)program->output_shift.usual;
        for (uint32_t i = 0; i < in->pieces.count; i++)
            in->pieces.addresses[i] += in->pieces.shifts[i].usual;
    } else {
        start_blocks(in, block);
    }
    /* At the end of the inner axis, what is to be prefetched lies elsewhere. */
    uint32_t inner = program->plan.inner_axis;
    if (inner != NO_AXIS &&
        block->starts[inner] + program->plan.extents[inner] >= program->p.shape[inner]) {
        for (uint32_t i = 0; i < in->pieces.count; i++)
            in->pieces.addresses[i] += in->pieces.shifts[i].last - in->pieces.shifts[i].usual;
    }
    struct step_state *state = in->states;
    for (const struct block_step *step = program->steps, *end = step + program->step_count;
         step < end; step++, state++) {
        if (step->kind >= STEP_LOAD)
            in->slots[step->instruction.target] = load(in, step, block, state);
        else if (step->sum != NO_OUTPUT && block->seen)
            add_product(in, step, state, count);
        else
            run_step(in, step, state, count);
    }
    return upcoming_for(in, state).first;
}

void fused_store_block(const struct interpreter *in, uint32_t output, const void *const parts[2],
                       int64_t address, struct strides strides, int64_t rows, int64_t columns) {
    const struct fused_output *own = &in->program->p.outputs[output];
    int bytes = type_bytes(own->result), part_count = own->kind == FUSED_VARIANCE ? 1 : own->parts;
    char *to = (char *)in->program->call->outputs[output].data + address * bytes * part_count;
    int64_t count = rows * columns;
    bool is_dense = strides.column == 1 && (rows == 1 || strides.row == columns);
    struct strides packed = {columns, 1};
    if (parts[0] == to)
        return;
    if (part_count == 2 && !is_dense) {
        for (int part = 0; part < 2; part++)
            fused_copy(to + part * bytes, (struct strides){2 * strides.row, 2 * strides.column},
                       parts[part], packed, rows, columns, bytes);
        return;
    }
    size_t all_bytes = (size_t)(count * bytes * part_count);
    bool streams = in->program->plan.streams && own->kind == FUSED_STORE && is_dense &&
                   all_bytes >= LEAST_STREAMED_BYTES;
    void *staging = buffer_of(in, STAGING);
    const void *elements = parts[0];
    if (part_count == 2 && parts[1]) {
        elements = streams ? staging : to;
        fused_interleave((void *)elements, parts[0], parts[1], count, bytes);
    } else if (own->result >= FUSED_BOOL) {
        elements = !streams && is_dense && count % BUNDLE == 0 ? to : staging;
        fused_narrow((void *)elements, own->result, parts[0], count);
    }
    if (streams)
        fused_stream(to, elements, all_bytes);
    else if (elements != to && is_dense)
        memcpy(to, elements, all_bytes);
    else if (elements != to)
        fused_copy(to, strides, elements, packed, rows, columns, bytes);
}
