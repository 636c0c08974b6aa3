/* The inner loops in NEON, within what every AArch64 CPU has. */
#include "cp_internal.h"

#ifdef CP_HAS_NEON
#include <arm_neon.h>

#define LOOP static
#define INLINE __attribute__((always_inline)) static inline

/* Pillow's and torch's filters */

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

/* OpenCV's kernels */

/* Eight bytes from each of eight places, transposed: byte b of every place is in bytes[b]. */
INLINE void gather(const uint8_t *row, const int32_t *offsets, uint8x8_t bytes[8]) {
    uint16x8_t pairs[4];
    uint32x4_t fours[4];
    for (int i = 0; i < 4; i++) { /* 16 bytes, of which the zip takes the first eight */
        pairs[i] = vreinterpretq_u16_u8(vzip1q_u8(vld1q_u8(row + offsets[2 * i]), vld1q_u8(row + offsets[2 * i + 1])));
    }
    for (int i = 0; i < 2; i++) {
        fours[i] = vreinterpretq_u32_u16(vzip1q_u16(pairs[2 * i], pairs[2 * i + 1]));
        fours[2 + i] = vreinterpretq_u32_u16(vzip2q_u16(pairs[2 * i], pairs[2 * i + 1]));
    }
    for (int i = 0; i < 2; i++) {
        const uint8x16_t front = vreinterpretq_u8_u32(vzip1q_u32(fours[2 * i], fours[2 * i + 1]));
        const uint8x16_t back = vreinterpretq_u8_u32(vzip2q_u32(fours[2 * i], fours[2 * i + 1]));
        bytes[4 * i] = vget_low_u8(front), bytes[4 * i + 1] = vget_high_u8(front);
        bytes[4 * i + 2] = vget_low_u8(back), bytes[4 * i + 3] = vget_high_u8(back);
    }
}

/* In 16-bit lanes throughout. With weights that add up to 2^11, of which the right one is w, the sum less four bits
 * is 128 left + floor((right - left) w / 16). That is one doubling multiply-high, of 128 (left - right) by -16 w. */
INLINE void linear_across_with(size_t bytes, const uint8_t *row, const cp_across *across, int16_t *planes) {
    const size_t to = (size_t)across->to;
    const int32_t *offsets = across->offsets;
    const int16_t *weights = across->taps->low;
    int16_t *plane_of[3] = {planes, planes, planes}; /* for each byte of a pixel */
    for (int32_t c = 0; c < across->pixel.channels; c++) plane_of[across->pixel.offset[c]] += c * across->taps->outputs;
    for (size_t next = (size_t)across->from; next < to; next += 8) {
        const size_t x = cp_block_start(next, 8, to);
        const int16x8_t factors = vshlq_n_s16(vnegq_s16(vld2q_s16(weights + 2 * x).val[1]), CP_ROW_BITS);
        uint8x8_t samples[8];
        gather(row, offsets + x, samples);
        for (size_t b = 0; b < 3 && b < bytes; b++) {
            const int16x8_t left = vreinterpretq_s16_u16(vshll_n_u8(samples[b], 7));
            const int16x8_t right = vreinterpretq_s16_u16(vshll_n_u8(samples[bytes + b], 7));
            vst1q_s16(plane_of[b] + x, vaddq_s16(left, vqdmulhq_s16(vsubq_s16(left, right), factors)));
        }
    }
}

static void linear_across(const uint8_t *row, const cp_across *across, int16_t *planes) {
    switch (across->to - across->from < 8 ? 0 : across->pixel.bytes) {
    case 1: linear_across_with(1, row, across, planes); break;
    case 3: linear_across_with(3, row, across, planes); break;
    case 4: linear_across_with(4, row, across, planes); break;
    default: cp_scalar_loops.linear_across(row, across, planes);
    }
}

static void linear_down(const int16_t *upper, const int16_t *lower, const int16_t *weights, size_t count,
                        uint8_t *out) {
    const int16_t above = weights[0], below = weights[1];
    size_t i = 0;
    for (; i + 16 <= count; i += 16) {
        int16x8_t totals[2];
        for (size_t half = 0; half < 2; half++) {
            /* vqdmulh gives the product >> 15, so one more shift truncates as OpenCV's >> 16 does. */
            const int16x8_t top = vshrq_n_s16(vqdmulhq_n_s16(vld1q_s16(upper + i + 8 * half), above), 1);
            totals[half] = vsraq_n_s16(top, vqdmulhq_n_s16(vld1q_s16(lower + i + 8 * half), below), 1);
        }
        vst1q_u8(out + i, vqrshrun_high_n_s16(vqrshrun_n_s16(totals[0], CP_FINAL_BITS), totals[1], CP_FINAL_BITS));
    }
    cp_scalar_loops.linear_down(upper + i, lower + i, weights, count - i, out + i);
}

