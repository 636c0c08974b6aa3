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
typedef enum { CP_OP_RESIZE, CP_OP_WINDOW, CP_OP_GRAYSCALE, CP_OP_WARP, CP_OP_COUNT } cp_op;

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
    CP_FILTER_TORCH_BILINEAR_NO_ANTIALIAS,
    CP_FILTER_TORCH_BICUBIC_NO_ANTIALIAS,
    CP_FILTER_TENSORFLOW_NEAREST,
    CP_FILTER_TORCH_FLOAT_BILINEAR,
    CP_FILTER_TORCH_FLOAT_BICUBIC,
    CP_FILTER_TORCH_FLOAT_BILINEAR_ANTIALIAS,
    CP_FILTER_TORCH_FLOAT_BICUBIC_ANTIALIAS,
    CP_FILTER_TENSORFLOW_BILINEAR,
    CP_FILTER_COUNT
} cp_filter_name;

typedef enum {
    CP_REVISION_NONE,
    CP_REVISION_12_2,
    CP_REVISION_13,
    CP_REVISION_4_8,
    CP_REVISION_5,
    CP_REVISION_ONE_THREAD,
    CP_REVISION_GENERIC,
    CP_REVISION_GENERIC_ONE_THREAD,
    CP_REVISION_2_5,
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

typedef enum { CP_BORDER_NONE, CP_BORDER_REPLICATE, CP_BORDER_REFLECT, CP_BORDER_SYMMETRIC, CP_BORDER_COUNT } cp_border;

typedef enum {
    CP_WARP_NONE,
    CP_WARP_OPENCV_LINEAR_4,
    CP_WARP_OPENCV_LINEAR_5,
    CP_WARP_OPENCV_NEAREST_4,
    CP_WARP_OPENCV_NEAREST_5,
    CP_WARP_COUNT
} cp_warp_kernel;

typedef enum { CP_BY_GIVEN, CP_BY_MATRIX, CP_BY_BOX, CP_BY_WHOLE_IMAGE, CP_BY_COUNT } cp_warp_rule;
typedef enum { CP_METHOD_THREE_POINTS, CP_METHOD_UDP, CP_METHOD_UDP_NUMPY1, CP_METHOD_COUNT } cp_box_method;
typedef enum { CP_OPERATOR_MULTIPLY, CP_OPERATOR_DIVIDE, CP_OPERATOR_SUBTRACT, CP_OPERATOR_COUNT } cp_operator;
typedef enum { CP_DTYPE_FLOAT32, CP_DTYPE_FLOAT16, CP_DTYPE_UINT8, CP_DTYPE_INT8, CP_DTYPE_COUNT } cp_dtype;

typedef struct {
    int32_t filter, revision;
} cp_kernel;

/* Whole numbers. A window's are in its input's coordinates. A resize has 0, 0, its new height and its new width. */
typedef struct {
    double top, left, bottom, right;
} cp_edges;

/* From the source to the result, as OpenCV takes it. An affine matrix leaves the last row unused. */
typedef struct {
    double rows[3][3];
    int32_t is_perspective;
} cp_matrix;

typedef struct {
    int32_t kernel, by;
    cp_size size;
    cp_matrix matrix;
    int32_t method;
    double padding;
    /* For the rule whole_image, whose size is the step's edges: `right` is how many source pixels the result shows. */
    cp_edges (*shown_for)(double height, double width);
} cp_warp;

typedef struct {
    int32_t op;
    /* For an input of this size. It is generated from the planner's own rule, so the core knows no rule. */
    cp_edges (*edges_for)(double height, double width);
    cp_edges edges; /* in its place if that is NULL: for a spec that takes only one size */
    cp_kernel kernel, enlarge_kernel;
    int32_t formula;
    int32_t fill[3];
    int32_t tensor_fill; /* pads with the spec's tensor_fill, after normalising */
    int32_t border;
    int32_t
        keeps_floats; /* this resize's result is not rounded, and the spec's `floats` says what it takes and gives */
    cp_warp warp;
} cp_step;

typedef struct {
    int32_t name; /* a cp_operator */
    float by[3];
} cp_operation;

/* Normalising, in the two parts between which a float resize stands. Without such a resize there is no table here, and
 * the operations say how the spec's table was made, so that the CPU may compute what it would look up. */
typedef struct {
    const float *table; /* channels x 256 */
    int32_t operation_count;
    cp_operation operations[3];
    int32_t dtype;
    float scale; /* with zero_point, the quantization of uint8 and int8 */
    int32_t zero_point;
} cp_floats;

typedef struct {
    const cp_step *steps;
    int32_t step_count;
    int32_t channels;          /* 1 or 3 */
    int32_t source_channel[3]; /* for each output channel, its place in RGB */
    int32_t planar;            /* CHW memory if set, else HWC */
    int32_t element_bytes;     /* 1, 2 or 4: uint8 or int8, float16, or float32 */
    const void *table;         /* channels x 256 elements */
    const void *tensor_fill;   /* one element */
    cp_floats floats;
    int32_t window[2]; /* the 16-bit samples that become 0 and 255 */
} cp_spec;

#endif
