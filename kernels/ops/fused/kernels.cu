/* The fused operator's interpreter. gpu.h describes its program. */
#include "kernels/ops/fused/arithmetic.cuh"
#include "kernels/ops/fused/reduce.cuh"

namespace fused {

template <typename W>
GPU_INLINE void transfer(const fused_gpu_instruction &instruction, const fused_gpu_access &access,
                         const place<W> &where, values<W> &x, slot y) {
    addresses<W> found = addresses_of(access, where);
    if (instruction.opcode == FUSED_LOAD) {
        load(found, instruction.type, instruction.parts, x, y);
        if (instruction.type >= FUSED_BOOL)
            widen(instruction.type, x);

    } else if (is_wide<W> && instruction.opcode == FUSED_INDEX) {
        x = found.of;
    } else {
        narrow(instruction.type, x);
        move<true>(found, instruction.type, instruction.parts, x, y);
    }
}

GPU_INLINE uint64_t scalar(const fused_gpu_instruction &instruction, const char *detail) {
    if (instruction.opcode == FUSED_GPU_CONSTANT)
        return *(const uint64_t *)detail;
    auto access = (const fused_gpu_access *)detail;
    fused_value value = fused_load(access->data, access->offset, instruction.type);
    return fused_cast(value, fused_register_type(instruction.type), instruction.result).u64;
}

template <typename W>
GPU_INLINE void run(const char *code, uint32_t begin, uint32_t end, const slots &own,
                    const place<W> &where, values<W> &x) {
#pragma unroll 1
    for (uint32_t next = begin; next < end; next++) {
        fused_gpu_instruction instruction;
        uint4 bits = ((const uint4 *)code)[next];
        memcpy(&instruction, &bits, sizeof instruction);
        int opcode = instruction.opcode, type = instruction.type, result = instruction.result;
        const char *detail = code + instruction.detail;
        if (instruction.operands[0] != FUSED_GPU_NO_SLOT)
            x = own[instruction.operands[0]].read<values<W>>();
        slot y = own[instruction.operands[1]];

        if (opcode >= FUSED_CAST && opcode < FUSED_WHERE) {
            apply(opcode, type, result, x, y);
        } else if (opcode < FUSED_CAST || opcode == FUSED_GPU_STORE) {
            transfer(instruction, *(const fused_gpu_access *)detail, where, x, y);
        } else if (opcode == FUSED_WHERE) {
            auto chosen = y.read<values<W>>(),
                 other = own[instruction.operands[2]].read<values<W>>();
            EACH(i, pass_size<W>) x.at[i] = (uint32_t)x.at[i] ? chosen.at[i] : other.at[i];
        } else if (opcode == FUSED_GPU_REDUCE) {
            bool is_complex = instruction.parts == 2;
            slot kept = own[instruction.operands[2]];
            state added = state_of_pass(result, type, is_complex, x, y, where);
            kept.write(merge(result, type, is_complex, kept.read<state>(), added));
        } else {
            W value = (W)scalar(instruction, detail);
            EACH(i, pass_size<W>) x.at[i] = value;
        }
        if (instruction.target != FUSED_GPU_NO_SLOT)
            own[instruction.target].write(x);
    }
}

/* What all three kernels do with each of a thread's rows. `reduce_row` adds to the thread's states;
 * the whole block calls it, even for rows beyond the last. */
template <typename F>
GPU_INLINE void for_each_row(const fused_gpu_job &job, bool is_last_kernel, F reduce_row) {
    const char *code = job.uploaded ? (const char *)job.uploaded : (const char *)job.code;
    auto reductions = (const fused_gpu_reduction *)(code + job.reductions);
    slots own(job, threadIdx.x);
    uint32_t member = threadIdx.x >> job.team_shift & ((1u << job.team_bits) - 1);
    uint32_t own_row = threadIdx.x >> job.row_shift & ((1u << job.row_bits) - 1);
#pragma unroll 1
    for (int64_t first = blockIdx.x << job.row_bits; first < job.rows;
         first += gridDim.x << job.row_bits) {
        int64_t row = first + own_row;
#pragma unroll 1
        for (uint32_t i = 0; i < job.reduction_count; i++)
            own.of_reduction(i).write(state{});
        reduce_row(code, own, row, member);
        if (!job.reduction_count)
            continue;
        merge_team(job, reductions, own, member);
#pragma unroll 1
        for (uint32_t i = 0; i < job.reduction_count && member == 0 && row < job.rows; i++) {
            int64_t partial = (row * gridDim.y + blockIdx.y) * job.reduction_count + i;
            if (is_last_kernel)
                finish(reductions[i], own, i, row);
            else
                ((state *)job.partials)[partial] = own.of_reduction(i).read<state>();
        }
    }
}

template <typename W> GPU_INLINE void interpret(const fused_gpu_job &job) {
    /* The first thread runs the uniform instructions in a pass of their own, so that the kernel has
     * only one copy of run(). */
    bool has_uniforms = !job.uniform_instructions;
    for_each_row(
        job, !job.partials, [&](auto code, const slots &own, int64_t row, uint32_t member) {
            constexpr int packet = packet_size<W>;
            uint32_t gap = packet << job.team_bits, span = packets<W> * gap;
            values<W> x = {};
#pragma unroll 1
            for (W first = (W)blockIdx.y * span; first < (W)job.columns;) {
                W column = first + member * packet;
                W left = row < job.rows && column < (W)job.columns ? (W)job.columns - column : 0;
                uint32_t near = (uint32_t)min(left, (W)span);
                int count = (near / packet >> job.team_bits) * packet +
                            min(near & (gap - 1), (uint32_t)packet);
                place<W> where = {column, (W)row * (W)job.pitch + column, gap, count};
                if (has_uniforms ? count > 0 : threadIdx.x == 0) {
                    run(code, has_uniforms ? job.uniform_instructions : 0,
                        has_uniforms ? job.instruction_count : job.uniform_instructions, own, where,
                        x);
                }
                if (has_uniforms)
                    first += gridDim.y * span;
                else
                    __syncthreads();
                has_uniforms = true;
            }
        });
}

extern "C" __global__ void __launch_bounds__(FUSED_GPU_MAX_THREADS, 2)
    fused_32(const __grid_constant__ fused_gpu_job job) {
    interpret<uint32_t>(job);
}

extern "C" __global__ void __launch_bounds__(FUSED_GPU_MAX_THREADS, 2)
    fused_64(const __grid_constant__ fused_gpu_job job) {
    interpret<uint64_t>(job);
}

/* Here the columns are the partial states. */
extern "C" __global__ void __launch_bounds__(FUSED_GPU_MAX_THREADS, 2)
    fused_finish(const __grid_constant__ fused_gpu_job job) {
    for_each_row(job, true, [&](auto code, const slots &own, int64_t row, uint32_t member) {
        auto reductions = (const fused_gpu_reduction *)(code + job.reductions);
#pragma unroll 1
        for (uint32_t i = 0; i < job.reduction_count && row < job.rows; i++) {
            const fused_output &output = reductions[i].output;
            state total = {};
#pragma unroll 1
            for (int64_t column = member; column < job.columns; column += 1 << job.team_bits) {
                int64_t partial = (row * job.columns + column) * job.reduction_count + i;
                total = merge(output.kind, output.type, output.parts == 2, total,
                              ((const state *)job.partials)[partial]);
            }
            own.of_reduction(i).write(total);
        }
    });
}

} // namespace fused
