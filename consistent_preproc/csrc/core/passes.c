/* From a spec's steps to passes, each as much as one trip over the pixels can do. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

static int within(int32_t value, int32_t low, int32_t high) { return value >= low && value <= high; }

static int is_size(cp_size size) {
    return within(size.height, 1, CP_LARGEST_SIDE) && within(size.width, 1, CP_LARGEST_SIDE);
}

static int is_step(const cp_step *step) {
    switch ((cp_op)step->op) {
    case CP_OP_RESIZE:
        return within(step->kernel.filter, 1, CP_FILTER_COUNT - 1) &&
               within(step->enlarge_kernel.filter, 0, CP_FILTER_COUNT - 1);
    case CP_OP_WINDOW:
        return within(step->fill[0], 0, 255) && within(step->fill[1], 0, 255) && within(step->fill[2], 0, 255);
    case CP_OP_GRAYSCALE: return within(step->formula, 1, CP_FORMULA_COUNT - 1);
    case CP_OP_COUNT: break;
    }
    return 0;
}

cp_status cp_check_spec(const cp_spec *spec) {
    if (!spec || !spec->table || !spec->tensor_fill || (spec->step_count && !spec->steps)) return CP_ERROR_NULL;
    if (spec->step_count < 0 || (spec->channels != 1 && spec->channels != 3)) return CP_ERROR_SPEC;
    if (spec->element_bytes != 1 && spec->element_bytes != 2 && spec->element_bytes != 4) return CP_ERROR_SPEC;
    for (int32_t c = 0; c < spec->channels; c++)
        if (!within(spec->source_channel[c], 0, 2)) return CP_ERROR_SPEC;
    for (int32_t i = 0; i < spec->step_count; i++)
        if (!is_step(&spec->steps[i]) || (spec->steps[i].tensor_fill && i + 1 < spec->step_count)) return CP_ERROR_SPEC;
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

/* Each of these adds a step to the pass, or clears `is_last` if the step needs a pass of its own. */

static cp_status add_resize(const cp_step *step, const span spans[2], cp_pass *pass) {
    const cp_size target = {spans[0].stop, spans[1].stop};
    cp_axis *rows = &pass->axis[0], *columns = &pass->axis[1];
    if (spans[0].start || spans[1].start || target.height < 1 || target.width < 1) return CP_ERROR_SPEC;
    if (!is_size(target)) return CP_ERROR_TOO_LARGE;
    if (pass->kernel.filter || pass->is_padded) {
        pass->is_last = 0;
        return CP_OK;
    }
    const int grows = target.height > rows->output || target.width > columns->output;
    pass->kernel = grows && step->enlarge_kernel.filter ? step->enlarge_kernel : step->kernel;
    rows->target = rows->kept = rows->output = target.height;
    columns->target = columns->kept = columns->output = target.width;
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
        if (pass->kernel.filter) {
            axis->first += start;
        } else {
            axis->skip += start;
            axis->source = axis->target = axis->kept;
        }
    }
    for (int c = 0; c < 3; c++) pass->fill[c] = (uint8_t)step->fill[c];
    pass->fills_tensor = step->tensor_fill;
    return CP_OK;
}

static cp_status add_gray(const cp_step *step, cp_pass *pass) {
    if (pass->gray || pass->kernel.filter || pass->is_padded)
        pass->is_last = 0;
    else
        pass->gray = step->formula;
    return CP_OK;
}

static cp_status add_step(const cp_step *step, cp_pass *pass) {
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
    case CP_OP_COUNT: break;
    }
    return CP_ERROR_SPEC;
}

cp_status cp_next_pass(const cp_spec *spec, int32_t *next_step, cp_size *size, cp_pass *pass) {
    if (!is_size(*size)) return CP_ERROR_IMAGE;
    memset(pass, 0, sizeof *pass);
    pass->is_last = 1;
    for (int a = 0; a < 2; a++) {
        cp_axis *axis = &pass->axis[a];
        axis->source = axis->target = axis->kept = axis->output = a ? size->width : size->height;
    }
    while (*next_step < spec->step_count && pass->is_last) {
        const cp_status status = add_step(&spec->steps[*next_step], pass);
        if (status) return status;
        *next_step += pass->is_last;
    }
    *size = (cp_size){pass->axis[0].output, pass->axis[1].output};
    return CP_OK;
}

static double to_source(double value, double scale, double offset, int clip, int32_t length) {
    const double moved = (value - offset) / scale;
    if (clip && moved < 0) return 0;
    return clip && moved > length ? length : moved;
}

cp_status cp_boxes_to_source(const cp_spec *spec, cp_size source, cp_box *boxes, size_t count, int clip) {
    cp_status status = count && !boxes ? CP_ERROR_NULL : cp_check_spec(spec);
    double scale[2] = {1, 1}, offset[2] = {0, 0};
    cp_size size = source;
    cp_pass pass = {0};
    for (int32_t step = 0; !status && !pass.is_last;) {
        status = cp_next_pass(spec, &step, &size, &pass);
        for (int a = 0; a < 2 && !status; a++) {
            const cp_axis *axis = &pass.axis[a];
            scale[a] = scale[a] * axis->target / axis->source;
            offset[a] = (offset[a] - axis->skip) * axis->target / axis->source - axis->first + axis->before;
        }
    }
    for (size_t i = 0; i < count && !status; i++) {
        boxes[i].x1 = to_source(boxes[i].x1, scale[1], offset[1], clip, source.width);
        boxes[i].y1 = to_source(boxes[i].y1, scale[0], offset[0], clip, source.height);
        boxes[i].x2 = to_source(boxes[i].x2, scale[1], offset[1], clip, source.width);
        boxes[i].y2 = to_source(boxes[i].y2, scale[0], offset[0], clip, source.height);
    }
    return status;
}
