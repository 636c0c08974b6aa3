/* OpenCV's kernels: each source row that is needed is resized by itself, and rows are then summed. */
#include <string.h>

#include "cp_internal.h"

#define CACHED_ROWS 8 /* the most rows that two neighbouring outputs share */
#define LANES 4       /* of a pixel in a resized row, but for the linear kernel's, which is in planes */

typedef struct {
    const cp_filter *filter;
    const cp_source *source;
    cp_across parts[3]; /* of a row: the outputs near its left edge, those inside, and those near its right edge */
    size_t samples;     /* in a resized row */
    int32_t cached[CACHED_ROWS];
    uint8_t *buffer, *cache, *result;
    void *totals;
} job;

/* The vector loops take the outputs that can be read without a look at the edges. The linear one also needs weights
 * that add up to one, which a rounding now and then spoils. */
static void divide_row(job *j, int32_t *offsets) {
    const cp_taps *taps = &j->filter->across;
    const cp_pixel pixel = j->source->pixel;
    const int is_linear = j->filter->arithmetic == CP_TRUNCATE_ROWS;
    const int64_t last = (int64_t)(taps->end - taps->start - taps->width) * pixel.bytes - CP_SLACK;
    int32_t from = 0, to = 0;
    for (int32_t x = 0; x < taps->outputs; x++) {
        offsets[x] = (taps->first[x] - taps->start) * pixel.bytes;
        if (offsets[x] > last) break;
        if (offsets[x] < 0 || (is_linear && taps->low[2 * x] + taps->low[2 * x + 1] != 1 << taps->bits)) from = x + 1;
        to = x + 1;
    }
    const int32_t bounds[4] = {0, from, to, taps->outputs};
    for (int part = 0; part < 3; part++)
        j->parts[part] = (cp_across){taps, pixel, offsets, bounds[part], bounds[part + 1]};
}

/* The horizontally resized row under tap k of output y, in the type that the arithmetic uses. */
static const void *resized_row(job *j, int32_t y, int32_t k) {
    const cp_taps *down = &j->filter->down, *across = &j->filter->across;
    const int32_t index = cp_clamp(down->first[y] + k, down->start, down->end - 1);
    const int32_t slot = index % cp_min(down->width, CACHED_ROWS);
    void *out = j->cache + (size_t)slot * j->samples * sizeof(uint32_t);
    if (j->cached[slot] == index) return out;
    j->cached[slot] = index;

    const uint8_t *row = cp_read_row(j->source, index, across->start, across->end, j->buffer);
    for (int part = 0; part < 3; part++) {
        const cp_loops *loops = part == 1 ? j->source->loops : &cp_scalar_loops;
        if (j->parts[part].from == j->parts[part].to) continue;
        if (j->filter->arithmetic == CP_TRUNCATE_ROWS)
            loops->linear_across(row, &j->parts[part], out);
        else if (j->filter->arithmetic == CP_FLOAT_SUM)
            loops->sum_reals_across(row, &j->parts[part], out);
        else
            loops->sum_across(row, &j->parts[part], out);
    }
    return out;
}

static void linear_down(job *j, int32_t y) {
    const int16_t *weights = j->filter->down.low + 2 * y, *upper = resized_row(j, y, 0);
    j->source->loops->linear_down(upper, weights[1] ? resized_row(j, y, 1) : upper, weights, j->samples, j->result);
}

static void sum_down(job *j, int32_t y) {
    const cp_taps *down = &j->filter->down;
    uint32_t *totals = memset(j->totals, 0, j->samples * sizeof(uint32_t));
    for (int32_t k = 0; k < down->count[y]; k++)
        j->source->loops->add_row(resized_row(j, y, k), cp_weight(down, y, k), j->samples, totals);
    j->source->loops->round_row(totals, down->bits + j->filter->across.bits, j->samples, j->result);
}

static void sum_reals_down(job *j, int32_t y) {
    const cp_taps *down = &j->filter->down;
    const float *weights = down->real + (size_t)y * (size_t)down->width;
    float *totals = memset(j->totals, 0, j->samples * sizeof(float));
    for (int32_t k = 0; k < down->count[y]; k++)
        j->source->loops->add_real_row(resized_row(j, y, k), weights[k], j->samples, totals);
    j->source->loops->round_real_row(totals, j->samples, j->result);
}

/* In 64 bits, since a block may have over eight million pixels. */
static void mean_of_blocks(job *j, int32_t y) {
    const size_t samples = j->samples;
    const float scale = j->filter->block_scale;
    int64_t *totals = memset(j->totals, 0, samples * sizeof(int64_t));
    float *means = (float *)(totals + samples);
    for (int32_t k = 0; k < j->filter->down.count[y]; k++) {
        const uint32_t *row = resized_row(j, y, k);
        for (size_t i = 0; i < samples; i++) totals[i] += row[i];
    }
    for (size_t i = 0; i < samples; i++) means[i] = (float)totals[i] * scale;
    j->source->loops->round_real_row(means, samples, j->result);
}

void cp_resize_row_by_row(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                          cp_arena *arena) {
    const int32_t width = pass->axis[1].kept;
    const uint64_t most_samples = (uint64_t)width * LANES;
    job j = {.filter = filter, .source = source};
    j.buffer = cp_take(arena, (uint64_t)pass->axis[1].source * CP_CONVERTED_BYTES);
    j.cache = cp_take(arena, most_samples * sizeof(uint32_t) * (uint64_t)cp_min(filter->down.width, CACHED_ROWS));
    j.totals = cp_take(arena, most_samples * (sizeof(int64_t) + sizeof(float)));
    j.result = cp_take(arena, most_samples);
    int32_t *offsets = cp_take(arena, (uint64_t)width * sizeof(int32_t));
    if (!arena->memory) return;

    const int is_linear = filter->arithmetic == CP_TRUNCATE_ROWS;
    cp_pixel pixel = is_linear ? cp_planes(source->pixel.channels, width) : source->pixel;
    if (!is_linear) pixel.bytes = LANES;
    j.samples = (size_t)width * (size_t)(is_linear ? pixel.channels : LANES);
    for (int slot = 0; slot < CACHED_ROWS; slot++) j.cached[slot] = -1;
    divide_row(&j, offsets);

    for (int32_t y = 0; y < pass->axis[0].kept; y++) {
        if (is_linear)
            linear_down(&j, y);
        else if (filter->arithmetic == CP_FLOAT_SUM)
            sum_reals_down(&j, y);
        else if (filter->arithmetic == CP_BLOCK_MEAN)
            mean_of_blocks(&j, y);
        else
            sum_down(&j, y);
        cp_write_row(sink, y, j.result, &pixel);
    }
}
