/* A spec as the core holds it. `export-c` writes one, and the spec's documentation defines each field.
 * backends/native/constants.py follows the order of the enums. A field that a step does not have is zero.
 */
#ifndef CP_SPEC_H
#define CP_SPEC_H

#include <stdint.h>

#define CP_LARGEST_SIDE 16777216

typedef struct {
    int32_t height, width;
} cp_size;

/* Every crop and pad is a window on the image. What it shows beyond the edges is padding. */
typedef enum { CP_OP_RESIZE, CP_OP_WINDOW, CP_OP_GRAYSCALE, CP_OP_COUNT } cp_op;

typedef enum {
    CP_FILTER_NONE,
    CP_FILTER_PILLOW_NEAREST,
    CP_FILTER_PILLOW_BOX,
    CP_FILTER_PILLOW_BILINEAR,
    CP_FILTER_PILLOW_HAMMING,
    CP_FILTER_PILLOW_BICUBIC,
    CP_FILTER_PILLOW_LANCZOS,
    CP_FILTER_OPENCV_NEAREST,
    CP_FILTER_OPENCV_NEAREST_EXACT,
    CP_FILTER_OPENCV_LINEAR,
    CP_FILTER_OPENCV_LINEAR_EXACT,
    CP_FILTER_OPENCV_AREA,
    CP_FILTER_OPENCV_CUBIC,
    CP_FILTER_OPENCV_LANCZOS4,
    CP_FILTER_TORCH_NEAREST,
    CP_FILTER_TORCH_NEAREST_EXACT,
    CP_FILTER_TORCH_BILINEAR,
    CP_FILTER_TORCH_BICUBIC,
    CP_FILTER_TORCH_LANCZOS,
    CP_FILTER_COUNT
} cp_filter_name;

typedef enum {
    CP_REVISION_NONE,
    CP_REVISION_12_2,
    CP_REVISION_13,
    CP_REVISION_4_8,
    CP_REVISION_5,
    CP_REVISION_COUNT
} cp_revision;

typedef enum {
    CP_FORMULA_NONE,
    CP_FORMULA_PILLOW,
    CP_FORMULA_OPENCV,
    CP_FORMULA_TORCHVISION_TENSOR,
    CP_FORMULA_TORCHVISION_V2_TENSOR,
    CP_FORMULA_COUNT
} cp_formula;

typedef struct {
    int32_t filter, revision;
} cp_kernel;

/* Whole numbers. A window's are in its input's coordinates. A resize has 0, 0, its new height and its new width. */
typedef struct {
    double top, left, bottom, right;
} cp_edges;

typedef struct {
    int32_t op;
    /* For an input of this size. It is generated from the planner's own rule, so the core knows no rule. */
    cp_edges (*edges_for)(double height, double width);
    cp_edges edges; /* in its place if that is NULL: for a spec that takes only one size */
    cp_kernel kernel, enlarge_kernel;
    int32_t formula;
    int32_t fill[3];
    int32_t tensor_fill; /* pads with the spec's tensor_fill, after normalising */
} cp_step;

typedef struct {
    const cp_step *steps;
    int32_t step_count;
    int32_t channels;          /* 1 or 3 */
    int32_t source_channel[3]; /* for each output channel, its place in RGB */
    int32_t planar;            /* CHW memory if set, else HWC */
    int32_t element_bytes;     /* 1, 2 or 4: uint8, float16 or float32 */
    const void *table;         /* channels x 256 elements */
    const void *tensor_fill;   /* one element */
} cp_spec;

#endif
