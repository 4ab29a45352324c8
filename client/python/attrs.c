/* Attributes take their type from their Python value, and the library checks it. */
#include "module.h"

enum { NO_VALUE = 0 }; /* The type of an item that is None. */

static bool convert_integer(PyObject *value, int64_t *integer) {
    if (!PyLong_CheckExact(value))
        return false;
    int overflows;
    *integer = PyLong_AsLongLongAndOverflow(value, &overflows);
    return !overflows;
}

static bool convert_integers(PyObject *value, gpud_attr *attr, int64_t ints[GPUD_MAX_INTS]) {
    bool is_tuple = PyTuple_CheckExact(value);
    Py_ssize_t count = is_tuple ? PyTuple_Size(value) : PyList_Size(value);
    if (count > GPUD_MAX_INTS)
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = is_tuple ? PyTuple_GetItem(value, i) : PyList_GetItem(value, i);
        if (!convert_integer(item, &ints[i]))
            return false;
    }
    attr->count = (uint32_t)count;
    attr->value.ints = ints;
    return true;
}

/* Fails with no exception for a value that is not plain. */
static bool convert(PyObject *value, gpud_attr *attr, int64_t ints[GPUD_MAX_INTS]) {
    if (value == Py_None) {
        attr->type = NO_VALUE;
        return true;
    }
    if (PyBool_Check(value)) {
        attr->type = GPUD_ATTR_BOOL;
        attr->value.integer = value == Py_True;
        return true;
    }
    if (PyFloat_CheckExact(value)) {
        attr->type = GPUD_ATTR_FLOAT;
        attr->value.real = PyFloat_AsDouble(value);
        return true;
    }
    if (PyTuple_CheckExact(value) || PyList_CheckExact(value)) {
        attr->type = GPUD_ATTR_INTS;
        return convert_integers(value, attr, ints);
    }
    if (PyUnicode_Check(value)) {
        attr->type = GPUD_ATTR_CHOICE;
        attr->value.choice = text_of(value, attr->name);
        return attr->value.choice != NULL;
    }
    attr->type = GPUD_ATTR_INT;
    return convert_integer(value, &attr->value.integer);
}

bool attrs_add(struct attrs *attrs, const char *op, const char *name, PyObject *value) {
    if (attrs->count == GPUD_MAX_ATTRS) {
        PyErr_Format(imports.invalid_error, "%.100s: got more than %d attributes", op,
                     GPUD_MAX_ATTRS);
        return false;
    }
    gpud_attr *attr = &attrs->items[attrs->count];
    int64_t *ints = attrs->ints[attrs->count];
    *attr = (gpud_attr){name};
    if (convert(value, attr, ints)) {
        attrs->values[attrs->count++] = Py_NewRef(value);
        return true;
    }
    if (PyErr_Occurred())
        return false;
    PyObject *plain = PyObject_CallFunction(imports.plain_value, "ssO", op, name, value);
    if (!plain)
        return false;
    attrs->values[attrs->count++] = plain;
    return convert(plain, attr, ints);
}

static bool takes_attr(const gpud_schema *schema, const char *name) {
    for (uint32_t i = 0; i < schema->attr_count; i++) {
        if (strcmp(schema->attrs[i].name, name) == 0)
            return true;
    }
    return false;
}

size_t attrs_select(struct attrs *attrs, const gpud_schema *schema) {
    size_t selected = 0;
    for (size_t i = 0; i < attrs->count; i++) {
        gpud_attr attr = attrs->items[i];
        if (attr.type != NO_VALUE)
            attrs->items[selected++] = attr;
        else if (!takes_attr(schema, attr.name))
            attrs->items[selected++] = (gpud_attr){attr.name, GPUD_ATTR_BOOL};
    }
    return selected;
}

static const gpud_attr *find_attr(const struct attrs *attrs, const char *name, uint32_t type) {
    for (size_t i = 0; i < attrs->count; i++) {
        if (attrs->items[i].type == type && strcmp(attrs->items[i].name, name) == 0)
            return &attrs->items[i];
    }
    return NULL;
}

static bool is_shape_ending(const gpud_attr *shape, const gpud_tensor *tensor) {
    return shape->count <= tensor->rank &&
           !memcmp(tensor->shape + tensor->rank - shape->count, shape->value.ints,
                   shape->count * sizeof(int64_t));
}

/* A nufft of type 2 ignores grid_shape. Unless that is the grid of its source anyway, the caller
 * probably meant type 1, and would get a plausible result of the wrong transform. */
bool attrs_warn(const struct attrs *attrs, const char *op, const gpud_tensor *first_input) {
    const char *name = strncmp(op, "gpud.", 5) == 0 ? op + 5 : op;
    if (strncmp(name, "nufft", 5) != 0 || (name[5] && name[5] != '.'))
        return true;
    const gpud_attr *shape = find_attr(attrs, "grid_shape", GPUD_ATTR_INTS);
    const gpud_attr *type = find_attr(attrs, "transform_type", GPUD_ATTR_CHOICE);
    if (!shape || !shape->count || (type && strcmp(type->value.choice, "type_2") != 0) ||
        is_shape_ending(shape, first_input))
        return true;
    PyObject *result = PyObject_CallFunction(imports.warn_of_grid_shape, "s", name);
    Py_XDECREF(result);
    return result != NULL;
}

void attrs_release(struct attrs *attrs) {
    for (size_t i = 0; i < attrs->count; i++)
        Py_DECREF(attrs->values[i]);
}
