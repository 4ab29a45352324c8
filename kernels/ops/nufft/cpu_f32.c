#define REAL_BITS 32
#include "kernels/ops/nufft/cpu_device.h"
