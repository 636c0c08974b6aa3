/* The loops of a warp, for each instruction set, as plain loops that the compiler vectorises. float_loops.h includes
 * this. It mirrors plan/kernels/warps.py, which says why.
 */
#include <string.h>

/* Compilers won't vectorise floor, rint, fmin or fmax, nor arithmetic that follows a choice between floats. */

/* Within CP_FAR. Not a number becomes the lowest. */
INLINE double held(double position, double unit) {
    position = position > -CP_FAR * unit ? position : -CP_FAR * unit;
    return position < CP_FAR * unit ? position : CP_FAR * unit;
}

/* The same by the bits, which as integers have the same order. */
INLINE float held_float(float position) {
    const float bound = CP_FAR;
    int32_t bits, most;
    memcpy(&bits, &position, sizeof bits);
    memcpy(&most, &bound, sizeof most);
    const int32_t size = bits & INT32_MAX, is_nan = size > 0x7F800000;
    bits = cp_min(size, most) | ((bits | -is_nan) & INT32_MIN);
    memcpy(&position, &bits, sizeof bits);
    return position;
}

/* Half to even, for magnitudes below 2^51 and 2^22: the sum has no room for a fraction. */
INLINE double rounded(double value) { return (value + 0x1.8p52) - 0x1.8p52; }
INLINE float rounded_float(float value) { return (value + 0x1.8p23f) - 0x1.8p23f; }

/* OpenCV 4's x or y of each output, in units of 1 / steps of a pixel. */
INLINE void affine_in_fixed_point(const cp_pass *pass, int axis, int32_t y, double steps, int32_t *restrict out) {
    const double *row = pass->warp.inverse.rows[axis], a = row[0] * CP_FINE, unit = steps / CP_FINE;
    const int32_t first = pass->axis[1].first, count = pass->axis[1].kept;
    /* The added half of a unit of CP_FINE turns half to even into half up. */
    const double of_row = rounded(held((row[1] * y + row[2]) * CP_FINE, CP_FINE)) + 0.5;
    if (fabs(a) * (first + count) + fabs(of_row) < (double)CP_FAR * CP_FINE / 2) /* nothing needs holding */
        for (int32_t i = 0; i < count; i++) out[i] = (int32_t)rounded((rounded(a * (first + i)) + of_row) * unit);
    else
        for (int32_t i = 0; i < count; i++)
            out[i] = (int32_t)rounded(held((rounded(held(row[0] * (first + i) * CP_FINE, CP_FINE)) + of_row) * unit, steps));
}

/* Part of one row: x, y and z at its start, and what each step to the right adds to them. */
typedef struct {
    double start[3], step[3];
} run;

/* Whether no position needs holding, and no quotient overflows. Each part is linear, so its ends bound it. */
INLINE int is_near(run r, double length) {
    const double z = r.start[2], last_z = z + r.step[2] * length;
    const double farthest = fabs(r.start[0]) + fabs(r.start[1]) + (fabs(r.step[0]) + fabs(r.step[1])) * length;
    return z * last_z > 0 && farthest < CP_FAR / 2 * fabs(z) && farthest < CP_FAR / 2 * fabs(last_z) && fabs(z) > 0x1p-500 &&
           fabs(last_z) > 0x1p-500;
}

INLINE void project(int needs_holding, run r, int32_t from, int32_t to, double steps, int32_t *restrict x,
                    int32_t *restrict y) {
    for (int32_t i = from; i < to; i++) {
        const double z = r.start[2] + r.step[2] * i, factor = needs_holding && z == 0 ? 0 : steps / z;
        const double across = (r.start[0] + r.step[0] * i) * factor, down = (r.start[1] + r.step[1] * i) * factor;
        x[i - from] = (int32_t)rounded(needs_holding ? held(across, steps) : across);
        y[i - from] = (int32_t)rounded(needs_holding ? held(down, steps) : down);
    }
}

INLINE void in_fixed_point(const cp_pass *pass, int32_t y, double steps, const cp_samples *samples) {
    const cp_matrix *inverse = &pass->warp.inverse;
    if (!inverse->is_perspective) {
        affine_in_fixed_point(pass, 0, y, steps, samples->x);
        affine_in_fixed_point(pass, 1, y, steps, samples->y);
        return;
    }
    const int32_t first = pass->axis[1].first, end = first + pass->axis[1].kept;
    const int32_t block = cp_min(CP_BLOCK_PIXELS / cp_min(CP_BLOCK_ROWS, pass->axis[0].target), pass->axis[1].target);
    for (int32_t start = first / block * block; start < end; start += block) {
        run r;
        for (int k = 0; k < 3; k++) {
            r.start[k] = inverse->rows[k][0] * start + inverse->rows[k][1] * y + inverse->rows[k][2];
            r.step[k] = inverse->rows[k][0];
        }
        const int32_t from = cp_max(first - start, 0), to = cp_min(block, end - start), done = start + from - first;
        if (is_near(r, block))
            project(0, r, from, to, steps, samples->x + done, samples->y + done);
        else
            project(1, r, from, to, steps, samples->x + done, samples->y + done);
    }
}

INLINE void split_fixed_point(int32_t *restrict positions, size_t count, float *restrict fractions) {
    for (size_t i = 0; i < count; i++) {
        const int32_t fraction = (int32_t)((uint32_t)positions[i] % CP_FRACTIONS);
        fractions[i] = (float)fraction * (1.0f / CP_FRACTIONS);
        positions[i] = (positions[i] - fraction) / CP_FRACTIONS;
    }
}

