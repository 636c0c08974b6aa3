/* An array as a DLPack capsule, which torch.from_dlpack and its like take. */
#include "binding.h"

#define CAPSULE "dltensor" /* a consumer renames it, and from then on calls the deleter itself */

/* DLManagedTensor, with its inner structs written out, and then the room that it points to. */
typedef struct managed_tensor {
    void *data;
    int32_t device_type, device_id, ndim;
    uint8_t type_code, bits;
    uint16_t lanes;
    int64_t *shape, *strides;
    uint64_t byte_offset;
    PyObject *owner;
    void (*deleter)(struct managed_tensor *self);
    int64_t shape_and_strides[];
} managed_tensor;

/* A consumer may call this on any thread, and after Python has ended. */
static void delete_tensor(managed_tensor *tensor) {
    if (!Py_IsInitialized()) return;
    const PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF(tensor->owner);
    PyMem_Free(tensor);
    PyGILState_Release(state);
}

static void delete_if_unused(PyObject *capsule) {
    if (PyCapsule_IsValid(capsule, CAPSULE)) delete_tensor(PyCapsule_GetPointer(capsule, CAPSULE));
}

PyObject *cp_dlpack_capsule(PyObject *module, PyObject *arguments) {
    managed_tensor fields = {.lanes = 1, .deleter = delete_tensor};
    unsigned long long address;
    PyObject *axes;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OK(ii)(bb)O!", &fields.owner, &address, &fields.device_type, &fields.device_id,
                          &fields.type_code, &fields.bits, &PyTuple_Type, &axes))
        return NULL;
    fields.data = (void *)(uintptr_t)address;
    fields.ndim = (int32_t)PyTuple_Size(axes);
    managed_tensor *tensor = PyMem_Malloc(sizeof fields + 2 * (size_t)fields.ndim * sizeof(int64_t));
    if (!tensor) return PyErr_NoMemory();
    *tensor = fields;
    tensor->shape = tensor->shape_and_strides;
    tensor->strides = tensor->shape + fields.ndim;
    int is_read = 1;
    for (int32_t axis = 0; is_read && axis < fields.ndim; axis++) {
        long long length = 0, stride = 0;
        is_read = PyArg_Parse(PyTuple_GetItem(axes, axis), "(LL)", &length, &stride);
        tensor->shape[axis] = length;
        tensor->strides[axis] = stride;
    }
    PyObject *capsule = is_read ? PyCapsule_New(tensor, CAPSULE, delete_if_unused) : NULL;
    if (capsule)
        Py_INCREF(fields.owner);
    else
        PyMem_Free(tensor);
    return capsule;
}
