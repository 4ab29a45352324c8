/* The fused operator's schema and cost. docs/reference/fused.md describes it. */
#include "kernels/common/operator.h"
#include "kernels/ops/fused/blocks.h"
#include "kernels/ops/fused/gpu.h"

ISA_DISPATCHER(fused_cpu)

static gpud_status infer(gpud_call *call) {
    struct fused_program program;
    return fused_compile(call, &program, call->outputs);
}

static double cost(const gpud_call *call) {
    struct fused_program p;
    if (fused_compile((gpud_call *)call, &p, NULL))
        return 0;
    if (!p.count)
        return 2000 + 6.0 * p.output_count * (double)p.kept_count;
    struct fused_blocks plan;
    fused_plan_blocks(&p, &plan);
    return 2000 + plan.nanoseconds * (double)p.count + 0.02 * uncached_bytes(call, p.output_count);
}

/* Element-wise programs are batches along their first axis. Inputs that lack it are shared. */
static uint32_t batch(const gpud_call *call, gpud_tensor *inputs) {
    struct fused_program p;
    if (fused_compile((gpud_call *)call, &p, NULL) || !p.elementwise_rank)
        return UINT32_MAX;
    uint32_t shared = 0;
    for (uint32_t i = 0; i < call->input_count; i++) {
        const gpud_tensor *input = &inputs[i];
        if (input->rank == p.elementwise_rank && input->shape[0] == call->outputs[0].shape[0])
            continue;
        if (input->rank >= p.elementwise_rank && input->shape[0] != 1)
            return UINT32_MAX; /* No result uses it. */
        shared |= 1u << i;
    }
    return shared;
}

static const gpud_dtype dtypes[] = {GPUD_BOOL, GPUD_I8,  GPUD_U8,   GPUD_I16, GPUD_U16,  GPUD_I32,
                                    GPUD_U32,  GPUD_I64, GPUD_U64,  GPUD_F16, GPUD_BF16, GPUD_F32,
                                    GPUD_F64,  GPUD_C64, GPUD_C128, 0};

#define INPUT(number) \
    { "x" #number, dtypes, 0, FUSED_MAX_RANK }

static const gpud_input_schema inputs[] = {
    INPUT(0), INPUT(1), INPUT(2),  INPUT(3),  INPUT(4),  INPUT(5),  INPUT(6),  INPUT(7),
    INPUT(8), INPUT(9), INPUT(10), INPUT(11), INPUT(12), INPUT(13), INPUT(14), INPUT(15)};

static const gpud_attr_schema attrs[] = {
    [FUSED_PROGRAM] = {"program", "The inputs' names and the results, such as 'x, y: sum(x * y)'.",
                       GPUD_ATTR_TEXT, GPUD_ATTR_REQUIRED}};

static const char *const examples[] = {
    ("x0={float32|float64|float16|int32}[N,33] x1={float32|float64|float16|int32}[33] "
     "program=x,a:where(x>0,x,a*x)+1"),
    "x0={float32|float64}[N+1,7] program=x:mean(x,{0|1}),std(x,{0|1}),max(x,{0|1})",
    "x0={complex64|complex128}[3,N] x1={complex64|complex128}[3,N] program=m,x:sum(conj(m)*x,0)",
    "x0=uint8[N,5,3] x1=float32[3] program=x,s:transpose(pad(x[::-1],(1,2,0),mode=reflect)*s)",
    "x0=float32[N] x1=int64[] program=x,seed:roll(x,1,0)+normal(seed,x.shape,float32) ~abs=0",
    NULL};

SCHEMA(fused, .version = 1,
       .summary = "Runs a small program of NumPy's arithmetic, layout and reductions in one pass.",
       INPUTS(inputs), .optional_inputs = GPUD_MAX_OPERANDS,
       OUTPUTS("y0", "y1", "y2", "y3", "y4", "y5", "y6", "y7"),
       .optional_outputs = FUSED_MAX_OUTPUTS - 1, ATTRS(attrs), .examples = examples);
OPERATOR(fused, .infer = infer, .cost = cost, .reference = fused_reference, .run_cpu = fused_cpu,
         .run_gpu = fused_gpu, .batch = batch);
