// The other resizes, in which each thread sums its own pixels. They mirror core/row_by_row.c and core/floats.c.
#pragma once

// The source pixel under a tap. One that reaches beyond an edge is moved onto it.
static inline int32_t under_tap(const cp_taps &taps, int32_t output, int32_t k) {
    return cp_clamp(__ldg(taps.first + output) + k, taps.start, taps.end - 1);
}

template <class T>
T weight_of(const T *weights, const cp_taps &taps, int32_t output, int32_t k) {
    return __ldg(weights + (int64_t)output * taps.width + k);
}

// OpenCV's linear kernel. Whole ratios leave taps without weight, whose pixels need not be read.
template <class Source>
color truncating_rows(const Source &source, const cp_filter &filter, int32_t y, int32_t x) {
    const cp_taps &down = filter.down, &across = filter.across;
    const int32_t left = under_tap(across, x, 0), right = under_tap(across, x, 1);
    const int32_t of_left = __ldg(across.low + 2 * x), of_right = __ldg(across.low + 2 * x + 1);
    color total = {0, 0, 0};
    for (int32_t k = 0; k < 2; k++) {
        const int32_t row = under_tap(down, y, k), weight = __ldg(down.low + 2 * y + k);
        if (!weight) continue;
        color sum = source(row, left) * of_left;
        if (of_right) sum = sum + source(row, right) * of_right;
        total = total + ((sum >> CP_ROW_BITS) * weight >> CP_PRODUCT_BITS);
    }
    return round_to_bytes(total, CP_FINAL_BITS);
}

template <class Source>
color rounding_once(const Source &source, const cp_filter &filter, int32_t y, int32_t x) {
    const cp_taps &down = filter.down, &across = filter.across;
    triple<int64_t> total = {0, 0, 0};
    ROLLED for (int32_t j = 0; j < down.width; j++) {
        const int32_t row = under_tap(down, y, j);
        color sum = {0, 0, 0};
        ROLLED for (int32_t k = 0; k < across.width; k++) {
            sum = sum + source(row, under_tap(across, x, k)) * weight_of(across.low, across, x, k);
        }
        total = total + sum.as<int64_t>() * weight_of(down.low, down, y, j);
    }
    if (filter.arithmetic == CP_BLOCK_MEAN) return nearest_bytes(total.as<float>() * filter.block_scale);
    return round_to_bytes(total.as<int32_t>(), down.bits + across.bits);
}

// One output along one axis, in the order that its library sums in. `value_at` takes a source pixel on that axis.
template <class Values>
reals along_axis(const cp_taps &taps, bool interpolates, int32_t output, Values value_at) {
    const int32_t count = __ldg(taps.count + output), fused = cp_first_fused(taps.fusing, count);
    reals total = {0, 0, 0};
    ROLLED for (int32_t turn = 0; turn < count; turn++) {
        const int32_t k = cp_tap_in_turn(taps.second_first, turn);
        const reals value = value_at(under_tap(taps, output, k));
        const float weight = weight_of(taps.real, taps, output, k);
        if (interpolates)
            total = turn == 0 ? value : total + (value - total) * weight;
        else
            total = turn == 0 ? value * weight : turn < fused ? total + value * weight : fuse(value, weight, total);
    }
    return total;
}

template <class Values>
reals of_four_corners(const cp_filter &filter, int32_t y, int32_t x, Values value_at) {
    const cp_taps &down = filter.down, &across = filter.across;
    reals total = {0, 0, 0};
    ROLLED for (int32_t turn = 0; turn < 4; turn++) {
        const int32_t corner = cp_tap_in_turn(1, turn), j = corner >> 1, k = corner & 1;
        const reals value = value_at(under_tap(down, y, j), under_tap(across, x, k));
        const float weight = weight_of(down.real, down, y, j) * weight_of(across.real, across, x, k);
        const bool is_fused = across.fusing == CP_FUSE_ALL;
        total = turn == 0 ? value * weight : is_fused ? fuse(value, weight, total) : total + value * weight;
    }
    return total;
}

// The tensor's channels if the pass `keeps_floats`, and else RGB.
template <class Source>
reals in_floats(const Source &source, const cp_filter &filter, const cp_spec &form, bool keeps_floats, int32_t y,
                int32_t x) {
    const auto value_at = [&](int32_t row, int32_t column) -> reals {
        const color pixel = source(row, column);
        if (!keeps_floats) return pixel.as<float>();
        const auto value = [&](int c) { return __ldg(form.floats.table + 256 * c + pixel[form.source_channel[c]]); };
        return form.channels == 1 ? reals{value(0), 0, 0} : reals{value(0), value(1), value(2)};
    };
    if (filter.arithmetic == CP_FOUR_CORNERS) return of_four_corners(filter, y, x, value_at);
    const bool interpolates = filter.arithmetic == CP_INTERPOLATE;
    return along_axis(filter.down, interpolates, y, [&](int32_t row) {
        return along_axis(filter.across, interpolates, x, [&](int32_t column) { return value_at(row, column); });
    });
}
