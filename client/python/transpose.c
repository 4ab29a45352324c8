/* Copies between Fortran order and C order, which NumPy does with a cache miss for each element.
 *
 * The target's first few axes are the rows of a matrix, and the others are its columns. A tile of
 * that matrix is whole runs of elements in both arrays. It goes through two buffers, because the
 * runs of a volume often lie a power of two apart, and would evict each other from the cache. */
#include "module.h"

#include "base/squares.h"

enum { SIDE = 64, TILE_BYTES = SIDE * SIDE * 8 };

struct transposition {
    char *to;
    const char *from;
    const Py_ssize_t *shape; /* The target's. */
    int rank, row_axes, bytes;
    int64_t rows, columns;
};

/* Takes as many axes for the rows as makes the matrix most nearly square. */
static void choose_rows(struct transposition *job, int64_t elements) {
    job->rows = 1;
    while (job->row_axes < job->rank &&
           job->rows * job->shape[job->row_axes] < elements / job->rows)
        job->rows *= job->shape[job->row_axes++];
    job->columns = elements / job->rows;
}

/* Consecutive indices into `count` axes, as offsets in the opposite order of those axes. `axis` is
 * the one along which the indices change fastest, and `step` leads to the next one. */
static void reverse_indices(const Py_ssize_t *axis, int step, int count, int64_t first,
                            int64_t offsets[SIDE]) {
    int64_t stride = 1, position = first % *axis, rest = first / *axis;
    for (int k = 1; k < count; k++)
        stride *= axis[(ptrdiff_t)k * step];
    for (int i = 0; i < SIDE; position = 0, rest++) {
        int64_t start = 0, left = rest;
        for (int k = 1; k < count; k++) {
            int64_t length = axis[(ptrdiff_t)k * step];
            start = start * length + left % length;
            left /= length;
        }
        while (i < SIDE && position < *axis)
            offsets[i++] = start + position++ * stride;
    }
}

static int64_t tile_length(int64_t first, int64_t length) {
    return length - first < SIDE ? length - first : SIDE;
}

/* `buffers` holds two tiles. */
static void transpose_tiles(const struct transposition *job, char *buffers) {
    int64_t bytes = job->bytes, row_offsets[SIDE], column_offsets[SIDE];
    char *loaded = buffers, *turned = buffers + TILE_BYTES;
    for (int64_t column = 0; column < job->columns; column += SIDE) {
        int64_t columns = tile_length(column, job->columns);
        reverse_indices(job->shape + job->rank - 1, -1, job->rank - job->row_axes, column,
                        column_offsets);
        for (int64_t row = 0; row < job->rows; row += SIDE) {
            int64_t rows = tile_length(row, job->rows);
            reverse_indices(job->shape, 1, job->row_axes, row, row_offsets);
            for (int64_t j = 0; j < columns; j++)
                memcpy(loaded + j * SIDE * bytes,
                       job->from + (column_offsets[j] * job->rows + row) * bytes,
                       (size_t)(rows * bytes));
            transpose_elements(turned, SIDE, loaded, SIDE, SIDE, SIDE, job->bytes);
            for (int64_t i = 0; i < rows; i++)
                memcpy(job->to + (row_offsets[i] * job->columns + column) * bytes,
                       turned + i * SIDE * bytes, (size_t)(columns * bytes));
        }
    }
}

/* Returns whether it copied, or NULL with an exception. */
static PyObject *transpose_buffers(const Py_buffer *to, const Py_buffer *from) {
    Py_ssize_t bytes = to->itemsize;
    if (to->len != from->len || !to->len || bytes > 8 || bytes & (bytes - 1))
        return Py_NewRef(Py_False);
    struct transposition job = {to->buf, from->buf, to->shape, to->ndim, .bytes = (int)bytes};
    choose_rows(&job, to->len / bytes);
    if (job.rows < SIDE / 4 || job.columns < SIDE / 4)
        return Py_NewRef(Py_False);
    char *buffers = calloc(2, TILE_BYTES);
    if (!buffers)
        return PyErr_NoMemory();
    PyThreadState *thread = PyEval_SaveThread();
    transpose_tiles(&job, buffers);
    PyEval_RestoreThread(thread);
    free(buffers);
    return Py_NewRef(Py_True);
}

PyObject *python_transpose_into(PyObject *module, PyObject *arguments) {
    (void)module;
    PyObject *target, *result = NULL;
    Py_buffer to, from;
    if (!PyArg_ParseTuple(arguments, "Oy*", &target, &from))
        return NULL;
    if (PyObject_GetBuffer(target, &to, PyBUF_CONTIG) == 0) {
        result = transpose_buffers(&to, &from);
        PyBuffer_Release(&to);
    }
    PyBuffer_Release(&from);
    return result;
}
