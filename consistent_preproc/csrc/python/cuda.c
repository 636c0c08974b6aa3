/* The Python binding of the CUDA host code. backends/cuda/ is its only caller. */
#include "binding.h"

#include "../cuda/cp_cuda_internal.h"

#define HANDLE "consistent_preproc.cuda"
#define SPEC "consistent_preproc.spec"

/* The driver may wait for the GPU in any call. */
#define WITHOUT_GIL(status, call)                   \
    do {                                            \
        PyThreadState *state = PyEval_SaveThread(); \
        status = (call);                            \
        PyEval_RestoreThread(state);                \
    } while (0)

static PyObject *none_or_error(cp_status status) {
    if (!status) Py_RETURN_NONE;
    const char *name = "InputError";
    if (status == CP_ERROR_CUDA) name = "UnavailableError";
    if (status == CP_ERROR_GPU_DIFFERS) name = "MismatchError";
    PyObject *errors = PyImport_ImportModule("consistent_preproc.errors");
    PyObject *type = errors ? PyObject_GetAttrString(errors, name) : NULL;
    if (type) PyErr_Format(type, "the cuda backend can't run: %s", cp_cuda_message(status));
    Py_XDECREF(type);
    Py_XDECREF(errors);
    return NULL;
}

/* Converters for PyArg_ParseTuple's O&. */

static int as_handle(PyObject *capsule, cp_cuda **cuda) {
    return (*cuda = PyCapsule_GetPointer(capsule, HANDLE)) != NULL;
}

static int as_pointer(PyObject *number, void **pointer) {
    *pointer = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static int as_frame(PyObject *given, cp_gpu_frame *frame) {
    int format, yuv;
    cp_size size;
    PyObject *list, *background, *window;
    cp_plane planes[3] = {{0}};
    if (!PyArg_Parse(given, "(ii(ii)O!OO)", &format, &yuv, &size.height, &size.width, &PyList_Type, &list, &background,
                     &window))
        return 0;
    for (Py_ssize_t p = 0; p < 3 && p < PyList_Size(list); p++) {
        cp_plane *plane = &planes[p];
        if (!PyArg_Parse(PyList_GetItem(list, p), "(O&nnn)", as_pointer, &plane->first, &plane->down, &plane->across,
                         &plane->within))
            return 0;
    }
    const cp_status status = cp_frame_of_planes((cp_format)format, (cp_yuv)yuv, size, planes, frame);
    if (status) return none_or_error(status) != NULL;
    int32_t values[3];
    if (background != Py_None) {
        if (!PyArg_Parse(background, "(iii)", &values[0], &values[1], &values[2])) return 0;
        cp_composite_over(frame, &planes[0], values);
    }
    if (window != Py_None) {
        if (!PyArg_Parse(window, "(ii)", &values[0], &values[1])) return 0;
        cp_show_through_window(frame, values);
    }
    return 1;
}

static void close_handle(PyObject *capsule) { cp_cuda_close(PyCapsule_GetPointer(capsule, HANDLE)); }

static PyObject *cuda_open(PyObject *module, PyObject *arguments) {
    int device;
    const char *ptx;
    cp_cuda *cuda;
    cp_status status;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "iy", &device, &ptx)) return NULL;
    WITHOUT_GIL(status, cp_cuda_open_with(device, ptx, &cuda));
    /* It is never closed, since those that share its kernel may outlive it while Python shuts down. */
    return status ? none_or_error(status) : Py_BuildValue("Ns", PyCapsule_New(cuda, HANDLE, NULL), cp_cuda_name(cuda));
}

static PyObject *cuda_share(PyObject *module, PyObject *capsule) {
    cp_cuda *owner, *cuda;
    (void)module;
    if (!as_handle(capsule, &owner)) return NULL;
    const cp_status status = cp_cuda_share(owner, &cuda);
    return status ? none_or_error(status) : PyCapsule_New(cuda, HANDLE, close_handle);
}

static void free_spec(PyObject *capsule) { PyMem_Free(PyCapsule_GetPointer(capsule, SPEC)); }

static PyObject *cuda_prepare(PyObject *module, PyObject *given) {
    (void)module;
    cp_owned_spec *spec = cp_parse_spec(given);
    return spec ? PyCapsule_New(spec, SPEC, free_spec) : NULL;
}

static int parse_requests(PyObject *list, cp_request *requests) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *capsule;
        int32_t top, left;
        if (!PyArg_Parse(PyList_GetItem(list, i), "(O(ii))", &capsule, &top, &left)) return 0;
        const cp_owned_spec *owned = PyCapsule_GetPointer(capsule, SPEC);
        if (!owned) return 0;
        requests[i] = (cp_request){.spec = &owned->spec, .top = top, .left = left, .size = owned->source};
    }
    return 1;
}

