/* The float kernels. Source rows become floats through a table, and only those that the next output needs are kept. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

typedef struct {
    const cp_filter *filter;
    const cp_source *source;
    const float *tables[3];
    int32_t offsets[3]; /* of each lane's byte in a source pixel */
    int32_t width;      /* of the source */
    size_t slot_floats;
    uint8_t *buffer;
    float *wide, *ring;
    int32_t *held; /* the source row in each slot of the ring */
} job;

static size_t wide_floats(int32_t width) { return 4 * ((size_t)width + 2 * CP_FLOAT_MARGIN); }

static inline void look_up(const job *j, const uint8_t *restrict pixel, size_t bytes, int32_t count,
                           float *restrict out) {
    const float *const first = j->tables[0], *const second = j->tables[1], *const third = j->tables[2];
    const int32_t offsets[3] = {j->offsets[0], j->offsets[1], j->offsets[2]};
    for (int32_t x = 0; x < count; x++, pixel += bytes, out += 4) {
        out[0] = first[pixel[offsets[0]]];
        out[1] = second[pixel[offsets[1]]];
        out[2] = third[pixel[offsets[2]]];
        out[3] = 0;
    }
}

/* Fills the pixels of `wide` that the taps read. */
static void read_floats(const job *j, int32_t y, float *wide) {
    const cp_taps *taps = &j->filter->across;
    const size_t bytes = (size_t)j->source->pixel.bytes;
    const uint8_t *row = cp_read_row(j->source, y, taps->start, taps->end, j->buffer);
    if ((int64_t)taps->outputs * taps->width >= taps->end - taps->start) {
        look_up(j, row, bytes, taps->end - taps->start, wide + 4 * taps->start);
    } else { /* without antialiasing, shrinking passes over most pixels */
        for (int32_t x = 0; x < taps->outputs; x++) {
            const int32_t start = cp_max(taps->first[x], taps->start);
            const int32_t end = cp_min(taps->first[x] + taps->count[x], taps->end);
            look_up(j, row + (size_t)(start - taps->start) * bytes, bytes, end - start, wide + 4 * start);
        }
    }
    for (int32_t x = 1; x <= CP_FLOAT_MARGIN; x++) {
        if (taps->start == 0) memcpy(wide - 4 * x, wide, 4 * sizeof(float));
        if (taps->end == j->width) memcpy(wide + 4 * (j->width - 1 + x), wide + 4 * (j->width - 1), 4 * sizeof(float));
    }
}

/* The row under tap k of output y: resized across, unless the four corners are summed at once. */
static const float *row_under(const job *j, int32_t y, int32_t k) {
    const cp_taps *down = &j->filter->down;
    const int32_t index = cp_clamp(down->first[y] + k, down->start, down->end - 1), slot = index % down->width;
    const int has_four_corners = j->filter->arithmetic == CP_FOUR_CORNERS;
    float *row = j->ring + (size_t)slot * j->slot_floats + 4 * CP_FLOAT_MARGIN * has_four_corners;
    if (j->held[slot] != index) {
        j->held[slot] = index;
        read_floats(j, index, has_four_corners ? row : j->wide);
        if (!has_four_corners)
            j->source->loops->floats->across(j->wide, &j->filter->across, j->filter->arithmetic, row);
    }
    return row;
}

static void write_as_bytes(const cp_sink *sink, int32_t y, const float *row, size_t count, uint8_t *bytes) {
    const cp_pixel rgbx = {4, 3, {0, 1, 2}};
    sink->loops->round_real_row(row, count, bytes);
    cp_write_row(sink, y, bytes, &rgbx);
}

void cp_resize_floats(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                      cp_arena *arena) {
    const cp_taps *down = &filter->down;
    const size_t pixels = (size_t)pass->axis[1].kept, count = 4 * pixels;
    job j = {.filter = filter, .source = source, .width = pass->axis[1].source};
    j.slot_floats = filter->arithmetic == CP_FOUR_CORNERS ? wide_floats(j.width) : count;
    j.buffer = cp_take(arena, (uint64_t)j.width * CP_CONVERTED_BYTES);
    j.wide = cp_take(arena, wide_floats(j.width) * sizeof(float));
    j.ring = cp_take(arena, (uint64_t)down->width * j.slot_floats * sizeof(float));
    j.held = cp_take(arena, (uint64_t)down->width * sizeof(int32_t));
    const float **rows = cp_take(arena, (uint64_t)down->width * sizeof(float *));
    float *result = cp_take(arena, count * sizeof(float)), *levels = cp_take(arena, 256 * sizeof(float));
    uint8_t *bytes = cp_take(arena, count);
    if (!arena->memory) return;

    const cp_spec *form = sink->form;
    const cp_float_loops *loops = source->loops->floats;
    j.wide += 4 * CP_FLOAT_MARGIN;
    for (int32_t slot = 0; slot < down->width; slot++) j.held[slot] = -1;
    for (int level = 0; level < 256; level++) levels[level] = (float)level;
    for (int lane = 0; lane < 3; lane++) { /* a lane is a channel of the tensor, or of RGB if it is rounded to bytes */
        const int channel = cp_min(lane, form->channels - 1);
        j.tables[lane] = pass->keeps_floats ? form->floats.table + 256 * channel : levels;
        j.offsets[lane] = source->pixel.offset[pass->keeps_floats ? form->source_channel[channel] : lane];
    }
    for (int32_t y = 0; y < down->outputs; y++) {
        for (int32_t k = 0; k < down->count[y]; k++) rows[k] = row_under(&j, y, k);
        if (filter->arithmetic == CP_FOUR_CORNERS)
            loops->four_corners(rows[0], rows[1], down->real + 2 * y, &filter->across, result);
        else
            loops->down(rows, count, down, y, filter->arithmetic, result);
        if (!pass->keeps_floats) {
            write_as_bytes(sink, y, result, count, bytes);
            continue;
        }
        for (int32_t i = 0; i < form->floats.operation_count; i++)
            loops->operate(&form->floats.operations[i], pixels, result);
        cp_write_float_row(sink, y, result);
    }
}
