/* Tap tables. Mirrors plan/kernels/, down to the order and precision of each floating-point operation. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "cp_internal.h"

#if FLT_EVAL_METHOD == 1 || FLT_EVAL_METHOD == 2
#error "this target keeps extra precision between operations, which changes the bytes; on 32-bit x86 use -mfpmath=sse"
#endif

#define PI 3.14159265358979323846
#define PILLOW_BITS 22
#define OPENCV_BITS 11

int cp_reserve_taps(cp_taps *taps, const cp_axis *axis, int32_t width, cp_storage kind, int bits, cp_arena *arena) {
    const uint64_t bytes = (uint64_t)axis->kept * (uint64_t)width * (kind == CP_ONE_LIMB ? 2 : kind ? 4 : 0);
    *taps = (cp_taps){.outputs = axis->kept, .width = width, .bits = bits};
    taps->first = cp_take(arena, (uint64_t)axis->kept * sizeof(int32_t));
    taps->count = cp_take(arena, (uint64_t)axis->kept * sizeof(int32_t));
    void *weights = cp_take(arena, bytes);
    if (!weights) return 0;
    memset(weights, 0, (size_t)bytes);
    for (int32_t i = 0; i < axis->kept; i++) taps->count[i] = width;
    if (kind == CP_REAL_WEIGHTS) taps->real = weights;
    if (kind == CP_ONE_LIMB || kind == CP_TWO_LIMBS) taps->low = weights;
    if (kind == CP_TWO_LIMBS) taps->high = taps->low + (size_t)axis->kept * (size_t)width;
    return 1;
}

static double opencv_scale(const cp_axis *axis) { return 1 / ((double)axis->target / axis->source); }

/* The nearest kernels */

/* Where in the source output i lies. `stepped` is Pillow's answer, which it reaches by repeated addition. */
typedef double (*position_rule)(const cp_axis *axis, int32_t i, double stepped);

static double as_pillow(const cp_axis *axis, int32_t i, double stepped) {
    (void)axis, (void)i;
    return stepped;
}

static double as_opencv(const cp_axis *axis, int32_t i, double stepped) {
    (void)stepped;
    return i * opencv_scale(axis);
}

static double in_fixed_point(const cp_axis *axis, int32_t i, double stepped) {
    const int64_t step = ((int64_t)65536 * axis->source + axis->target / 2) / axis->target;
    (void)stepped;
    return (double)((step * i + step / 2 - axis->source % 2) / 65536);
}

static double as_torch(const cp_axis *axis, int32_t i, double stepped) {
    (void)stepped;
    return (float)i * ((float)axis->source / (float)axis->target);
}

static double as_torch_exact(const cp_axis *axis, int32_t i, double stepped) {
    (void)stepped;
    return ((float)i + 0.5f) * ((float)axis->source / (float)axis->target);
}

static cp_arithmetic plan_picks(position_rule position, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (!cp_reserve_taps(taps, axis, 1, CP_NO_WEIGHTS, 0, arena)) return CP_PICK;
    const double scale = (double)axis->source / axis->target;
    double stepped = 0.5 * scale;
    for (int32_t i = 0; i < axis->first; i++) stepped += scale;
    for (int32_t i = 0; i < axis->kept; i++, stepped += scale)
        taps->first[i] = cp_min((int32_t)position(axis, axis->first + i, stepped), axis->source - 1);
    return CP_PICK;
}

/* Pillow's and torch's filters */

static double sinc(double t) { return t == 0 ? 1 : sin(t * PI) / (t * PI); }

typedef enum { BOX, BILINEAR, HAMMING, BICUBIC, LANCZOS } window;
typedef enum { AS_PILLOW, AS_TORCH } precision;

static double radius_of(window filter) {
    switch (filter) {
    case BOX: return 0.5;
    case BILINEAR:
    case HAMMING: return 1;
    case BICUBIC: return 2;
    case LANCZOS: return 3;
    }
    return 0;
}

static double shape(window filter, double t) {
    const double a = fabs(t);
    switch (filter) {
    case BOX: return t > -0.5 && t <= 0.5;
    case BILINEAR: return a < 1 ? 1 - a : 0;
    case HAMMING: return a == 0 ? 1 : a < 1 ? sinc(a) * (0.54f + 0.46f * cos(a * PI)) : 0;
    case BICUBIC: return a < 1 ? (1.5 * a - 2.5) * a * a + 1 : a < 2 ? (((a - 5) * a + 8) * a - 4) * -0.5 : 0;
    case LANCZOS: return t >= -3 && t < 3 ? sinc(t) * sinc(t / 3) : 0;
    }
    return 0;
}

