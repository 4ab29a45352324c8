/* The public functions that allocate and free memory. They are in this layer because the daemons'
 * limits decide the size of a region, and freeing one concerns the daemons and the I/O thread. */
#include <errno.h>

#include "base/host_memory.h"
#include "base/machine.h"
#include "base/resource_limit.h"
#include "client/lib/connection/quota.h"
#include "client/lib/memory/buffer.h"
#include "client/lib/request/library.h"
#include "client/lib/thread_error.h"
#include "kernels/common/tensor.h"

gpud_status gpud_alloc(size_t bytes, void **data) {
    struct error *error = thread_error();
    if (!data)
        return refuse_null(__func__, "data");
    library_enter();
    uint64_t limit = quota_smallest_mapping_limit();
    *data = buffer_allocate(bytes, bytes > limit ? UINT64_MAX : limit, error);
    library_leave();
    return *data ? GPUD_OK : error->status;
}

gpud_status gpud_constant(const gpud_tensor *source, gpud_tensor *constant) {
    struct error *error = thread_error();
    if (!source || !constant)
        return refuse_null(__func__, source ? "constant" : "source");
    if (tensor_check(source, "the constant", error))
        return error->status;
    size_t bytes = gpud_tensor_bytes(source);
    if (bytes && !source->data)
        return refuse_null(__func__, "source->data");
    if (machine_check_memory(bytes, "the constant", error))
        return error->status;

    struct region *region = region_open_constant(source->data, bytes);
    if (!region)
        return fail(error, GPUD_NO_MEMORY, "out of memory: cannot keep a constant of %zu bytes%s",
                    bytes, limit_note(ENOMEM));
    library_enter();
    void *data = buffer_adopt_constant(region, error);
    library_leave();
    if (!data)
        return error->status;
    tensor_copy_layout(constant, source);
    constant->data = data;
    return GPUD_OK;
}

void gpud_free(void *data) {
    struct buffer *buffer = NULL;
    if (data && buffers_exist()) {
        library_enter();
        if ((buffer = buffer_find(data)))
            buffer_release(buffer);
        library_leave();
    }
    if (!buffer)
        host_free(data);
}
