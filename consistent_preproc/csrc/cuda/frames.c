/* Each pixel format as the components that the kernel reads. */
#include "cp_cuda_internal.h"

/* A pixel's sample number `index`, in every `step`th pixel. */
static cp_component component_of(const cp_plane *plane, int index, int step) {
    return (cp_component){plane->first + index * plane->within, (int32_t)plane->down, (int32_t)plane->across * step};
}

static void set_components(cp_gpu_frame *frame, cp_encoding encoding, cp_component a, cp_component b, cp_component c) {
    frame->encoding = encoding;
    frame->components[0] = a;
    frame->components[1] = b;
    frame->components[2] = c;
}

static void set_packed(cp_gpu_frame *frame, cp_encoding encoding, const cp_plane *plane, int red, int green, int blue) {
    set_components(frame, encoding, component_of(plane, red, 1), component_of(plane, green, 1),
                   component_of(plane, blue, 1));
}

static void set_subsampled(cp_gpu_frame *frame, const cp_plane *luma, cp_component u, cp_component v) {
    set_components(frame, CP_AS_YUV, component_of(luma, 0, 1), u, v);
    frame->halves_rows = 1;
}

/* Of each two pixels, the first has U beside its luma, and the second has V. */
static void set_interleaved(cp_gpu_frame *frame, const cp_plane *plane, int luma) {
    cp_component v = component_of(plane, !luma, 2);
    v.first += plane->across;
    set_components(frame, CP_AS_YUV, component_of(plane, luma, 1), component_of(plane, !luma, 2), v);
}

static void set_mosaic(cp_gpu_frame *frame, const cp_plane *plane, int red_row, int red_column) {
    set_packed(frame, CP_AS_BAYER, plane, 0, 0, 0);
    frame->red_row = red_row;
    frame->red_column = red_column;
}

static int fits(ptrdiff_t stride) { return stride <= INT32_MAX / 2 && stride >= -INT32_MAX / 2; }

cp_status cp_frame_of_planes(cp_format format, cp_yuv yuv, cp_size size, const cp_plane planes[3],
                             cp_gpu_frame *frame) {
    const cp_plane *first = &planes[0], *second = &planes[1];
    const int count = cp_planes_of(format, size).count;
    if (!count) return CP_ERROR_IMAGE;
    for (int p = 0; p < count; p++)
        if (!fits(planes[p].down) || !fits(planes[p].across)) return CP_ERROR_TOO_LARGE;
    *frame = (cp_gpu_frame){.size = size};
    switch (format) {
    case CP_FORMAT_RGB:
    case CP_FORMAT_RGBA: set_packed(frame, CP_AS_RGB, first, 0, 1, 2); break;
    case CP_FORMAT_BGR:
    case CP_FORMAT_BGRA: set_packed(frame, CP_AS_RGB, first, 2, 1, 0); break;
    case CP_FORMAT_GRAY: set_packed(frame, CP_AS_RGB, first, 0, 0, 0); break;
    case CP_FORMAT_NV12: set_subsampled(frame, first, component_of(second, 0, 1), component_of(second, 1, 1)); break;
    case CP_FORMAT_NV21: set_subsampled(frame, first, component_of(second, 1, 1), component_of(second, 0, 1)); break;
    case CP_FORMAT_I420:
        set_subsampled(frame, first, component_of(second, 0, 1), component_of(&planes[2], 0, 1));
        break;
    case CP_FORMAT_YUYV: set_interleaved(frame, first, 0); break;
    case CP_FORMAT_UYVY: set_interleaved(frame, first, 1); break;
    case CP_FORMAT_BAYER_RGGB: set_mosaic(frame, first, 0, 0); break;
    case CP_FORMAT_BAYER_BGGR: set_mosaic(frame, first, 1, 1); break;
    case CP_FORMAT_BAYER_GRBG: set_mosaic(frame, first, 0, 1); break;
    case CP_FORMAT_BAYER_GBRG: set_mosaic(frame, first, 1, 0); break;
    }
    if (frame->encoding == CP_AS_YUV) frame->yuv = cp_yuv_rules[yuv];
    return CP_OK;
}

cp_status cp_frame_of_image(const cp_image *image, cp_gpu_frame *frame) {
    CP_TRY(cp_check_image(image));
    const cp_plane_sizes sizes = cp_planes_of(image->format, image->size);
    cp_plane planes[3] = {{0}};
    for (int p = 0; p < sizes.count; p++) {
        const int32_t pixels = p ? (image->size.width + 1) / 2 : image->size.width;
        planes[p] = (cp_plane){image->planes[p], image->strides[p], sizes.row_bytes[p] / pixels, 1};
    }
    return cp_frame_of_planes(image->format, image->yuv, image->size, planes, frame);
}

void cp_composite_over(cp_gpu_frame *frame, const cp_plane *plane, const int32_t background[3]) {
    frame->encoding = CP_AS_RGBA_OVER_BACKGROUND;
    frame->components[3] = component_of(plane, 3, 1);
    memcpy(frame->background, background, sizeof frame->background);
}

void cp_show_through_window(cp_gpu_frame *frame, const int32_t window[2]) {
    frame->encoding = CP_AS_GRAY16;
    frame->components[1].first++;
    memcpy(frame->window, window, sizeof frame->window);
}
