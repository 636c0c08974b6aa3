/* The Python binding of the core. backends/native/backend.py is its only caller. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <string.h>

#include "core/cp_internal.h"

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

/* A plan with all that it points to, in one block. */
typedef struct {
    const cp_plan *plan;
    float float_table[3 * 256];
    uint8_t table[3 * 256 * 4], tensor_fill[4], memory[];
} owned_plan;

static void free_plan(PyObject *capsule) { PyMem_RawFree(PyCapsule_GetPointer(capsule, CAPSULE)); }

static PyObject *fail(cp_status status) { return PyErr_Format(PyExc_ValueError, "%s", cp_status_message(status)); }

static int parse_warp(PyObject *given, cp_step *step) {
    cp_warp *warp = &step->warp;
    double *x = warp->matrix.rows[0], *y = warp->matrix.rows[1], *z = warp->matrix.rows[2];
    warp->by = CP_BY_MATRIX;
    return PyArg_ParseTuple(given, "i(ii)((ddd)(ddd)(ddd))p", &warp->kernel, &warp->size.height, &warp->size.width, x,
                            x + 1, x + 2, y, y + 1, y + 2, z, z + 1, z + 2, &warp->matrix.is_perspective);
}

static int parse_steps(PyObject *list, cp_step *steps) {
    for (Py_ssize_t i = 0; i < PyList_GET_SIZE(list); i++) {
        cp_step *s = &steps[i];
        PyObject *warp;
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, i), "i(dddd)(ii)i(iii)pipO", &s->op, &s->edges.top, &s->edges.left,
                              &s->edges.bottom, &s->edges.right, &s->kernel.filter, &s->kernel.revision, &s->formula,
                              &s->fill[0], &s->fill[1], &s->fill[2], &s->tensor_fill, &s->border, &s->keeps_floats,
                              &warp))
            return 0;
        if (warp != Py_None && !parse_warp(warp, s)) return 0;
    }
    return 1;
}

static int parse_floats(PyObject *given, cp_spec *spec) {
    cp_floats *floats = &spec->floats;
    PyObject *list;
    const char *table;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(given, "y#O!ifi", &table, &bytes, &PyList_Type, &list, &floats->dtype, &floats->scale,
                          &floats->zero_point))
        return 0;
    if (bytes != (Py_ssize_t)spec->channels * 256 * 4 || PyList_GET_SIZE(list) > 3) return fail(CP_ERROR_SPEC) != NULL;
    floats->table = (const void *)table; /* it is only copied from */
    floats->operation_count = (int32_t)PyList_GET_SIZE(list);
    for (int32_t i = 0; i < floats->operation_count; i++) {
        cp_operation *each = &floats->operations[i];
        if (!PyArg_ParseTuple(PyList_GET_ITEM(list, i), "i(fff)", &each->name, &each->by[0], &each->by[1],
                              &each->by[2]))
            return 0;
    }
    return 1;
}

static PyObject *plan_in_a_capsule(cp_spec spec, cp_size source, size_t table_bytes) {
    size_t bytes;
    cp_status status = cp_measure_plan(&spec, source, &bytes);
    if (!status && table_bytes != (size_t)(spec.channels * 256 * spec.element_bytes)) status = CP_ERROR_SPEC;
    if (status) return fail(status);
    owned_plan *owned = PyMem_RawMalloc(sizeof *owned + bytes);
    if (!owned) return PyErr_NoMemory();
    spec.table = memcpy(owned->table, spec.table, table_bytes);
    spec.tensor_fill = memcpy(owned->tensor_fill, spec.tensor_fill, (size_t)spec.element_bytes);
    if (spec.floats.table)
        spec.floats.table = memcpy(owned->float_table, spec.floats.table, (size_t)spec.channels * 256 * 4);
    PyThreadState *state = PyEval_SaveThread();
    status = cp_make_plan(&spec, source, owned->memory, bytes, &owned->plan);
    PyEval_RestoreThread(state);
    PyObject *capsule = status ? fail(status) : PyCapsule_New(owned, CAPSULE, free_plan);
    if (!capsule) PyMem_RawFree(owned);
    return capsule;
}

