/* gpud._gpud: what must be fast, on Python's stable ABI and without NumPy's C API. Common values
 * are handled here, and all others are first made plain by gpud/_convert.py. As is usual in Python,
 * a function that gives NULL or false has set an exception. */
#ifndef GPUD_PYTHON_MODULE_H
#define GPUD_PYTHON_MODULE_H

#include <Python.h>
#include <gpud/gpud.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* ---- module.c ---- */

/* Found when the module is imported, and kept for the life of the process. */
extern struct imports {
    PyObject *ndarray, *dtype;
    PyObject *dense_array, *plain_value, *seconds;
    PyObject *invalid_error, *error_for, *warn_of_fallback, *warn_of_grid_shape;
    PyObject *bfloat16_dtype, *is_bfloat16;
} imports;

bool import(const char *module_name, const char *name, PyObject **object);

/* Raises what the library's last failure calls for, and returns NULL. An exception that a signal
 * handler raised during the call comes first. */
PyObject *raise_status(gpud_status status);

/* Likewise, for any status. It can be false after a call that succeeded. */
bool succeeded(gpud_status status);

/* The UTF-8 of a str, valid while that lives. `what` names it in errors. */
const char *text_of(PyObject *object, const char *what);

bool parse_place(PyObject *name, gpud_place *place);
bool parse_timeout(PyObject *value, double *timeout);
bool check_input_count(const char *op, Py_ssize_t count);

/* Makes a tuple of make(&items[i]) for the `count` items, each of `item_bytes`. */
PyObject *tuple_of(const void *items, size_t count, size_t item_bytes,
                   PyObject *(*make)(const void *item));

#define TUPLE_OF(items, count, make) tuple_of(items, count, sizeof *(items), make)

/* ---- arrays.c ---- */

bool arrays_init(void);

/* Describes `object`, or a dense copy of it, until `view` is released. Errors name it as input
 * `index` of `caller`. */
bool array_borrow(PyObject *object, const char *caller, size_t index, Py_buffer *view,
                  gpud_tensor *tensor);

/* Fails, with no exception, unless this is an ndarray that the library can use where it lies. */
bool array_borrow_in_place(PyObject *array, int flags, Py_buffer *view, gpud_tensor *tensor);

/* To and from a (shape, dtype) pair. */
PyObject *layout_of(const gpud_tensor *tensor);
bool layout_parse(PyObject *shape, PyObject *dtype, gpud_tensor *tensor);

/* Makes an ndarray that owns the tensor's memory, which is freed if this fails. */
PyObject *array_adopt(const gpud_tensor *tensor, bool is_constant);

PyObject *python_constant(PyObject *module, PyObject *array);
PyObject *python_same_bytes(PyObject *module, PyObject *arguments);
PyObject *python_empty(PyObject *module, PyObject *arguments);

/* ---- transpose.c ---- */

PyObject *python_transpose_into(PyObject *module, PyObject *arguments);

/* ---- attrs.c ---- */

struct attrs {
    size_t count; /* Start it at 0. */
    gpud_attr items[GPUD_MAX_ATTRS];
    PyObject *values[GPUD_MAX_ATTRS]; /* They keep the items' text alive. */
    int64_t ints[GPUD_MAX_ATTRS][GPUD_MAX_INTS];
};

/* `name` is borrowed until attrs_release(). */
bool attrs_add(struct attrs *attrs, const char *op, const char *name, PyObject *value);

/* Moves the items to pass to the front, and counts them. None means the default, so it is left out,
 * unless its name is unknown and is still to be refused. Needs no GIL. */
size_t attrs_select(struct attrs *attrs, const gpud_schema *schema);

/* Warns of attributes that look like a mistake, and fails if warnings are errors. */
bool attrs_warn(const struct attrs *attrs, const char *op, const gpud_tensor *first_input);

void attrs_release(struct attrs *attrs);

/* ---- client.c ---- */

/* The GIL guards it. Calls hold a reference, so another thread may replace it meanwhile. */
struct client {
    gpud_client *handle;
    size_t references;
    char variable[]; /* GPUD_SOCKET, as it was when this was opened. */
};

struct client *client_acquire(gpud_place place);
void client_release(struct client *client);

/* Between these two, other threads run, and a long call answers Ctrl-C. */
PyThreadState *leave_python(void);
void return_to_python(PyThreadState *thread);

#define WITHOUT_GIL(statement)                        \
    do {                                              \
        PyThreadState *saved_thread = leave_python(); \
        statement;                                    \
        return_to_python(saved_thread);               \
    } while (0)

PyObject *python_report(PyObject *module, PyObject *topic_name);
PyObject *python_ping(PyObject *module, PyObject *arguments);

/* ---- record.c ---- */

/* Where the library is to put the result of this thread's call. Needs no GIL. */
gpud_result *record_begin(void);

/* Counts that call, and may warn of it. False if the call failed, or the warning is an error. */
bool record_end(const char *op, bool has_succeeded);

PyObject *python_last_call(PyObject *module, PyObject *unused);
PyObject *python_totals(PyObject *module, PyObject *unused);
PyObject *python_forget_calls(PyObject *module, PyObject *unused);

/* ---- request.c ---- */

bool requests_init(void);
PyObject *python_request(PyObject *module, PyObject *arguments);
PyObject *python_next_completed(PyObject *module, PyObject *unused);

/* ---- run.c ---- */

PyObject *python_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                     PyObject *keywords);
PyObject *python_redirect_run(PyObject *module, PyObject *function);

/* ---- schemas.c ---- */

PyObject *python_list_ops(PyObject *module, PyObject *place_name);
PyObject *python_describe(PyObject *module, PyObject *arguments);

/* ---- spawn.c ---- */

PyObject *python_spawn(PyObject *module, PyObject *arguments);

#endif
