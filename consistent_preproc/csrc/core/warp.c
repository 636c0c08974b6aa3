/* A warp, row by row: where each output lies, the source pixels there, and their mix. */
#include <string.h>

#include "cp_internal.h"

#define UNROLLED 8

typedef struct {
    const cp_source *source;
    int32_t height, width;
    int repeats_edges;
    uint32_t fill;
    cp_area area;
    const uint8_t *origin; /* of the area */
} job;

/* A pixel's bytes in the source's own order. Gray is repeated, since the fill may have a colour. */
static uint32_t as_corner(const uint8_t *pixel, int32_t bytes) {
    const uint8_t copy[4] = {pixel[0], pixel[bytes > 1], pixel[bytes > 1 ? 2 : 0], 0};
    uint32_t corner;
    memcpy(&corner, copy, sizeof corner);
    return corner;
}

static uint32_t any_corner(const job *j, int32_t y, int32_t x) {
    const int32_t row = cp_clamp(y, 0, j->height - 1), column = cp_clamp(x, 0, j->width - 1);
    if (!j->repeats_edges && (row != y || column != x)) return j->fill;
    uint8_t buffer[CP_CONVERTED_BYTES];
    return as_corner(cp_read_row(j->source, row, column, column + 1, buffer), j->source->pixel.bytes);
}

static void fetch_anywhere(const job *j, const cp_samples *samples, size_t i, int corners) {
    const int32_t x = samples->x[i], y = samples->y[i], bytes = j->source->pixel.bytes;
    if (corners == 1 || x < 0 || y < 0 || x + 1 >= j->width || y + 1 >= j->height) {
        for (int k = 0; k < corners; k++) samples->corners[k][i] = any_corner(j, y + k / 2, x + k % 2);
        return;
    }
    for (int below = 0; below < 2; below++) {
        uint8_t buffer[2 * CP_CONVERTED_BYTES];
        const uint8_t *pair = cp_read_row(j->source, y + below, x, x + 2, buffer);
        samples->corners[2 * below][i] = as_corner(pair, bytes);
        samples->corners[2 * below + 1][i] = as_corner(pair + bytes, bytes);
    }
}

/* A corner is read as four bytes, so the area keeps clear of the last pixels of a row. */
static cp_area area_of(const job *j) {
    const ptrdiff_t stride = j->source->image->strides[0];
    const int32_t bytes = j->source->pixel.bytes;
    if (!j->source->in_place || bytes == 1 || stride < 0 || stride > INT32_MAX / j->height)
        return (cp_area){0, 0, 0, 0};
    return (cp_area){(uint32_t)j->height - 1, (uint32_t)cp_max(j->width - 2, 0), (uint32_t)stride, (uint32_t)bytes};
}

static inline void fetch_inside(const uint8_t *pixel, cp_area area, const cp_samples *samples, size_t i, int corners) {
    for (int k = 0; k < corners; k++)
        memcpy(&samples->corners[k][i], pixel + (k & 2 ? area.stride : 0) + (k & 1 ? area.bytes : 0), 4);
}

/* `corners` is 1 or 4, and a constant at the call. */
static inline void fetch(const job *j, const cp_samples *given, size_t count, int corners) {
    const cp_samples samples = *given;
    const cp_area area = j->area;
    const uint8_t *origin = j->origin;
    size_t i = 0;
    if (j->source->loops->floats->place(given, count, &area))
        for (; i + UNROLLED <= count; i += UNROLLED)
            for (size_t k = 0; k < UNROLLED; k++)
                fetch_inside(origin + samples.offsets[i + k], area, &samples, i + k, corners);
    for (; i < count; i++) {
        const int32_t x = samples.x[i], y = samples.y[i];
        if (samples.offsets[i] >= 0)
            fetch_inside(origin + samples.offsets[i], area, &samples, i, corners);
        else if (!j->repeats_edges && (x < -1 || y < -1 || x >= j->width || y >= j->height))
            for (int k = 0; k < corners; k++) samples.corners[k][i] = j->fill;
        else
            fetch_anywhere(j, given, i, corners);
    }
}

void cp_run_warp(const cp_pass *pass, const cp_source *source, const cp_sink *sink, cp_arena *arena) {
    const size_t count = (size_t)pass->axis[1].kept;
    cp_samples samples;
    samples.x = cp_take(arena, count * sizeof(int32_t));
    samples.y = cp_take(arena, count * sizeof(int32_t));
    samples.offsets = cp_take(arena, count * sizeof(int32_t));
    samples.across = cp_take(arena, count * sizeof(float));
    samples.down = cp_take(arena, count * sizeof(float));
    samples.depth = cp_take(arena, count * sizeof(float));
    for (int k = 0; k < 4; k++) samples.corners[k] = cp_take(arena, count * sizeof(uint32_t));
    uint32_t *result = cp_take(arena, count * sizeof(uint32_t));
    if (!arena->memory) return;

    const cp_planned_warp *warp = &pass->warp;
    const cp_float_loops *loops = source->loops->floats;
    cp_pixel corner = {4, 3, {0, 1, 2}};
    uint8_t fill[3];
    for (int c = 0; c < 3; c++) {
        if (source->pixel.channels == 3) corner.offset[c] = source->pixel.offset[c];
        fill[corner.offset[c]] = warp->fill[c];
    }
    job j = {source, pass->axis[0].source, pass->axis[1].source, warp->repeats_edges, as_corner(fill, 3), {0}, NULL};
    j.area = area_of(&j);
    if (j.area.rows) j.origin = cp_read_row(source, 0, 0, 1, NULL);
    const int is_exact = warp->kernel == CP_WARP_OPENCV_LINEAR_4;
    for (int32_t y = 0; y < pass->axis[0].kept; y++) {
        loops->locate(pass, pass->axis[0].first + y, &samples);
        if (is_exact || warp->kernel == CP_WARP_OPENCV_LINEAR_5) {
            fetch(&j, &samples, count, 4);
            loops->mix(&samples, count, is_exact, result);
            cp_write_row(sink, y, (const uint8_t *)result, &corner);
        } else {
            fetch(&j, &samples, count, 1);
            cp_write_row(sink, y, (const uint8_t *)samples.corners[0], &corner);
        }
    }
}
