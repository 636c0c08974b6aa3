/* What the files of the Python extension share. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdlib.h>

#include "../core/cp_internal.h"

/* specs.c */

/* A spec for one source size, with all that it points to. */
typedef struct {
    cp_spec spec;
    cp_size source;
    float float_table[3 * 256];
    uint8_t table[3 * 256 * 4], tensor_fill[4];
    cp_step steps[];
} cp_owned_spec;

/* From a FixedSpec of backends/native/constants.py. Free it with PyMem_Free. */
cp_owned_spec *cp_parse_spec(PyObject *given);
PyObject *cp_raise(cp_status status);

/* module.c */

/* The plan frees `own`, and keeps `holder` alive. Either may be NULL. */
PyObject *cp_plan_in_a_capsule(const cp_spec *spec, cp_size source, cp_owned_spec *own, PyObject *holder);

/* any_size.c */

PyObject *cp_prepare_rules(PyObject *module, PyObject *arguments);
PyObject *cp_prepare_size(PyObject *module, PyObject *arguments);

/* dlpack.c */

PyObject *cp_dlpack_capsule(PyObject *module, PyObject *arguments);

/* cuda.c */

extern PyMethodDef cp_cuda_methods[];
