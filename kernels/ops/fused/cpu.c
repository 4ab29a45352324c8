/* The fused operator's SIMD code: takes the blocks in order, on all threads, and gives each one's
 * values to the outputs and reductions. */
#include "kernels/common/stop.h"
#include "kernels/ops/fused/cpu_block.h"

enum { GRAIN_NANOSECONDS = 40000 };

struct work {
    struct block_program program;
    fused_value (*uniforms)[BUNDLE];
    char *thread_memory; /* Each thread's buffers, and then its accumulators. */
    size_t buffer_bytes, thread_bytes;
    int64_t pitch, arrays; /* Of a tile's accumulators. */
    int64_t chunk_pitch;
    fused_value *chunk_results;
    int64_t *chunk_counts;
};

/* Moves the block to place `index` in C order on the axes whose bits are set. */
static void seek(const struct block_program *program, uint32_t axes, int64_t index,
                 struct block *block) {
    const struct fused_blocks *plan = &program->plan;
    for (uint32_t k = program->p.rank; k-- > 0;) {
        if (axes >> k & 1) {
            block->starts[k] = index % plan->blocks[k] * plan->extents[k];
            index /= plan->blocks[k];
        }
    }
}

/* Likewise to the next place. */
static void advance(const struct block_program *program, uint32_t axes, struct block *block) {
    for (uint32_t k = program->p.rank; k-- > 0;) {
        if (!(axes >> k & 1))
            continue;
        if ((block->starts[k] += program->plan.extents[k]) < program->p.shape[k])
            return;
        block->starts[k] = 0;
    }
}

/* Completes a block that has moved. `expected` is where it starts on the inner axis if it follows.
 */
static void measure(const struct block_program *program, int64_t expected, struct block *block) {
    int64_t rows = block->rows, columns = block->columns;
    uint32_t row = program->plan.row_axis, column = program->plan.column_axis;
    const int64_t *extents = program->plan.extents, *shape = program->p.shape;
    block->rows = row == NO_AXIS ? 1 : lesser(extents[row], shape[row] - block->starts[row]);
    block->columns = lesser(extents[column], shape[column] - block->starts[column]);
    block->follows = block->starts[program->plan.inner_axis] == expected && block->rows == rows &&
                     block->columns == columns;
}

static struct accumulators accumulators_of(const struct work *work, uint32_t output,
                                           fused_value *arrays, int64_t pitch) {
    const struct fused_program *p = &work->program.p;
    for (uint32_t i = 0; i < output; i++)
        arrays += accumulator_arrays(&p->outputs[i]) * pitch;
    return (struct accumulators){&p->outputs[output], arrays, pitch,
                                 adds_floats(&work->program, &p->outputs[output])};
}

static void reduce_block(const struct fused_blocks *plan, const struct accumulators *a,
                         const void *const parts[2], const struct block *block,
                         uintptr_t upcoming) {
    int64_t seen = block->seen;
    bool is_one_piece = plan->reduces_rows == plan->reduces_columns;
    int64_t length = is_one_piece ? block->rows * block->columns : block->columns;
    for (int64_t row = 0; row < (is_one_piece ? 1 : block->rows); row++) {
        int64_t offset = row * length * type_bytes(a->output->type);
        const void *own[2] = {(const char *)parts[0] + offset, (const char *)parts[1] + offset};
        if (plan->reduces_columns)
            fused_reduce_run(a, row, own, length, seen,
                             upcoming ? upcoming + (uintptr_t)offset : 0);
        else
            fused_reduce_lanes(a, own, length, seen + row);
    }
}

static void take_outputs(struct interpreter *in, const struct block *block, uintptr_t upcoming) {
    const struct block_program *program = in->program;
    const struct fused_blocks *plan = &program->plan;
    for (uint32_t i = 0; i < program->p.output_count; i++) {
        const struct fused_output *output = &program->p.outputs[i];
        const void *parts[2];
        for (int part = 0; part < 2; part++) {
            struct slot slot = in->slots[output->slots[part]];
            parts[part] = slot.mask ? slot.data : buffer_of(in, part);
            if (!slot.mask)
                fused_convert_block(buffer_of(in, part), output->type, slot, output->type,
                                    block->rows * block->columns);
        }
        if (output->kind != FUSED_STORE) {
            /* A complex product may have added itself already. */
            if (parts[0] != totals_of(&in->accumulators[i], 0))
                reduce_block(plan, &in->accumulators[i], parts, block, upcoming);
            upcoming = 0;
            continue;
        }
        struct strides strides = {program->strides[plan->row_axis],
                                  program->strides[plan->column_axis]};
        fused_store_block(in, i, parts, in->address, strides, block->rows, block->columns);
    }
}

