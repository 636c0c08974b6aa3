/* The Python binding of the core. backends/native/backend.py is its only caller. */
#include "binding.h"

static int is_packed_row(const Py_buffer *view) {
    return (view->ndim == 2 || (view->ndim == 3 && (view->shape[2] == 1 || view->strides[2] == 1))) &&
           (view->shape[1] == 1 || view->strides[1] == (view->ndim == 3 ? view->shape[2] : 1)) && view->itemsize == 1;
}

static Py_ssize_t row_bytes(const Py_buffer *view) { return view->shape[1] * (view->ndim == 3 ? view->shape[2] : 1); }

/* Returns whether the buffers hold all that the core will read of an image in this format. */
static int describe_image(const Py_buffer *views, Py_ssize_t count, cp_image *image) {
    if (count < 1 || !is_packed_row(&views[0])) return 0;
    if (views[0].shape[0] > CP_LARGEST_SIDE || views[0].shape[1] > CP_LARGEST_SIDE) return 0;
    image->size = (cp_size){(int32_t)views[0].shape[0], (int32_t)views[0].shape[1]};
    const cp_plane_sizes wanted = cp_planes_of(image->format, image->size);
    if (count != wanted.count) return 0;
    for (Py_ssize_t p = 0; p < count; p++) {
        if (!is_packed_row(&views[p])) return 0;
        if (views[p].shape[0] != wanted.rows[p] || row_bytes(&views[p]) != wanted.row_bytes[p]) return 0;
        image->planes[p] = views[p].buf;
        image->strides[p] = views[p].shape[0] == 1 ? wanted.row_bytes[p] : views[p].strides[0];
    }
    return 1;
}

#define CAPSULE "consistent_preproc.plan"

/* A plan with all that it points to: a spec of its own, or the object that holds one. */
typedef struct {
    cp_owned_spec *spec;
    PyObject *holder;
    const cp_plan *plan;
    uint8_t memory[];
} owned_plan;

static void free_plan(PyObject *capsule) {
    owned_plan *owned = PyCapsule_GetPointer(capsule, CAPSULE);
    PyMem_Free(owned->spec);
    Py_XDECREF(owned->holder);
    PyMem_Free(owned);
}

PyObject *cp_plan_in_a_capsule(const cp_spec *spec, cp_size source, cp_owned_spec *own, PyObject *holder) {
    size_t bytes;
    cp_status status = cp_measure_plan(spec, source, &bytes);
    if (status) return cp_raise(status);
    owned_plan *owned = PyMem_Malloc(sizeof *owned + bytes);
    if (!owned) return PyErr_NoMemory();
    owned->spec = own, owned->holder = holder;

    PyThreadState *state = PyEval_SaveThread();
    status = cp_fill_plan(spec, source, NULL, owned->memory, &owned->plan);
    PyEval_RestoreThread(state);
    PyObject *capsule = status ? cp_raise(status) : PyCapsule_New(owned, CAPSULE, free_plan);
    if (capsule)
        Py_XINCREF(holder);
    else
        PyMem_Free(owned);
    return capsule;
}

static PyObject *prepare(PyObject *module, PyObject *given) {
    (void)module;
    cp_owned_spec *spec = cp_parse_spec(given);
    PyObject *capsule = spec ? cp_plan_in_a_capsule(&spec->spec, spec->source, spec, NULL) : NULL;
    if (!capsule) PyMem_Free(spec);
    return capsule;
}

static PyObject *run_window(const cp_plan *plan, const cp_image *image, int top, int left, cp_isa isa,
                            const Py_buffer *out) {
    const cp_needs *needs = &plan->needs;
    if (abs(top) > CP_LARGEST_SIDE || abs(left) > CP_LARGEST_SIDE) return cp_raise(CP_ERROR_BOX);
    if (needs->tensor_bytes != (size_t)out->len) return cp_raise(CP_ERROR_TENSOR_SIZE);
    const cp_workspace workspace = {PyMem_Malloc(needs->workspace_bytes), needs->workspace_bytes, isa};
    if (!workspace.memory) return PyErr_NoMemory();
    PyThreadState *state = PyEval_SaveThread();
    const cp_status status = cp_run_window(plan, image, top, left, &workspace, out->buf, needs->tensor_bytes);
    PyEval_RestoreThread(state);
    PyMem_Free(workspace.memory);
    return status ? cp_raise(status) : PyBool_FromLong(1);
}