/* A pixel's first four bytes. */
INLINE uint16x4_t lanes_of(const uint8_t *pixel) { return vget_low_u16(vmovl_u8(vld1_u8(pixel))); }

INLINE void sum_taps_across(size_t width, const uint8_t *row, const cp_across *given, uint32_t *out) {
    const cp_across across = *given;
    const int16_t *weights = across.taps->low + (size_t)across.from * width;
    for (int32_t x = across.from; x < across.to; x++, weights += width) {
        const uint8_t *first = row + across.offsets[x];
        const size_t bytes = (size_t)across.pixel.bytes;
        int32x4_t total = vdupq_n_s32(0);
        size_t k = 0;
        for (; k + 4 <= width; k += 4) {
            const int16x4_t four = vld1_s16(weights + k);
            total = vmlal_lane_s16(total, vreinterpret_s16_u16(lanes_of(first + k * bytes)), four, 0);
            total = vmlal_lane_s16(total, vreinterpret_s16_u16(lanes_of(first + (k + 1) * bytes)), four, 1);
            total = vmlal_lane_s16(total, vreinterpret_s16_u16(lanes_of(first + (k + 2) * bytes)), four, 2);
            total = vmlal_lane_s16(total, vreinterpret_s16_u16(lanes_of(first + (k + 3) * bytes)), four, 3);
        }
        for (; k < width; k++)
            total = vmlal_n_s16(total, vreinterpret_s16_u16(lanes_of(first + k * bytes)), weights[k]);
        vst1q_u32(out + 4 * x, vreinterpretq_u32_s32(total));
    }
}

static void sum_integers_across(const uint8_t *row, const cp_across *across, uint32_t *out) {
    switch (across->taps->width) {
    case 2: sum_taps_across(2, row, across, out); break;
    case 3: sum_taps_across(3, row, across, out); break;
    case 4: sum_taps_across(4, row, across, out); break;
    default: sum_taps_across((size_t)across->taps->width, row, across, out);
    }
}

static void sum_reals_across(const uint8_t *row, const cp_across *given, float *out) {
    const cp_across across = *given;
    const cp_taps taps = *across.taps;
    for (int32_t x = across.from; x < across.to; x++) {
        const float *weights = taps.real + (size_t)x * (size_t)taps.width;
        const uint8_t *pixel = row + across.offsets[x];
        float32x4_t total = vdupq_n_f32(0);
        for (int32_t k = 0; k < taps.count[x]; k++, pixel += across.pixel.bytes)
            total = vaddq_f32(total, vmulq_n_f32(vcvtq_f32_u32(vmovl_u16(lanes_of(pixel))), weights[k]));
        vst1q_f32(out + 4 * x, total);
    }
}

/* Whole ratios */

INLINE uint8x16x4_t load_window(const uint8_t *from) {
#if __GNUC__ >= 10 || defined(__clang__)
    return vld1q_u8_x4(from);
#else /* JetPack's compilers lack that intrinsic */
    return (uint8x16x4_t){{vld1q_u8(from), vld1q_u8(from + 16), vld1q_u8(from + 32), vld1q_u8(from + 48)}};
#endif
}

INLINE void shuffle_with(int32_t windows, const uint8_t *row, const uint8_t *next, cp_shuffle s, uint8_t *out) {
    for (size_t b = 0; b < (size_t)s.blocks; b++) {
        const uint8_t *window = row + s.starts[b];
        CP_PREFETCH(next, s.starts[b]);
        uint8x16_t places = vld1q_u8(s.places + b * CP_BLOCK), picked = vqtbl4q_u8(load_window(window), places);
        for (int32_t w = 1; w < windows; w++) {
            places = vsubq_u8(places, vdupq_n_u8(CP_WINDOW));
            picked = vqtbx4q_u8(picked, load_window(window + w * CP_WINDOW), places);
        }
        vst1q_u8(out + b * CP_BLOCK, picked);
    }
}

static void shuffle(const uint8_t *row, const uint8_t *next, const cp_shuffle *s, uint8_t *out) {
    s->windows == 1 ? shuffle_with(1, row, next, *s, out) : shuffle_with(s->windows, row, next, *s, out);
}