/* The weights of output `i`, which sum to one. Returns how many there are. */
static int32_t real_weights(window filter, const cp_axis *axis, int32_t i, int32_t *first, double *weights) {
    const double scale = (double)axis->source / axis->target, stretch = scale > 1 ? scale : 1;
    const double radius = radius_of(filter) * stretch, center = (i + 0.5) * scale, inverse = 1 / stretch;
    *first = cp_max((int32_t)(center - radius + 0.5), 0);
    const int32_t count = cp_min((int32_t)(center + radius + 0.5), axis->source) - *first;
    double total = 0;
    for (int32_t k = 0; k < count; k++) total += weights[k] = shape(filter, (*first + k - center + 0.5) * inverse);
    for (int32_t k = 0; k < count && total != 0; k++) weights[k] /= total;
    return count;
}

static int bits_for(double largest) {
    int bits = PILLOW_BITS;
    while (bits > 1 && floor(ldexp(largest, bits) + 0.5) >= 32768) bits--;
    return bits;
}

/* The most bits at which every weight fits int16, those of cropped outputs included. */
static int torch_bits(window filter, const cp_axis *axis, double *weights) {
    double largest = 0;
    for (int32_t i = 0, first; i < axis->target; i++)
        for (int32_t k = real_weights(filter, axis, i, &first, weights); k--;)
            if (weights[k] > largest) largest = weights[k];
    return bits_for(largest);
}

static void plan_unchanged(const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (!cp_reserve_taps(taps, axis, 2, CP_ONE_LIMB, 0, arena)) return;
    for (int32_t i = 0; i < axis->kept; i++) {
        taps->first[i] = axis->first + i;
        taps->count[i] = taps->low[2 * i] = 1;
    }
}

static int32_t in_bits(double weight, int bits) { return (int32_t)(weight * (1 << bits) + (weight < 0 ? -0.5 : 0.5)); }

static void plan_windowed(window filter, precision library, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (axis->source == axis->target) {
        plan_unchanged(axis, taps, arena);
        return;
    }
    const int is_torch = library == AS_TORCH;
    const double scale = (double)axis->source / axis->target;
    const int32_t most = cp_min((int32_t)(2 * radius_of(filter) * (scale > 1 ? scale : 1)) + 2, axis->source);
    double *weights = cp_take(arena, (uint64_t)most * sizeof(double));
    /* An even width, because the SIMD loops take weights in pairs. */
    if (!cp_reserve_taps(taps, axis, most + most % 2, is_torch ? CP_ONE_LIMB : CP_TWO_LIMBS, PILLOW_BITS, arena))
        return;
    if (is_torch) taps->bits = torch_bits(filter, axis, weights);
    for (int32_t i = 0; i < axis->kept; i++) {
        taps->count[i] = real_weights(filter, axis, axis->first + i, &taps->first[i], weights);
        for (int32_t k = 0; k < taps->count[i]; k++) {
            const int32_t weight = in_bits(weights[k], taps->bits);
            const size_t at = (size_t)i * (size_t)taps->width + (size_t)k;
            taps->low[at] = (int16_t)(is_torch ? weight : weight % (1 << CP_LIMB_BITS));
            if (!is_torch) taps->high[at] = (int16_t)(weight / (1 << CP_LIMB_BITS));
        }
    }
}

static double plain_shape(int radius, double a) {
    if (radius == 1) return a < 1 ? 1 - a : 0;
    return a < 1 ? (1.25 * a - 2.25) * a * a + 1 : a < 2 ? ((-0.75 * a + 3.75) * a - 6) * a + 3 : 0;
}

/* Output i's weights without antialiasing, from `*first` on. Returns how many there are, and keeps track of the
 * largest. */
static int32_t plain_weights(int radius, const cp_axis *axis, int32_t i, int32_t *first, double weights[4],
                             double *largest) {
    double position = (double)axis->source / axis->target * (i + 0.5) - 0.5;
    if (radius == 1) position = fmax(position, 0);
    const int32_t pixel = cp_min((int32_t)floor(position), axis->source - 1);
    const double fraction = fmin(fmax(position - pixel, 0), 1);
    *first = cp_max(pixel - radius + 1, 0);
    memset(weights, 0, 4 * sizeof(double));
    for (int offset = 1 - radius; offset <= radius; offset++) {
        double *weight = &weights[cp_clamp(pixel + offset, 0, axis->source - 1) - *first];
        *weight += plain_shape(radius, fabs(offset - fraction));
        *largest = fmax(*largest, *weight);
    }
    return cp_min(pixel + radius + 1, axis->source) - *first;
}

