/* Between ndarrays and tensors, through the buffer protocol in both directions. */
#include "module.h"

static struct element {
    gpud_dtype dtype;
    const char *format; /* The buffer protocol's. */
    size_t alignment;
    PyObject *numpy_dtype;
} elements[] = {{GPUD_F32, "f", 4},  {GPUD_U8, "B", 1},    {GPUD_F64, "d", 8},  {GPUD_F16, "e", 2},
                {GPUD_I32, "i", 4},  {GPUD_I64, "l", 8},   {GPUD_I64, "q", 8},  {GPUD_I16, "h", 2},
                {GPUD_C64, "Zf", 4}, {GPUD_C128, "Zd", 8}, {GPUD_BOOL, "?", 1}, {GPUD_U16, "H", 2},
                {GPUD_I8, "b", 1},   {GPUD_U32, "I", 4},   {GPUD_U64, "L", 8},  {GPUD_U64, "Q", 8}};

/* The buffer protocol has no format for it, and its NumPy dtype is looked up on first use. */
static struct element bfloat16 = {GPUD_BF16, NULL, 2};

static bool is_bfloat16(PyObject *dtype) {
    PyObject *answer =
        dtype ? PyObject_CallFunctionObjArgs(imports.is_bfloat16, dtype, NULL) : NULL;
    bool is_so = answer == Py_True;
    Py_XDECREF(answer);
    PyErr_Clear();
    return is_so;
}

/* ---- The owner of memory from the library: an array's `base` ---- */

struct memory {
    PyObject base;
    void *data;
    Py_ssize_t bytes;
    bool is_constant;
};

static PyTypeObject *memory_type;

static void memory_dealloc(PyObject *object) {
    gpud_free(((struct memory *)object)->data);
    PyObject_Free(object);
    Py_DECREF((PyObject *)memory_type);
}

/* NumPy asks again before it makes an array writable, so a constant never becomes so. */
static int memory_get_buffer(PyObject *object, Py_buffer *view, int flags) {
    static max_align_t nothing; /* Given NULL, NumPy would allocate. */
    struct memory *memory = (struct memory *)object;
    return PyBuffer_FillInfo(view, object, memory->data ? memory->data : &nothing, memory->bytes,
                             memory->is_constant, flags);
}

bool arrays_init(void) {
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        elements[i].numpy_dtype =
            PyObject_CallFunction(imports.dtype, "s", gpud_dtype_name(elements[i].dtype));
        if (!elements[i].numpy_dtype)
            return false;
    }
    static PyType_Slot slots[] = {
        {Py_tp_dealloc, memory_dealloc}, {Py_bf_getbuffer, memory_get_buffer}, {0}};
    static PyType_Spec spec = {
        "gpud._gpud.Memory", sizeof(struct memory), 0,
        Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION | Py_TPFLAGS_IMMUTABLETYPE, slots};
    memory_type = (PyTypeObject *)PyType_FromSpec(&spec);
    return memory_type != NULL;
}

/* ---- Outputs ---- */

static PyObject *make_length(const void *item) {
    return PyLong_FromLongLong(*(const int64_t *)item);
}

static PyObject *shape_of(const gpud_tensor *tensor) {
    return TUPLE_OF(tensor->shape, tensor->rank, make_length);
}

/* A borrowed reference. */
static PyObject *numpy_dtype_of(gpud_dtype dtype) {
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (elements[i].dtype == dtype)
            return elements[i].numpy_dtype;
    }
    if (dtype == GPUD_BF16) {
        if (!bfloat16.numpy_dtype)
            bfloat16.numpy_dtype = PyObject_CallNoArgs(imports.bfloat16_dtype);
        return bfloat16.numpy_dtype;
    }
    return PyErr_Format(PyExc_TypeError, "this package is too old for the dtype %s",
                        gpud_dtype_name(dtype));
}

PyObject *layout_of(const gpud_tensor *tensor) {
    PyObject *dtype = numpy_dtype_of(tensor->dtype);
    return dtype ? Py_BuildValue("NO", shape_of(tensor), dtype) : NULL;
}

bool layout_parse(PyObject *shape, PyObject *dtype, gpud_tensor *tensor) {
    *tensor = (gpud_tensor){0};
    for (size_t i = 0; !tensor->dtype && i < COUNT_OF(elements); i++) {
        if (PyObject_RichCompareBool(elements[i].numpy_dtype, dtype, Py_EQ) == 1)
            tensor->dtype = elements[i].dtype;
    }
    if (!tensor->dtype && !PyErr_Occurred() && is_bfloat16(dtype))
        tensor->dtype = GPUD_BF16;
    Py_ssize_t rank = PyTuple_Size(shape);
    if (!tensor->dtype || rank < 0 || rank > GPUD_MAX_RANK) {
        PyErr_Clear();
        PyErr_Format(imports.invalid_error, "gpud has no tensor of %R and shape %R", dtype, shape);
        return false;
    }
    for (; tensor->rank < rank; tensor->rank++)
        tensor->shape[tensor->rank] = PyLong_AsLongLong(PyTuple_GetItem(shape, tensor->rank));
    return !PyErr_Occurred();
}

