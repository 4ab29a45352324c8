#define REAL_BYTES 8
#include "kernels/ops/dft/conversions.h"

void ISA_NAME(dft_convert_c128)(void *context, int64_t begin, int64_t end, uint32_t thread) {
    (void)thread;
    convert_pieces(context, begin, end);
}
