#define REAL_BITS 64
#include "kernels/ops/nufft/cpu_device.h"
