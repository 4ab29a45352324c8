/* Operators' names and schemas as nested tuples, which gpud/_operators.py reads. */
#include "module.h"

/* A pack's text need not be UTF-8. */
static PyObject *make_text(const void *item) {
    const char *text = *(const char *const *)item;
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace");
}

static PyObject *make_names(const char *const *names) {
    size_t count = 0;
    while (names && names[count])
        count++;
    return TUPLE_OF(names, count, make_text);
}

static PyObject *make_dtype(const void *item) {
    return PyUnicode_FromString(gpud_dtype_name(*(const gpud_dtype *)item));
}

static PyObject *make_input(const void *item) {
    const gpud_input_schema *input = item;
    size_t count = 0;
    while (input->dtypes[count])
        count++;
    return Py_BuildValue("sNII", input->name, TUPLE_OF(input->dtypes, count, make_dtype),
                         input->min_rank, input->max_rank);
}

static PyObject *make_default(const gpud_attr_schema *attr) {
    switch (attr->type) {
    case GPUD_ATTR_BOOL:
        return PyBool_FromLong(attr->default_int != 0);
    case GPUD_ATTR_INT:
        return PyLong_FromLongLong(attr->default_int);
    case GPUD_ATTR_FLOAT:
        return PyFloat_FromDouble(attr->default_float);
    case GPUD_ATTR_TEXT:
        return PyUnicode_FromString("");
    case GPUD_ATTR_CHOICE:
        return make_text(&attr->choices[0]);
    default:
        return Py_NewRef(Py_None);
    }
}

static PyObject *make_attr(const void *item) {
    const gpud_attr_schema *attr = item;
    return Py_BuildValue("sNNON", attr->name, make_text(&attr->summary), make_default(attr),
                         attr->flags & GPUD_ATTR_REQUIRED ? Py_True : Py_False,
                         make_names(attr->type == GPUD_ATTR_CHOICE ? attr->choices : NULL));
}

static PyObject *make_schema(const gpud_schema *schema) {
    return Py_BuildValue("NNINNK", make_text(&schema->summary),
                         TUPLE_OF(schema->inputs, schema->input_count, make_input),
                         schema->optional_inputs,
                         TUPLE_OF(schema->outputs, schema->output_count, make_text),
                         TUPLE_OF(schema->attrs, schema->attr_count, make_attr),
                         (unsigned long long)schema->optional_outputs);
}

/* Only a request can have a timeout. The schema outlives it. */
static gpud_status describe(gpud_client *client, const gpud_options *options, const char *op,
                            const gpud_schema **schema) {
    if (options->timeout == 0)
        return gpud_describe(client, options->place, op, schema);
    gpud_request *request = NULL;
    gpud_status status = gpud_request_new(client, options, &request);
    if (status == GPUD_OK)
        status = gpud_request_describe(request, op, schema);
    gpud_request_free(request);
    return status;
}

PyObject *python_describe(PyObject *module, PyObject *arguments) {
    (void)module;
    const char *op;
    PyObject *place_name;
    gpud_options options = {sizeof options};
    if (!PyArg_ParseTuple(arguments, "sO|d", &op, &place_name, &options.timeout) ||
        !parse_place(place_name, &options.place))
        return NULL;
    struct client *client = client_acquire(options.place);
    if (!client)
        return NULL;
    const gpud_schema *schema = NULL;
    gpud_status status;
    WITHOUT_GIL(status = describe(client->handle, &options, op, &schema));
    PyObject *fields = succeeded(status) && schema ? make_schema(schema) : NULL;
    client_release(client);
    return fields;
}

PyObject *python_list_ops(PyObject *module, PyObject *place_name) {
    (void)module;
    gpud_place place;
    struct client *client = parse_place(place_name, &place) ? client_acquire(place) : NULL;
    if (!client)
        return NULL;
    char **names;
    gpud_status status;
    WITHOUT_GIL(status = gpud_list_ops(client->handle, place, &names));
    PyObject *tuple = succeeded(status) ? make_names((const char *const *)names) : NULL;
    gpud_free(names);
    client_release(client);
    return tuple;
}
