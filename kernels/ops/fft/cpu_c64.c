#define REAL_BYTES 4
#include "kernels/ops/fft/tiles.h"

const struct fft_kernels ISA_NAME(fft_c64) = {transform, multiply};
