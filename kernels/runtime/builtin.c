/* gpud's own operators, as a pack. */
#include "kernels/runtime/registry.h"

#define OP(name) extern const gpud_op name##_op;
#include "kernels/operators.def"
#undef OP

static const gpud_op *const ops[] = {
#define OP(name) &name##_op,
#include "kernels/operators.def"
#undef OP
    NULL};

const gpud_pack builtin_pack = {sizeof(gpud_pack), GPUD_PACK_ABI, "gpud", ops, NULL};
