/* Sizes, crops and padding. Mirrors plan/sizes.py and plan/windows.py, down to the order of operations. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

static int within(int32_t value, int32_t low, int32_t high) { return value >= low && value <= high; }

static int is_size(cp_size size) {
    return within(size.height, 1, CP_LARGEST_SIDE) && within(size.width, 1, CP_LARGEST_SIDE);
}

static int is_offset(int32_t value) { return within(value, -CP_LARGEST_SIDE, CP_LARGEST_SIDE); }

static int is_by_short_side(const cp_step *step) {
    return within(step->rule, CP_RULE_SHORT_SIDE, CP_RULE_DETECTRON2_SHORT_SIDE);
}

static int is_step(const cp_step *step) {
    for (int c = 0; c < 3; c++)
        if (!within(step->fill[c], 0, 255)) return 0;
    if (!is_offset(step->top) || !is_offset(step->bottom) || !is_offset(step->left) || !is_offset(step->right))
        return 0;
    if (!within(step->rounding, 0, CP_ROUNDING_COUNT - 1) || !within(step->stride, 0, CP_LARGEST_SIDE)) return 0;
    switch (step->op) {
    case CP_OP_RESIZE:
        return within(step->kernel.filter, 1, CP_FILTER_COUNT - 1) &&
               within(step->enlarge_kernel.filter, 0, CP_FILTER_COUNT - 1) &&
               within(step->rule, 0, CP_RULE_COUNT - 1) && within(step->max_long_side, 0, CP_LARGEST_SIDE) &&
               (is_by_short_side(step) ? within(step->length, 1, CP_LARGEST_SIDE) : is_size(step->size));
    case CP_OP_CENTER_CROP:
    case CP_OP_CROP:
    case CP_OP_PAD_TO_SIZE: return is_size(step->size);
    case CP_OP_PAD: return 1;
    case CP_OP_PAD_TO_MULTIPLE: return within(step->multiple, 1, CP_LARGEST_SIDE);
    case CP_OP_GRAYSCALE: return within(step->formula, 1, CP_FORMULA_COUNT - 1);
    default: return 0;
    }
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

static double rounded(double value, int32_t rounding) {
    switch (rounding) {
    case CP_ROUNDING_FLOOR: return floor(value);
    case CP_ROUNDING_ROUND_HALF_EVEN: return rint(value);
    case CP_ROUNDING_ROUND_HALF_UP: return floor(value + 0.5);
    default: return ceil(value);
    }
}

static double smaller(double a, double b) { return a < b ? a : b; }
static double larger(double a, double b) { return a > b ? a : b; }

static void by_short_side(const cp_step *step, double *short_side, double *long_side) {
    const double a = *short_side, b = *long_side, cap = step->max_long_side;
    double length = step->length;
    if (step->rule == CP_RULE_SHORT_SIDE) {
        const double uncapped = rounded(length * b / a, step->rounding);
        const int is_capped = cap && uncapped > cap;
        *short_side = is_capped ? rounded(cap * length / uncapped, step->rounding) : length;
        *long_side = is_capped ? cap : uncapped;
    } else if (step->rule == CP_RULE_DETR_SHORT_SIDE) {
        if (cap && b / a * length > cap) length = cap * a / b;
        if (rint(length) == a) return;
        *short_side = rint(length);
        *long_side = floor(length * b / a);
    } else {
        const double scaled = length / a * b;
        const double shrink = cap && larger(length, scaled) > cap ? cap / larger(length, scaled) : 1;
        *short_side = floor(length * shrink + 0.5);
        *long_side = floor(scaled * shrink + 0.5);
    }
}

static void by_ratio(const cp_step *step, double side[2]) {
    double box[2] = {step->size.height, step->size.width};
    if (step->either_orientation && (side[0] < side[1]) != (box[0] < box[1])) {
        box[0] = step->size.width;
        box[1] = step->size.height;
    }
    const int fits = step->rule == CP_RULE_FIT, multiplies = step->ratio == CP_RATIO_TARGET_OVER_SOURCE;
    double ratio = multiplies ? (fits ? smaller : larger)(box[0] / side[0], box[1] / side[1])
                              : (fits ? larger : smaller)(side[0] / box[0], side[1] / box[1]);
    if (!step->enlarge) ratio = (multiplies ? smaller : larger)(ratio, 1);
    for (int a = 0; a < 2; a++) {
        side[a] = rounded(multiplies ? side[a] * ratio : side[a] / ratio, step->rounding);
        if (step->clamp) side[a] = smaller(side[a], box[a]);
    }
}

static cp_status resized(const cp_step *step, const cp_axis axis[2], int32_t target[2]) {
    double side[2] = {axis[0].output, axis[1].output};
    if (step->rule == CP_RULE_EXACT) {
        side[0] = step->size.height;
        side[1] = step->size.width;
    } else if (is_by_short_side(step)) {
        const int short_axis = side[0] < side[1] ? 0 : 1;
        by_short_side(step, &side[short_axis], &side[1 - short_axis]);
    } else {
        by_ratio(step, side);
    }
    for (int a = 0; a < 2; a++) {
        if (side[a] > CP_LARGEST_SIDE) return CP_ERROR_TOO_LARGE;
        target[a] = cp_max((int32_t)side[a], 1);
    }
    return CP_OK;
}

/* The source coordinates that a crop or pad shows. */
typedef struct {
    int32_t start, stop;
} window;