static PyObject *cuda_run(PyObject *module, PyObject *arguments) {
    cp_cuda *cuda;
    cp_gpu_frame frame;
    PyObject *list;
    cp_tensors tensors;
    Py_ssize_t bytes;
    void *stream;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&O!O&n(ii)IO&", as_handle, &cuda, as_frame, &frame, &PyList_Type, &list,
                          as_pointer, &tensors.memory, &bytes, &tensors.slot.height, &tensors.slot.width,
                          &tensors.blank, as_pointer, &stream))
        return NULL;
    tensors.bytes = (size_t)bytes;
    const size_t count = (size_t)PyList_Size(list);
    cp_status status = cp_reserve_on_host(&cuda->requests, count * sizeof(cp_request));
    if (status) return none_or_error(status);
    if (!parse_requests(list, cuda->requests.memory)) return NULL;
    WITHOUT_GIL(status, cp_cuda_run(cuda, &frame, cuda->requests.memory, count, tensors, stream));
    return none_or_error(status);
}

static PyObject *cuda_order(PyObject *module, PyObject *arguments) {
    cp_cuda *cuda;
    void *earlier, *later;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&O&", as_handle, &cuda, as_pointer, &earlier, as_pointer, &later)) return NULL;
    return none_or_error(cp_cuda_order(cuda, earlier, later));
}

static PyObject *cuda_allocate(PyObject *module, PyObject *arguments) {
    cp_cuda *cuda;
    Py_ssize_t bytes;
    void *memory;
    cp_status status;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&n", as_handle, &cuda, &bytes)) return NULL;
    WITHOUT_GIL(status, cp_cuda_allocate(cuda, (size_t)bytes, &memory));
    return status ? none_or_error(status) : PyLong_FromVoidPtr(memory);
}

static PyObject *on_pointer(cp_status (*function)(const cp_cuda *, void *), PyObject *arguments) {
    cp_cuda *cuda;
    void *pointer;
    cp_status status;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_handle, &cuda, as_pointer, &pointer)) return NULL;
    WITHOUT_GIL(status, function(cuda, pointer));
    return none_or_error(status);
}

static PyObject *cuda_free(PyObject *module, PyObject *arguments) {
    return (void)module, on_pointer(cp_cuda_free, arguments);
}

static PyObject *cuda_wait(PyObject *module, PyObject *arguments) {
    return (void)module, on_pointer(cp_cuda_wait, arguments);
}

static PyObject *copy(int is_upload, PyObject *arguments) {
    cp_cuda *cuda;
    void *address, *stream;
    Py_buffer host;
    cp_status status;
    if (!PyArg_ParseTuple(arguments, is_upload ? "O&O&O&y*" : "O&O&O&w*", as_handle, &cuda, as_pointer, &address,
                          as_pointer, &stream, &host))
        return NULL;
    WITHOUT_GIL(status, is_upload ? cp_cuda_upload(cuda, address, host.buf, (size_t)host.len, stream)
                                  : cp_cuda_download(cuda, host.buf, address, (size_t)host.len, stream));
    PyBuffer_Release(&host);
    return none_or_error(status);
}

static PyObject *cuda_upload(PyObject *module, PyObject *arguments) { return (void)module, copy(1, arguments); }

static PyObject *cuda_download(PyObject *module, PyObject *arguments) { return (void)module, copy(0, arguments); }

static PyObject *cuda_device_of(PyObject *module, PyObject *arguments) {
    cp_cuda *cuda;
    void *address;
    int ordinal = 0;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&", as_handle, &cuda, as_pointer, &address)) return NULL;
    cp_status status = cp_enter(&cuda->gpu);
    if (!status) status = cp_leave(&cuda->gpu, cp_device_of(&cuda->gpu, address, "the array", &ordinal));
    return status ? none_or_error(status) : PyLong_FromLong(ordinal);
}

PyMethodDef cp_cuda_methods[] = {
    {"cuda_open", cuda_open, METH_VARARGS, "cuda_open(device, ptx): a checked handle, and the GPU's name."},
    {"cuda_share", cuda_share, METH_O, "cuda_share(handle): another, with plans of its own."},
    {"cuda_prepare", cuda_prepare, METH_O, "cuda_prepare(spec): the same, as cuda_run takes it."},
    {"cuda_run", cuda_run, METH_VARARGS, "cuda_run(handle, frame, windows, address, bytes, slot, blank, stream)"},
    {"cuda_order", cuda_order, METH_VARARGS, "cuda_order(handle, earlier, later): one stream waits for another."},
    {"cuda_allocate", cuda_allocate, METH_VARARGS, "cuda_allocate(handle, bytes): an address."},
    {"cuda_free", cuda_free, METH_VARARGS, "cuda_free(handle, address)"},
    {"cuda_wait", cuda_wait, METH_VARARGS, "cuda_wait(handle, stream)"},
    {"cuda_upload", cuda_upload, METH_VARARGS, "cuda_upload(handle, address, stream, array)"},
    {"cuda_download", cuda_download, METH_VARARGS, "cuda_download(handle, address, stream, array)"},
    {"cuda_device_of", cuda_device_of, METH_VARARGS, "cuda_device_of(handle, address): the number of its GPU."},
    {NULL, NULL, 0, NULL},
};
