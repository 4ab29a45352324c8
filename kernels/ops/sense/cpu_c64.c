#define REAL_BYTES 4
#include "kernels/common/simd/isa.h"
#include "kernels/ops/sense/cpu_convolve.h"

const struct sense_device ISA_NAME(sense_c64) = CPU_DEVICE(ISA_NAME(nufft_cpu_f32));