static PyObject *run(PyObject *module, PyObject *arguments) {
    PyObject *capsule, *planes, *result = NULL;
    int isa, format, yuv, top, left;
    Py_buffer out, views[3];
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OiiiO!(ii)w*", &capsule, &isa, &format, &yuv, &PyTuple_Type, &planes, &top, &left,
                          &out))
        return NULL;
    const owned_plan *owned = PyCapsule_GetPointer(capsule, CAPSULE);
    Py_ssize_t held = 0;
    while (owned && held < 3 && held < PyTuple_Size(planes) &&
           PyObject_GetBuffer(PyTuple_GetItem(planes, held), &views[held], PyBUF_STRIDES) == 0)
        held++;
    if (!PyErr_Occurred()) {
        cp_image image = {.format = (cp_format)format, .yuv = (cp_yuv)yuv};
        const int is_readable = describe_image(views, held, &image) && cp_check_image(&image) == CP_OK;
        result = is_readable ? run_window(owned->plan, &image, top, left, (cp_isa)isa, &out) : PyBool_FromLong(0);
    }
    while (held) PyBuffer_Release(&views[--held]);
    PyBuffer_Release(&out);
    return result;
}

static PyObject *enum_lengths(PyObject *module, PyObject *arguments) {
    (void)module, (void)arguments;
    return Py_BuildValue("{sisisisisisisisisisisisi}", "op", CP_OP_COUNT, "filter", CP_FILTER_COUNT, "revision",
                         CP_REVISION_COUNT, "formula", CP_FORMULA_COUNT, "format", CP_FORMAT_BAYER_GBRG + 1, "border",
                         CP_BORDER_COUNT, "warp", CP_WARP_COUNT, "by", CP_BY_COUNT, "method", CP_METHOD_COUNT,
                         "operator", CP_OPERATOR_COUNT, "dtype", CP_DTYPE_COUNT, "yuv", CP_YUV_BT601_LIMITED + 1);
}

static PyObject *isa_name(PyObject *module, PyObject *arguments) {
    int isa;
    (void)module;
    return PyArg_ParseTuple(arguments, "i", &isa) ? Py_BuildValue("z", cp_isa_name((cp_isa)isa)) : NULL;
}

static PyMethodDef methods[] = {
    {"prepare", prepare, METH_O, "prepare(spec): a plan."},
    {"prepare_rules", cp_prepare_rules, METH_VARARGS, "prepare_rules(spec, lines, edges): a spec for any size."},
    {"prepare_size", cp_prepare_size, METH_VARARGS,
     "prepare_size(rules, size, most_pixels, most_side): a plan, or None if an image would be empty or too large."},
    {"run", run, METH_VARARGS,
     "run(plan, isa, format, yuv, planes, origin, out): False, with nothing done, unless rows are packed."},
    {"enum_lengths", enum_lengths, METH_NOARGS, "enum_lengths(): how many values this build knows of each enum."},
    {"isa_name", isa_name, METH_VARARGS, "isa_name(isa): what that selects on this CPU, or None."},
    {"dlpack_capsule", cp_dlpack_capsule, METH_VARARGS,
     "dlpack_capsule(owner, address, device, dtype, axes): each axis is a length, and a stride in elements."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition);
#ifndef _WIN32
    if (module && PyModule_AddFunctions(module, cp_cuda_methods)) Py_CLEAR(module);
#endif
#ifdef Py_GIL_DISABLED
    /* Plans are only read, and backends/cuda/ holds a lock around each handle's own state. */
    if (module && PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED)) Py_CLEAR(module);
#endif
    return module;
}
