/* nufft, interp, spread, nufft_type3 and nufft_grad: what a call asks for. */
#ifndef GPUD_NUFFT_NUFFT_H
#define GPUD_NUFFT_NUFFT_H

#include "kernels/ops/nufft/device.h"

/* Positions of attributes. interp has the first, and spread the first two; nufft_type3 has `tol`
 * and then `fft_direction`. */
enum {
    NUFFT_TOL,
    NUFFT_GRID_SHAPE,
    NUFFT_TRANSFORM_TYPE,
    NUFFT_DIRECTION,
    NUFFT_POINTS_RANGE,
    NUFFT_CHECK_RANGE,
    NUFFT_TYPE3_DIRECTION = 1
};

struct nufft_problem {
    struct nufft_demand demand; /* Type 3 has no modes. */
    int64_t mode_count;
    bool spreads; /* Type 1, or spread. */
    int sign;
    const void *source;
    void *target;
    struct nufft_points points, frequencies;
    struct nufft_batch batch;
};

/* The dtype of the target. A real source counts as complex of the same precision. */
static inline gpud_dtype nufft_dtype(const gpud_call *call) {
    gpud_dtype source = call->inputs[NUFFT_SOURCE].dtype;
    return source == GPUD_C64 || source == GPUD_F32 ? GPUD_C64 : GPUD_C128;
}

/* Checks the shapes and attributes, and sets the outputs' layouts. */
gpud_status nufft_infer(gpud_call *call, enum nufft_operator op);

/* For a call that nufft_infer() has accepted. For nufft_grad it describes the nufft. */
void nufft_describe(const gpud_call *call, enum nufft_operator op, struct nufft_problem *problem);

gpud_status nufft_explain(gpud_call *call, enum nufft_operator op, uint64_t refusal);

/* Renumbers a batch so that its sets are the arrays of the operands whose bits are given. */
void nufft_regroup(struct nufft_batch *batch, unsigned operands);

/* The parts of nufft_run(), for problems that are not empty. */
gpud_status nufft_run_transform(struct nufft_run *run, const struct nufft_problem *problem);
gpud_status nufft_run_type3(struct nufft_run *run, const struct nufft_problem *problem);
gpud_status nufft_run_grad(struct nufft_run *run, const struct nufft_problem *problem);

gpud_status nufft_reference(gpud_call *call, enum nufft_operator op);

/* Roughly what nufft_run() takes, in the unit of the costs. */
double nufft_cost(const gpud_call *call, enum nufft_operator op, const struct nufft_costs *costs);

extern const struct nufft_device nufft_cpu_f32_baseline, nufft_cpu_f32_avx2, nufft_cpu_f32_avx512,
    nufft_cpu_f64_baseline, nufft_cpu_f64_avx2, nufft_cpu_f64_avx512, nufft_gpu;

#endif