static window centered(const cp_step *step, int32_t crop, int32_t length) {
    int32_t rounding = step->rounding;
    if (crop > length) {
        if (step->if_smaller == CP_IF_SMALLER_KEEP) return (window){0, length};
        if (step->if_smaller == CP_IF_SMALLER_PAD_AFTER) return (window){0, crop};
        rounding = step->if_smaller == CP_IF_SMALLER_PAD_ODD_AFTER ? CP_ROUNDING_CEIL : CP_ROUNDING_FLOOR;
    }
    const int32_t start = (int32_t)rounded((length - crop) / 2.0, rounding);
    return (window){start, start + crop};
}

static window window_of(const cp_step *step, int axis, int32_t length) {
    const int32_t size = axis ? step->size.width : step->size.height;
    const int32_t before = axis ? step->left : step->top, after = axis ? step->right : step->bottom;
    int32_t padding;
    switch (step->op) {
    case CP_OP_CENTER_CROP: return centered(step, size, length);
    case CP_OP_CROP: return (window){before, before + size};
    case CP_OP_PAD: return (window){-before, length + after};
    case CP_OP_PAD_TO_SIZE:
        padding = cp_max(size - length, 0);
        if (step->stride) padding %= step->stride;
        break;
    default: padding = (step->multiple - length % step->multiple) % step->multiple;
    }
    const int32_t start = step->position == CP_POSITION_CENTER ? -(padding / 2) : 0;
    return (window){start, start + length + padding};
}

/* Each of these adds a step to the pass, or clears `is_last` if the step needs a pass of its own. */

static cp_status add_resize(const cp_step *step, cp_pass *pass) {
    cp_axis *axis = pass->axis;
    int32_t target[2];
    const cp_status status = resized(step, axis, target);
    if (status || (target[0] == axis[0].output && target[1] == axis[1].output)) return status;
    if (pass->kernel.filter || pass->padding) {
        pass->is_last = 0;
        return CP_OK;
    }
    const int grows = target[0] > axis[0].output || target[1] > axis[1].output;
    pass->kernel = grows && step->enlarge_kernel.filter ? step->enlarge_kernel : step->kernel;
    for (int a = 0; a < 2; a++) axis[a].target = axis[a].kept = axis[a].output = target[a];
    return CP_OK;
}

static cp_status add_window(const cp_step *step, cp_pass *pass) {
    const window shown[2] = {window_of(step, 0, pass->axis[0].output), window_of(step, 1, pass->axis[1].output)};
    if (pass->padding) {
        for (int a = 0; a < 2; a++)
            if (shown[a].start != 0 || shown[a].stop != pass->axis[a].output) pass->is_last = 0;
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
        if (axis->output > axis->kept) pass->padding = step;
        if (pass->kernel.filter) {
            axis->first += start;
        } else {
            axis->skip += start;
            axis->source = axis->target = axis->kept;
        }
    }
    return CP_OK;
}

static cp_status add_gray(const cp_step *step, cp_pass *pass) {
    if (pass->gray || pass->kernel.filter || pass->padding)
        pass->is_last = 0;
    else
        pass->gray = step->formula;
    return CP_OK;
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
        const cp_step *step = &spec->steps[*next_step];
        const cp_status status = (step->op == CP_OP_RESIZE      ? add_resize
                                  : step->op == CP_OP_GRAYSCALE ? add_gray
                                                                : add_window)(step, pass);
        if (status) return status;
        *next_step += pass->is_last;
    }
    *size = (cp_size){pass->axis[0].output, pass->axis[1].output};
    return CP_OK;
}

static double to_source(double value, double scale, double offset, int clip, int32_t length) {
    const double moved = (value - offset) / scale;
    return clip && moved < 0 ? 0 : clip && moved > length ? length : moved;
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
