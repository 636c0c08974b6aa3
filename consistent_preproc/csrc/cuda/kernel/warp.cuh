// One pixel of a warp. It mirrors plan/kernels/warps.py, which says why.
#pragma once

// On one axis of the source: the pixel that is picked, or the first of the two that are mixed.
struct position {
    int32_t pixel;
    float fraction;
};

static inline double held(double value, double unit) { return fmin(fmax(value, -CP_FAR * unit), CP_FAR * unit); }

// OpenCV 4's, in units of 1 / steps of a pixel. `axis` is 0 for x.
static inline int32_t in_fixed_point(const cp_pass &pass, int axis, int32_t y, int32_t x, double steps) {
    const double *row = pass.warp.inverse.rows[axis], *last = pass.warp.inverse.rows[2];
    if (!pass.warp.inverse.is_perspective) {
        const double of_column = rint(held(row[0] * x * CP_FINE, CP_FINE));
        const double of_row = rint(held((row[1] * y + row[2]) * CP_FINE, CP_FINE));
        return (int32_t)held(floor((of_column + of_row) * (steps / CP_FINE) + 0.5), steps);
    }
    const int32_t block = cp_min(CP_BLOCK_PIXELS / cp_min(CP_BLOCK_ROWS, pass.axis[0].target), pass.axis[1].target);
    const int32_t within = x % block, start = x - within;
    const double numerator = (row[0] * start + row[1] * y + row[2]) + row[0] * within;
    const double z = (last[0] * start + last[1] * y + last[2]) + last[0] * within;
    return (int32_t)rint(held(numerator * (z == 0 ? 0 : steps / z), steps));
}

// OpenCV 5's.
static inline float in_float32(const cp_pass &pass, int axis, int32_t y, int32_t x) {
    const bool is_in_a_vector = x < pass.axis[1].target / CP_VECTOR_PIXELS * CP_VECTOR_PIXELS;
    const auto times_row = [&](int index) {
        const double *row = pass.warp.inverse.rows[index];
        const float a = (float)row[0], of_row = (float)y * (float)row[1], c = (float)row[2];
        return is_in_a_vector ? fmaf(a, (float)x, of_row + c) : fmaf(a, (float)x, of_row) + c;
    };
    const float value = pass.warp.inverse.is_perspective ? times_row(axis) / times_row(2) : times_row(axis);
    return fminf(fmaxf(value, -CP_FAR), CP_FAR);
}

static inline position position_of(const cp_pass &pass, int axis, bool mixes, int32_t y, int32_t x) {
    if (pass.warp.kernel == CP_WARP_OPENCV_LINEAR_4 || pass.warp.kernel == CP_WARP_OPENCV_NEAREST_4) {
        const int32_t units = in_fixed_point(pass, axis, y, x, mixes ? CP_FRACTIONS : 1);
        const int32_t fraction = units & (CP_FRACTIONS - 1);
        return mixes ? position{(units - fraction) / CP_FRACTIONS, fraction * (1.0f / CP_FRACTIONS)}
                     : position{units, 0};
    }
    const float value = in_float32(pass, axis, y, x), pixel = mixes ? floorf(value) : rintf(value);
    return {(int32_t)pixel, value - pixel};
}

template <class Source>
color warped(const Source &source, const cp_pass &pass, int32_t y, int32_t x) {
    const cp_planned_warp &warp = pass.warp;
    const bool is_exact = warp.kernel == CP_WARP_OPENCV_LINEAR_4;
    const bool mixes = is_exact || warp.kernel == CP_WARP_OPENCV_LINEAR_5;
    y += pass.axis[0].first;
    x += pass.axis[1].first;
    const position across = position_of(pass, 0, mixes, y, x), down = position_of(pass, 1, mixes, y, x);

    const auto corner = [&](int32_t row, int32_t column) -> reals {
        const int32_t near_row = cp_clamp(row, 0, pass.axis[0].source - 1);
        const int32_t near_column = cp_clamp(column, 0, pass.axis[1].source - 1);
        const bool is_shown = warp.repeats_edges || (near_row == row && near_column == column);
        const color pixel = is_shown ? source(near_row, near_column) : color{warp.fill[0], warp.fill[1], warp.fill[2]};
        return pixel.as<float>();
    };
    const auto mix = [&](reals start, reals end, float share) {
        return is_exact ? start + (end - start) * share : fuse(end - start, share, start);
    };
    reals value = {0, 0, 0};
    ROLLED for (int32_t below = 0; below <= mixes; below++) {
        reals of_row = corner(down.pixel + below, across.pixel);
        if (mixes) of_row = mix(of_row, corner(down.pixel + below, across.pixel + 1), across.fraction);
        value = below ? mix(value, of_row, down.fraction) : of_row;
    }
    return is_exact ? (value + reals{0.5f, 0.5f, 0.5f}).as<int32_t>() : nearest_bytes(value);
}
