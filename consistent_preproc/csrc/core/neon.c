/* The inner loops in NEON, within what every AArch64 CPU has.
 *
 * A length that is no multiple of the vector ends with a block that overlaps the one before it.
 */
#include "cp_internal.h"

#ifdef CP_HAS_NEON
#include <arm_neon.h>

#define INLINE __attribute__((always_inline)) static inline

/* Transposes a 16 x 16 block: four perfect shuffles. */
INLINE void transpose(uint8x16_t v[16]) {
    for (int round = 0; round < 4; round++) {
        uint8x16_t shuffled[16];
        for (int i = 0; i < 8; i++) {
            shuffled[2 * i] = vzip1q_u8(v[i], v[i + 8]);
            shuffled[2 * i + 1] = vzip2q_u8(v[i], v[i + 8]);
        }
        for (int i = 0; i < 16; i++) v[i] = shuffled[i];
    }
}

static void to_columns(const uint8_t *const *rows, size_t skip, size_t bytes, uint8_t *columns) {
    if (bytes < 16) {
        cp_scalar_loops.to_columns(rows, skip, bytes, columns);
        return;
    }
    for (size_t half = 0; half < CP_STRIP; half += 16) {
        for (size_t next = 0; next < bytes; next += 16) {
            const size_t b = cp_block_start(next, 16, bytes);
            uint8x16_t v[16];
            for (size_t r = 0; r < 16; r++) v[r] = vld1q_u8(rows[half + r] + skip + b);
            transpose(v);
            for (size_t i = 0; i < 16; i++) vst1q_u8(columns + (b + i) * CP_STRIP + half, v[i]);
        }
    }
}

static void to_rows(const uint8_t *columns, size_t bytes, uint8_t *rows, size_t stride) {
    if (bytes < 16) {
        cp_scalar_loops.to_rows(columns, bytes, rows, stride);
        return;
    }
    for (size_t half = 0; half < CP_STRIP; half += 16) {
        for (size_t next = 0; next < bytes; next += 16) {
            const size_t b = cp_block_start(next, 16, bytes);
            uint8x16_t v[16];
            for (size_t i = 0; i < 16; i++) v[i] = vld1q_u8(columns + (b + i) * CP_STRIP + half);
            transpose(v);
            for (size_t r = 0; r < 16; r++) vst1q_u8(rows + (half + r) * stride + b, v[r]);
        }
    }
}

/* 16 sums, one set for each limb of the weights. */
typedef struct {
    int32x4_t low[4], high[4];
} sums;

INLINE sums start_sums(void) {
    const int32x4_t zero = vdupq_n_s32(0);
    return (sums){{zero, zero, zero, zero}, {zero, zero, zero, zero}};
}

INLINE void add_tap(sums *s, const uint8_t *lanes, const cp_taps *taps, size_t at) {
    const uint8x16_t bytes = vld1q_u8(lanes);
    const int16x8_t wide[2] = {vreinterpretq_s16_u16(vmovl_u8(vget_low_u8(bytes))),
                               vreinterpretq_s16_u16(vmovl_high_u8(bytes))};
    for (int i = 0; i < 2; i++) {
        s->low[2 * i] = vmlal_n_s16(s->low[2 * i], vget_low_s16(wide[i]), taps->low[at]);
        s->low[2 * i + 1] = vmlal_high_n_s16(s->low[2 * i + 1], wide[i], taps->low[at]);
        if (!taps->high) continue;
        s->high[2 * i] = vmlal_n_s16(s->high[2 * i], vget_low_s16(wide[i]), taps->high[at]);
        s->high[2 * i + 1] = vmlal_high_n_s16(s->high[2 * i + 1], wide[i], taps->high[at]);
    }
}

INLINE uint8x8_t narrow(int32x4_t front, int32x4_t back) {
    return vqmovun_s16(vqmovn_high_s32(vqmovn_s32(front), back));
}

