/* From the tensor's coordinates back to the source's. */
#include <math.h>

#include "cp_internal.h"

/* tensor = warped source * scale + offset, on each axis. */
typedef struct {
    double scale[2], offset[2];
    cp_planned_warp warp;
} mapping;

static cp_status mapping_of(const cp_spec *spec, cp_size size, const cp_matrix *given, mapping *m) {
    cp_status status = cp_check_spec(spec);
    if (!status && given && !cp_has_warp(spec)) status = CP_ERROR_NOT_IN_SPEC;
    *m = (mapping){.scale = {1, 1}};
    cp_pass pass = {0};
    for (int32_t step = 0; !status && !pass.is_last;) {
        status = cp_next_pass(spec, given, &step, &size, &pass);
        if (pass.warp.kernel) m->warp = pass.warp;
        for (int a = 0; a < 2 && !status; a++) {
            const cp_axis *axis = &pass.axis[a];
            const int32_t source = pass.warp.kernel ? axis->target : axis->source;
            m->scale[a] = m->scale[a] * axis->target / source;
            m->offset[a] = (m->offset[a] - axis->skip) * axis->target / source - axis->first + axis->before;
        }
    }
    return status;
}

static cp_point to_source(const mapping *m, double x, double y) {
    x = (x - m->offset[1]) / m->scale[1];
    y = (y - m->offset[0]) / m->scale[0];
    if (!m->warp.kernel) return (cp_point){x, y};
    double moved[3];
    for (int k = 0; k < 3; k++) {
        const double *row = m->warp.inverse.rows[k];
        moved[k] = row[0] * x + row[1] * y + row[2];
    }
    return (cp_point){moved[0] / moved[2], moved[1] / moved[2]};
}

cp_status cp_points_to_source(const cp_spec *spec, cp_size source, const cp_matrix *matrix, cp_point *points,
                              size_t count) {
    mapping m;
    const cp_status status = count && !points ? CP_ERROR_NULL : mapping_of(spec, source, matrix, &m);
    for (size_t i = 0; !status && i < count; i++) points[i] = to_source(&m, points[i].x, points[i].y);
    return status;
}

static double clipped(double value, int32_t length) { return value < 0 ? 0 : value > length ? length : value; }

/* A warp may turn a box, which then gives the box around its four corners. */
static cp_box box_to_source(const mapping *m, cp_box box) {
    const cp_point a = to_source(m, box.x1, box.y1), d = to_source(m, box.x2, box.y2);
    if (!m->warp.kernel) return (cp_box){a.x, a.y, d.x, d.y};
    const cp_point b = to_source(m, box.x2, box.y1), c = to_source(m, box.x1, box.y2);
    return (cp_box){fmin(fmin(a.x, b.x), fmin(c.x, d.x)), fmin(fmin(a.y, b.y), fmin(c.y, d.y)),
                    fmax(fmax(a.x, b.x), fmax(c.x, d.x)), fmax(fmax(a.y, b.y), fmax(c.y, d.y))};
}

cp_status cp_boxes_to_source(const cp_spec *spec, cp_size source, cp_box *boxes, size_t count, int clip) {
    mapping m;
    const cp_status status = count && !boxes ? CP_ERROR_NULL : mapping_of(spec, source, NULL, &m);
    for (size_t i = 0; !status && i < count; i++) {
        const cp_box box = box_to_source(&m, boxes[i]);
        const cp_box inside = {clipped(box.x1, source.width), clipped(box.y1, source.height),
                               clipped(box.x2, source.width), clipped(box.y2, source.height)};
        boxes[i] = clip ? inside : box;
    }
    return status;
}

cp_status cp_image_box(const cp_spec *spec, cp_size source, cp_size *tensor, cp_box *box) {
    double edges[2][2] = {{0, source.height}, {0, source.width}};
    cp_status status = cp_check_spec(spec);
    cp_pass pass = {0};
    *tensor = source;
    for (int32_t step = 0; !status && !pass.is_last;) {
        status = cp_next_pass(spec, NULL, &step, tensor, &pass);
        for (int a = 0; a < 2 && !status; a++) {
            const cp_axis *axis = &pass.axis[a];
            for (int end = 0; end < 2; end++) {
                double edge = end * axis->target; /* all of a warp's result counts as the image */
                if (!pass.warp.kernel)
                    edge = clipped(edges[a][end] - axis->skip, axis->source) * axis->target / axis->source;
                edges[a][end] = clipped(edge - axis->first, axis->kept) + axis->before;
            }
        }
    }
    *box = (cp_box){edges[1][0], edges[0][0], edges[1][1], edges[0][1]};
    return status;
}
