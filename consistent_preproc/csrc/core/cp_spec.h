/* A spec as constant data. Python writes these (backends/cspec.py, whose lists follow the enums' order),
 * and the spec's documentation defines each field. A field that a step does not have is zero.
 */
#ifndef CP_SPEC_H
#define CP_SPEC_H

#include <stdint.h>

#define CP_LARGEST_SIDE 16777216

typedef struct {
    int32_t height, width;
} cp_size;

enum {
    CP_OP_RESIZE,
    CP_OP_CENTER_CROP,
    CP_OP_CROP,
    CP_OP_PAD,
    CP_OP_PAD_TO_SIZE,
    CP_OP_PAD_TO_MULTIPLE,
    CP_OP_GRAYSCALE,
    CP_OP_COUNT
};

enum {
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
};

enum { CP_REVISION_NONE, CP_REVISION_12_2, CP_REVISION_13, CP_REVISION_4_8, CP_REVISION_5, CP_REVISION_COUNT };

enum {
    CP_RULE_EXACT,
    CP_RULE_SHORT_SIDE,
    CP_RULE_DETR_SHORT_SIDE,
    CP_RULE_DETECTRON2_SHORT_SIDE,
    CP_RULE_FIT,
    CP_RULE_COVER,
    CP_RULE_COUNT
};

enum { CP_ROUNDING_FLOOR, CP_ROUNDING_ROUND_HALF_EVEN, CP_ROUNDING_ROUND_HALF_UP, CP_ROUNDING_CEIL, CP_ROUNDING_COUNT };

enum { CP_RATIO_TARGET_OVER_SOURCE, CP_RATIO_SOURCE_OVER_TARGET };

enum { CP_IF_SMALLER_PAD_ODD_AFTER, CP_IF_SMALLER_PAD_ODD_BEFORE, CP_IF_SMALLER_PAD_AFTER, CP_IF_SMALLER_KEEP };

enum { CP_POSITION_CENTER, CP_POSITION_TOP_LEFT };

enum {
    CP_FORMULA_NONE,
    CP_FORMULA_PILLOW,
    CP_FORMULA_OPENCV,
    CP_FORMULA_TORCHVISION_TENSOR,
    CP_FORMULA_TORCHVISION_V2_TENSOR,
    CP_FORMULA_COUNT
};

typedef struct {
    int32_t filter, revision;
} cp_kernel;

typedef struct {
    int32_t op;
    cp_size size;
    cp_kernel kernel, enlarge_kernel;
    int32_t rule, length, max_long_side;
    int32_t rounding; /* of the size rule, or of a centre crop's offset */
    int32_t ratio, enlarge, either_orientation, clamp;
    int32_t if_smaller;
    int32_t top, bottom, left, right;
    int32_t position, stride, multiple;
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