static void plan_not_antialiased(int radius, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (axis->source == axis->target) {
        plan_unchanged(axis, taps, arena);
        return;
    }
    if (!cp_reserve_taps(taps, axis, 2 * radius, CP_ONE_LIMB, 0, arena)) return;
    double weights[4], largest = 0;
    for (int32_t i = 0, first; i < axis->target; i++) plain_weights(radius, axis, i, &first, weights, &largest);
    taps->bits = bits_for(largest);
    for (int32_t i = 0; i < axis->kept; i++) {
        taps->count[i] = plain_weights(radius, axis, axis->first + i, &taps->first[i], weights, &largest);
        for (int32_t k = 0; k < taps->count[i]; k++)
            taps->low[i * taps->width + k] = (int16_t)in_bits(weights[k], taps->bits);
    }
}

static int is_vertical_first(const cp_pass *pass) {
    const cp_axis *rows = &pass->axis[0], *columns = &pass->axis[1];
    if (rows->target >= rows->source) return 0;
    switch ((cp_revision)pass->kernel.revision) {
    case CP_REVISION_12_2: return rows->source > 100 * columns->source;
    case CP_REVISION_13: return rows->source - rows->target > 2 * (columns->source - columns->target);
    case CP_REVISION_NONE:
    case CP_REVISION_4_8:
    case CP_REVISION_5:
    case CP_REVISION_ONE_THREAD:
    case CP_REVISION_GENERIC:
    case CP_REVISION_GENERIC_ONE_THREAD:
    case CP_REVISION_2_5:
    case CP_REVISION_COUNT: break;
    }
    return 0;
}

/* OpenCV's kernels */

/* The source pixel at or before output i's centre, and the distance from it. */
static int32_t center_of(double scale, int32_t i, float *t) {
    const float position = (float)((i + 0.5) * scale - 0.5), pixel = floorf(position);
    *t = position - pixel;
    return (int32_t)pixel;
}

static int32_t area_edge_of(const cp_axis *axis, int32_t i, float *t) {
    const double pixel = floor(i * opencv_scale(axis));
    *t = (float)((i + 1) - (pixel + 1) * ((double)axis->target / axis->source));
    *t = *t <= 0 ? 0 : *t - floorf(*t);
    return (int32_t)pixel;
}

static int16_t quantize(float weight) { return (int16_t)rintf(weight * (1 << OPENCV_BITS)); }

static void plan_linear(int is_area, int is_across, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (!cp_reserve_taps(taps, axis, 2, CP_ONE_LIMB, OPENCV_BITS, arena)) return;
    const double scale = opencv_scale(axis);
    for (int32_t i = 0; i < axis->kept; i++) {
        float t;
        int32_t pixel = is_area ? area_edge_of(axis, axis->first + i, &t) : center_of(scale, axis->first + i, &t);
        /* Only columns collapse to one tap at an edge. Rows keep two, each truncated by itself. */
        if (is_across && (pixel < 0 || pixel >= axis->source - 1)) {
            pixel = cp_clamp(pixel, 0, axis->source - 1);
            t = 0;
        }
        taps->first[i] = pixel;
        taps->low[2 * i] = quantize(1 - t);
        taps->low[2 * i + 1] = quantize(t);
    }
}

static void plan_linear_exact(const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (!cp_reserve_taps(taps, axis, 2, CP_ONE_LIMB, 8, arena)) return;
    for (int32_t i = 0; i < axis->kept; i++) {
        const double position = (axis->first + i + 0.5) * opencv_scale(axis) - 0.5;
        taps->first[i] = (int32_t)floor(position);
        taps->low[2 * i + 1] = (int16_t)rint((position - floor(position)) * 256);
        taps->low[2 * i] = (int16_t)(256 - taps->low[2 * i + 1]);
    }
}

static void cubic_weights(float t, float *weights) {
    const float u = t + 1, v = 1 - t;
    weights[0] = ((-0.75f * u + 3.75f) * u - 6) * u + 3;
    weights[1] = (1.25f * t - 2.25f) * t * t + 1;
    weights[2] = (1.25f * v - 2.25f) * v * v + 1;
    weights[3] = 1 - weights[0] - weights[1] - weights[2];
}

