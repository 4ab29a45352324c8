#include "daemon/cuda/driver.h"

#include <dlfcn.h>
#include <string.h>

#define set_text(member, ...) text_format(member, sizeof(member), __VA_ARGS__)

void driver_announce(struct gpu_startup *startup, const char *call) {
    set_text(startup->activity, "in %s", call);
    if (startup->announce)
        startup->announce(startup);
}

bool driver_check(const struct driver *driver, struct gpu_startup *startup, const char *call,
                  CUresult result) {
    if (result == CUDA_SUCCESS)
        return true;
    startup->result = result;
    set_text(startup->cause, "%s gave %s", call, driver_result_text(driver, result).text);
    return false;
}

/* Returns the first symbol that is missing, having resolved all others, or NULL. */
static const char *resolve(struct driver *driver, void *library) {
    static const struct {
        const char *symbol;
        size_t offset;
    } table[] = {
#define ROW(member, symbol, type) {symbol, offsetof(struct driver, member)},
        DRIVER_FUNCTIONS(ROW)
#undef ROW
    };
    const char *missing = NULL;
    for (size_t i = 0; i < sizeof table / sizeof *table; i++) {
        void *function = dlsym(library, table[i].symbol);
        if (!function && !missing)
            missing = table[i].symbol;
        memcpy((char *)driver + table[i].offset, (void *)&function, sizeof function);
    }
    return missing;
}

bool driver_load(struct driver *driver, struct gpu_startup *startup) {
    startup->step = STEP_LOAD;
    startup->needed_version = CUDA_VERSION / 1000 * 1000; /* Machine code needs no more. */
    set_text(startup->activity, "while it was being loaded");
    if (startup->announce)
        startup->announce(startup);
    void *library = dlopen(startup->wanted_driver, RTLD_NOW | RTLD_LOCAL);
    if (!library) {
        text_copy(startup->cause, sizeof startup->cause, dlerror());
        return false;
    }
    const char *missing = resolve(driver, library);
    startup->step = missing ? STEP_SYMBOLS : STEP_INIT;
    /* This works before cuInit, and tells an old driver from an old toolkit's stub. */
    if (driver->version &&
        !DRIVER_TRY(driver, startup, "cuDriverGetVersion", version(&startup->cuda_version)))
        return false;
    if (missing)
        set_text(startup->cause, "it lacks %s", missing);
    return !missing;
}

struct result_text driver_result_text(const struct driver *driver, CUresult result) {
    /* The toolkit's stub does not even name its own result. */
    const char *name = result == CUDA_ERROR_STUB_LIBRARY ? "CUDA_ERROR_STUB_LIBRARY" : NULL;
    struct result_text text;
    if (name || (driver->error_name && driver->error_name(result, &name) == CUDA_SUCCESS && name))
        set_text(text.text, "%s (%d)", name, result);
    else
        set_text(text.text, "error %d", result);
    return text;
}
