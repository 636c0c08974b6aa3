/* The float kernels' taps. Mirrors plan/kernels/torch_floats.py and tensorflow.py, which say why. */
#include <math.h>

#include "cp_internal.h"

#define SMALL_RESULT 128

typedef struct {
    int is_fused, is_old, has_one_thread;
} build;

static build build_of(const cp_pass *pass) {
    switch ((cp_revision)pass->kernel.revision) {
    case CP_REVISION_ONE_THREAD: return (build){1, 0, 1};
    case CP_REVISION_GENERIC: return (build){0, 0, 0};
    case CP_REVISION_GENERIC_ONE_THREAD: return (build){0, 0, 1};
    case CP_REVISION_2_5: return (build){1, 1, 0};
    case CP_REVISION_NONE:
    case CP_REVISION_12_2:
    case CP_REVISION_13:
    case CP_REVISION_4_8:
    case CP_REVISION_5:
    case CP_REVISION_COUNT: break;
    }
    return (build){1, 0, 0};
}

static float multiply_add(int is_fused, float a, float b, float c) { return is_fused ? fmaf(a, b, c) : a * b + c; }

static float scale_of(const cp_axis *axis) { return (float)axis->source / (float)axis->target; }

static float center_of(const cp_axis *axis, int32_t i) { return (float)(axis->first + i) + 0.5f; }

static int32_t pixel_and_fraction(float position, const cp_axis *axis, float *t) {
    const float pixel = fminf(floorf(position), (float)(axis->source - 1));
    *t = fminf(fmaxf(position - pixel, 0), 1);
    return (int32_t)pixel;
}

static int reserve(cp_taps *taps, const cp_axis *axis, int32_t width, cp_fusing fusing, int second_first,
                   cp_arena *arena) {
    const int has_memory = cp_reserve_taps(taps, axis, width, CP_REAL_WEIGHTS, 0, arena);
    taps->fusing = fusing;
    taps->second_first = second_first;
    return has_memory;
}

cp_arithmetic cp_plan_float_bilinear(const cp_pass *pass, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    const build b = build_of(pass);
    const int has_four_corners = b.has_one_thread || pass->axis[0].target + pass->axis[1].target <= SMALL_RESULT;
    const int fuses_position = b.is_fused && (has_four_corners || !b.is_old);
    const int has_memory = reserve(taps, axis, 2, b.is_fused ? CP_FUSE_ALL : CP_FUSE_NONE, 1, arena);
    for (int32_t i = 0; has_memory && i < axis->kept; i++) {
        const float position = multiply_add(fuses_position, scale_of(axis), center_of(axis, i), -0.5f);
        taps->first[i] = pixel_and_fraction(fmaxf(position, 0), axis, &taps->real[2 * i + 1]);
        taps->real[2 * i] = 1 - taps->real[2 * i + 1];
    }
    return has_four_corners ? CP_FOUR_CORNERS : CP_EACH_AXIS;
}

static float near_weight(int is_fused, float v) { return multiply_add(is_fused, 1.25f, v, -2.25f) * v * v + 1; }

static float far_weight(int is_fused, float v) {
    return multiply_add(is_fused, multiply_add(is_fused, -0.75f, v, 3.75f), v, -6) * v + 3;
}

cp_arithmetic cp_plan_float_bicubic(const cp_pass *pass, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    const build b = build_of(pass);
    const int fuses_weights = b.is_fused && !b.is_old;
    const int has_memory = reserve(taps, axis, 4, b.is_fused ? CP_FUSE_ALL : CP_FUSE_NONE, 1, arena);
    for (int32_t i = 0; has_memory && i < axis->kept; i++) {
        float t, *weights = taps->real + 4 * i;
        const float position = multiply_add(b.is_fused, scale_of(axis), center_of(axis, i), -0.5f);
        taps->first[i] = pixel_and_fraction(position, axis, &t) - 1;
        weights[0] = far_weight(fuses_weights, t + 1);
        weights[1] = near_weight(fuses_weights, t);
        weights[2] = near_weight(fuses_weights, 1 - t);
        weights[3] = far_weight(fuses_weights, (1 - t) + 1);
    }
    return CP_EACH_AXIS;
}

static float antialiasing_shape(int radius, int is_fused, float a) {
    if (radius == 1) return a < 1 ? 1 - a : 0;
    if (a < 1) return multiply_add(is_fused, multiply_add(is_fused, 1.5f, a, -2.5f) * a, a, 1);
    if (a >= 2) return 0;
    return multiply_add(is_fused, multiply_add(is_fused, multiply_add(is_fused, -0.5f, a, 2.5f), a, -4), a, 2);
}

cp_arithmetic cp_plan_float_antialiased(int radius, const cp_pass *pass, const cp_axis *axis, cp_taps *taps,
                                        cp_arena *arena) {
    const build b = build_of(pass);
    const float scale = scale_of(axis), stretch = fmaxf(scale, 1), reach = (float)radius * stretch;
    const int is_unchanged = axis->source == axis->target;
    const int32_t most = is_unchanged ? 1 : cp_min(2 * (int32_t)ceilf(reach) + 1, axis->source);
    const int has_memory = reserve(taps, axis, most,
                                   !b.is_fused ? CP_FUSE_NONE
                                   : b.is_old  ? CP_FUSE_ALL
                                               : CP_FUSE_LAST,
                                   0, arena);
    for (int32_t i = 0; has_memory && i < axis->kept; i++) {
        float total = 0, *weights = taps->real + (size_t)i * (size_t)most;
        if (is_unchanged) {
            taps->first[i] = axis->first + i;
            weights[0] = 1;
            continue;
        }
        const float center = scale * center_of(axis, i);
        const int32_t first = cp_clamp((int32_t)((center - reach) + 0.5), 0, axis->source - 1);
        taps->first[i] = first;
        taps->count[i] = cp_clamp(cp_min((int32_t)((center + reach) + 0.5), axis->source) - first, 1, most);
        for (int32_t k = 0; k < taps->count[i]; k++) {
            const float distance = (float)((((float)(first + k) - center) + 0.5) * (1 / stretch));
            total += weights[k] = antialiasing_shape(radius, b.is_fused, fabsf(distance));
        }
        for (int32_t k = 0; k < taps->count[i] && total != 0; k++) weights[k] /= total;
    }
    return CP_EACH_AXIS;
}

cp_arithmetic cp_plan_tensorflow_bilinear(const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    const int has_memory = reserve(taps, axis, 2, CP_FUSE_NONE, 0, arena);
    for (int32_t i = 0; has_memory && i < axis->kept; i++) {
        const float position = center_of(axis, i) * scale_of(axis) - 0.5f;
        taps->first[i] = cp_min((int32_t)floorf(position), axis->source - 1);
        taps->real[2 * i + 1] = position - floorf(position);
    }
    return CP_INTERPOLATE;
}