static PyObject *prepare(PyObject *module, PyObject *arguments) {
    PyObject *list, *floats;
    const char *table, *fill;
    Py_ssize_t table_bytes, fill_bytes;
    cp_size source;
    cp_spec spec = {0};
    int32_t *order = spec.source_channel;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "(ii)O!i(iii)py#y#O", &source.height, &source.width, &PyList_Type, &list,
                          &spec.channels, &order[0], &order[1], &order[2], &spec.planar, &table, &table_bytes, &fill,
                          &fill_bytes, &floats))
        return NULL;
    if (floats != Py_None && !parse_floats(floats, &spec)) return NULL;
    cp_step *steps = PyMem_Calloc((size_t)PyList_GET_SIZE(list), sizeof(cp_step));
    if (!steps) return PyErr_NoMemory();
    spec.steps = steps;
    spec.step_count = (int32_t)PyList_GET_SIZE(list);
    spec.element_bytes = (int32_t)fill_bytes;
    spec.table = table;
    spec.tensor_fill = fill;
    PyObject *capsule = parse_steps(list, steps) ? plan_in_a_capsule(spec, source, (size_t)table_bytes) : NULL;
    PyMem_Free(steps);
    return capsule;
}

static PyObject *run_window(const cp_plan *plan, const cp_image *image, int top, int left, cp_isa isa,
                            const Py_buffer *out) {
    const cp_needs *needs = &plan->needs;
    if (abs(top) > CP_LARGEST_SIDE || abs(left) > CP_LARGEST_SIDE) return fail(CP_ERROR_BOX);
    if (needs->tensor_bytes != (size_t)out->len) return fail(CP_ERROR_TENSOR_SIZE);
    const cp_workspace workspace = {PyMem_RawMalloc(needs->workspace_bytes), needs->workspace_bytes, isa};
    if (!workspace.memory) return PyErr_NoMemory();
    PyThreadState *state = PyEval_SaveThread();
    const cp_status status = cp_run_window(plan, image, top, left, &workspace, out->buf, needs->tensor_bytes);
    PyMem_RawFree(workspace.memory);
    PyEval_RestoreThread(state);
    return status ? fail(status) : PyBool_FromLong(1);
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
    while (owned && held < 3 && held < PyTuple_GET_SIZE(planes) &&
           PyObject_GetBuffer(PyTuple_GET_ITEM(planes, held), &views[held], PyBUF_STRIDES) == 0)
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
    return Py_BuildValue("{sisisisisisisisisisisi}", "op", CP_OP_COUNT, "filter", CP_FILTER_COUNT, "revision",
                         CP_REVISION_COUNT, "formula", CP_FORMULA_COUNT, "format", CP_FORMAT_BAYER_GBRG + 1, "border",
                         CP_BORDER_COUNT, "warp", CP_WARP_COUNT, "by", CP_BY_COUNT, "method", CP_METHOD_COUNT,
                         "operator", CP_OPERATOR_COUNT, "dtype", CP_DTYPE_COUNT);
}

static PyObject *isa_name(PyObject *module, PyObject *arguments) {
    int isa;
    (void)module;
    return PyArg_ParseTuple(arguments, "i", &isa) ? Py_BuildValue("z", cp_isa_name((cp_isa)isa)) : NULL;
}

static PyMethodDef methods[] = {
    {"prepare", prepare, METH_VARARGS, "prepare(size, steps, channels, order, planar, table, fill, floats): a plan."},
    {"run", run, METH_VARARGS,
     "run(plan, isa, format, yuv, planes, origin, out): False, with nothing done, unless rows are packed."},
    {"enum_lengths", enum_lengths, METH_NOARGS, "enum_lengths(): how many values this build knows of each enum."},
    {"isa_name", isa_name, METH_VARARGS, "isa_name(isa): what that selects on this CPU, or None."},
    {NULL, NULL, 0, NULL},
};

static struct PyModuleDef definition = {.m_base = PyModuleDef_HEAD_INIT, .m_name = "_native", .m_methods = methods};

PyMODINIT_FUNC PyInit__native(void) { return PyModule_Create(&definition); }
