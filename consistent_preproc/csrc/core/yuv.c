/* Rows of YUV images. Every format is first brought to a plane each of Y, U and V, so that one loop converts all. */
#include "cp_internal.h"

#define CHUNK 1024 /* pixels whose planes are on the stack at a time */

/* As plan/color.py computes them. The first are OpenCV's. */
const cp_yuv_rule cp_yuv_rules[] = {
    [CP_YUV_BT601_LIMITED] = {16, 1220542, 1673527, -409993, -852492, 2116026},
    [CP_YUV_BT601_FULL] = {0, 1048576, 1470104, -360853, -748826, 1858077},
    [CP_YUV_BT709_LIMITED] = {16, 1220945, 1879825, -223607, -558796, 2215014},
    [CP_YUV_BT709_FULL] = {0, 1048576, 1651297, -196424, -490864, 1945738},
};

cp_yuv_row cp_yuv_row_of(const cp_image *image, int32_t y) {
    const uint8_t *first = cp_row_of(image, 0, y);
    if (image->format == CP_FORMAT_YUYV) return (cp_yuv_row){first, first + 1, first + 3, 2, 4};
    if (image->format == CP_FORMAT_UYVY) return (cp_yuv_row){first + 1, first, first + 2, 2, 4};
    const uint8_t *second = cp_row_of(image, 1, y / 2);
    if (image->format == CP_FORMAT_NV12) return (cp_yuv_row){first, second, second + 1, 1, 2};
    if (image->format == CP_FORMAT_NV21) return (cp_yuv_row){first, second + 1, second, 1, 2};
    return (cp_yuv_row){first, second, cp_row_of(image, 2, y / 2), 1, 1};
}

/* An even number of pixels, from an even `x` on. */
static void convert_pairs(const cp_yuv_row *row, int32_t x, size_t count, const cp_yuv_rule *rule,
                          const cp_loops *loops, uint8_t *out) {
    uint8_t luma[CHUNK], chroma[CHUNK], first[CHUNK / 2], second[CHUNK / 2];
    const uint8_t *y = row->y + x * row->luma_step;
    const uint8_t *u = row->u + x / 2 * row->chroma_step, *v = row->v + x / 2 * row->chroma_step;
    if (row->chroma_step > 1) {
        const int is_u_first = u < v;
        const uint8_t *pairs = is_u_first ? u : v;
        if (row->luma_step > 1) {
            if (y < pairs)
                loops->unzip(y, count, luma, chroma);
            else
                loops->unzip(pairs, count, chroma, luma);
            y = luma, pairs = chroma;
        }
        loops->unzip(pairs, count / 2, first, second);
        u = is_u_first ? first : second;
        v = is_u_first ? second : first;
    }
    loops->yuv_to_rgbx(y, u, v, count, 1, rule, out);
}

void cp_convert_yuv(const cp_image *image, int32_t y, int32_t start, int32_t end, const cp_loops *loops, uint8_t *out) {
    const cp_yuv_rule *rule = &cp_yuv_rules[image->yuv];
    const cp_yuv_row row = cp_yuv_row_of(image, y);
    for (int32_t x = start; x < end;) {
        uint8_t *rgbx = out + (size_t)(x - start) * 4;
        const int32_t chroma = x / 2 * row.chroma_step;
        const int32_t paired = x % 2 == 0 && end - x >= CP_BLOCK ? cp_min(end - x, CHUNK) / 2 * 2 : 0;
        if (paired) {
            convert_pairs(&row, x, (size_t)paired, rule, loops, rgbx);
        } else {
            cp_yuv_to_rgb(row.y[x * row.luma_step], row.u[chroma], row.v[chroma], rule, rgbx);
            rgbx[3] = 0;
        }
        x += cp_max(paired, 1);
    }
}
