#define REAL_BYTES 8
#include "kernels/common/simd/isa.h"
#include "kernels/ops/sense/cpu_convolve.h"

const struct sense_device ISA_NAME(sense_c128) = CPU_DEVICE(ISA_NAME(nufft_cpu_f64));