/* 16 pixels, with a vector for each of their `bytes` bytes. */
typedef struct {
    uint8x16_t byte[4];
} by_byte;

INLINE by_byte load_pixels(size_t bytes, const uint8_t *from) {
    if (bytes == 1) return (by_byte){{vld1q_u8(from)}};
    if (bytes == 3) {
        const uint8x16x3_t three = vld3q_u8(from);
        return (by_byte){{three.val[0], three.val[1], three.val[2]}};
    }
    const uint8x16x4_t four = vld4q_u8(from);
    return (by_byte){{four.val[0], four.val[1], four.val[2], four.val[3]}};
}

INLINE void store_pixels(size_t bytes, uint8_t *to, by_byte p) {
    if (bytes == 1) vst1q_u8(to, p.byte[0]);
    if (bytes == 3) vst3q_u8(to, ((uint8x16x3_t){{p.byte[0], p.byte[1], p.byte[2]}}));
    if (bytes == 4) vst4q_u8(to, ((uint8x16x4_t){{p.byte[0], p.byte[1], p.byte[2], p.byte[3]}}));
}

INLINE void halve_block(size_t bytes, const uint8_t *upper, const uint8_t *lower, uint8_t *out) {
    uint16x8_t totals[2][3];
    by_byte means = {{vdupq_n_u8(0)}};
    for (size_t half = 0; half < 2; half++) {
        const by_byte above = load_pixels(bytes, upper + 16 * half * bytes);
        const by_byte below = load_pixels(bytes, lower + 16 * half * bytes);
        for (size_t b = 0; b < 3 && b < bytes; b++)
            totals[half][b] = vpadalq_u8(vpaddlq_u8(above.byte[b]), below.byte[b]);
    }
    for (size_t b = 0; b < 3 && b < bytes; b++)
        means.byte[b] = vrshrn_high_n_u16(vrshrn_n_u16(totals[0][b], 2), totals[1][b], 2);
    store_pixels(bytes, out, means);
}

INLINE void halve_with(size_t bytes, const uint8_t *upper, const uint8_t *lower, size_t count, uint8_t *out) {
    const size_t last = (count - 16) * bytes;
    for (size_t i = 0; i < last; i += 16 * bytes) halve_block(bytes, upper + 2 * i, lower + 2 * i, out + i);
    halve_block(bytes, upper + 2 * last, lower + 2 * last, out + last);
}

static void halve(const uint8_t *upper, const uint8_t *lower, size_t bytes, size_t count, uint8_t *out) {
    switch (count < 16 ? 0 : bytes) {
    case 1: halve_with(1, upper, lower, count, out); break;
    case 3: halve_with(3, upper, lower, count, out); break;
    case 4: halve_with(4, upper, lower, count, out); break;
    default: cp_scalar_loops.halve(upper, lower, bytes, count, out);
    }
}

/* From a camera's samples */

INLINE int32x4_t widen(int16x8_t values, int half) {
    return half ? vmovl_high_s16(values) : vmovl_s16(vget_low_s16(values));
}

/* What U and V add to each channel of eight pixels. */
typedef struct {
    int32x4_t channel[3][2];
} chroma;

INLINE chroma chroma_of(const uint8_t *u_bytes, const uint8_t *v_bytes, const cp_yuv_rule *rule) {
    const int16x8_t u = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(u_bytes), vdup_n_u8(128)));
    const int16x8_t v = vreinterpretq_s16_u16(vsubl_u8(vld1_u8(v_bytes), vdup_n_u8(128)));
    chroma c;
    for (int half = 0; half < 2; half++) {
        c.channel[0][half] = vmulq_n_s32(widen(v, half), rule->red_v);
        c.channel[1][half] = vmlaq_n_s32(vmulq_n_s32(widen(u, half), rule->green_u), widen(v, half), rule->green_v);
        c.channel[2][half] = vmulq_n_s32(widen(u, half), rule->blue_u);
    }
    return c;
}

