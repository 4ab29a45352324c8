/* gpud.run. */
#include "module.h"

#include <stddef.h>

/* It is large, so only what comes before the arrays is cleared for each call. */
struct call {
    const char *op;
    gpud_options options;
    PyObject *out;
    size_t input_count, out_count, output_count;
    Py_buffer input_views[GPUD_MAX_OPERANDS], out_views[GPUD_MAX_OPERANDS];
    gpud_tensor inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
    struct attrs attrs;
};

static bool add_inputs(struct call *call, PyObject *const *arrays, Py_ssize_t count) {
    while (count > 0 && arrays[count - 1] == Py_None)
        count--; /* Optional inputs that are left out. */
    if (!check_input_count(call->op, count))
        return false;
    for (size_t i = 0; i < (size_t)count; i++, call->input_count++) {
        if (!array_borrow(arrays[i], call->op, i, &call->input_views[i], &call->inputs[i]))
            return false;
    }
    return true;
}

static bool add_keyword(struct call *call, PyObject *keyword, PyObject *value) {
    const char *name = text_of(keyword, "an attribute's name");
    if (!name)
        return false;
    if (strcmp(name, "on") == 0)
        return parse_place(value, &call->options.place);
    if (strcmp(name, "timeout") == 0)
        return parse_timeout(value, &call->options.timeout);
    if (strcmp(name, "out") != 0)
        return attrs_add(&call->attrs, call->op, name, value);
    call->out = value == Py_None ? NULL : value;
    return true;
}

static bool parse_call(struct call *call, PyObject *const *arguments, Py_ssize_t count,
                       PyObject *keywords) {
    if (count < 1) {
        PyErr_SetString(PyExc_TypeError, "run() needs an operator's name as its first argument");
        return false;
    }
    call->op = text_of(arguments[0], "an operator's name");
    if (!call->op)
        return false;
    Py_ssize_t keyword_count = keywords ? PyTuple_Size(keywords) : 0;
    for (Py_ssize_t i = 0; i < keyword_count; i++) {
        if (!add_keyword(call, PyTuple_GetItem(keywords, i), arguments[count + i]))
            return false;
    }
    return add_inputs(call, arguments + 1, count - 1) &&
           (!call->input_count || attrs_warn(&call->attrs, call->op, call->inputs));
}

static bool overlaps_an_input(const struct call *call, const Py_buffer *out) {
    uintptr_t start = (uintptr_t)out->buf, end = start + (size_t)out->len;
    for (size_t i = 0; i < call->input_count; i++) {
        uintptr_t input = (uintptr_t)call->input_views[i].buf;
        if (input < end && start < input + (size_t)call->input_views[i].len)
            return true;
    }
    return false;
}

/* Fails, with no exception, unless the library can write each array of `out` where it lies. */
static bool borrow_out(struct call *call) {
    bool is_tuple = PyTuple_Check(call->out);
    Py_ssize_t count = is_tuple ? PyTuple_Size(call->out) : 1;
    /* run_in() could not say that there are more arrays than outputs. */
    if (count < 1 || count > (call->options.timeout > 0 ? 1 : GPUD_MAX_OPERANDS))
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *array = is_tuple ? PyTuple_GetItem(call->out, i) : call->out;
        if (!array_borrow_in_place(array, PyBUF_WRITABLE, &call->out_views[i], &call->outputs[i]))
            return false;
        call->out_count++;
        if (overlaps_an_input(call, &call->out_views[i]))
            return false;
    }
    return true;
}

/* What gpud_run() does, in a request that has already spent some of its timeout. */
static gpud_status run_in(gpud_request *request, struct call *call, size_t attr_count) {
    gpud_value inputs[GPUD_MAX_OPERANDS], outputs[GPUD_MAX_OPERANDS];
    gpud_status status = GPUD_OK;
    for (size_t i = 0; !status && i < call->input_count; i++)
        status = gpud_request_input(request, &call->inputs[i], &inputs[i]);
    if (!status)
        status = gpud_request_step(request, call->op, inputs, call->input_count, call->attrs.items,
                                   attr_count, outputs, call->output_count);
    while (!status && !call->out && outputs[call->output_count - 1] == GPUD_NO_VALUE)
        call->output_count--;
    for (size_t i = 0; !status && i < call->output_count; i++)
        status = gpud_request_output(request, outputs[i], call->out ? &call->outputs[i] : NULL);
    if (!status)
        status = gpud_request_run(request);
    for (size_t i = call->out_count; !status && i < call->output_count; i++)
        status = gpud_request_take(request, outputs[i], &call->outputs[i]);
    return status ? status : gpud_wait(request, 0, record_begin());
}

/* Runs without the GIL: even finding the operator may mean waiting for the daemon. For a timeout to
 * cover that, the call needs a request. */