INLINE uint8x16_t to_bytes(const sums *s, int bits) {
    int32x4_t t[4];
    for (int i = 0; i < 4; i++) /* vrshl by a negative count shifts right, and rounds half up */
        t[i] = vrshlq_s32(vaddq_s32(s->low[i], vshlq_n_s32(s->high[i], CP_LIMB_BITS)), vdupq_n_s32(-bits));
    return vcombine_u8(narrow(t[0], t[1]), narrow(t[2], t[3]));
}

static void sum_columns(const uint8_t *columns, const cp_pixel *pixel, const cp_taps *given, int32_t from, int32_t to,
                        uint8_t *planes) {
    const cp_taps taps = *given;
    const size_t step = (size_t)pixel->bytes * CP_STRIP;
    for (int32_t x = from; x < to; x++) {
        const size_t at = (size_t)x * (size_t)taps.width, count = (size_t)taps.count[x];
        const uint8_t *first = columns + (size_t)(taps.first[x] - taps.first[from]) * step;
        for (int32_t c = 0; c < pixel->channels; c++) {
            for (size_t half = 0; half < CP_STRIP; half += 16) {
                const uint8_t *column = first + pixel->offset[c] * CP_STRIP + half;
                sums s = start_sums();
                for (size_t k = 0; k < count; k++) add_tap(&s, column + k * step, &taps, at + k);
                vst1q_u8(planes + (size_t)(c * taps.outputs + x) * CP_STRIP + half, to_bytes(&s, taps.bits));
            }
        }
    }
}

static void sum_rows(const uint8_t *const *rows, size_t bytes, const cp_taps *given, int32_t y, uint8_t *out) {
    if (bytes < 16) {
        cp_scalar_loops.sum_rows(rows, bytes, given, y, out);
        return;
    }
    const cp_taps taps = *given;
    const size_t at = (size_t)y * (size_t)taps.width, count = (size_t)taps.count[y];
    for (size_t next = 0; next < bytes; next += 16) {
        const size_t b = cp_block_start(next, 16, bytes);
        sums s = start_sums();
        for (size_t k = 0; k < count; k++) add_tap(&s, rows[k] + b, &taps, at + k);
        vst1q_u8(out + b, to_bytes(&s, taps.bits));
    }
}

static void linear_across(const uint8_t *row, const cp_pixel *pixel, const cp_taps *taps, int32_t from,
                          int16_t *planes) {
    const int32_t bytes = pixel->bytes, channels = pixel->channels, start = taps->start, outputs = taps->outputs;
    const int32_t *first = taps->first, last_safe = taps->end - (8 + bytes - 1) / bytes;
    uint8x8_t to_pairs[3]; /* a channel's two neighbours from each of four loads of eight bytes */
    for (int c = 0; c < 3; c++) {
        uint8_t index[8];
        for (int i = 0; i < 8; i++) index[i] = (uint8_t)(i / 2 * 8 + i % 2 * bytes + pixel->offset[c]);
        to_pairs[c] = vld1_u8(index);
    }
    int32_t x = from;
    for (; x + 4 <= outputs && first[x + 3] <= last_safe; x += 4) {
        uint8x16x2_t neighbours;
        for (int i = 0; i < 2; i++)
            neighbours.val[i] = vcombine_u8(vld1_u8(row + (first[x + 2 * i] - start) * bytes),
                                            vld1_u8(row + (first[x + 2 * i + 1] - start) * bytes));
        const int16x8_t weights = vld1q_s16(taps->low + 2 * x);
        for (int32_t c = 0; c < 3 && c < channels; c++) {
            const int16x8_t pairs = vreinterpretq_s16_u16(vmovl_u8(vqtbl2_u8(neighbours, to_pairs[c])));
            const int32x4_t total =
                vpaddq_s32(vmull_s16(vget_low_s16(pairs), vget_low_s16(weights)), vmull_high_s16(pairs, weights));
            vst1_s16(planes + c * outputs + x, vshrn_n_s32(total, CP_ROW_BITS));
        }
    }
    cp_scalar_loops.linear_across(row, pixel, taps, x, planes);
}

