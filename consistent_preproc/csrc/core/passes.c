/* From a spec's steps to passes, each as much as one trip over the pixels can do. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

static int within(int32_t value, int32_t low, int32_t high) { return value >= low && value <= high; }

static int is_size(cp_size size) {
    return within(size.height, 1, CP_LARGEST_SIDE) && within(size.width, 1, CP_LARGEST_SIDE);
}

static int is_color(const int32_t fill[3]) {
    return within(fill[0], 0, 255) && within(fill[1], 0, 255) && within(fill[2], 0, 255);
}

static int is_warp(const cp_step *step) {
    const cp_warp *warp = &step->warp;
    if (warp->by == CP_BY_WHOLE_IMAGE && !(step->edges_for && warp->shown_for)) return 0;
    return within(warp->kernel, 1, CP_WARP_COUNT - 1) && within(warp->by, 0, CP_BY_COUNT - 1) && is_size(warp->size) &&
           within(step->border, CP_BORDER_NONE, CP_BORDER_REPLICATE) && is_color(step->fill);
}

static int is_step(const cp_step *step) {
    switch ((cp_op)step->op) {
    case CP_OP_RESIZE:
        return within(step->kernel.filter, 1, CP_FILTER_COUNT - 1) &&
               within(step->enlarge_kernel.filter, 0, CP_FILTER_COUNT - 1);
    case CP_OP_WINDOW: return is_color(step->fill) && within(step->border, 0, CP_BORDER_COUNT - 1);
    case CP_OP_GRAYSCALE: return within(step->formula, 1, CP_FORMULA_COUNT - 1);
    case CP_OP_WARP: return is_warp(step);
    case CP_OP_COUNT: break;
    }
    return 0;
}

static int can_keep_floats(const cp_spec *spec, const cp_step *step) {
    static const int32_t BYTES[] = {
        [CP_DTYPE_FLOAT32] = 4, [CP_DTYPE_FLOAT16] = 2, [CP_DTYPE_UINT8] = 1, [CP_DTYPE_INT8] = 1};
    const cp_floats *floats = &spec->floats;
    if (!cp_is_float_filter(step->kernel.filter)) return 0;
    if (step->enlarge_kernel.filter && !cp_is_float_filter(step->enlarge_kernel.filter)) return 0;
    if (!floats->table || !within(floats->operation_count, 0, 3) || !within(floats->dtype, 0, CP_DTYPE_COUNT - 1))
        return 0;
    for (int32_t i = 0; i < floats->operation_count; i++)
        if (!within(floats->operations[i].name, 0, CP_OPERATOR_COUNT - 1)) return 0;
    return BYTES[floats->dtype] == spec->element_bytes;
}

cp_status cp_check_spec(const cp_spec *spec) {
    if (!spec || !spec->table || !spec->tensor_fill || (spec->step_count && !spec->steps)) return CP_ERROR_NULL;
    if (spec->step_count < 0 || (spec->channels != 1 && spec->channels != 3)) return CP_ERROR_SPEC;
    if (spec->element_bytes != 1 && spec->element_bytes != 2 && spec->element_bytes != 4) return CP_ERROR_SPEC;
    for (int32_t c = 0; c < spec->channels; c++)
        if (!within(spec->source_channel[c], 0, 2)) return CP_ERROR_SPEC;
    for (int32_t i = 0; i < spec->step_count; i++) {
        const cp_step *step = &spec->steps[i];
        if (!is_step(step) || (step->tensor_fill && i + 1 < spec->step_count)) return CP_ERROR_SPEC;
        if ((step->op == CP_OP_WARP && i) || (step->keeps_floats && !can_keep_floats(spec, step))) return CP_ERROR_SPEC;
    }
    return CP_OK;
}

typedef struct {
    int32_t start, stop;
} span;

/* The step's rows and columns, for what the pass gives so far. */
static cp_status spans_of(const cp_step *step, const cp_pass *pass, span spans[2]) {
    const cp_edges edges = step->edges_for ? step->edges_for(pass->axis[0].output, pass->axis[1].output) : step->edges;
    const double each[] = {edges.top, edges.bottom, edges.left, edges.right};
    for (int i = 0; i < 4; i++) /* an offset plus a size; within this, no sum of edges overflows */
        if (!(fabs(each[i]) <= 2.0 * CP_LARGEST_SIDE)) return CP_ERROR_TOO_LARGE;
    spans[0] = (span){(int32_t)edges.top, (int32_t)edges.bottom};
    spans[1] = (span){(int32_t)edges.left, (int32_t)edges.right};
    return CP_OK;
}

static int is_whole(const span spans[2], const cp_pass *pass) {
    return !spans[0].start && !spans[1].start && spans[0].stop == pass->axis[0].output &&
           spans[1].stop == pass->axis[1].output;
}

static void set_target(cp_pass *pass, cp_size target) {
    pass->axis[0].target = pass->axis[0].kept = pass->axis[0].output = target.height;
    pass->axis[1].target = pass->axis[1].kept = pass->axis[1].output = target.width;
}

/* Each of these adds a step to the pass, or clears `is_last` if the step needs a pass of its own. */

static cp_status add_resize(const cp_step *step, const span spans[2], cp_pass *pass) {
    const cp_size target = {spans[0].stop, spans[1].stop};
    const cp_axis *rows = &pass->axis[0], *columns = &pass->axis[1];
    if (spans[0].start || spans[1].start || target.height < 1 || target.width < 1) return CP_ERROR_SPEC;
    if (!is_size(target)) return CP_ERROR_TOO_LARGE;
    if (cp_is_resampled(pass) || pass->is_padded) {
        pass->is_last = 0;
        return CP_OK;
    }
    const int grows = target.height > rows->output || target.width > columns->output;
    pass->kernel = grows && step->enlarge_kernel.filter ? step->enlarge_kernel : step->kernel;
    pass->keeps_floats = step->keeps_floats;
    set_target(pass, target);
    return CP_OK;
}

