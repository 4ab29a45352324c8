/* The library's requests as objects, from which gpud/_job.py makes chains and futures. */
#include "module.h"

#define SIGNAL_CHECK_SECONDS 0.05

struct request {
    PyObject base;
    gpud_request *handle;
    struct client *client;
    PyObject *arrays; /* A list of those whose memory the library has borrowed. */
};

static PyTypeObject *request_type;
static gpud_queue *completed;

static gpud_request *handle_of(PyObject *object) {
    return ((struct request *)object)->handle;
}

static PyObject *none_if(bool is_done) {
    return is_done ? Py_NewRef(Py_None) : NULL;
}

PyObject *python_request(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *place_name, *timeout;
    gpud_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "OO", &place_name, &timeout) ||
        !parse_place(place_name, &options.place) || !parse_timeout(timeout, &options.timeout))
        return NULL;
    struct request *request = options.user = PyType_GenericAlloc(request_type, 0);
    if (!request)
        return NULL;
    if ((request->arrays = PyList_New(0)) && (request->client = client_acquire(options.place)) &&
        succeeded(gpud_request_new(request->client->handle, &options, &request->handle)))
        return &request->base;
    Py_DECREF(&request->base);
    return NULL;
}

/* It is never in progress here, for a submitted request keeps itself alive until it is collected.
 */
static void request_dealloc(PyObject *object) {
    struct request *request = (struct request *)object;
    gpud_request_free(request->handle);
    client_release(request->client);
    Py_XDECREF(request->arrays);
    PyObject_Free(object);
    Py_DECREF((PyObject *)request_type);
}

/* ---- Building ---- */

static bool keep(PyObject *object, Py_buffer *view) {
    bool is_kept = PyList_Append(((struct request *)object)->arrays, view->obj) == 0;
    PyBuffer_Release(view);
    return is_kept;
}

static PyObject *add_input(PyObject *object, const gpud_tensor *tensor) {
    gpud_value value;
    return succeeded(gpud_request_input(handle_of(object), tensor, &value))
               ? PyLong_FromUnsignedLong(value)
               : NULL;
}

static PyObject *request_input(PyObject *object, PyObject *array) {
    Py_buffer view;
    gpud_tensor tensor;
    return array_borrow(array, "gpud", 0, &view, &tensor) && keep(object, &view)
               ? add_input(object, &tensor)
               : NULL;
}

static PyObject *request_declare(PyObject *object, PyObject *arguments) {
    PyObject *shape, *dtype;
    gpud_tensor tensor;
    return PyArg_ParseTuple(arguments, "OO", &shape, &dtype) && layout_parse(shape, dtype, &tensor)
               ? add_input(object, &tensor)
               : NULL;
}

struct step {
    const char *op;
    size_t input_count, output_count;
    gpud_value inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
    struct attrs attrs;
};

static bool parse_step(struct step *step, PyObject *op, PyObject *inputs, PyObject *attrs) {
    if (!(step->op = text_of(op, "an operator's name")) ||
        !check_input_count(step->op, PyList_Size(inputs)))
        return false;
    step->input_count = (size_t)PyList_Size(inputs);
    for (size_t i = 0; i < step->input_count; i++)
        step->inputs[i] = (gpud_value)PyLong_AsUnsignedLong(PyList_GetItem(inputs, (Py_ssize_t)i));
    PyObject *keyword, *value;
    for (Py_ssize_t next = 0; !PyErr_Occurred() && PyDict_Next(attrs, &next, &keyword, &value);) {
        const char *name = text_of(keyword, "an attribute's name");
        if (!name || !attrs_add(&step->attrs, step->op, name, value))
            return false;
    }
    return !PyErr_Occurred();
}

static bool warn_of_step(PyObject *object, const struct step *step) {
    gpud_tensor first;
    return !step->input_count ||
           gpud_request_shape(handle_of(object), step->inputs[0], &first) != GPUD_OK ||
           attrs_warn(&step->attrs, step->op, &first);
}

static gpud_status append_step(const struct request *request, struct step *step) {
    const gpud_schema *schema;
    gpud_status status = gpud_request_describe(request->handle, step->op, &schema);
    if (status != GPUD_OK)
        return status;
    step->output_count = schema->output_count;
    status = gpud_request_step(request->handle, step->op, step->inputs, step->input_count,
                               step->attrs.items, attrs_select(&step->attrs, schema), step->outputs,
                               step->output_count);
    while (status == GPUD_OK && step->outputs[step->output_count - 1] == GPUD_NO_VALUE)
        step->output_count--;
    return status;
}

static PyObject *make_value(const void *item) {
    return PyLong_FromUnsignedLong(*(const gpud_value *)item);
}

