#include <gpud/pack.h>

extern const gpud_op range_sum_op, gate_op, crash_op;

const gpud_pack *gpud_pack_entry(void) {
    static const gpud_op *const ops[] = {&range_sum_op, &gate_op, &crash_op, NULL};
    static const gpud_pack pack = {sizeof pack, GPUD_PACK_ABI, "test", ops, GPUD_PACK_FATBIN};
    return &pack;
}
