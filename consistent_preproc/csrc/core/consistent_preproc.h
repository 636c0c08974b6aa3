/* Image preprocessing with the same bytes as in training. C99, with no dependency but libm.
 *
 * No function allocates, or keeps state between calls. Threads may share a spec, a plan and an image, and each
 * needs a workspace of its own. Compile with -ffp-contract=off: a fused multiply-add changes the bytes.
 */
#ifndef CONSISTENT_PREPROC_H
#define CONSISTENT_PREPROC_H

#include <stddef.h>
#include <stdint.h>

#include "cp_spec.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    CP_OK,
    CP_ERROR_NULL,
    CP_ERROR_SPEC,
    CP_ERROR_IMAGE,
    CP_ERROR_BOX,
    CP_ERROR_NOTHING_LEFT,
    CP_ERROR_TOO_LARGE,
    CP_ERROR_TENSOR_SIZE,
    CP_ERROR_WORKSPACE_SIZE,
    CP_ERROR_ISA,
    CP_ERROR_PLAN_SIZE,
    CP_ERROR_OTHER_SIZE,
    CP_ERROR_MATRIX,
    CP_ERROR_NOT_IN_SPEC,
    CP_ERROR_UNEQUAL_SIZES,
    CP_ERROR_NOT_ON_THE_GPU,
    CP_ERROR_CUDA,
    CP_ERROR_GPU_DIFFERS,
    CP_ERROR_YUV,
    CP_ERROR_CAPTURING,
    CP_ERROR_OUTPUTS,
    CP_ERROR_ROOM
} cp_status;

/* One sentence on what went wrong. */
const char *cp_status_message(cp_status status);

typedef enum {
    CP_FORMAT_RGB,
    CP_FORMAT_BGR,
    CP_FORMAT_RGBA, /* the fourth byte is ignored, so this is RGBx too */
    CP_FORMAT_BGRA,
    CP_FORMAT_GRAY,
    CP_FORMAT_NV12, /* planes Y and UV */
    CP_FORMAT_I420, /* planes Y, U and V */
    CP_FORMAT_YUYV,
    CP_FORMAT_UYVY,
    CP_FORMAT_NV21,       /* planes Y and VU. Like NV12 and I420 it may have odd sides, whose halves are rounded up */
    CP_FORMAT_BAYER_RGGB, /* each is named after its upper left 2 x 2 pixels */
    CP_FORMAT_BAYER_BGGR,
    CP_FORMAT_BAYER_GRBG,
    CP_FORMAT_BAYER_GBRG
} cp_format;

/* The matrix and range of YUV samples. Cameras differ, so there is no default: zero is only for the other formats. */
typedef enum { CP_YUV_NONE, CP_YUV_BT601_FULL, CP_YUV_BT709_LIMITED, CP_YUV_BT709_FULL, CP_YUV_BT601_LIMITED } cp_yuv;

typedef struct {
    cp_format format;
    cp_size size;
    const uint8_t *planes[3];
    ptrdiff_t strides[3]; /* bytes from one row to the next; may be negative */
    cp_yuv yuv;           /* a YUV format without it gives CP_ERROR_YUV */
} cp_image;

/* Pixel edges: the first pixel spans 0 to 1. */
typedef struct {
    double x1, y1, x2, y2;
} cp_box;

/* The last two add byte dot products: AVX-512 with VBMI and VNNI, and ARM's sdot. */
typedef enum { CP_ISA_BEST, CP_ISA_SCALAR, CP_ISA_AVX2, CP_ISA_NEON, CP_ISA_AVX512, CP_ISA_NEON_DOT } cp_isa;

/* The name of the instruction set that `isa` selects on this CPU, or NULL if it can't run here. */
const char *cp_isa_name(cp_isa isa);

typedef struct {
    void *memory; /* of any alignment; its content means nothing between calls */
    size_t bytes;
    cp_isa isa; /* every instruction set gives the same bytes */
} cp_workspace;

typedef struct {
    cp_size size; /* of the tensor */
    size_t tensor_bytes;
    size_t workspace_bytes;
} cp_needs;

/* What one image, or one crop, of this size needs. */
cp_status cp_measure(const cp_spec *spec, cp_size source, cp_needs *needs);

/* The most that any image or crop up to this size needs. It tries every size, so call it once, at start-up. */
cp_status cp_measure_up_to(const cp_spec *spec, cp_size largest, cp_needs *needs);

/* Writes the image's tensor. `tensor_bytes` is the room at `tensor`. On an error nothing is written. */
cp_status cp_preprocess(const cp_spec *spec, const cp_image *image, const cp_workspace *workspace, void *tensor,
                        size_t tensor_bytes);

/* The same for a crop, as Pillow takes it: edges are rounded half to even, and outside the image is black.
 * A spec that warps by the rule "box" takes the box as that says, and needs the same for every size. */
cp_status cp_preprocess_crop(const cp_spec *spec, const cp_image *image, cp_box box, const cp_workspace *workspace,
                             void *tensor, size_t tensor_bytes);

/* The same through the spec's warp step, with this matrix in place of its own. */
cp_status cp_preprocess_warp(const cp_spec *spec, const cp_image *image, const cp_matrix *matrix,
                             const cp_workspace *workspace, void *tensor, size_t tensor_bytes);

/* What that needs, for any image and matrix. */
cp_status cp_measure_warp(const cp_spec *spec, cp_needs *needs);

/* The matrix that a spec which warps by the rule "box" finds for a box. For any other spec, CP_ERROR_NOT_IN_SPEC. */
cp_status cp_box_matrix(const cp_spec *spec, cp_box box, cp_matrix *matrix);

/* Turns 16-bit gray samples into those of CP_FORMAT_GRAY, by the spec's decode.window. */
cp_status cp_window_gray16(const cp_spec *spec, const uint16_t *samples, size_t count, uint8_t *gray);

/* A plan holds all that depends only on the image's size, such as a resize's weights. cp_preprocess makes one on
 * every call. For a camera, make it once and run it on every frame. */
typedef struct cp_plan cp_plan;

/* The memory that a plan for this size takes. */
cp_status cp_measure_plan(const cp_spec *spec, cp_size source, size_t *bytes);

/* Makes the plan in `memory`, of any alignment. While the plan is in use, that memory must stay where and as it is,
 * and so must the spec's tables and tensor_fill. There is nothing to destroy. */
cp_status cp_make_plan(const cp_spec *spec, cp_size source, void *memory, size_t bytes, const cp_plan **plan);

/* What running the plan needs, which is never more than cp_measure says. */
cp_status cp_plan_needs(const cp_plan *plan, cp_needs *needs);

/* As cp_preprocess, for an image of the plan's size and of any format. */
cp_status cp_run_plan(const cp_plan *plan, const cp_image *image, const cp_workspace *workspace, void *tensor,
                      size_t tensor_bytes);

/* The size of the crop that a box gives. */
cp_status cp_crop_size(cp_box box, cp_size *size);

/* Moves boxes from the tensor's coordinates to the source's, in place. `clip` keeps them inside the source. */
cp_status cp_boxes_to_source(const cp_spec *spec, cp_size source, cp_box *boxes, size_t count, int clip);

typedef struct {
    double x, y;
} cp_point;

/* The same for points, such as keypoints. `matrix` is the one that the tensor was warped by, or NULL for the spec's
 * own. */
cp_status cp_points_to_source(const cp_spec *spec, cp_size source, const cp_matrix *matrix, cp_point *points,
                              size_t count);

#ifdef __cplusplus
}
#endif

#endif