/* OpenCV 5's x, y or z of each output. */
INLINE void in_float32(const cp_pass *pass, int axis, int32_t y, float *restrict out) {
    const double *row = pass->warp.inverse.rows[axis];
    const float a = (float)row[0], of_row = (float)y * (float)row[1], c = (float)row[2];
    const int32_t first = pass->axis[1].first, count = pass->axis[1].kept;
    const int32_t in_vectors = cp_clamp(pass->axis[1].target / CP_VECTOR_PIXELS * CP_VECTOR_PIXELS - first, 0, count);
    for (int32_t i = 0; i < in_vectors; i++) out[i] = fmaf(a, (float)(first + i), of_row + c);
    for (int32_t i = in_vectors; i < count; i++) out[i] = fmaf(a, (float)(first + i), of_row) + c;
}

INLINE void split_float32(float *restrict positions, size_t count, int32_t *restrict pixels) {
    for (size_t i = 0; i < count; i++) {
        const float position = held_float(positions[i]);
        const int32_t toward_zero = (int32_t)position, pixel = toward_zero - ((float)toward_zero > position);
        pixels[i] = pixel;
        positions[i] = position - (float)pixel;
    }
}

INLINE void round_float32(const float *restrict positions, size_t count, int32_t *restrict pixels) {
    /* Within 2^22, the sum of rounded_float has these bits, plus the whole number. Beyond, it has another exponent. */
    const uint32_t zero = 0x4B400000, exponent = 0xFF800000;
    uint32_t changed = 0;
    for (size_t i = 0; i < count; i++) {
        const float sum = positions[i] + 0x1.8p23f;
        uint32_t bits;
        memcpy(&bits, &sum, sizeof bits);
        changed |= bits ^ zero;
        pixels[i] = (int32_t)(bits - zero);
    }
    for (size_t i = 0; changed & exponent && i < count; i++) pixels[i] = (int32_t)rounded(held_float(positions[i]));
}

LOOP void locate(const cp_pass *pass, int32_t y, const cp_samples *samples) {
    const size_t count = (size_t)pass->axis[1].kept;
    const cp_warp_kernel kernel = (cp_warp_kernel)pass->warp.kernel;
    int32_t *const pixels[2] = {samples->x, samples->y};
    float *const fractions[2] = {samples->across, samples->down};
    switch (kernel) {
    case CP_WARP_OPENCV_LINEAR_4:
        in_fixed_point(pass, y, CP_FRACTIONS, samples);
        for (int axis = 0; axis < 2; axis++) split_fixed_point(pixels[axis], count, fractions[axis]);
        break;
    case CP_WARP_OPENCV_NEAREST_4: in_fixed_point(pass, y, 1, samples); break;
    case CP_WARP_OPENCV_LINEAR_5:
    case CP_WARP_OPENCV_NEAREST_5:
        for (int axis = 0; axis < 2; axis++) {
            float *restrict positions = fractions[axis], *restrict z = samples->depth;
            in_float32(pass, axis, y, positions);
            if (pass->warp.inverse.is_perspective) {
                if (axis == 0) in_float32(pass, 2, y, z);
                for (size_t i = 0; i < count; i++) positions[i] /= z[i];
            }
            if (kernel == CP_WARP_OPENCV_LINEAR_5)
                split_float32(positions, count, pixels[axis]);
            else
                round_float32(positions, count, pixels[axis]);
        }
        break;
    case CP_WARP_NONE:
    case CP_WARP_COUNT: break; /* cp_check_spec refuses these */
    }
}

LOOP int place(const cp_samples *samples, size_t count, const cp_area *given) {
    const cp_area area = *given;
    const int32_t *restrict x = samples->x, *restrict y = samples->y;
    int32_t *restrict offsets = samples->offsets, any = 0;
    for (size_t i = 0; i < count; i++) {
        const uint32_t is_inside = ((uint32_t)y[i] < area.rows) & ((uint32_t)x[i] < area.columns);
        offsets[i] = (int32_t)(((uint32_t)y[i] * area.stride + (uint32_t)x[i] * area.bytes) | (is_inside - 1));
        any |= offsets[i];
    }
    return any >= 0;
}

INLINE float mixed(int is_exact, float start, float end, float share) {
    return is_exact ? start + (end - start) * share : fmaf(end - start, share, start);
}

INLINE uint32_t mixed_channel(int is_exact, const cp_samples *samples, size_t i, int shift) {
    float corners[4];
    for (int k = 0; k < 4; k++) corners[k] = (float)(int32_t)(samples->corners[k][i] >> shift & 255);
    const float upper = mixed(is_exact, corners[0], corners[1], samples->across[i]);
    const float lower = mixed(is_exact, corners[2], corners[3], samples->across[i]);
    const float value = mixed(is_exact, upper, lower, samples->down[i]);
    return (uint32_t)(int32_t)(is_exact ? value + 0.5f : rounded_float(value)) << shift;
}

INLINE void mix_as(int is_exact, const cp_samples *given, size_t count, uint32_t *restrict out) {
    const cp_samples samples = *given;
    const uint32_t shifts = 0x18100800; /* how many bits up each byte in memory is, in either byte order */
    const uint8_t *shift = (const uint8_t *)&shifts;
    for (size_t i = 0; i < count; i++)
        out[i] = mixed_channel(is_exact, &samples, i, shift[0]) | mixed_channel(is_exact, &samples, i, shift[1]) |
                 mixed_channel(is_exact, &samples, i, shift[2]);
}

LOOP void mix(const cp_samples *samples, size_t count, int is_exact, uint32_t *out) {
    if (is_exact)
        mix_as(1, samples, count, out);
    else
        mix_as(0, samples, count, out);
}
