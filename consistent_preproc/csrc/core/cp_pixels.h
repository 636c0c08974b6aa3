/* The arithmetic of one pixel, which the CPU and the CUDA kernel share. */
#ifndef CP_PIXELS_H
#define CP_PIXELS_H

#include <math.h>
#include <string.h>

#include "cp_passes.h"

#define CP_YUV_BITS 20

/* Of the warps. plan/kernels/warps.py says what each is for. */
#define CP_FRACTIONS 32
#define CP_FINE 1024
#define CP_BLOCK_PIXELS 1024
#define CP_BLOCK_ROWS 16
#define CP_VECTOR_PIXELS 16
#define CP_FAR 33554432

/* How OpenCV's linear kernel sheds the 22 bits of its two 11-bit weights, and stays within 16-bit lanes. */
#define CP_ROW_BITS 4      /* dropped from a row's sum, which then fits int16: 255 * 2^11 >> 4 < 2^15 */
#define CP_PRODUCT_BITS 16 /* dropped from each vertical product, of which the instruction keeps the high half */
#define CP_FINAL_BITS 2    /* rounded away from the sum of the two */

static inline int32_t cp_min(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t cp_max(int32_t a, int32_t b) { return a > b ? a : b; }
static inline int32_t cp_clamp(int32_t value, int32_t low, int32_t high) { return cp_min(cp_max(value, low), high); }

/* value >> bits as a byte. A negative value is never shifted, which C leaves to the compiler. */
static inline uint8_t cp_to_byte(int32_t value, int bits) { return (uint8_t)cp_min(cp_max(value, 0) >> bits, 255); }

/* value / 2^bits as a byte, rounded half up. A sum of bytes times weights of 22 bits leaves room for the half:
 * the weights' magnitudes add up to less than two, so it stays below 2^31. */
static inline uint8_t cp_round_to_byte(int32_t value, int bits) { return cp_to_byte(value + (1 << bits) / 2, bits); }

typedef struct {
    int32_t black, luma, red_v, green_u, green_v, blue_u;
} cp_yuv_rule;

static inline void cp_yuv_to_rgb(int32_t y, int32_t u, int32_t v, const cp_yuv_rule *rule, uint8_t *rgb) {
    const int32_t luma = cp_max(y - rule->black, 0) * rule->luma + (1 << (CP_YUV_BITS - 1));
    rgb[0] = cp_to_byte(luma + rule->red_v * (v - 128), CP_YUV_BITS);
    rgb[1] = cp_to_byte(luma + rule->green_u * (u - 128) + rule->green_v * (v - 128), CP_YUV_BITS);
    rgb[2] = cp_to_byte(luma + rule->blue_u * (u - 128), CP_YUV_BITS);
}

static inline uint8_t cp_through_window(int32_t sample, int32_t low, int32_t high) {
    return (uint8_t)(((cp_clamp(sample, low, high) - low) * 255 + (high - low) / 2) / (high - low));
}

static inline uint8_t cp_gray_of(cp_formula formula, int32_t red, int32_t green, int32_t blue) {
    switch (formula) {
    case CP_FORMULA_PILLOW: return (uint8_t)((19595 * red + 38470 * green + 7471 * blue + 32768) >> 16);
    case CP_FORMULA_OPENCV: return (uint8_t)((9798 * red + 19235 * green + 3735 * blue + 16384) >> 15);
    case CP_FORMULA_TORCHVISION_TENSOR:
        return (uint8_t)(0.2989f * (float)red + 0.587f * (float)green + 0.114f * (float)blue);
    case CP_FORMULA_TORCHVISION_V2_TENSOR: {
        /* v2 uses fused multiply-adds, whose products are exact, as these are in double. */
        const float red_and_green = (float)(0.2989f * (float)red + (double)0.587f * green);
        return (uint8_t)(float)(red_and_green + (double)0.114f * blue);
    }
    case CP_FORMULA_NONE:
    case CP_FORMULA_COUNT: break; /* cp_check_spec refuses these */
    }
    return 0;
}

/* How many taps a sum has taken when it begins to fuse. */
static inline int32_t cp_first_fused(cp_fusing fusing, int32_t count) {
    switch (fusing) {
    case CP_FUSE_ALL: return 1;
    case CP_FUSE_LAST: return 1 + (count - 1) / CP_VECTOR_TAPS * CP_VECTOR_TAPS;
    case CP_FUSE_NONE: break;
    }
    return count;
}

static inline int32_t cp_tap_in_turn(int second_first, int32_t turn) { return second_first && turn < 2 ? 1 - turn : turn; }

/* Rounded half to even. */
static inline uint16_t cp_as_float16(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000, magnitude = bits & 0x7FFFFFFF;
    if (fabsf(value) >= 65520) return (uint16_t)(sign | 0x7C00);
    const int is_subnormal = fabsf(value) < 1.0f / (1 << 14);
    if (is_subnormal) return (uint16_t)(sign | (uint32_t)rintf(fabsf(value) * (1 << 24)));
    const uint32_t rebiased = magnitude - ((127u - 15) << 23), is_odd = rebiased >> 13 & 1; /* of 23 bits, 10 stay */
    return (uint16_t)(sign | (rebiased + 0xFFF + is_odd) >> 13);
}

static inline uint8_t cp_quantized(const cp_floats *floats, float value, float lowest) {
    const float steps = rintf(value / floats->scale) + (float)floats->zero_point;
    return (uint8_t)(int32_t)fminf(fmaxf(steps, lowest), lowest + 255);
}

/* The place on an axis of the image whose pixel a border shows at `place`. */
static inline int32_t cp_shown_at(cp_border border, const cp_axis *axis, int32_t place) {
    const int32_t index = place - axis->before, length = axis->kept;
    int32_t period = 2 * length, last = 2 * length - 1;
    switch (border) {
    case CP_BORDER_REPLICATE: return axis->before + cp_clamp(index, 0, length - 1);
    case CP_BORDER_REFLECT: period = cp_max(2 * length - 2, 1), last = 2 * length - 2; break;
    case CP_BORDER_SYMMETRIC:
    case CP_BORDER_NONE:
    case CP_BORDER_COUNT: break;
    }
    const int32_t within = (index % period + period) % period;
    return axis->before + cp_min(within, last - within);
}

#endif
