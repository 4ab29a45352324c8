/* The checks of arguments that several operators share. */
#include "kernels/common/operator.h"

#include <inttypes.h>

gpud_status require_same_dtype(gpud_call *call, const char *name, const gpud_tensor *tensor,
                               const char *model_name, const gpud_tensor *model) {
    if (tensor->dtype == model->dtype)
        return GPUD_OK;
    return call->host->refuse(call, "%s is %s and %s is %s; they must share one dtype", name,
                              dtype_name(tensor->dtype), model_name, dtype_name(model->dtype));
}

gpud_status require_same_shape(gpud_call *call, const char *name, const gpud_tensor *tensor,
                               const char *model_name, const gpud_tensor *model) {
    if (tensor_same_shape(tensor, model))
        return GPUD_OK;
    return call->host->refuse(call, "%s has shape %s; it must have the shape of %s, %s", name,
                              shape_text(tensor).text, model_name, shape_text(model).text);
}

gpud_status require_at_least(gpud_call *call, const char *name, int64_t value, int64_t least) {
    if (value >= least)
        return GPUD_OK;
    return call->host->refuse(call, "%s is %" PRId64 "; it must be at least %" PRId64, name, value,
                              least);
}

gpud_status require_last_axis(gpud_call *call, const char *name, const gpud_tensor *tensor,
                              int64_t length, const char *purpose) {
    if (tensor->shape[tensor->rank - 1] == length)
        return GPUD_OK;
    return call->host->refuse(call, "%s has shape %s; its last axis must be %" PRId64 "%s%s", name,
                              shape_text(tensor).text, length, purpose ? ", for " : "",
                              purpose ? purpose : "");
}
