/* A plan's steps and tables, from Python's tuples to the core's structs. */
#include "binding.h"

PyObject *cp_raise(cp_status status) { return PyErr_Format(PyExc_ValueError, "%s", cp_status_message(status)); }

static int parse_warp(PyObject *given, cp_step *step) {
    cp_warp *warp = &step->warp;
    double *x = warp->matrix.rows[0], *y = warp->matrix.rows[1], *z = warp->matrix.rows[2];
    warp->by = CP_BY_MATRIX;
    return PyArg_ParseTuple(given, "i(ii)((ddd)(ddd)(ddd))p", &warp->kernel, &warp->size.height, &warp->size.width, x,
                            x + 1, x + 2, y, y + 1, y + 2, z, z + 1, z + 2, &warp->matrix.is_perspective);
}

static int parse_steps(PyObject *list, cp_step *steps) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        cp_step *s = &steps[i];
        PyObject *warp;
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "i(dddd)(ii)i(iii)pipO(ii)", &s->op, &s->edges.top,
                              &s->edges.left, &s->edges.bottom, &s->edges.right, &s->kernel.filter, &s->kernel.revision,
                              &s->formula, &s->fill[0], &s->fill[1], &s->fill[2], &s->tensor_fill, &s->border,
                              &s->keeps_floats, &warp, &s->enlarge_kernel.filter, &s->enlarge_kernel.revision))
            return 0;
        if (warp != Py_None && !parse_warp(warp, s)) return 0;
    }
    return 1;
}

static int parse_floats(PyObject *given, cp_owned_spec *owned) {
    cp_spec *spec = &owned->spec;
    cp_floats *floats = &spec->floats;
    PyObject *list;
    const char *table;
    Py_ssize_t bytes;
    if (!PyArg_ParseTuple(given, "y#O!ifi", &table, &bytes, &PyList_Type, &list, &floats->dtype, &floats->scale,
                          &floats->zero_point))
        return 0;
    if ((bytes && bytes != (Py_ssize_t)spec->channels * 256 * 4) || PyList_Size(list) > 3)
        return cp_raise(CP_ERROR_SPEC) != NULL;
    if (bytes) floats->table = memcpy(owned->float_table, table, (size_t)bytes);
    floats->operation_count = (int32_t)PyList_Size(list);
    for (int32_t i = 0; i < floats->operation_count; i++) {
        cp_operation *each = &floats->operations[i];
        if (!PyArg_ParseTuple(PyList_GetItem(list, i), "i(fff)", &each->name, &each->by[0], &each->by[1], &each->by[2]))
            return 0;
    }
    return 1;
}

static int parse_form(PyObject *given, cp_owned_spec *owned) {
    cp_spec *spec = &owned->spec;
    int32_t *order = spec->source_channel;
    const char *table, *fill;
    Py_ssize_t table_bytes, fill_bytes;
    PyObject *floats;
    if (!PyArg_ParseTuple(given, "i(iii)py#y#O", &spec->channels, &order[0], &order[1], &order[2], &spec->planar,
                          &table, &table_bytes, &fill, &fill_bytes, &floats))
        return 0;
    if (spec->channels > 3 || fill_bytes > 4 || table_bytes != fill_bytes * 256 * spec->channels)
        return cp_raise(CP_ERROR_SPEC) != NULL;
    spec->element_bytes = (int32_t)fill_bytes;
    spec->table = memcpy(owned->table, table, (size_t)table_bytes);
    spec->tensor_fill = memcpy(owned->tensor_fill, fill, (size_t)fill_bytes);
    return parse_floats(floats, owned);
}

cp_owned_spec *cp_parse_spec(PyObject *given) {
    PyObject *list, *form;
    cp_size source;
    if (!PyArg_Parse(given, "((ii)O!O!)", &source.height, &source.width, &PyList_Type, &list, &PyTuple_Type, &form))
        return NULL;
    cp_owned_spec *owned = PyMem_Calloc(1, sizeof *owned + (size_t)PyList_Size(list) * sizeof(cp_step));
    if (!owned) return (void *)PyErr_NoMemory();
    owned->source = source;
    owned->spec.steps = owned->steps;
    owned->spec.step_count = (int32_t)PyList_Size(list);
    if (parse_form(form, owned) && parse_steps(list, owned->steps)) return owned;
    PyMem_Free(owned);
    return NULL;
}
