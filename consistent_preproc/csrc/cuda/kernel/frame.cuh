// One pixel of a frame, as RGB.
#pragma once

static inline const uint8_t *address_of(const cp_component &component, int32_t y, int32_t x) {
    return component.first + (int64_t)y * component.down + (int64_t)x * component.across;
}

static inline int32_t sample_at(const cp_component &component, int32_t y, int32_t x) {
    return __ldg(address_of(component, y, x));
}

static inline color rgb_or_yuv_at(const cp_gpu_frame &frame, int32_t y, int32_t x) {
    const bool is_yuv = frame.encoding == CP_AS_YUV;
    const int32_t row = y >> frame.halves_rows, column = x >> is_yuv;
    const color samples = {sample_at(frame.components[0], y, x), sample_at(frame.components[1], row, column),
                           sample_at(frame.components[2], row, column)};
    if (!is_yuv) return samples;
    uint8_t rgb[3];
    cp_yuv_to_rgb(samples.r, samples.g, samples.b, &frame.yuv, rgb);
    return {rgb[0], rgb[1], rgb[2]};
}

// As convert_bayer in core/source.c.
static inline color demosaiced_at(const cp_gpu_frame &frame, int32_t y, int32_t x) {
    const cp_component &mosaic = frame.components[0];
    y = cp_clamp(y, 1, frame.size.height - 2);
    x = cp_clamp(x, 1, frame.size.width - 2);
    const uint8_t *middle = address_of(mosaic, y, x), *above = middle - mosaic.down, *below = middle + mosaic.down;
    const int64_t step = mosaic.across;
    const int32_t here = __ldg(middle), beside = __ldg(middle - step) + __ldg(middle + step);
    const int32_t upright = __ldg(above) + __ldg(below);
    const int32_t corners = __ldg(above - step) + __ldg(above + step) + __ldg(below - step) + __ldg(below + step);
    const bool is_red_row = (y & 1) == frame.red_row, is_green = is_red_row != ((x & 1) == frame.red_column);
    const color in_red_row = is_green ? color{(beside + 1) >> 1, here, (upright + 1) >> 1}
                                      : color{here, (beside + upright + 2) >> 2, (corners + 2) >> 2};
    return is_red_row ? in_red_row : color{in_red_row.b, in_red_row.g, in_red_row.r};
}

// Any encoding, and black outside the frame.
static inline color color_at(const cp_gpu_frame &frame, int32_t y, int32_t x) {
    if (y < 0 || x < 0 || y >= frame.size.height || x >= frame.size.width) return {0, 0, 0};
    if (frame.encoding == CP_AS_BAYER) return demosaiced_at(frame, y, x);
    const color samples = rgb_or_yuv_at(frame, y, x);
    if (frame.encoding == CP_AS_GRAY16) { // whose first two components are the low and the high byte
        const int32_t level = cp_through_window(samples.r + 256 * samples.g, frame.window[0], frame.window[1]);
        return {level, level, level};
    }
    if (frame.encoding != CP_AS_RGBA_OVER_BACKGROUND) return samples;
    const int32_t alpha = sample_at(frame.components[3], y, x);
    const color background = {frame.background[0], frame.background[1], frame.background[2]};
    const color sum = samples * alpha + background * (255 - alpha);
    return {(sum.r + 127) / 255, (sum.g + 127) / 255, (sum.b + 127) / 255};
}