/* The high half of a sum drops 16 bits, and the narrowing shift rounds the other four away. */
INLINE uint8x8x4_t to_rgbx(uint8x8_t y, const chroma *c, const cp_yuv_rule *rule) {
    const int16x8_t lifted = vreinterpretq_s16_u16(vmovl_u8(vqsub_u8(y, vdup_n_u8((uint8_t)rule->black))));
    const int32x4_t front = vmulq_n_s32(widen(lifted, 0), rule->luma), back = vmulq_n_s32(widen(lifted, 1), rule->luma);
    uint8x8x4_t rgbx;
    for (int k = 0; k < 3; k++) {
        const int16x8_t high = vaddhn_high_s32(vaddhn_s32(front, c->channel[k][0]), back, c->channel[k][1]);
        rgbx.val[k] = vqrshrun_n_s16(high, CP_YUV_BITS - 16);
    }
    rgbx.val[3] = vdup_n_u8(0);
    return rgbx;
}

INLINE uint8x16_t in_turns(uint8x8_t even, uint8x8_t odd) {
    return vzip1q_u8(vcombine_u8(even, vdup_n_u8(0)), vcombine_u8(odd, vdup_n_u8(0)));
}

static void yuv_to_rgbx(const uint8_t *y, const uint8_t *u, const uint8_t *v, size_t count, int is_paired,
                        const cp_yuv_rule *given, uint8_t *out) {
    if (count < 16) {
        cp_scalar_loops.yuv_to_rgbx(y, u, v, count, is_paired, given, out);
        return;
    }
    const cp_yuv_rule rule = *given;
    for (size_t next = 0; !is_paired && next < count; next += 8) {
        const size_t x = cp_block_start(next, 8, count);
        const chroma c = chroma_of(u + x, v + x, &rule);
        vst4_u8(out + 4 * x, to_rgbx(vld1_u8(y + x), &c, &rule));
    }
    for (size_t next = 0; is_paired && next < count; next += 16) {
        const size_t x = cp_block_start(next, 16, count);
        const chroma c = chroma_of(u + x / 2, v + x / 2, &rule);
        const uint8x8x2_t pairs = vld2_u8(y + x);
        const uint8x8x4_t even = to_rgbx(pairs.val[0], &c, &rule), odd = to_rgbx(pairs.val[1], &c, &rule);
        by_byte p = {{vdupq_n_u8(0)}};
        for (int k = 0; k < 3; k++) p.byte[k] = in_turns(even.val[k], odd.val[k]);
        store_pixels(4, out + 4 * x, p);
    }
}

INLINE uint8x16_t mean_of_four(uint8x16_t a, uint8x16_t b, uint8x16_t c, uint8x16_t d) {
    const uint16x8_t front =
        vaddq_u16(vaddl_u8(vget_low_u8(a), vget_low_u8(b)), vaddl_u8(vget_low_u8(c), vget_low_u8(d)));
    return vrshrn_high_n_u16(vrshrn_n_u16(front, 2), vaddq_u16(vaddl_high_u8(a, b), vaddl_high_u8(c, d)), 2);
}

static void bayer_to_rgbx(const uint8_t *const *rows, size_t count, size_t phase, int own, uint8_t *out) {
    if (count < 16) {
        cp_scalar_loops.bayer_to_rgbx(rows, count, phase, own, out);
        return;
    }
    const uint8_t *const above = rows[0], *const row = rows[1], *const below = rows[2];
    for (size_t next = 0; next < count; next += 16) {
        const size_t x = cp_block_start(next, 16, count);
        const uint8x16_t is_own = vreinterpretq_u8_u16(vdupq_n_u16(x % 2 == phase ? 0x00FF : 0xFF00));
        const uint8x16_t left = vld1q_u8(row + x - 1), middle = vld1q_u8(row + x), right = vld1q_u8(row + x + 1);
        const uint8x16_t up = vld1q_u8(above + x), down = vld1q_u8(below + x);
        const uint8x16_t corners = mean_of_four(vld1q_u8(above + x - 1), vld1q_u8(above + x + 1),
                                                vld1q_u8(below + x - 1), vld1q_u8(below + x + 1));
        const uint8x16_t first = vbslq_u8(is_own, middle, vrhaddq_u8(left, right));
        const uint8x16_t green = vbslq_u8(is_own, mean_of_four(left, right, up, down), middle);
        const uint8x16_t third = vbslq_u8(is_own, corners, vrhaddq_u8(up, down));
        store_pixels(4, out + 4 * x, (by_byte){{own ? third : first, green, own ? first : third}});
    }
}

/* Into the tensor */

/* A register can't be chosen at run time, so RGB and BGR have a loop each, and any other order goes to scalar.c. */
typedef enum { OTHER_ORDER, FORWARD, BACKWARD } order;

