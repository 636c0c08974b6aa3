/* The Python binding of the core. backends/native.py is its only caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "core/cp_internal.h"

static int is_packed_row(const Py_buffer *view) {
    return (view->ndim == 2 || (view->ndim == 3 && (view->shape[2] == 1 || view->strides[2] == 1))) &&
           (view->shape[1] == 1 || view->strides[1] == (view->ndim == 3 ? view->shape[2] : 1)) && view->itemsize == 1;
}

static Py_ssize_t row_bytes(const Py_buffer *view) { return view->shape[1] * (view->ndim == 3 ? view->shape[2] : 1); }

/* Returns whether the buffers hold all that the core will read of an image in this format. */
static int describe_image(const Py_buffer *views, Py_ssize_t count, cp_image *image) {
    static const int PLANES[] = {1, 1, 1, 1, 1, 2, 3, 1, 1}, BYTES[] = {3, 3, 4, 4, 1, 1, 1, 2, 2};
    if ((unsigned)image->format > CP_FORMAT_UYVY || count != PLANES[image->format]) return 0;
    for (Py_ssize_t p = 0; p < count; p++) {
        if (!is_packed_row(&views[p]) || views[p].shape[0] > CP_LARGEST_SIDE || views[p].shape[1] > CP_LARGEST_SIDE)
            return 0;
        const Py_ssize_t wanted = views[0].shape[1] * BYTES[image->format] / (p && count == 3 ? 2 : 1);
        if (views[p].shape[0] != views[0].shape[0] / (p ? 2 : 1) || row_bytes(&views[p]) != wanted) return 0;
        image->planes[p] = views[p].buf;
        image->strides[p] = views[p].shape[0] == 1 ? wanted : views[p].strides[0];
    }
    image->size = (cp_size){(int32_t)views[0].shape[0], (int32_t)views[0].shape[1]};
    return 1;
}

static int parse_spec(PyObject *packed, cp_spec *spec) {
    const char *steps, *table, *fill;
    Py_ssize_t step_bytes, table_bytes, fill_bytes;
    int32_t *order = spec->source_channel;
    if (!PyArg_ParseTuple(packed, "y#i(iii)py#y#", &steps, &step_bytes, &spec->channels, &order[0], &order[1],
                          &order[2], &spec->planar, &table, &table_bytes, &fill, &fill_bytes))
        return 0;
    if (step_bytes % (Py_ssize_t)sizeof(cp_step) || fill_bytes > 4 ||
        table_bytes != fill_bytes * 256 * spec->channels) {
        PyErr_SetString(PyExc_ValueError, "the spec was packed for another build of the extension");
        return 0;
    }
    spec->steps = (const cp_step *)(const void *)steps;
    spec->step_count = (int32_t)(step_bytes / (Py_ssize_t)sizeof(cp_step));
    spec->element_bytes = (int32_t)fill_bytes;
    spec->table = table;
    spec->tensor_fill = fill;
    return 1;
}

static PyObject *preprocess(const cp_spec *spec, const cp_image *image, int top, int left, cp_size size, cp_isa isa,
                            const Py_buffer *out) {
    cp_needs needs;
    cp_status status =
        abs(top) > CP_LARGEST_SIDE || abs(left) > CP_LARGEST_SIDE ? CP_ERROR_BOX : cp_measure(spec, size, &needs);
    if (!status && needs.tensor_bytes != (size_t)out->len) status = CP_ERROR_TENSOR_SIZE;
    if (!status) {
        const cp_workspace workspace = {PyMem_RawMalloc(needs.workspace_bytes), needs.workspace_bytes, isa};
        if (!workspace.memory) return PyErr_NoMemory();
        PyThreadState *state = PyEval_SaveThread();
        status = cp_preprocess_window(spec, image, top, left, size, &workspace, out->buf, needs.tensor_bytes);
        PyMem_RawFree(workspace.memory);
        PyEval_RestoreThread(state);
    }
    if (status) return PyErr_Format(PyExc_ValueError, "%s", cp_status_message(status));
    Py_RETURN_TRUE;
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    PyObject *packed, *planes, *result = NULL;
    int isa, format, yuv, top, left;
    cp_size size;
    cp_spec spec;
    Py_buffer out, views[3];
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O!iiiO!(ii)(ii)w*", &PyTuple_Type, &packed, &isa, &format, &yuv, &PyTuple_Type,
                          &planes, &top, &left, &size.height, &size.width, &out))
        return NULL;
    Py_ssize_t held = 0;
    while (held < 3 && held < PyTuple_GET_SIZE(planes) &&
           PyObject_GetBuffer(PyTuple_GET_ITEM(planes, held), &views[held], PyBUF_STRIDES) == 0)
        held++;
    if (!PyErr_Occurred() && parse_spec(packed, &spec)) {
        cp_image image = {.format = (cp_format)format, .yuv = (cp_yuv)yuv};
        const int is_readable = describe_image(views, held, &image) && cp_check_image(&image) == CP_OK;
        result = is_readable ? preprocess(&spec, &image, top, left, size, (cp_isa)isa, &out) : PyBool_FromLong(0);
    }
    while (held) PyBuffer_Release(&views[--held]);
    PyBuffer_Release(&out);
    return result;
}

static PyObject *isa_name(PyObject *module, PyObject *arguments) {
    int isa;
    (void)module;
    return PyArg_ParseTuple(arguments, "i", &isa) ? Py_BuildValue("z", cp_isa_name((cp_isa)isa)) : NULL;
}

static PyMethodDef methods[] = {
    {"run", run, METH_VARARGS,
     "run(spec, isa, format, yuv, planes, origin, size, out): False, with nothing done, unless rows are packed."},
    {"isa_name", isa_name, METH_VARARGS, "isa_name(isa): what that selects on this CPU, or None."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