PyObject *array_adopt(const gpud_tensor *tensor, bool is_constant) {
    struct memory *memory = PyObject_New(struct memory, memory_type);
    if (!memory) {
        gpud_free(tensor->data);
        return NULL;
    }
    memory->data = tensor->data;
    memory->bytes = (Py_ssize_t)gpud_tensor_bytes(tensor);
    memory->is_constant = is_constant;

    PyObject *dtype = numpy_dtype_of(tensor->dtype);
    PyObject *shape = dtype ? shape_of(tensor) : NULL;
    PyObject *array =
        shape ? PyObject_CallFunctionObjArgs(imports.ndarray, shape, dtype, memory, NULL) : NULL;
    Py_XDECREF(shape);
    Py_DECREF((PyObject *)memory);
    return array;
}

PyObject *python_empty(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *shape, *dtype;
    gpud_tensor tensor;
    if (!PyArg_ParseTuple(arguments, "OO", &shape, &dtype) || !layout_parse(shape, dtype, &tensor))
        return NULL;
    gpud_status status;
    WITHOUT_GIL(status = gpud_alloc(gpud_tensor_bytes(&tensor), &tensor.data));
    return status == GPUD_OK ? array_adopt(&tensor, false) : raise_status(status);
}

/* ---- Inputs ---- */

static const struct element *element_of(const Py_buffer *view) {
    const char *format = view->format + (view->format[0] == '<' || view->format[0] == '=');
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (strcmp(format, elements[i].format) == 0 &&
            (size_t)view->itemsize == gpud_dtype_bytes(elements[i].dtype))
            return &elements[i];
    }
    return NULL;
}

/* Gets the buffer of an array in C order. Returns NULL, with no exception, if it cannot be used. */
static const struct element *get_buffer(PyObject *array, int flags, Py_buffer *view) {
    if (PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) == 0) {
        const struct element *element = element_of(view);
        if (element)
            return element;
        PyBuffer_Release(view);
    }
    PyErr_Clear();
    PyObject *dtype = PyObject_GetAttrString(array, "dtype");
    bool is_borrowed =
        is_bfloat16(dtype) && PyObject_GetBuffer(array, view, flags | PyBUF_C_CONTIGUOUS) == 0;
    Py_XDECREF(dtype);
    PyErr_Clear();
    return is_borrowed ? &bfloat16 : NULL;
}

bool array_borrow_in_place(PyObject *array, int flags, Py_buffer *view, gpud_tensor *tensor) {
    if (!PyObject_TypeCheck(array, (PyTypeObject *)imports.ndarray))
        return false;
    const struct element *element = get_buffer(array, flags, view);
    if (!element)
        return false;
    tensor->data = view->len ? view->buf : NULL;
    if (view->ndim > GPUD_MAX_RANK || (uintptr_t)tensor->data & (element->alignment - 1)) {
        PyBuffer_Release(view);
        return false;
    }
    tensor->dtype = element->dtype;
    tensor->rank = (uint32_t)view->ndim;
    for (uint32_t axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = view->shape[axis];
    return true;
}

bool array_borrow(PyObject *object, const char *caller, size_t index, Py_buffer *view,
                  gpud_tensor *tensor) {
    if (array_borrow_in_place(object, PyBUF_SIMPLE, view, tensor))
        return true;
    PyObject *dense =
        PyObject_CallFunction(imports.dense_array, "snO", caller, (Py_ssize_t)index, object);
    if (!dense)
        return false;
    bool is_borrowed = array_borrow_in_place(dense, PyBUF_SIMPLE, view, tensor);
    Py_DECREF(dense);
    if (!is_borrowed)
        PyErr_Format(PyExc_BufferError, "%s: NumPy gave no buffer for input %zu", caller,
                     index + 1);
    return is_borrowed;
}

PyObject *python_constant(PyObject *module, PyObject *array) {
    (void)module;
    Py_buffer view;
    gpud_tensor source, constant;
    if (!array_borrow(array, "constant", 0, &view, &source))
        return NULL;
    gpud_status status;
    WITHOUT_GIL(status = gpud_constant(&source, &constant));
    PyObject *result = status == GPUD_OK ? array_adopt(&constant, true) : raise_status(status);
    PyBuffer_Release(&view);
    return result;
}

PyObject *python_same_bytes(PyObject *module, PyObject *arguments) {
    (void)module;
    Py_buffer first, second;
    if (!PyArg_ParseTuple(arguments, "y*y*", &first, &second))
        return NULL;
    bool are_same = first.len == second.len &&
                    (!first.len || memcmp(first.buf, second.buf, (size_t)first.len) == 0);
    PyBuffer_Release(&first);
    PyBuffer_Release(&second);
    return PyBool_FromLong(are_same);
}