static order order_of(const cp_pixel *pixel) {
    if (pixel->channels != 3 || pixel->bytes == 1 || pixel->offset[1] != 1) return OTHER_ORDER;
    if (pixel->offset[0] == 0 && pixel->offset[2] == 2) return FORWARD;
    return pixel->offset[0] == 2 && pixel->offset[2] == 0 ? BACKWARD : OTHER_ORDER;
}

INLINE void split_block(size_t bytes, const uint8_t *row, size_t x, uint8_t flip, uint8_t *const planes[3]) {
    const by_byte p = load_pixels(bytes, row + x * bytes);
    for (size_t b = 0; b < 3; b++) vst1q_u8(planes[b] + x, veorq_u8(p.byte[b], vdupq_n_u8(flip)));
}

INLINE void split_with(size_t bytes, const uint8_t *row, size_t count, uint8_t flip, uint8_t *const planes[3]) {
    for (size_t x = 0; x < count - 16; x += 16) split_block(bytes, row, x, flip, planes);
    split_block(bytes, row, count - 16, flip, planes);
}

static void split(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t flip, uint8_t *planes,
                  size_t pitch) {
    if (count < 16 || !order_of(pixel)) {
        cp_scalar_loops.split(row, pixel, count, flip, planes, pitch);
        return;
    }
    const size_t first = (size_t)pixel->offset[0];
    uint8_t *const plane_of_byte[3] = {planes + first * pitch, planes + pitch, planes + (2 - first) * pitch};
    if (pixel->bytes == 3)
        split_with(3, row, count, flip, plane_of_byte);
    else
        split_with(4, row, count, flip, plane_of_byte);
}

INLINE void pack_with(size_t bytes, order way, const uint8_t *row, cp_pixel pixel, size_t count, uint8_t flip,
                      uint8_t *out) {
    for (size_t next = 0; next < count; next += 16) {
        const size_t x = cp_block_start(next, 16, count);
        const by_byte given = load_pixels(bytes, row + x * bytes);
        by_byte p = {{vdupq_n_u8(0)}};
        for (size_t c = 0; c < 3; c++) {
            const uint8x16_t channel =
                bytes == 1 ? vld1q_u8(row + pixel.offset[c] + x) : given.byte[way == FORWARD ? c : 2 - c];
            p.byte[c] = veorq_u8(channel, vdupq_n_u8(flip));
        }
        store_pixels(3, out + 3 * x, p);
    }
}

static void pack(const uint8_t *row, const cp_pixel *pixel, size_t count, uint8_t flip, uint8_t *out) {
    const order way = order_of(pixel);
    if (count < 16 || (pixel->bytes > 1 && !way))
        cp_scalar_loops.pack(row, pixel, count, flip, out);
    else if (pixel->bytes == 1)
        pack_with(1, FORWARD, row, *pixel, count, flip, out);
    else if (pixel->bytes == 3 && way == FORWARD)
        pack_with(3, FORWARD, row, *pixel, count, flip, out);
    else if (pixel->bytes == 3)
        pack_with(3, BACKWARD, row, *pixel, count, flip, out);
    else if (way == FORWARD)
        pack_with(4, FORWARD, row, *pixel, count, flip, out);
    else
        pack_with(4, BACKWARD, row, *pixel, count, flip, out);
}

/* A byte under the bits of 2^23 is the float 2^23 plus that byte. Taking 2^23 off is faster than a conversion. */
INLINE float32x4_t quarter_as_floats(uint8x16_t bytes, size_t quarter) {
    const uint8x16_t zero = vdupq_n_u8(0);
    const uint16x8_t half = vreinterpretq_u16_u8(quarter < 2 ? vzip1q_u8(bytes, zero) : vzip2q_u8(bytes, zero));
    const uint16x8_t top = vdupq_n_u16(0x4B00);
    return vsubq_f32(vreinterpretq_f32_u16(quarter % 2 ? vzip2q_u16(half, top) : vzip1q_u16(half, top)),
                     vdupq_n_f32(0x1p23f));
}

/* In binary, a byte over 255 is that byte again and again after the point. So four copies of it, read as a fraction of
 * 32 bits, round to the same float. The last copy is one more, which stands for those beyond it, and breaks a tie. */
