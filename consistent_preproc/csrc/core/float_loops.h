/* The loops of the float resizes, for each instruction set. The file that includes this one defines LOOP and INLINE,
 * and `quad`: four floats, with load, store, splat, add, subtract, multiply and fuse. Plain loops are left to the
 * compiler.
 */
#include <math.h>

/* With `count` a constant at the call, the loops over the taps are unrolled. 0 stands for each output's own. */
INLINE void sum_across(const float *row, const cp_taps *given, int32_t count, cp_fusing fusing, int second_first,
                       float *out) {
    const cp_taps taps = *given;
    for (int32_t x = 0; x < taps.outputs; x++) {
        const float *pixels = row + 4 * taps.first[x], *weights = taps.real + (size_t)x * (size_t)taps.width;
        const int32_t end = count ? count : taps.count[x], fused = cp_first_fused(fusing, end);
        int32_t turn = 0, k = cp_tap_in_turn(second_first, turn++);
        quad total = quad_multiply(quad_load(pixels + 4 * k), quad_splat(weights[k]));
        for (; turn < fused; turn++) {
            k = cp_tap_in_turn(second_first, turn);
            total = quad_add(total, quad_multiply(quad_load(pixels + 4 * k), quad_splat(weights[k])));
        }
        for (; turn < end; turn++) {
            k = cp_tap_in_turn(second_first, turn);
            total = quad_fuse(quad_load(pixels + 4 * k), quad_splat(weights[k]), total);
        }
        quad_store(out + 4 * x, total);
    }
}

LOOP void floats_across(const float *row, const cp_taps *taps, cp_arithmetic arithmetic, float *out) {
    if (arithmetic == CP_INTERPOLATE) {
        for (int32_t x = 0; x < taps->outputs; x++) {
            const quad left = quad_load(row + 4 * taps->first[x]), right = quad_load(row + 4 * taps->first[x] + 4);
            const quad step = quad_multiply(quad_subtract(right, left), quad_splat(taps->real[2 * x + 1]));
            quad_store(out + 4 * x, quad_add(left, step));
        }
    } else if (!taps->second_first) {
        sum_across(row, taps, 0, taps->fusing, 0, out);
    } else if (taps->fusing == CP_FUSE_ALL && taps->width == 2) {
        sum_across(row, taps, 2, CP_FUSE_ALL, 1, out);
    } else if (taps->fusing == CP_FUSE_ALL && taps->width == 4) {
        sum_across(row, taps, 4, CP_FUSE_ALL, 1, out);
    } else {
        sum_across(row, taps, 0, taps->fusing, 1, out);
    }
}

LOOP void floats_down(const float *const *rows, size_t count, const cp_taps *taps, int32_t y, cp_arithmetic arithmetic,
                      float *restrict out) {
    const float *weights = taps->real + (size_t)y * (size_t)taps->width;
    if (arithmetic == CP_INTERPOLATE) {
        const float *upper = rows[0], *lower = rows[1], share = weights[1];
        for (size_t i = 0; i < count; i++) out[i] = upper[i] + (lower[i] - upper[i]) * share;
        return;
    }
    const int32_t fused = cp_first_fused(taps->fusing, taps->count[y]);
    for (int32_t turn = 0; turn < taps->count[y]; turn++) {
        const int32_t k = cp_tap_in_turn(taps->second_first, turn);
        const float *row = rows[k], weight = weights[k];
        if (turn == 0)
            for (size_t i = 0; i < count; i++) out[i] = row[i] * weight;
        else if (turn < fused)
            for (size_t i = 0; i < count; i++) out[i] += row[i] * weight;
        else
            for (size_t i = 0; i < count; i++) out[i] = fmaf(row[i], weight, out[i]);
    }
}

INLINE quad add_product(int is_fused, const float *pixel, float weight, quad total) {
    const quad values = quad_load(pixel), weights = quad_splat(weight);
    return is_fused ? quad_fuse(values, weights, total) : quad_add(total, quad_multiply(values, weights));
}

LOOP void four_corners(const float *upper, const float *lower, const float *weights, const cp_taps *given, float *out) {
    const cp_taps across = *given;
    const int is_fused = across.fusing == CP_FUSE_ALL;
    const float above = weights[0], below = weights[1];
    for (int32_t x = 0; x < across.outputs; x++) {
        const int32_t at = 4 * across.first[x];
        const float left = across.real[2 * x], right = across.real[2 * x + 1];
        quad total = quad_multiply(quad_load(upper + at + 4), quad_splat(above * right));
        total = add_product(is_fused, upper + at, above * left, total);
        total = add_product(is_fused, lower + at, below * left, total);
        quad_store(out + 4 * x, add_product(is_fused, lower + at + 4, below * right, total));
    }
}

LOOP void operate(const cp_operation *operation, size_t pixels, float *row) {
    const float by[4] = {operation->by[0], operation->by[1], operation->by[2], 1};
    switch ((cp_operator)operation->name) {
    case CP_OPERATOR_MULTIPLY:
        for (size_t i = 0; i < 4 * pixels; i += 4)
            for (size_t c = 0; c < 4; c++) row[i + c] *= by[c];
        break;
    case CP_OPERATOR_DIVIDE:
        for (size_t i = 0; i < 4 * pixels; i += 4)
            for (size_t c = 0; c < 4; c++) row[i + c] /= by[c];
        break;
    case CP_OPERATOR_SUBTRACT:
        for (size_t i = 0; i < 4 * pixels; i += 4)
            for (size_t c = 0; c < 4; c++) row[i + c] -= by[c];
        break;
    case CP_OPERATOR_COUNT: break; /* cp_check_spec refuses it */
    }
}

#include "warp_loops.h"

static const cp_float_loops float_loops = {floats_across, floats_down, four_corners, operate, locate, place, mix};