static void finish_tile(struct interpreter *in, const struct block *block) {
    const struct block_program *program = in->program;
    const struct fused_blocks *plan = &program->plan;
    struct strides strides = {program->kept_strides[plan->row_axis],
                              program->kept_strides[plan->column_axis]};
    int64_t rows = plan->reduces_rows ? 1 : block->rows, columns = block->columns;
    if (plan->reduces_columns) {
        strides.column = strides.row;
        columns = rows;
        rows = 1;
    }
    for (uint32_t i = 0; i < program->p.output_count; i++) {
        struct accumulators a = in->accumulators[i];
        if (a.output->kind == FUSED_STORE)
            continue;
        const void *parts[2] = {0};
        for (int part = 0; part < (a.output->kind == FUSED_VARIANCE ? 1 : a.output->parts); part++)
            parts[part] = fused_finish(&a, part, rows * columns, buffer_of(in, part));
        fused_store_block(in, i, parts, address_of(program, program->kept_strides, block), strides,
                          rows, columns);
    }
}

/* Returns the thread's accumulators. */
static fused_value *start_interpreter(const struct work *work, uint32_t thread,
                                      struct interpreter *in) {
    const struct fused_program *p = &work->program.p;
    in->program = &work->program;
    in->buffers = work->thread_memory + thread * work->thread_bytes;
    in->buffer_bytes = work->buffer_bytes;
    for (uint32_t i = 0; i < p->uniform_count; i++)
        in->slots[FUSED_REGISTERS + i] = (struct slot){work->uniforms[i], 0};
    fused_value *arrays = buffer_of(in, (int)work->program.buffer_count);
    for (uint32_t i = 0; i < p->output_count; i++)
        in->accumulators[i] = accumulators_of(work, i, arrays, work->pitch);
    return arrays;
}

static fused_value *results_of_chunk(const struct work *work, int64_t item) {
    return work->chunk_results + item * work->arrays * work->chunk_pitch;
}

static void copy_arrays(const struct work *work, fused_value *to, int64_t to_pitch,
                        const fused_value *from, int64_t from_pitch) {
    fused_copy(to, (struct strides){to_pitch, 1}, from, (struct strides){from_pitch, 1},
               work->arrays, work->chunk_pitch, sizeof *to);
}

/* The items are the first chunk of every tile, then the second, and so on. */
static void run_chunks(const struct work *work, int64_t begin, int64_t end, uint32_t thread) {
    const struct block_program *program = &work->program;
    const struct fused_blocks *plan = &program->plan;
    struct interpreter in;
    fused_value *arrays = start_interpreter(work, thread, &in);
    struct stop_poll poll = {program->call};
    int64_t units = 1 + (int64_t)(plan->nanoseconds * (double)plan->block_elements / 16);
    uint32_t reduced = program->p.reduced;
    struct block block = {0};
    int64_t expected = -1;
    seek(program, ~reduced, begin % plan->tiles, &block);
    for (int64_t item = begin; item < end; item++, advance(program, ~reduced, &block)) {
        int64_t first = block.seen = 0;
        expected = plan->tile_blocks > 1 ? -1 : expected;
        if (plan->chunks > 1) {
            first = item / plan->tiles * plan->chunk_blocks;
            seek(program, reduced, first, &block);
        }
        for (int64_t left = lesser(plan->chunk_blocks, plan->tile_blocks - first); left > 0;
             left--) {
            if (should_stop_after(&poll, units))
                return;
            measure(program, expected, &block);
            expected = block.starts[plan->inner_axis] + plan->extents[plan->inner_axis];
            take_outputs(&in, &block, fused_run_block(&in, &block));
            block.seen +=
                (plan->reduces_rows ? block.rows : 1) * (plan->reduces_columns ? block.columns : 1);
            advance(program, reduced, &block);
        }
        if (plan->chunks > 1) {
            copy_arrays(work, results_of_chunk(work, item), work->chunk_pitch, arrays, work->pitch);
            work->chunk_counts[item] = block.seen;
        } else if (work->arrays) {
            finish_tile(&in, &block);
        }
    }
}

static void run_task(void *context, int64_t begin, int64_t end, uint32_t thread) {
    run_chunks(context, begin, end, thread);
    simd_stream_fence();
}