INLINE float32x4_t quarter_over_255(uint8x16_t bytes, size_t quarter) {
    static const uint8_t COPIES[] = {16, 0, 0, 0, 17, 1, 1, 1, 18, 2, 2, 2, 19, 3, 3, 3};
    const uint8x16x2_t both = {{bytes, vqaddq_u8(bytes, vminq_u8(bytes, vdupq_n_u8(1)))}};
    const uint8x16_t places = vaddq_u8(vld1q_u8(COPIES), vdupq_n_u8((uint8_t)(4 * quarter)));
    return vcvtq_n_f32_u32(vreinterpretq_u32_u8(vqtbl2q_u8(both, places)), 32);
}

INLINE float32x4_t times_factor(float32x4_t values, const cp_factor *factor, size_t phase) {
    return vfmaq_f32(vmulq_f32(values, vld1q_f32(factor->low + phase)), values, vld1q_f32(factor->high + phase));
}

/* 16 samples, the first of which is at `phase` among the channels. */
INLINE void scale_vector(size_t size, int is_over_255, int has_second, size_t phase, const uint8_t *levels,
                         const cp_scaling *s, uint8_t *out) {
    const uint8x16_t bytes = vld1q_u8(levels);
    float32x4_t values[4];
    int32x4_t whole[4];
    for (size_t k = 0; k < 4; k++) {
        const size_t at = (phase + k) % 3;
        const float32x4_t level = quarter_as_floats(bytes, k), mean = vld1q_f32(s->mean + at);
        values[k] = is_over_255 ? quarter_over_255(bytes, k) : times_factor(level, &s->first, at);
        if (has_second) values[k] = times_factor(vsubq_f32(values[k], mean), &s->second, at);
        whole[k] = vcvtnq_s32_f32(vfmaq_f32(vnegq_f32(mean), level, vld1q_f32(s->first.high + at)));
    }
    for (size_t k = 0; size == 4 && k < 4; k++) vst1q_u8(out + 16 * k, vreinterpretq_u8_f32(values[k]));
    for (size_t k = 0; size == 2 && k < 4; k += 2)
        vst1q_u8(out + 8 * k, vreinterpretq_u8_f16(vcvt_high_f16_f32(vcvt_f16_f32(values[k]), values[k + 1])));
    if (size == 1)
        vst1q_u8(out,
                 veorq_u8(vcombine_u8(narrow(whole[0], whole[1]), narrow(whole[2], whole[3])), vdupq_n_u8(s->flip)));
}

INLINE void scale_with(size_t size, int is_over_255, int has_second, const uint8_t *restrict levels, size_t count,
                       const cp_scaling *restrict s, uint8_t *restrict out) {
    for (size_t next = 0; next < count; next += CP_SCALED) {
        const size_t i = cp_block_start(next, CP_SCALED, count);
        scale_vector(size, is_over_255, has_second, 0, levels + i, s, out + i * size);
        scale_vector(size, is_over_255, has_second, 1, levels + i + 16, s, out + (i + 16) * size);
        scale_vector(size, is_over_255, has_second, 2, levels + i + 32, s, out + (i + 32) * size);
    }
}

INLINE void scale_to_floats(size_t size, const uint8_t *levels, size_t count, const cp_scaling *s, uint8_t *out) {
    if (!s->is_over_255)
        scale_with(size, 0, 1, levels, count, s, out);
    else if (s->has_second)
        scale_with(size, 1, 1, levels, count, s, out);
    else
        scale_with(size, 1, 0, levels, count, s, out);
}

static void scale(const uint8_t *levels, size_t count, const cp_scaling *s, uint8_t *out) {
    switch (s->element_bytes) {
    case 1: scale_with(1, 0, 0, levels, count, s, out); break;
    case 2: scale_to_floats(2, levels, count, s, out); break;
    default: scale_to_floats(4, levels, count, s, out);
    }
}

/* The float resizes and the warps */

typedef float32x4_t quad;
INLINE quad quad_load(const float *from) { return vld1q_f32(from); }
INLINE void quad_store(float *to, quad a) { vst1q_f32(to, a); }
INLINE quad quad_splat(float value) { return vdupq_n_f32(value); }
INLINE quad quad_add(quad a, quad b) { return vaddq_f32(a, b); }
INLINE quad quad_subtract(quad a, quad b) { return vsubq_f32(a, b); }
INLINE quad quad_multiply(quad a, quad b) { return vmulq_f32(a, b); }
INLINE quad quad_fuse(quad a, quad b, quad c) { return vfmaq_f32(c, a, b); }

#include "float_loops.h"
#include "plain_loops.h"

const cp_loops cp_neon_loops = {EVERY_LOOP, .scale = scale};

#endif
