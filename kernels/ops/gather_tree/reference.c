#include <stdbool.h>

#include "kernels/common/stop.h"
#include "kernels/ops/gather_tree/gather_tree.h"

/* A step is a row away from the next, so the first walk may fault in a page of the output at each.
 */
static bool should_stop_in_walk(const gpud_call *call, int64_t beam) {
    return beam == 0 && should_stop(call);
}

static void walk(gpud_call *call, const struct gather_tree *tree, int64_t batch, int64_t beam) {
    int64_t length = gather_tree_length(tree, batch), first = batch * tree->width, from = beam;
    int32_t *tokens = tree->beams + first + beam;
    for (int64_t step = length - 1; step >= 0; step--) {
        if (should_stop_in_walk(call, first + beam))
            return;
        int64_t at = step * tree->row + first + from;
        tokens[step * tree->row] = tree->ids[at];
        int64_t parent = ((const volatile int32_t *)tree->parents)[at];
        if (step > 0 && (parent < 0 || parent >= tree->width)) {
            gpud_raise(call, gather_tree_refusal(tree, step, first + from));
            return;
        }
        from = parent;
    }

    bool has_ended = false;
    for (int64_t step = 0; step < tree->steps && !should_stop_in_walk(call, first + beam); step++) {
        has_ended = has_ended || step >= length || tokens[step * tree->row] == tree->end_token;
        if (has_ended)
            tokens[step * tree->row] = tree->end_token;
    }
}

gpud_status gather_tree_reference(gpud_call *call) {
    struct gather_tree tree = gather_tree_of(call);
    struct stop_poll poll = {call};
    for (int64_t i = 0; tree.steps > 0 && i < tree.row && !should_stop_after(&poll, tree.steps);
         i++)
        walk(call, &tree, i / tree.width, i % tree.width);
    return GPUD_OK;
}
