#define REAL_BYTES 8
#include "kernels/ops/fft/tiles.h"

const struct fft_kernels ISA_NAME(fft_c128) = {transform, multiply};