static PyObject *request_step(PyObject *object, PyObject *arguments) {
    PyObject *op, *inputs, *attrs, *outputs = NULL;
    struct step *step = malloc(sizeof *step); /* It is too large for a small thread's stack. */
    if (!step)
        return PyErr_NoMemory();
    step->output_count = step->attrs.count = 0;
    if (PyArg_ParseTuple(arguments, "OO!O!", &op, &PyList_Type, &inputs, &PyDict_Type, &attrs) &&
        parse_step(step, op, inputs, attrs) && warn_of_step(object, step)) {
        gpud_status status;
        WITHOUT_GIL(status = append_step((struct request *)object, step));
        if (succeeded(status))
            outputs = TUPLE_OF(step->outputs, step->output_count, make_value);
    }
    attrs_release(&step->attrs);
    free(step);
    return outputs;
}

static PyObject *request_layout(PyObject *object, PyObject *arguments) {
    gpud_value value;
    gpud_tensor tensor;
    return PyArg_ParseTuple(arguments, "I", &value) &&
                   succeeded(gpud_request_shape(handle_of(object), value, &tensor))
               ? layout_of(&tensor)
               : NULL;
}

static PyObject *request_output(PyObject *object, PyObject *arguments) {
    gpud_value value;
    PyObject *array;
    if (!PyArg_ParseTuple(arguments, "IO", &value, &array))
        return NULL;
    if (array == Py_None)
        return none_if(succeeded(gpud_request_output(handle_of(object), value, NULL)));
    Py_buffer view;
    gpud_tensor tensor;
    if (!array_borrow_in_place(array, PyBUF_WRITABLE, &view, &tensor))
        return PyErr_Format(PyExc_BufferError, "NumPy gave no buffer for an output");
    return none_if(keep(object, &view) &&
                   succeeded(gpud_request_output(handle_of(object), value, &tensor)));
}

/* ---- Running ---- */

static PyObject *request_run(PyObject *object, PyObject *unused) {
    (void)unused;
    gpud_status status;
    WITHOUT_GIL(status = gpud_request_run(handle_of(object)));
    return none_if(succeeded(status));
}

static bool have_queue(void) {
    return completed || succeeded(gpud_queue_new(&completed));
}

static PyObject *request_submit(PyObject *object, PyObject *unused) {
    (void)unused;
    if (!have_queue())
        return NULL;
    gpud_request *handle = handle_of(object);
    gpud_status status;
    Py_INCREF(object); /* python_next_completed() hands this reference on. */
    WITHOUT_GIL(status = gpud_submit(&handle, 1, completed));
    if (status != GPUD_OK)
        Py_DECREF(object);
    return none_if(succeeded(status));
}

PyObject *python_next_completed(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    if (!have_queue())
        return NULL;
    gpud_result result = {sizeof result};
    WITHOUT_GIL(gpud_wait(gpud_queue_next(completed, -1), 0, &result));
    return result.user;
}

static PyObject *request_cancel(PyObject *object, PyObject *unused) {
    (void)unused;
    gpud_cancel(handle_of(object));
    return Py_NewRef(Py_None);
}

static PyObject *request_wait(PyObject *object, PyObject *unused) {
    (void)unused;
    gpud_status status = GPUD_PENDING;
    while (status == GPUD_PENDING && PyErr_CheckSignals() == 0)
        WITHOUT_GIL(status = gpud_wait(handle_of(object), SIGNAL_CHECK_SECONDS, NULL));
    return none_if(status != GPUD_PENDING);
}

static PyObject *request_finish(PyObject *object, PyObject *label) {
    const char *name = text_of(label, "the label");
    gpud_result *result = record_begin();
    return none_if(name && record_end(name, succeeded(gpud_wait(handle_of(object), 0, result))));
}

static PyObject *request_take(PyObject *object, PyObject *arguments) {
    gpud_value value;
    gpud_tensor tensor;
    return PyArg_ParseTuple(arguments, "I", &value) &&
                   succeeded(gpud_request_take(handle_of(object), value, &tensor))
               ? array_adopt(&tensor, false)
               : NULL;
}

bool requests_init(void) {
    static PyMethodDef methods[] = {
        {"input", request_input, METH_O},         {"declare", request_declare, METH_VARARGS},
        {"step", request_step, METH_VARARGS},     {"layout", request_layout, METH_VARARGS},
        {"output", request_output, METH_VARARGS}, {"run", request_run, METH_NOARGS},
        {"submit", request_submit, METH_NOARGS},  {"cancel", request_cancel, METH_NOARGS},
        {"wait", request_wait, METH_NOARGS},      {"finish", request_finish, METH_O},
        {"take", request_take, METH_VARARGS},     {0}};
    static PyType_Slot slots[] = {{Py_tp_dealloc, request_dealloc}, {Py_tp_methods, methods}, {0}};
    static PyType_Spec spec = {
        "gpud._gpud.Request", sizeof(struct request), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE, slots};
    request_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return request_type != NULL;
}