static void linear_down(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count,
                        uint8_t *out) {
    const int16_t above = weights[0], below = weights[1];
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        /* vqdmulh gives the product >> 15, so one more shift truncates as OpenCV's >> 16 does. */
        const int16x8_t top = vshrq_n_s16(vqdmulhq_n_s16(vld1q_s16(upper + i), above), 1);
        vst1_u8(out + i,
                vqrshrun_n_s16(vsraq_n_s16(top, vqdmulhq_n_s16(vld1q_s16(lower + i), below), 1), CP_FINAL_BITS));
    }
    cp_scalar_loops.linear_down(upper + i, lower + i, weights, count - i, out + i);
}

INLINE int32x4_t widen(int16x8_t values, int half) {
    return half ? vmovl_high_s16(values) : vmovl_s16(vget_low_s16(values));
}

static void nv12_to_rgbx(const uint8_t *y, const uint8_t *uv, size_t count, const cp_yuv_rule *given, uint8_t *out) {
    const cp_yuv_rule rule = *given;
    size_t x = 0;
    for (; x + 8 <= count; x += 8) {
        const int16x8_t lifted =
            vreinterpretq_s16_u16(vmovl_u8(vqsub_u8(vld1_u8(y + x), vdup_n_u8((uint8_t)rule.black))));
        const int16x8_t chroma = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(uv + x), vdup_n_u8(128)));
        int32x4_t red[2], green[2], blue[2];
        for (int half = 0; half < 2; half++) {
            const int32x4_t luma = vmlaq_n_s32(vdupq_n_s32(1 << (CP_YUV_BITS - 1)), widen(lifted, half), rule.luma);
            const int32x4_t u = widen(vtrn1q_s16(chroma, chroma), half), v = widen(vtrn2q_s16(chroma, chroma), half);
            red[half] = vshrq_n_s32(vmlaq_n_s32(luma, v, rule.red_v), CP_YUV_BITS);
            green[half] = vshrq_n_s32(vmlaq_n_s32(vmlaq_n_s32(luma, u, rule.green_u), v, rule.green_v), CP_YUV_BITS);
            blue[half] = vshrq_n_s32(vmlaq_n_s32(luma, u, rule.blue_u), CP_YUV_BITS);
        }
        const uint8x8x4_t rgbx = {
            {narrow(red[0], red[1]), narrow(green[0], green[1]), narrow(blue[0], blue[1]), vdup_n_u8(0)}};
        vst4_u8(out + 4 * x, rgbx);
    }
    cp_scalar_loops.nv12_to_rgbx(y + x, uv + x, count - x, given, out + 4 * x);
}

static void pack(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t *out) {
    const int32_t *offset = pixel->offset;
    size_t x = 0;
    for (; x + 16 <= count; x += 16) {
        const uint8x16x4_t planes = vld4q_u8(row + 4 * x);
        vst3q_u8(out + 3 * x, ((uint8x16x3_t){{planes.val[offset[0]], planes.val[offset[1]], planes.val[offset[2]]}}));
    }
    cp_scalar_loops.pack(row + 4 * x, pixel, count - x, out + 3 * x);
}

#define LOOP static
#define INLINE __attribute__((always_inline)) static inline

typedef float32x4_t quad;
INLINE quad quad_load(const float *from) { return vld1q_f32(from); }
INLINE void quad_store(float *to, quad a) { vst1q_f32(to, a); }
INLINE quad quad_splat(float value) { return vdupq_n_f32(value); }
INLINE quad quad_add(quad a, quad b) { return vaddq_f32(a, b); }
INLINE quad quad_subtract(quad a, quad b) { return vsubq_f32(a, b); }
INLINE quad quad_multiply(quad a, quad b) { return vmulq_f32(a, b); }
INLINE quad quad_fuse(quad a, quad b, quad c) { return vfmaq_f32(c, a, b); }

#include "float_loops.h"

const cp_loops cp_neon_loops = {"neon",        to_columns,  to_rows,      sum_columns, sum_rows,
                                linear_across, linear_down, nv12_to_rgbx, pack,        &float_loops};
#endif
