/* The record of where calls ran. */
#include "module.h"

/* There are spare counters for reasons that a later library adds. */
enum { DEVICE_COUNT = GPUD_DEVICE_GPU + 1, REASON_COUNT = 64 };

static const char *const device_names[DEVICE_COUNT] = {[GPUD_DEVICE_LOCAL_CPU] = "local_cpu",
                                                       [GPUD_DEVICE_DAEMON_CPU] = "daemon_cpu",
                                                       [GPUD_DEVICE_GPU] = "gpu"};

static _Thread_local gpud_result last_result;

/* The GIL guards these. */
static unsigned long long totals[DEVICE_COUNT][REASON_COUNT];
static bool has_warned;

/* A warning that a filter turns into an error does not count, so that every such call raises. */
static bool warn_once(const char *op, const gpud_result *result) {
    if (has_warned)
        return true;
    has_warned = true;
    PyObject *none = PyObject_CallFunction(imports.warn_of_fallback, "sss", op, result->device_name,
                                           result->why);
    has_warned = none != NULL;
    Py_XDECREF(none);
    return has_warned;
}

gpud_result *record_begin(void) {
    last_result.size = sizeof last_result;
    return &last_result;
}

bool record_end(const char *op, bool has_succeeded) {
    gpud_result *result = &last_result;
    if (has_succeeded && result->device < DEVICE_COUNT && result->reason < REASON_COUNT)
        totals[result->device][result->reason]++;
    if (has_succeeded && (!(result->flags & GPUD_RESULT_BROKEN_PROMISE) || warn_once(op, result)))
        return true;
    result->device = GPUD_DEVICE_NONE;
    return false;
}

/* NULL, which becomes None, if the call ran on a GPU. */
static const char *reason_name(gpud_reason reason) {
    return reason == GPUD_REASON_NONE ? NULL : gpud_reason_name(reason);
}

PyObject *python_last_call(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    const gpud_result *result = &last_result;
    if (result->device == GPUD_DEVICE_NONE || result->device >= DEVICE_COUNT)
        return Py_NewRef(Py_None);
    return Py_BuildValue("szss", device_names[result->device], reason_name(result->reason),
                         result->device_name, result->why);
}

static bool add_total(PyObject *counts, gpud_device device, gpud_reason reason) {
    PyObject *key = Py_BuildValue("zz", device_names[device], reason_name(reason));
    PyObject *count = key ? PyLong_FromUnsignedLongLong(totals[device][reason]) : NULL;
    bool is_added = count && PyDict_SetItem(counts, key, count) == 0;
    Py_XDECREF(key);
    Py_XDECREF(count);
    return is_added;
}

PyObject *python_totals(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *counts = PyDict_New();
    for (gpud_device device = 0; device < DEVICE_COUNT; device++) {
        for (gpud_reason reason = 0; counts && reason < REASON_COUNT; reason++) {
            if (totals[device][reason] && !add_total(counts, device, reason))
                Py_CLEAR(counts);
        }
    }
    return counts;
}

PyObject *python_forget_calls(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    memset(totals, 0, sizeof totals);
    last_result.device = GPUD_DEVICE_NONE;
    return Py_NewRef(Py_None);
}
