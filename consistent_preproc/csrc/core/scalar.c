/* The inner loops in plain C. The SIMD versions call these for what is shorter than a vector. */
#include <math.h>
#include <string.h>

#include "cp_internal.h"

static void to_columns(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns) {
    for (size_t r = 0; r < CP_STRIP; r++)
        for (size_t b = 0; b < bytes; b++) columns[b * CP_STRIP + r] = rows[r][skip + b];
}

static void to_rows(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride) {
    for (size_t r = 0; r < CP_STRIP; r++)
        for (size_t b = 0; b < bytes; b++) rows[r * stride + b] = columns[b * CP_STRIP + r];
}

static inline void add_lanes(int32_t *totals, const uint8_t *lanes, size_t count, int32_t weight) {
    for (size_t i = 0; i < count; i++) totals[i] += lanes[i] * weight;
}

static inline void round_lanes(const int32_t *totals, size_t count, int bits, uint8_t *out) {
    for (size_t i = 0; i < count; i++) out[i] = cp_round_to_byte(totals[i], bits);
}

static void sum_columns(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *taps, int32_t from, int32_t to,
                        uint8_t *planes) {
    for (int32_t x = from; x < to; x++) {
        for (int32_t c = 0; c < pixel->channels; c++) {
            int32_t totals[CP_STRIP] = {0};
            for (int32_t k = 0; k < taps->count[x]; k++) {
                const int32_t column = (taps->first[x] + k - taps->first[from]) * pixel->bytes + pixel->offset[c];
                add_lanes(totals, columns + (size_t)column * CP_STRIP, CP_STRIP, cp_weight(taps, x, k));
            }
            round_lanes(totals, CP_STRIP, taps->bits, planes + (size_t)(c * taps->outputs + x) * CP_STRIP);
        }
    }
}

static void sum_rows(const uint8_t *const *rows, size_t bytes, const cp_taps *taps, int32_t y, uint8_t *out) {
    enum { BLOCK = 256 };
    for (size_t b = 0; b < bytes; b += BLOCK) {
        const size_t count = bytes - b < BLOCK ? bytes - b : BLOCK;
        int32_t totals[BLOCK] = {0};
        for (int32_t k = 0; k < taps->count[y]; k++) add_lanes(totals, rows[k] + b, count, cp_weight(taps, y, k));
        round_lanes(totals, count, taps->bits, out + b);
    }
}

static const uint8_t *tap_at(const uint8_t *row, const cp_across *across, int32_t x, int32_t k) {
    const cp_taps *taps = across->taps;
    return row + (cp_clamp(taps->first[x] + k, taps->start, taps->end - 1) - taps->start) * across->pixel.bytes;
}

static void linear_across(const uint8_t *row, const cp_across *across, int16_t *restrict planes) {
    const cp_taps *taps = across->taps;
    for (int32_t x = across->from; x < across->to; x++) {
        const uint8_t *left = tap_at(row, across, x, 0), *right = tap_at(row, across, x, 1);
        for (int32_t c = 0; c < across->pixel.channels; c++) {
            const int32_t offset = across->pixel.offset[c];
            const int32_t total = left[offset] * taps->low[2 * x] + right[offset] * taps->low[2 * x + 1];
            planes[c * taps->outputs + x] = (int16_t)(total >> CP_ROW_BITS);
        }
    }
}

static void sum_integers_across(const uint8_t *row, const cp_across *across, uint32_t *restrict out) {
    const int32_t step = across->pixel.channels == 3;
    for (int32_t x = across->from; x < across->to; x++) {
        uint32_t totals[4] = {0, 0, 0, 0};
        for (int32_t k = 0; k < across->taps->count[x]; k++) {
            const uint8_t *pixel = tap_at(row, across, x, k);
            for (int c = 0; c < 3; c++) totals[c] += (uint32_t)(cp_weight(across->taps, x, k) * pixel[c * step]);
        }
        memcpy(out + 4 * x, totals, sizeof totals);
    }
}

static void sum_reals_across(const uint8_t *row, const cp_across *across, float *restrict out) {
    const int32_t step = across->pixel.channels == 3;
    for (int32_t x = across->from; x < across->to; x++) {
        const float *weights = across->taps->real + (size_t)x * (size_t)across->taps->width;
        float totals[4] = {0, 0, 0, 0};
        for (int32_t k = 0; k < across->taps->count[x]; k++) {
            const uint8_t *pixel = tap_at(row, across, x, k);
            for (int c = 0; c < 3; c++) totals[c] += (float)pixel[c * step] * weights[k];
        }
        memcpy(out + 4 * x, totals, sizeof totals);
    }
}

