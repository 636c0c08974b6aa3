/* The nearest kernels and OpenCV's: each source row that is needed is resized by itself, and rows are then summed. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

#define CACHED_ROWS 8 /* the most rows that two neighbouring outputs share */

typedef struct {
    const cp_filter *filter;
    const cp_source *source;
    size_t samples; /* in a resized row */
    int32_t cached[CACHED_ROWS];
    uint8_t *buffer, *cache, *result;
    void *totals;
} job;

static void pick_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, uint8_t *restrict out) {
    for (int32_t c = 0; c < pixel->channels; c++)
        for (int32_t x = 0; x < taps->outputs; x++)
            *out++ = row[(taps->first[x] - taps->start) * pixel->bytes + pixel->offset[c]];
}

static const uint8_t *tap_at(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t x, int32_t k) {
    return row + (cp_clamp(taps->first[x] + k, taps->start, taps->end - 1) - taps->start) * pixel->bytes;
}

static void sum_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t *restrict out) {
    for (int32_t x = 0; x < taps->outputs; x++) {
        const int16_t *weights = taps->low + (size_t)x * (size_t)taps->width;
        uint32_t totals[3] = {0, 0, 0}; /* unsigned, so that a block of over eight million pixels only wraps */
        for (int32_t k = 0; k < taps->count[x]; k++) {
            const uint8_t *color = tap_at(row, pixel, taps, x, k);
            for (int c = 0; c < 3; c++) totals[c] += (uint32_t)(weights[k] * color[pixel->offset[c]]);
        }
        for (int32_t c = 0; c < pixel->channels; c++) out[c * taps->outputs + x] = (int32_t)totals[c];
    }
}

static void sum_reals_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, float *restrict out) {
    for (int32_t x = 0; x < taps->outputs; x++) {
        const float *weights = taps->real + (size_t)x * (size_t)taps->width;
        float totals[3] = {0, 0, 0};
        for (int32_t k = 0; k < taps->count[x]; k++) {
            const uint8_t *color = tap_at(row, pixel, taps, x, k);
            for (int c = 0; c < 3; c++) totals[c] += (float)color[pixel->offset[c]] * weights[k];
        }
        for (int32_t c = 0; c < pixel->channels; c++) out[c * taps->outputs + x] = totals[c];
    }
}

/* The horizontally resized row under tap k of output y, in the type that the arithmetic uses. */
static const void *resized_row(job *j, int32_t y, int32_t k) {
    const cp_taps *down = &j->filter->down, *across = &j->filter->across;
    const int32_t index = cp_clamp(down->first[y] + k, down->start, down->end - 1);
    const int32_t slot = index % cp_min(down->width, CACHED_ROWS);
    void *out = j->cache + (size_t)slot * j->samples * 4;
    if (j->cached[slot] == index) return out;
    j->cached[slot] = index;
    const uint8_t *row = cp_read_row(j->source, index, across->start, across->end, j->buffer);
    const cp_pixel pixel = j->source->pixel;
    switch (j->filter->arithmetic) {
    case CP_PICK: pick_across(row, &pixel, across, out); break;
    case CP_TRUNCATE_ROWS: j->source->loops->linear_across(row, &pixel, across, 0, out); break;
    case CP_FLOAT_SUM: sum_reals_across(row, &pixel, across, out); break;
    case CP_ROUND_ONCE:
    case CP_BLOCK_MEAN: sum_across(row, &pixel, across, out); break;
    case CP_ROUND_EACH_PASS: /* two_pass.c */
    case CP_EACH_AXIS:       /* and these, floats.c */
    case CP_FOUR_CORNERS:
    case CP_INTERPOLATE: break;
    }
    return out;
}

static uint8_t nearest_byte(float value) { return cp_to_byte((int32_t)lrintf(value), 0); }

static void sum_down(job *j, int32_t y) {
    const cp_taps *down = &j->filter->down, *across = &j->filter->across;
    const size_t samples = j->samples;
    int64_t *totals = memset(j->totals, 0, samples * sizeof(int64_t));
    for (int32_t k = 0; k < down->count[y]; k++) {
        const int32_t *row = resized_row(j, y, k);
        const int64_t weight = down->low[(size_t)y * (size_t)down->width + (size_t)k];
        for (size_t i = 0; i < samples; i++) totals[i] += weight * row[i];
    }
    uint8_t *restrict out = j->result;
    if (j->filter->arithmetic == CP_BLOCK_MEAN) {
        const float scale = j->filter->block_scale;
        for (size_t i = 0; i < samples; i++) out[i] = nearest_byte((float)totals[i] * scale);
    } else {
        const int bits = down->bits + across->bits;
        for (size_t i = 0; i < samples; i++) out[i] = cp_to_byte((int32_t)(totals[i] + (1 << bits) / 2), bits);
    }
}

static void sum_reals_down(job *j, int32_t y) {
    const cp_taps *down = &j->filter->down;
    const size_t samples = j->samples;
    float *totals = memset(j->totals, 0, samples * sizeof(float));
    for (int32_t k = 0; k < down->count[y]; k++) {
        const float *row = resized_row(j, y, k), weight = down->real[(size_t)y * (size_t)down->width + (size_t)k];
        for (size_t i = 0; i < samples; i++) totals[i] += row[i] * weight;
    }
    for (size_t i = 0; i < samples; i++) j->result[i] = nearest_byte(totals[i]);
}

static void linear_down(job *j, int32_t y) {
    const int16_t *weights = j->filter->down.low + 2 * y, *upper = resized_row(j, y, 0);
    j->source->loops->linear_down(upper, weights[1] ? resized_row(j, y, 1) : upper, weights, j->samples, j->result);
}

void cp_resize_row_by_row(const cp_pass *pass, const cp_filter *filter, const cp_source *source, const cp_sink *sink,
                          cp_arena *arena) {
    const int32_t width = pass->axis[1].kept;
    const uint64_t most_samples = (uint64_t)width * 3;
    job j = {.filter = filter, .source = source};
    j.buffer = cp_take(arena, (uint64_t)pass->axis[1].source * CP_CONVERTED_BYTES);
    j.cache = cp_take(arena, most_samples * 4 * (uint64_t)cp_min(filter->down.width, CACHED_ROWS));
    j.totals = cp_take(arena, most_samples * sizeof(int64_t));
    j.result = cp_take(arena, most_samples);
    if (!arena->memory) return;

    const cp_pixel planes = cp_planes(source->pixel.channels, width);
    j.samples = (size_t)(width * planes.channels);
    for (int slot = 0; slot < CACHED_ROWS; slot++) j.cached[slot] = -1;
    for (int32_t y = 0; y < pass->axis[0].kept; y++) {
        const uint8_t *row = j.result;
        switch (filter->arithmetic) {
        case CP_PICK: row = resized_row(&j, y, 0); break;
        case CP_TRUNCATE_ROWS: linear_down(&j, y); break;
        case CP_FLOAT_SUM: sum_reals_down(&j, y); break;
        case CP_ROUND_ONCE:
        case CP_BLOCK_MEAN: sum_down(&j, y); break;
        case CP_ROUND_EACH_PASS: /* two_pass.c */
        case CP_EACH_AXIS:       /* and these, floats.c */
        case CP_FOUR_CORNERS:
        case CP_INTERPOLATE: break;
        }
        cp_write_row(sink, y, row, &planes);
    }
}