static void lanczos4_weights(float t, float *weights) {
    const double z = sqrt(0.5), of_sine[8] = {1, -z, 0, z, -1, z, 0, -z}, of_cosine[8] = {0, -z, 1, -z, 0, z, -1, z};
    const float u = t + 3;
    const double angle = -(double)u * PI * 0.25, sine = sin(angle), cosine = cos(angle);
    float total = 0;
    for (int k = 0; k < 8; k++) {
        const float distance = u - (float)k;
        const double y = -(double)distance * PI * 0.25;
        weights[k] = fabsf(distance) < 1e-6f ? 1e30f : (float)((of_sine[k] * sine + of_cosine[k] * cosine) / (y * y));
        total += weights[k];
    }
    for (int k = 0; k < 8; k++) weights[k] *= 1 / total;
}

static void plan_wide(int32_t width, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    if (!cp_reserve_taps(taps, axis, width, CP_ONE_LIMB, OPENCV_BITS, arena)) return;
    for (int32_t i = 0; i < axis->kept; i++) {
        float t, weights[8];
        taps->first[i] = center_of(opencv_scale(axis), axis->first + i, &t) - (width / 2 - 1);
        (width == 4 ? cubic_weights : lanczos4_weights)(t, weights);
        for (int32_t k = 0; k < width; k++) taps->low[i * width + k] = quantize(weights[k]);
    }
}

static void plan_blocks(int bits, const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    const int32_t side = (int32_t)rint(opencv_scale(axis));
    if (!cp_reserve_taps(taps, axis, side, CP_ONE_LIMB, bits, arena)) return;
    for (int32_t i = 0; i < axis->kept; i++) taps->first[i] = (axis->first + i) * side;
    for (int32_t k = 0; k < axis->kept * side; k++) taps->low[k] = 1;
}

static void plan_coverage(const cp_axis *axis, cp_taps *taps, cp_arena *arena) {
    const double scale = opencv_scale(axis);
    if (!cp_reserve_taps(taps, axis, (int32_t)scale + 3, CP_REAL_WEIGHTS, 0, arena)) return;
    for (int32_t i = 0; i < axis->kept; i++) {
        const double low = (axis->first + i) * scale, high = low + scale, extent = fmin(scale, axis->source - low);
        const int32_t end = cp_min((int32_t)high, axis->source - 1), begin = cp_min((int32_t)ceil(low), end);
        taps->first[i] = begin - (begin - low > 0.001);
        taps->count[i] = end + (high - end > 0.001) - taps->first[i];
        for (int32_t k = 0, pixel = taps->first[i]; k < taps->count[i]; k++, pixel++) {
            const double covered = pixel < begin ? begin - low : pixel < end ? 1 : fmin(fmin(high - end, 1), extent);
            taps->real[(size_t)i * (size_t)taps->width + (size_t)k] = (float)(covered / extent);
        }
    }
}

static cp_arithmetic area_arithmetic(const cp_axis axis[2]) {
    if (axis[0].target > axis[0].source || axis[1].target > axis[1].source) return CP_TRUNCATE_ROWS;
    const double down = opencv_scale(&axis[0]), across = opencv_scale(&axis[1]);
    if (fabs(down - rint(down)) >= DBL_EPSILON || fabs(across - rint(across)) >= DBL_EPSILON) return CP_FLOAT_SUM;
    return rint(down) == 2 && rint(across) == 2 ? CP_ROUND_ONCE : CP_BLOCK_MEAN;
}

static cp_arithmetic plan_area(const cp_pass *pass, int is_across, cp_taps *taps, cp_arena *arena) {
    const cp_axis *axis = &pass->axis[is_across];
    const cp_arithmetic arithmetic = area_arithmetic(pass->axis);
    if (arithmetic == CP_TRUNCATE_ROWS)
        plan_linear(1, is_across, axis, taps, arena);
    else if (arithmetic == CP_FLOAT_SUM)
        plan_coverage(axis, taps, arena);
    else
        plan_blocks(arithmetic == CP_ROUND_ONCE, axis, taps, arena);
    return arithmetic;
}

