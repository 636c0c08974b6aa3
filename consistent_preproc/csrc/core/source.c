/* Rows of RGB or gray pixels from any format. Only the pixels that are asked for are converted. */
#include <string.h>

#include "cp_internal.h"

static const cp_pixel PACKED[] = {
    [CP_FORMAT_RGB] = {3, 3, {0, 1, 2}},  [CP_FORMAT_BGR] = {3, 3, {2, 1, 0}},  [CP_FORMAT_RGBA] = {4, 3, {0, 1, 2}},
    [CP_FORMAT_BGRA] = {4, 3, {2, 1, 0}}, [CP_FORMAT_GRAY] = {1, 1, {0, 0, 0}},
};

static int is_packed(cp_format format) { return format <= CP_FORMAT_GRAY; }

static int is_bayer(cp_format format) { return format >= CP_FORMAT_BAYER_RGGB; }

/* The layout of a row before any conversion to gray. */
static const cp_pixel *color_pixel(cp_format format) { return &PACKED[is_packed(format) ? format : CP_FORMAT_RGBA]; }

cp_plane_sizes cp_planes_of(cp_format format, cp_size size) {
    const int32_t height = size.height, width = size.width, half_height = (height + 1) / 2,
                  half_width = (width + 1) / 2;
    switch (format) {
    case CP_FORMAT_RGB:
    case CP_FORMAT_BGR:
    case CP_FORMAT_RGBA:
    case CP_FORMAT_BGRA:
    case CP_FORMAT_GRAY: return (cp_plane_sizes){1, {height}, {width * PACKED[format].bytes}};
    case CP_FORMAT_NV12:
    case CP_FORMAT_NV21: return (cp_plane_sizes){2, {height, half_height}, {width, 2 * half_width}};
    case CP_FORMAT_I420:
        return (cp_plane_sizes){3, {height, half_height, half_height}, {width, half_width, half_width}};
    case CP_FORMAT_BAYER_RGGB:
    case CP_FORMAT_BAYER_BGGR:
    case CP_FORMAT_BAYER_GRBG:
    case CP_FORMAT_BAYER_GBRG:
        if (height < 3 || width < 3) break;
        return (cp_plane_sizes){1, {height}, {width}};
    case CP_FORMAT_YUYV:
    case CP_FORMAT_UYVY:
        if (width % 2) break;
        return (cp_plane_sizes){1, {height}, {width * 2}};
    }
    return (cp_plane_sizes){0, {0}, {0}};
}

cp_status cp_check_image(const cp_image *image) {
    if (!image) return CP_ERROR_NULL;
    if (image->size.height < 1 || image->size.width < 1) return CP_ERROR_IMAGE;
    if (image->size.height > CP_LARGEST_SIDE || image->size.width > CP_LARGEST_SIDE) return CP_ERROR_TOO_LARGE;
    const cp_plane_sizes planes = cp_planes_of(image->format, image->size);
    if (!planes.count) return CP_ERROR_IMAGE;
    const int names_conversion = image->yuv > CP_YUV_NONE && image->yuv <= CP_YUV_BT601_LIMITED;
    if (cp_is_yuv(image->format) && !names_conversion) return CP_ERROR_YUV;
    for (int p = 0; p < planes.count; p++) {
        if (!image->planes[p]) return CP_ERROR_NULL;
        if (image->strides[p] < planes.row_bytes[p] && image->strides[p] > -planes.row_bytes[p]) return CP_ERROR_IMAGE;
    }
    return CP_OK;
}

void cp_open_source(cp_source *source, const cp_image *image, int32_t top, int32_t left, const cp_pass *pass,
                    const cp_loops *loops) {
    top += pass->axis[0].skip;
    left += pass->axis[1].skip;
    const int is_inside = top >= 0 && top + pass->axis[0].source <= image->size.height && left >= 0 &&
                          left + pass->axis[1].source <= image->size.width;
    const cp_pixel pixel = pass->gray ? PACKED[CP_FORMAT_GRAY] : *color_pixel(image->format);
    const int in_place = is_inside && is_packed(image->format) && !pass->gray;
    *source = (cp_source){image, loops, top, left, pass->gray, is_inside, in_place, pixel};
}

/* As OpenCV's bilinear demosaicing does it. The outermost rows and columns copy their neighbours. */
static void convert_bayer(const cp_source *source, int32_t y, int32_t start, int32_t end, uint8_t *out) {
    const cp_image *image = source->image;
    const int red_row = image->format == CP_FORMAT_BAYER_BGGR || image->format == CP_FORMAT_BAYER_GBRG;
    const int red_column = image->format == CP_FORMAT_BAYER_BGGR || image->format == CP_FORMAT_BAYER_GRBG;
    y = cp_clamp(y, 1, image->size.height - 2);
    /* A row holds green and one other colour, and the rows beside it hold green and the third. */
    const int own = y % 2 == red_row ? 0 : 2, own_column = own ? !red_column : red_column;
    for (int32_t place = start, count; place < end; place += count) {
        const int32_t x = cp_clamp(place, 1, image->size.width - 2);
        const uint8_t *rows[3];
        for (int r = 0; r < 3; r++) rows[r] = cp_row_of(image, 0, y - 1 + r) + x;
        count = x == place ? cp_min(end, image->size.width - 1) - x : 1;
        source->loops->bayer_to_rgbx(rows, (size_t)count, x % 2 != own_column, own, out + (size_t)(place - start) * 4);
    }
}

cp_status cp_window_gray16(const cp_spec *spec, const uint16_t *samples, size_t count, uint8_t *gray) {
    if (!spec || (count && (!samples || !gray))) return CP_ERROR_NULL;
    const int32_t low = spec->window[0], high = spec->window[1];
    if (low < 0 || low >= high || high > UINT16_MAX) return CP_ERROR_NOT_IN_SPEC;
    for (size_t i = 0; i < count; i++) gray[i] = cp_through_window(samples[i], low, high);
    return CP_OK;
}

const uint8_t *cp_read_row(const cp_source *source, int32_t y, int32_t start, int32_t end, uint8_t *buffer) {
    const cp_image *image = source->image;
    const cp_pixel pixel = *color_pixel(image->format);
    const size_t bytes = (size_t)pixel.bytes, count = (size_t)(end - start);
    y += source->top;
    start += source->left;
    end += source->left;
    if (source->in_place) return cp_row_of(image, 0, y) + (size_t)start * bytes;

    const int32_t from = cp_max(start, 0), to = cp_min(end, image->size.width);
    const int is_black = y < 0 || y >= image->size.height || from >= to;
    if (is_black || from > start || to < end) memset(buffer, 0, count * bytes);
    if (is_black) return buffer;
    uint8_t *inside = buffer + (size_t)(from - start) * bytes;
    if (is_packed(image->format))
        memcpy(inside, cp_row_of(image, 0, y) + (size_t)from * bytes, (size_t)(to - from) * bytes);
    else if (is_bayer(image->format))
        convert_bayer(source, y, from, to, inside);
    else
        cp_convert_yuv(image, y, from, to, source->loops, inside);
    const cp_formula formula = (cp_formula)source->gray;
    for (size_t x = 0; formula && x < count; x++) {
        const uint8_t *color = buffer + x * bytes;
        buffer[x] = cp_gray_of(formula, color[pixel.offset[0]], color[pixel.offset[1]], color[pixel.offset[2]]);
    }
    return buffer;
}