static void merge_chunks(const struct work *work) {
    const struct block_program *program = &work->program;
    const struct fused_blocks *plan = &program->plan;
    struct interpreter in;
    start_interpreter(work, 0, &in);
    struct block block = {0};
    for (int64_t tile = 0; tile < plan->tiles;
         tile++, advance(program, ~program->p.reduced, &block)) {
        measure(program, -1, &block);
        int64_t lanes =
            (plan->reduces_rows ? 1 : block.rows) * (plan->reduces_columns ? 1 : block.columns);
        for (uint32_t i = 0; i < program->p.output_count; i++) {
            struct accumulators a = in.accumulators[i];
            for (int64_t item = tile, seen = 0;
                 a.output->kind != FUSED_STORE && item < plan->tiles * plan->chunks;
                 seen += work->chunk_counts[item], item += plan->tiles) {
                struct accumulators later =
                    accumulators_of(work, i, results_of_chunk(work, item), work->chunk_pitch);
                fused_merge(&a, &later, lanes, work->chunk_counts[item], seen);
            }
        }
        finish_tile(&in, &block);
    }
}

/* Each uniform value fills a bundle, in the width of the instructions or outputs that read it. */
static void compute_uniforms(const struct work *work) {
    const struct fused_program *p = &work->program.p;
    fused_value slots[SLOTS];
    uint8_t types[SLOTS] = {0};
    memcpy(slots + FUSED_REGISTERS, p->uniforms, p->uniform_count * sizeof *slots);
    for (uint32_t i = 0; i < p->instruction_count; i++) {
        const struct fused_instruction *own = &p->instructions[i];
        const struct fused_access *access = &p->accesses[own->access];
        const uint8_t *operands = own->operands;
        if (i >= p->uniform_instructions) {
            for (int k = own->opcode == FUSED_WHERE; k < fused_operand_count(own->opcode); k++)
                types[operands[k]] = own->type;
        } else if (own->opcode == FUSED_INDEX) {
            slots[own->target].i64 = access->offset;
        } else if (own->opcode == FUSED_LOAD) {
            slots[own->target] = fused_load(work->program.call->inputs[access->input].data,
                                            access->offset, own->result);
        } else {
            slots[own->target] =
                fused_apply(own->opcode, own->type, own->result, slots[operands[0]],
                            slots[operands[1]], slots[operands[2]]);
        }
    }
    for (const struct fused_output *output = p->outputs; output < p->outputs + p->output_count;
         output++)
        types[output->slots[0]] = types[output->slots[1]] = output->type;
    for (uint32_t i = 0; i < p->uniform_count; i++)
        fused_copy(work->uniforms[i], (struct strides){0, 1}, &slots[FUSED_REGISTERS + i],
                   (struct strides){0}, 1, BUNDLE, type_bytes(types[FUSED_REGISTERS + i]));
}

gpud_status ISA_NAME(fused_cpu)(gpud_call *call) {
    struct work work;
    struct block_program *program = &work.program;
    const struct fused_blocks *plan = &program->plan;
    program->call = call;
    if (fused_compile(call, &program->p, NULL))
        return GPUD_INVALID;
    if (!program->p.count)
        return fused_reference(call);
    fused_plan_blocks(&program->p, &program->plan);
    fused_prepare_steps(program);

    work.arrays = 0;
    for (uint32_t i = 0; i < program->p.output_count; i++)
        work.arrays += accumulator_arrays(&program->p.outputs[i]);
    work.pitch = whole_bundles(plan->lanes);
    work.chunk_pitch = plan->lanes;
    /* A complex128 passes through one buffer on its way to a streamed output. */
    work.buffer_bytes = (size_t)(whole_bundles(plan->block_elements) + BUNDLE) *
                        sizeof(fused_value) * (plan->streams ? 2 : 1);
    work.thread_bytes = program->buffer_count * work.buffer_bytes +
                        (size_t)(work.arrays * work.pitch) * sizeof(fused_value);
    int64_t items = plan->tiles * plan->chunks, saved = plan->chunks > 1 ? items : 0;
    size_t all_threads = call->threads * work.thread_bytes;
    size_t uniform_bytes = program->p.uniform_count * sizeof *work.uniforms;
    work.thread_memory = call->host->scratch(
        call, all_threads + uniform_bytes +
                  (size_t)(saved * (work.arrays * work.chunk_pitch + 1)) * sizeof(fused_value));
    if (!work.thread_memory)
        return GPUD_NO_MEMORY;
    work.uniforms = (void *)(work.thread_memory + all_threads);
    work.chunk_counts = (void *)(work.thread_memory + all_threads + uniform_bytes);
    work.chunk_results = (void *)(work.chunk_counts + saved);

    compute_uniforms(&work);
    double item_nanoseconds =
        plan->nanoseconds * (double)plan->block_elements * (double)plan->chunk_blocks;
    call->host->parallel(call, items, 1 + (int64_t)(GRAIN_NANOSECONDS / item_nanoseconds), run_task,
                         &work);
    if (saved && !should_stop(call))
        merge_chunks(&work);
    return GPUD_OK;
}
