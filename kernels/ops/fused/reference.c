/* The fused operator's definition: one position at a time, with compensated sums in doubles. */
#include "kernels/ops/fused/scalar.h"

struct sum {
    double total, error;
};

struct accumulator {
    fused_value best; /* Or the sum or product of integers. */
    int64_t index;
    struct sum sums[2];
    double product[2], mean[2], first[2];
};

static void add(struct sum *sum, double x) {
    double total = sum->total + x, share = total - sum->total;
    sum->error += (sum->total - (total - share)) + (x - share);
    sum->total = total;
}

static double total_of(const struct sum *sum) {
    return isfinite(sum->total) ? sum->total + sum->error : sum->total;
}

static void run(const gpud_call *call, const struct fused_program *p, uint32_t begin, uint32_t end,
                const int64_t *position, fused_value *slots) {
    for (const struct fused_instruction *i = p->instructions + begin; i < p->instructions + end;
         i++) {
        if (i->opcode >= FUSED_CAST) {
            slots[i->target] = fused_apply(i->opcode, i->type, i->result, slots[i->operands[0]],
                                           slots[i->operands[1]], slots[i->operands[2]]);
            continue;
        }
        const struct fused_access *access = &p->accesses[i->access];
        int64_t address = access->offset;
        for (uint32_t k = 0; k < p->rank; k++)
            address += fused_axis_offset(access, k, position[k]);
        slots[i->target] = i->opcode == FUSED_INDEX
                               ? (fused_value){.i64 = address}
                               : fused_load(call->inputs[access->input].data, address, i->result);
    }
}

static bool holds(int opcode, int type, fused_value a, fused_value b) {
    return fused_apply(opcode, type, FUSED_BOOL, a, b, a).i32;
}

static void keep_best(const struct fused_output *output, struct accumulator *a, fused_value x,
                      int64_t index) {
    bool seeks_least = output->kind == FUSED_MIN || output->kind == FUSED_ARGMIN;
    bool is_better =
        holds(FUSED_NOT_EQUAL, output->type, x, x) ||
        holds(FUSED_LESS, output->type, seeks_least ? x : a->best, seeks_least ? a->best : x);
    if (index == 0 || (is_better && holds(FUSED_EQUAL, output->type, a->best, a->best))) {
        a->best = x;
        a->index = index;
    }
}

static void accumulate(const struct fused_output *output, struct accumulator *a,
                       const fused_value *slots, int64_t index) {
    fused_value value = slots[output->slots[0]];
    if (output->kind >= FUSED_MIN) {
        keep_best(output, a, value, index);
        return;
    }
    if (!fused_is_float(output->type)) {
        a->best.u64 = output->kind == FUSED_SUM ? a->best.u64 + value.u64 : a->best.u64 * value.u64;
        return;
    }
    double x[2] = {0};
    for (int part = 0; part < output->parts; part++) {
        x[part] = fused_cast(slots[output->slots[part]], output->type, FUSED_F64).f64;
        if (output->kind == FUSED_SUM)
            add(&a->sums[part], x[part]);
        if (output->kind != FUSED_VARIANCE)
            continue;
        /* Welford's update, on distances from the first element, so that a large mean costs
         * nothing. */
        a->first[part] = index ? a->first[part] : x[part];
        double shifted = x[part] - a->first[part], distance = shifted - a->mean[part];
        a->mean[part] += distance / (double)(index + 1);
        add(&a->sums[0], distance * (shifted - a->mean[part]));
    }
    if (output->kind == FUSED_PRODUCT) {
        double real = a->product[0], imaginary = a->product[1];
        a->product[0] = output->parts == 1 ? real * x[0] : real * x[0] - imaginary * x[1];
        a->product[1] = real * x[1] + imaginary * x[0];
    }
}

static void finish(const struct fused_output *output, const struct accumulator *a, void *data,
                   int64_t at) {
    if (output->kind >= FUSED_ARGMIN) {
        ((int64_t *)data)[at] = a->index;
    } else if (output->kind >= FUSED_MIN || !fused_is_float(output->type)) {
        fused_store(data, at, output->result, fused_cast(a->best, output->type, output->result));
    } else {
        int parts = output->kind == FUSED_VARIANCE ? 1 : output->parts;
        for (int part = 0; part < parts; part++) {
            double x = output->kind == FUSED_PRODUCT ? a->product[part]
                                                     : total_of(&a->sums[part]) / output->divisor;
            fused_value value = {.f64 = output->takes_root ? sqrt(x) : x};
            fused_store(data, at * parts + part, output->result,
                        fused_cast(value, FUSED_F64, output->result));
        }
    }
}

/* Steps the axes whose bits are set, in C order. After the last position they are all 0 again. */
static void advance(const struct fused_program *p, uint32_t axes, int64_t *position) {
    for (uint32_t k = p->rank; k-- > 0;) {
        if (!(axes >> k & 1))
            continue;
        if (++position[k] < p->shape[k])
            return;
        position[k] = 0;
    }
}

static void take_outputs(const gpud_call *call, const struct fused_program *p,
                         const int64_t *position, const fused_value *slots,
                         struct accumulator *accumulators, int64_t index) {
    int64_t at = 0;
    for (uint32_t k = 0; k < p->rank; k++)
        at = at * p->shape[k] + position[k];
    for (uint32_t i = 0; i < p->output_count; i++) {
        const struct fused_output *output = &p->outputs[i];
        if (output->kind != FUSED_STORE)
            accumulate(output, &accumulators[i], slots, index);
        for (int part = 0; output->kind == FUSED_STORE && part < output->parts; part++)
            fused_store(call->outputs[i].data, at * output->parts + part, output->result,
                        slots[output->slots[part]]);
    }
}

gpud_status fused_reference(gpud_call *call) {
    struct fused_program program, *p = &program;
    if (fused_compile(call, p, NULL))
        return GPUD_INVALID;
    fused_value slots[FUSED_REGISTERS + FUSED_MAX_UNIFORMS] = {0};
    memcpy(slots + FUSED_REGISTERS, p->uniforms, p->uniform_count * sizeof *slots);
    int64_t position[FUSED_MAX_RANK] = {0};
    if (p->count)
        run(call, p, 0, p->uniform_instructions, position, slots);
    uint32_t steps = 0;
    for (int64_t kept = 0; kept < p->kept_count; kept++, advance(p, ~p->reduced, position)) {
        struct accumulator accumulators[FUSED_MAX_OUTPUTS];
        for (uint32_t i = 0; i < p->output_count; i++) {
            int kind = p->outputs[i].kind;
            accumulators[i] = (struct accumulator){
                kind == FUSED_MIN ? (fused_value){.i32 = 1} : (fused_value){kind == FUSED_PRODUCT},
                .product = {1}};
        }
        for (int64_t index = 0; index < p->reduced_count;
             index++, advance(p, p->reduced, position)) {
            if (++steps % 4096 == 0 && call->host->should_stop(call))
                return GPUD_OK;
            run(call, p, p->uniform_instructions, p->instruction_count, position, slots);
            take_outputs(call, p, position, slots, accumulators, index);
        }
        if (!p->count && ++steps % 4096 == 0 && call->host->should_stop(call))
            return GPUD_OK;
        for (uint32_t i = 0; i < p->output_count; i++) {
            if (p->outputs[i].kind != FUSED_STORE)
                finish(&p->outputs[i], &accumulators[i], call->outputs[i].data, kept);
        }
    }
    return GPUD_OK;
}
