/* A plan for a new size, from the size rules that backends/native/any_size.py wrote down. */
#include "binding.h"

#define CAPSULE "consistent_preproc.rules"

typedef enum {
    CONSTANT,
    HEIGHT,
    WIDTH,
    ADD,
    SUBTRACT,
    MULTIPLY,
    DIVIDE,
    LESS,
    GREATER,
    FLOOR,
    CEIL,
    ROUND,
    LARGER,
    SMALLER,
    CHOOSE
} operation;

typedef struct {
    int operation, operands[3]; /* which are earlier lines */
    double constant;
} line;

typedef struct {
    cp_owned_spec *spec;
    int (*edges)[4]; /* the lines that give each step's top, left, bottom and right */
    int count;
    line lines[];
} rules;

static void free_rules(rules *r) {
    PyMem_Free(r->spec);
    PyMem_Free(r->edges);
    PyMem_Free(r);
}

static void free_capsule(PyObject *capsule) { free_rules(PyCapsule_GetPointer(capsule, CAPSULE)); }

static int are_lines(const int *numbers, int count, int bound) {
    for (int i = 0; i < count; i++)
        if (numbers[i] < 0 || numbers[i] >= bound) return cp_raise(CP_ERROR_SPEC) != NULL;
    return 1;
}

static int parse_rules(PyObject *spec, PyObject *lines, PyObject *edges, rules *r) {
    if (!(r->spec = cp_parse_spec(spec))) return 0;
    const int32_t steps = r->spec->spec.step_count;
    if (PyList_Size(edges) != steps) return cp_raise(CP_ERROR_SPEC) != NULL;
    if (!(r->edges = PyMem_Malloc((size_t)steps * sizeof *r->edges))) return PyErr_NoMemory() != NULL;
    for (int i = 0; i < r->count; i++) {
        line *l = &r->lines[i];
        if (!PyArg_ParseTuple(PyList_GetItem(lines, i), "iiiid", &l->operation, &l->operands[0], &l->operands[1],
                              &l->operands[2], &l->constant) ||
            !are_lines(l->operands, 3, r->count))
            return 0;
    }
    for (int32_t i = 0; i < steps; i++) {
        int *e = r->edges[i];
        if (!PyArg_ParseTuple(PyList_GetItem(edges, i), "iiii", e, e + 1, e + 2, e + 3) || !are_lines(e, 4, r->count))
            return 0;
    }
    return 1;
}

PyObject *cp_prepare_rules(PyObject *module, PyObject *arguments) {
    PyObject *spec, *lines, *edges;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "OO!O!", &spec, &PyList_Type, &lines, &PyList_Type, &edges)) return NULL;
    rules *r = PyMem_Calloc(1, sizeof *r + (size_t)PyList_Size(lines) * sizeof(line));
    if (!r) return PyErr_NoMemory();
    r->count = (int)PyList_Size(lines);
    PyObject *capsule = parse_rules(spec, lines, edges, r) ? PyCapsule_New(r, CAPSULE, free_capsule) : NULL;
    if (!capsule) free_rules(r);
    return capsule;
}

static double value_of(const line *l, const double *values, cp_size source) {
    const double a = values[l->operands[0]], b = values[l->operands[1]];
    switch ((operation)l->operation) {
    case CONSTANT: return l->constant;
    case HEIGHT: return source.height;
    case WIDTH: return source.width;
    case ADD: return a + b;
    case SUBTRACT: return a - b;
    case MULTIPLY: return a * b;
    case DIVIDE: return a / b;
    case LESS: return a < b;
    case GREATER: return a > b;
    case FLOOR: return floor(a);
    case CEIL: return ceil(a);
    case ROUND: return rint(a);
    case LARGER: return fmax(a, b);
    case SMALLER: return fmin(a, b);
    case CHOOSE: return a != 0 ? b : values[l->operands[2]];
    }
    return NAN;
}

typedef struct {
    double pixels, side;
} limits;

static int is_within(double height, double width, limits most) {
    return height >= 1 && width >= 1 && height <= most.side && width <= most.side && height * width <= most.pixels;
}

/* Returns whether the source and every step's result are within the limits. */
static int fill_steps(const rules *r, cp_size source, limits most, double *values, cp_step *steps) {
    int is_allowed = is_within(source.height, source.width, most);
    for (int i = 0; i < r->count; i++) values[i] = value_of(&r->lines[i], values, source);
    for (int32_t i = 0; i < r->spec->spec.step_count; i++) {
        const cp_edges e = {values[r->edges[i][0]], values[r->edges[i][1]], values[r->edges[i][2]],
                            values[r->edges[i][3]]};
        steps[i] = r->spec->steps[i];
        steps[i].edges = e;
        is_allowed &= is_within(e.bottom - e.top, e.right - e.left, most);
    }
    return is_allowed;
}

PyObject *cp_prepare_size(PyObject *module, PyObject *arguments) {
    PyObject *capsule;
    cp_size source;
    limits most;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O(ii)dd", &capsule, &source.height, &source.width, &most.pixels, &most.side))
        return NULL;
    const rules *r = PyCapsule_GetPointer(capsule, CAPSULE);
    if (!r) return NULL;
    cp_spec spec = r->spec->spec;
    cp_step *steps = PyMem_Calloc(1, (size_t)spec.step_count * sizeof *steps + (size_t)r->count * sizeof(double));
    if (!steps) return PyErr_NoMemory();
    spec.steps = steps;
    size_t bytes;
    const int can_plan = fill_steps(r, source, most, (double *)(steps + spec.step_count), steps) &&
                         cp_measure_plan(&spec, source, &bytes) == CP_OK;
    PyObject *plan = can_plan ? cp_plan_in_a_capsule(&spec, source, NULL, capsule) : Py_BuildValue("");
    PyMem_Free(steps);
    return plan;
}