static cp_status add_window(const cp_step *step, const span shown[2], cp_pass *pass) {
    if (pass->is_padded) {
        pass->is_last = 0;
        return CP_OK;
    }
    for (int a = 0; a < 2; a++) {
        cp_axis *axis = &pass->axis[a];
        const int32_t start = cp_max(shown[a].start, 0), stop = cp_min(shown[a].stop, axis->output);
        if (start >= stop) return CP_ERROR_NOTHING_LEFT;
        axis->kept = stop - start;
        axis->before = start - shown[a].start;
        axis->output = shown[a].stop - shown[a].start;
        if (axis->output > CP_LARGEST_SIDE) return CP_ERROR_TOO_LARGE;
        if (axis->output > axis->kept) pass->is_padded = 1;
        if (cp_is_resampled(pass)) {
            axis->first += start;
        } else {
            axis->skip += start;
            axis->source = axis->target = axis->kept;
        }
    }
    for (int c = 0; c < 3; c++) pass->fill[c] = (uint8_t)step->fill[c];
    pass->fills_tensor = step->tensor_fill;
    pass->border = pass->is_padded ? step->border : CP_BORDER_NONE;
    return CP_OK;
}

static cp_status add_gray(const cp_step *step, cp_pass *pass) {
    if (pass->gray || cp_is_resampled(pass) || pass->is_padded)
        pass->is_last = 0;
    else
        pass->gray = step->formula;
    return CP_OK;
}

/* The matrix and size of a warp whose rule finds them from the source's size. */
static cp_status own_matrix(const cp_step *step, const cp_pass *pass, cp_matrix *matrix, cp_size *size) {
    const double height = pass->axis[0].source, width = pass->axis[1].source;
    switch ((cp_warp_rule)step->warp.by) {
    case CP_BY_MATRIX: *matrix = step->warp.matrix; return CP_OK;
    case CP_BY_BOX: return cp_matrix_of_box(&step->warp, (cp_box){0, 0, width, height}, matrix);
    case CP_BY_WHOLE_IMAGE: {
        span spans[2];
        const cp_status status = spans_of(step, pass, spans);
        if (status) return status;
        *size = (cp_size){spans[0].stop, spans[1].stop};
        const float shown = (float)step->warp.shown_for(height, width).right;
        *matrix = cp_centered_matrix((float)(width / 2), (float)(height / 2), shown, *size);
        return is_size(*size) ? CP_OK : CP_ERROR_TOO_LARGE;
    }
    case CP_BY_GIVEN:
    case CP_BY_COUNT: break;
    }
    return CP_ERROR_SPEC;
}

static cp_status add_warp(const cp_step *step, const cp_matrix *given, cp_pass *pass) {
    if (!given && step->warp.by == CP_BY_GIVEN) return CP_OK;
    cp_matrix own, inverse;
    cp_size size = step->warp.size;
    cp_status status = given ? CP_OK : own_matrix(step, pass, &own, &size);
    if (!status) status = cp_invert(given ? given : &own, &inverse);
    if (status) return status;
    /* Field by field, so that the padding stays zero: the GPU's cache compares passes as bytes. */
    memcpy(pass->warp.inverse.rows, inverse.rows, sizeof inverse.rows);
    pass->warp.inverse.is_perspective = inverse.is_perspective;
    pass->warp.kernel = step->warp.kernel;
    pass->warp.repeats_edges = step->border == CP_BORDER_REPLICATE;
    for (int c = 0; c < 3; c++) pass->warp.fill[c] = (uint8_t)step->fill[c];
    set_target(pass, size);
    return CP_OK;
}

static cp_status add_step(const cp_step *step, const cp_matrix *given, cp_pass *pass) {
    span spans[2];
    cp_status status;
    switch ((cp_op)step->op) {
    case CP_OP_RESIZE:
        status = spans_of(step, pass, spans);
        return status || is_whole(spans, pass) ? status : add_resize(step, spans, pass);
    case CP_OP_WINDOW:
        status = spans_of(step, pass, spans);
        return status || is_whole(spans, pass) ? status : add_window(step, spans, pass);
    case CP_OP_GRAYSCALE: return add_gray(step, pass);
    case CP_OP_WARP: return add_warp(step, given, pass);
    case CP_OP_COUNT: break;
    }
    return CP_ERROR_SPEC;
}

cp_status cp_next_pass(const cp_spec *spec, const cp_matrix *given, int32_t *next_step, cp_size *size, cp_pass *pass) {
    if (!is_size(*size)) return CP_ERROR_IMAGE;
    memset(pass, 0, sizeof *pass);
    pass->is_last = 1;
    for (int a = 0; a < 2; a++) {
        cp_axis *axis = &pass->axis[a];
        axis->source = axis->target = axis->kept = axis->output = a ? size->width : size->height;
    }
    while (*next_step < spec->step_count && pass->is_last) {
        const cp_status status = add_step(&spec->steps[*next_step], given, pass);
        if (status) return status;
        *next_step += pass->is_last;
    }
    if (pass->keeps_floats && !pass->is_last) return CP_ERROR_SPEC; /* only the tensor can hold floats */
    *size = (cp_size){pass->axis[0].output, pass->axis[1].output};
    return CP_OK;
}