static gpud_status execute(struct call *call, gpud_client *client) {
    gpud_request *request = NULL;
    const gpud_schema *schema = NULL;
    gpud_status status = call->options.timeout > 0
                             ? gpud_request_new(client, &call->options, &request)
                             : gpud_describe(client, call->options.place, call->op, &schema);
    if (request)
        status = gpud_request_describe(request, call->op, &schema);
    if (schema) {
        call->output_count = call->out ? call->out_count : schema->output_count;
        for (size_t i = call->out_count; i < call->output_count; i++)
            call->outputs[i].dtype = 0;
        size_t attr_count = attrs_select(&call->attrs, schema);
        status = request ? run_in(request, call, attr_count)
                         : gpud_run(client, call->op, call->inputs, call->input_count,
                                    call->attrs.items, attr_count, call->outputs,
                                    call->output_count, &call->options, record_begin());
    }
    gpud_request_free(request);
    while (status == GPUD_OK && schema && !call->outputs[call->output_count - 1].dtype)
        call->output_count--;
    return status;
}

static PyObject *adopt_outputs(const struct call *call) {
    if (call->output_count == 1)
        return array_adopt(&call->outputs[0], false);
    PyObject *outputs = PyTuple_New((Py_ssize_t)call->output_count);
    for (size_t i = 0; i < call->output_count; i++) {
        if (!outputs) {
            gpud_free(call->outputs[i].data);
            continue;
        }
        PyObject *array = array_adopt(&call->outputs[i], false);
        if (!array || PyTuple_SetItem(outputs, (Py_ssize_t)i, array) < 0)
            Py_CLEAR(outputs);
    }
    return outputs;
}

static PyObject *take_outputs(const struct call *call) {
    if (PyErr_Occurred()) { /* Ctrl-C, just before the answer. */
        for (size_t i = call->out_count; i < call->output_count; i++)
            gpud_free(call->outputs[i].data);
        return NULL;
    }
    if (!call->out)
        return adopt_outputs(call);
    bool is_wrapped = call->out_count == 1 && PyTuple_Check(call->out);
    return Py_NewRef(is_wrapped ? PyTuple_GetItem(call->out, 0) : call->out);
}

static PyObject *run_call(struct call *call) {
    struct client *client = client_acquire(call->options.place);
    if (!client)
        return NULL;
    gpud_status status;
    WITHOUT_GIL(status = execute(call, client->handle));
    PyObject *outputs = status == GPUD_OK ? take_outputs(call) : raise_status(status);
    client_release(client);
    if (outputs && !record_end(call->op, true))
        Py_CLEAR(outputs);
    return outputs;
}

static void release(struct call *call) {
    for (size_t i = 0; i < call->input_count; i++)
        PyBuffer_Release(&call->input_views[i]);
    for (size_t i = 0; i < call->out_count; i++)
        PyBuffer_Release(&call->out_views[i]);
    attrs_release(&call->attrs);
}

static PyObject *make_reference(const void *item) {
    return Py_NewRef(*(PyObject *const *)item);
}

static PyObject *forward(PyObject *function, PyObject *const *arguments, Py_ssize_t count,
                         PyObject *keywords) {
    PyObject *positional = tuple_of(arguments, (size_t)count, sizeof(void *), make_reference);
    PyObject *named = positional ? PyDict_New() : NULL;
    for (Py_ssize_t i = 0; named && keywords && i < PyTuple_Size(keywords); i++) {
        if (PyDict_SetItem(named, PyTuple_GetItem(keywords, i), arguments[count + i]) < 0)
            Py_CLEAR(named);
    }
    PyObject *outputs = named ? PyObject_Call(function, positional, named) : NULL;
    Py_XDECREF(named);
    Py_XDECREF(positional);
    return outputs;
}

/* Hands the whole call to Python code, which can copy to any kind of `out`. */
static PyObject *run_slowly(PyObject *const *arguments, Py_ssize_t count, PyObject *keywords) {
    PyObject *function;
    if (!import("gpud._job", "run", &function))
        return NULL;
    PyObject *outputs = forward(function, arguments, count, keywords);
    Py_DECREF(function);
    return outputs;
}

/* What records this thread's calls, while it is in the body of a gpud.function. */
static _Thread_local PyObject *redirection;

PyObject *python_redirect_run(PyObject *module, PyObject *function) {
    (void)module;
    PyObject *old = redirection;
    redirection = function == Py_None ? NULL : Py_NewRef(function);
    Py_XDECREF(old);
    return Py_NewRef(Py_None);
}

PyObject *python_run(PyObject *module, PyObject *const *arguments, Py_ssize_t count,
                     PyObject *keywords) {
    (void)module;
    if (redirection)
        return forward(redirection, arguments, count, keywords);
    /* A call is too large for a small thread's stack. The GIL guards the one that is kept. */
    static struct call *spare;
    struct call *call = spare ? spare : malloc(sizeof *call);
    if (!call)
        return PyErr_NoMemory();
    spare = NULL;
    memset(call, 0, offsetof(struct call, input_views));
    call->options.size = sizeof call->options;
    call->attrs.count = 0;

    bool is_parsed = parse_call(call, arguments, count, keywords);
    bool is_direct = is_parsed && (!call->out || borrow_out(call));
    PyObject *outputs = is_direct ? run_call(call) : NULL;
    release(call);
    if (is_parsed && !is_direct)
        outputs = run_slowly(arguments, count, keywords);
    if (!outputs)
        record_end(call->op, false);
    if (spare)
        free(call);
    else
        spare = call;
    return outputs;
}
