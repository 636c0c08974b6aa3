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

static int32_t weight_of(const cp_taps *taps, int32_t output, int32_t k) {
    const size_t at = (size_t)output * (size_t)taps->width + (size_t)k;
    return taps->low[at] + (taps->high ? taps->high[at] * (1 << CP_LIMB_BITS) : 0);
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
                add_lanes(totals, columns + (size_t)column * CP_STRIP, CP_STRIP, weight_of(taps, x, k));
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
        for (int32_t k = 0; k < taps->count[y]; k++) add_lanes(totals, rows[k] + b, count, weight_of(taps, y, k));
        round_lanes(totals, count, taps->bits, out + b);
    }
}

static void linear_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t from,
                          int16_t *planes) {
    for (int32_t x = from; x < taps->outputs; x++) {
        const uint8_t *left = row + (taps->first[x] - taps->start) * pixel->bytes;
        const uint8_t *right = taps->first[x] + 1 < taps->end ? left + pixel->bytes : left;
        for (int32_t c = 0; c < pixel->channels; c++) {
            const int32_t total =
                left[pixel->offset[c]] * taps->low[2 * x] + right[pixel->offset[c]] * taps->low[2 * x + 1];
            planes[c * taps->outputs + x] = (int16_t)(total >> CP_ROW_BITS);
        }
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

static void nv12_to_rgbx(const uint8_t *y, const uint8_t *uv, size_t count, const cp_yuv_rule *rule, uint8_t *out) {
    for (size_t x = 0; x < count; x++) cp_yuv_to_rgb(y[x], uv[x / 2 * 2], uv[x / 2 * 2 + 1], rule, out + 4 * x);
}

static void pack(const uint8_t *row, const cp_pixel *given, size_t count, uint8_t *out) {
    const cp_pixel pixel = *given;
    for (size_t x = 0; x < count; x++)
        for (size_t c = 0; c < 3; c++) out[3 * x + c] = row[4 * x + (size_t)pixel.offset[c]];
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

const cp_loops cp_scalar_loops = {"scalar",      to_columns,  to_rows,      sum_columns, sum_rows,
                                  linear_across, linear_down, nv12_to_rgbx, pack,        &float_loops};
