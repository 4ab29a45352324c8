#include "module.h"

#include <math.h>

struct imports imports;

PyObject *raise_status(gpud_status status) {
    if (PyErr_Occurred())
        return NULL;
    PyObject *error =
        PyObject_CallFunction(imports.error_for, "ss", gpud_status_name(status), gpud_error());
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

bool succeeded(gpud_status status) {
    if (status != GPUD_OK)
        raise_status(status);
    return status == GPUD_OK && !PyErr_Occurred();
}

const char *text_of(PyObject *object, const char *what) {
    if (!PyUnicode_Check(object)) {
        PyErr_Format(PyExc_TypeError, "%s must be a str, not %R", what, Py_TYPE(object));
        return NULL;
    }
    Py_ssize_t length;
    const char *text = PyUnicode_AsUTF8AndSize(object, &length);
    if (text && strlen(text) == (size_t)length)
        return text;
    PyErr_Clear();
    PyErr_Format(imports.invalid_error, "%s is %.100R; it must hold no NUL or lone surrogate", what,
                 object);
    return NULL;
}

bool parse_place(PyObject *name, gpud_place *place) {
    static const char *const names[] = {[GPUD_ON_AUTO] = "auto",
                                        [GPUD_ON_LOCAL] = "local",
                                        [GPUD_ON_DAEMON] = "daemon",
                                        [GPUD_ON_GPU] = "gpu"};
    *place = GPUD_ON_DEFAULT;
    if (name == Py_None)
        return true;
    while (PyUnicode_Check(name) && ++*place < COUNT_OF(names)) {
        if (PyUnicode_CompareWithASCIIString(name, names[*place]) == 0)
            return true;
    }
    PyErr_Format(
        imports.invalid_error,
        "on is %.100R; it must be 'auto', 'local' (this process's CPU), 'daemon', 'gpu' or None",
        name);
    return false;
}

bool parse_timeout(PyObject *value, double *timeout) {
    if (value == Py_None)
        return true;
    if (PyFloat_CheckExact(value) || PyLong_CheckExact(value)) {
        *timeout = PyFloat_AsDouble(value);
        if (*timeout > 0 && isfinite(*timeout))
            return true;
        PyErr_Clear();
    }
    PyObject *seconds = PyObject_CallFunctionObjArgs(imports.seconds, value, NULL);
    if (!seconds)
        return false;
    *timeout = PyFloat_AsDouble(seconds);
    Py_DECREF(seconds);
    return true;
}

bool check_input_count(const char *op, Py_ssize_t count) {
    if (count > GPUD_MAX_OPERANDS)
        PyErr_Format(imports.invalid_error, "%.100s: got %zd inputs; no operator takes over %d", op,
                     count, GPUD_MAX_OPERANDS);
    return count <= GPUD_MAX_OPERANDS;
}

PyObject *tuple_of(const void *items, size_t count, size_t item_bytes,
                   PyObject *(*make)(const void *item)) {
    PyObject *tuple = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; tuple && i < count; i++) {
        PyObject *item = make((const char *)items + i * item_bytes);
        if (!item || PyTuple_SetItem(tuple, (Py_ssize_t)i, item) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

bool import(const char *module_name, const char *name, PyObject **object) {
    PyObject *module = PyImport_ImportModule(module_name);
    *object = module ? PyObject_GetAttrString(module, name) : NULL;
    Py_XDECREF(module);
    return *object != NULL;
}

static bool import_all(void) {
    return import("numpy", "ndarray", &imports.ndarray) &&
           import("numpy", "dtype", &imports.dtype) &&
           import("gpud._bfloat16", "dtype", &imports.bfloat16_dtype) &&
           import("gpud._bfloat16", "is_bfloat16", &imports.is_bfloat16) &&
           import("gpud._convert", "dense_array", &imports.dense_array) &&
           import("gpud._convert", "plain_value", &imports.plain_value) &&
           import("gpud._convert", "seconds", &imports.seconds) &&
           import("gpud._errors", "InvalidError", &imports.invalid_error) &&
           import("gpud._errors", "error_for", &imports.error_for) &&
           import("gpud._errors", "warn_of_fallback", &imports.warn_of_fallback) &&
           import("gpud._errors", "warn_of_grid_shape", &imports.warn_of_grid_shape);
}

PyDoc_STRVAR(run_doc,
             "run($module, op, /, *arrays, out=None, on=None, timeout=None, **attrs)\n--\n\n"
             "Run an operator, and return its output, or a tuple if it has several.\n\n"
             "The arrays are anything in CPU memory that has the buffer protocol or DLPack, or\n"
             "that numpy.asarray takes. They are never cast. An attribute that is None takes its\n"
             "default. `out` is an array to fill and return, or a tuple with an array or None for\n"
             "each output. `on` is 'auto', 'local', 'daemon' or 'gpu', and by default GPUD_ON, or\n"
             "else 'auto'. `timeout` is in seconds.");

static PyMethodDef functions[] = {
    {"run", (PyCFunction)(void (*)(void))python_run, METH_FASTCALL | METH_KEYWORDS, run_doc},
    {"redirect_run", python_redirect_run, METH_O},
    {"same_bytes", python_same_bytes, METH_VARARGS},
    {"transpose_into", python_transpose_into, METH_VARARGS},
    {"constant", python_constant, METH_O},
    {"empty", python_empty, METH_VARARGS},
    {"request", python_request, METH_VARARGS},
    {"next_completed", python_next_completed, METH_NOARGS},
    {"report", python_report, METH_O},
    {"ping", python_ping, METH_VARARGS},
    {"spawn", python_spawn, METH_VARARGS},
    {"last_call", python_last_call, METH_NOARGS},
    {"totals", python_totals, METH_NOARGS},
    {"forget_calls", python_forget_calls, METH_NOARGS},
    {"list_ops", python_list_ops, METH_O},
    {"describe", python_describe, METH_VARARGS},
    {0}};

static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "gpud._gpud", .m_size = -1,
                                        .m_methods = functions};

PyMODINIT_FUNC PyInit__gpud(void);

PyMODINIT_FUNC PyInit__gpud(void) {
    if (!import_all() || !arrays_init() || !requests_init())
        return NULL;
    PyObject *module = PyModule_Create(&definition);
    if (module && PyModule_AddStringConstant(module, "version", gpud_version()) < 0)
        Py_CLEAR(module);
    return module;
}