/* No switch on a kernel has a default, so the compiler names a missing case. */
static cp_arithmetic plan_axis(const cp_pass *pass, int is_across, cp_taps *taps, cp_arena *arena) {
    const cp_axis *axis = &pass->axis[is_across];
    switch ((cp_filter_name)pass->kernel.filter) {
    case CP_FILTER_PILLOW_NEAREST: return plan_picks(as_pillow, axis, taps, arena);
    case CP_FILTER_OPENCV_NEAREST: return plan_picks(as_opencv, axis, taps, arena);
    case CP_FILTER_OPENCV_NEAREST_EXACT:
        return plan_picks(pass->kernel.revision == CP_REVISION_4_8 ? in_fixed_point : as_pillow, axis, taps, arena);
    case CP_FILTER_TORCH_NEAREST: return plan_picks(as_torch, axis, taps, arena);
    case CP_FILTER_TENSORFLOW_NEAREST:
    case CP_FILTER_TORCH_NEAREST_EXACT: return plan_picks(as_torch_exact, axis, taps, arena);
    case CP_FILTER_OPENCV_LINEAR: plan_linear(0, is_across, axis, taps, arena); return CP_TRUNCATE_ROWS;
    case CP_FILTER_OPENCV_LINEAR_EXACT: plan_linear_exact(axis, taps, arena); return CP_ROUND_ONCE;
    case CP_FILTER_OPENCV_CUBIC: plan_wide(4, axis, taps, arena); return CP_ROUND_ONCE;
    case CP_FILTER_OPENCV_LANCZOS4: plan_wide(8, axis, taps, arena); return CP_ROUND_ONCE;
    case CP_FILTER_OPENCV_AREA: return plan_area(pass, is_across, taps, arena);
    case CP_FILTER_PILLOW_BOX: plan_windowed(BOX, AS_PILLOW, axis, taps, arena); break;
    case CP_FILTER_PILLOW_BILINEAR: plan_windowed(BILINEAR, AS_PILLOW, axis, taps, arena); break;
    case CP_FILTER_PILLOW_HAMMING: plan_windowed(HAMMING, AS_PILLOW, axis, taps, arena); break;
    case CP_FILTER_PILLOW_BICUBIC: plan_windowed(BICUBIC, AS_PILLOW, axis, taps, arena); break;
    case CP_FILTER_PILLOW_LANCZOS: plan_windowed(LANCZOS, AS_PILLOW, axis, taps, arena); break;
    case CP_FILTER_TORCH_BILINEAR: plan_windowed(BILINEAR, AS_TORCH, axis, taps, arena); break;
    case CP_FILTER_TORCH_BICUBIC: plan_windowed(BICUBIC, AS_TORCH, axis, taps, arena); break;
    case CP_FILTER_TORCH_LANCZOS: plan_windowed(LANCZOS, AS_TORCH, axis, taps, arena); break;
    case CP_FILTER_TORCH_BILINEAR_NO_ANTIALIAS: plan_not_antialiased(1, axis, taps, arena); break;
    case CP_FILTER_TORCH_BICUBIC_NO_ANTIALIAS: plan_not_antialiased(2, axis, taps, arena); break;
    case CP_FILTER_TORCH_FLOAT_BILINEAR: return cp_plan_float_bilinear(pass, axis, taps, arena);
    case CP_FILTER_TORCH_FLOAT_BICUBIC: return cp_plan_float_bicubic(pass, axis, taps, arena);
    case CP_FILTER_TORCH_FLOAT_BILINEAR_ANTIALIAS: return cp_plan_float_antialiased(1, pass, axis, taps, arena);
    case CP_FILTER_TORCH_FLOAT_BICUBIC_ANTIALIAS: return cp_plan_float_antialiased(2, pass, axis, taps, arena);
    case CP_FILTER_TENSORFLOW_BILINEAR: return cp_plan_tensorflow_bilinear(axis, taps, arena);
    case CP_FILTER_NONE:
    case CP_FILTER_COUNT: break; /* cp_check_spec refuses these */
    }
    return CP_ROUND_EACH_PASS;
}

void cp_plan_filter(const cp_pass *pass, cp_arena *arena, cp_filter *filter) {
    filter->vertical_first = is_vertical_first(pass);
    for (int is_across = 0; is_across < 2; is_across++) {
        cp_taps *taps = is_across ? &filter->across : &filter->down;
        filter->arithmetic = plan_axis(pass, is_across, taps, arena);
        if (!arena->memory) continue;
        const int32_t last = taps->outputs - 1, length = pass->axis[is_across].source;
        taps->start = cp_clamp(taps->first[0], 0, length - 1);
        taps->end = cp_clamp(taps->first[last] + taps->count[last], 1, length);
    }
    filter->block_scale = (float)(1 / ((double)filter->down.width * filter->across.width));
}