static void linear_down(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count,
                        uint8_t *out) {
    const int32_t above = weights[0], below = weights[1];
    for (size_t i = 0; i < count; i++) {
        const int32_t total = (upper[i] * above >> CP_PRODUCT_BITS) + (lower[i] * below >> CP_PRODUCT_BITS);
        out[i] = cp_round_to_byte(total, CP_FINAL_BITS);
    }
}

static void yuv_to_rgbx(const uint8_t *y, const uint8_t *u, const uint8_t *v, size_t count, int is_paired,
                        const cp_yuv_rule *given, uint8_t *out) {
    const cp_yuv_rule rule = *given;
    for (size_t x = 0; x < count; x++, out += 4) {
        cp_yuv_to_rgb(y[x], u[x >> is_paired], v[x >> is_paired], &rule, out);
        out[3] = 0;
    }
}

static void bayer_to_rgbx(const uint8_t *const *rows, size_t count, size_t phase, int own, uint8_t *out) {
    const uint8_t *above = rows[0], *row = rows[1], *below = rows[2];
    for (size_t x = 0; x < count; x++, above++, row++, below++, out += 4) {
        const int beside = row[-1] + row[1], upright = above[0] + below[0];
        if (x % 2 == phase) {
            out[own] = row[0];
            out[1] = (uint8_t)((beside + upright + 2) / 4);
            out[2 - own] = (uint8_t)((above[-1] + above[1] + below[-1] + below[1] + 2) / 4);
        } else {
            out[own] = (uint8_t)((beside + 1) / 2);
            out[1] = row[0];
            out[2 - own] = (uint8_t)((upright + 1) / 2);
        }
        out[3] = 0;
    }
}

static void shuffle(const uint8_t *row, const uint8_t *next, const cp_shuffle *given, uint8_t *out) {
    const cp_shuffle s = *given;
    (void)next;
    for (int32_t x = 0; x < s.blocks * CP_BLOCK; x++) out[x] = row[s.starts[x / CP_BLOCK] + s.places[x]];
}

static void halve(const uint8_t *upper, const uint8_t *lower, size_t bytes, size_t count, uint8_t *out) {
    for (size_t x = 0; x < count; x++, upper += 2 * bytes, lower += 2 * bytes)
        for (size_t b = 0; b < bytes; b++)
            *out++ = (uint8_t)((upper[b] + upper[bytes + b] + lower[b] + lower[bytes + b] + 2) / 4);
}

static void split(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t flip, uint8_t *planes,
                  size_t pitch) {
    const size_t bytes = (size_t)pixel->bytes;
    for (int32_t c = 0; c < pixel->channels; c++) {
        const uint8_t *restrict from = row + pixel->offset[c];
        uint8_t *restrict to = planes + (size_t)c * pitch;
        if (bytes == 1) /* apart, so that the compiler vectorises it */
            for (size_t x = 0; x < count; x++) to[x] = from[x] ^ flip;
        else
            for (size_t x = 0; x < count; x++) to[x] = from[x * bytes] ^ flip;
    }
}

static void pack(const uint8_t *row, const cp_pixel *given, size_t count, uint8_t flip, uint8_t *out) {
    const cp_pixel pixel = *given;
    for (size_t x = 0; x < count; x++, row += pixel.bytes)
        for (size_t c = 0; c < 3; c++) *out++ = row[pixel.offset[c]] ^ flip;
}

#define LOOP static
#define INLINE static inline

typedef struct {
    float r, g, b, unused;
} quad;
INLINE quad quad_load(const float *from) { return (quad){from[0], from[1], from[2], 0}; }
INLINE void quad_store(float *to, quad a) { memcpy(to, &a, sizeof a); }
INLINE quad quad_splat(float value) { return (quad){value, value, value, 0}; }
INLINE quad quad_add(quad a, quad b) { return (quad){a.r + b.r, a.g + b.g, a.b + b.b, 0}; }
INLINE quad quad_subtract(quad a, quad b) { return (quad){a.r - b.r, a.g - b.g, a.b - b.b, 0}; }
INLINE quad quad_multiply(quad a, quad b) { return (quad){a.r * b.r, a.g * b.g, a.b * b.b, 0}; }
INLINE quad quad_fuse(quad a, quad b, quad c) {
    return (quad){fmaf(a.r, b.r, c.r), fmaf(a.g, b.g, c.g), fmaf(a.b, b.b, c.b), 0};
}

#include "float_loops.h"
#include "plain_loops.h"

const cp_loops cp_scalar_loops = {EVERY_LOOP};
