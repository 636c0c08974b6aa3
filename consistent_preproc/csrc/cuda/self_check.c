/* The driver compiles the kernel for its GPU, so what runs is known only there. Before anything else runs, each kind of
 * arithmetic is held to the CPU's, through both of the kernel's entries. */
#include <stdlib.h>

#include "cp_cuda_internal.h"

/* Tall enough for two fillings of shared memory, and with results wider than a tile. */
enum { HEIGHT = 120, WIDTH = 144, PITCH = 4 * WIDTH, MOST_PIXELS = 24 * 48, WORKSPACE_BYTES = 1 << 18 };

typedef struct {
    const char *name;
    cp_format format;
    cp_step step;
    cp_dtype dtype;
} trial;

#define RESIZE(filter_name, revision_name, height, width) \
    .op = CP_OP_RESIZE, .edges = {0, 0, height, width}, .kernel = {CP_FILTER_##filter_name, CP_REVISION_##revision_name}
#define FLOAT_RESIZE(filter_name, revision_name) RESIZE(filter_name, revision_name, 17, 41), .keeps_floats = 1
#define WARP(kernel_name, is_perspective)                                                                          \
    .op = CP_OP_WARP, .fill = {9, 114, 250}, .warp.kernel = CP_WARP_OPENCV_##kernel_name, .warp.by = CP_BY_MATRIX, \
    .warp.size = {24, 43},                                                                                         \
    .warp.matrix = {{{0.31, -0.07, 2.6}, {0.05, 0.23, -1.4}, {0.002, -0.001, 1}}, is_perspective}

static const trial TRIALS[] = {
    {"Pillow's filters", CP_FORMAT_NV12, {RESIZE(PILLOW_BICUBIC, NONE, 13, 41)}, CP_DTYPE_FLOAT32},
    {"Pillow's filters, down first", CP_FORMAT_BGR, {RESIZE(PILLOW_BILINEAR, 13, 7, 140)}, CP_DTYPE_FLOAT16},
    {"torch's filters", CP_FORMAT_RGBA, {RESIZE(TORCH_BILINEAR, NONE, 13, 41)}, CP_DTYPE_UINT8},
    {"a nearest kernel", CP_FORMAT_BAYER_GRBG, {RESIZE(OPENCV_NEAREST, NONE, 17, 41)}, CP_DTYPE_FLOAT32},
    {"opencv.linear", CP_FORMAT_NV12, {RESIZE(OPENCV_LINEAR, NONE, 17, 41)}, CP_DTYPE_FLOAT32},
    {"opencv.cubic", CP_FORMAT_YUYV, {RESIZE(OPENCV_CUBIC, NONE, 17, 41)}, CP_DTYPE_FLOAT32},
    {"opencv.area", CP_FORMAT_I420, {RESIZE(OPENCV_AREA, NONE, 23, 41)}, CP_DTYPE_FLOAT32},
    {"opencv.area by blocks", CP_FORMAT_GRAY, {RESIZE(OPENCV_AREA, NONE, 20, 48)}, CP_DTYPE_FLOAT32},
    {"torch's float bilinear", CP_FORMAT_RGB, {FLOAT_RESIZE(TORCH_FLOAT_BILINEAR, ONE_THREAD)}, CP_DTYPE_FLOAT32},
    {"torch's float bicubic", CP_FORMAT_RGB, {FLOAT_RESIZE(TORCH_FLOAT_BICUBIC, NONE)}, CP_DTYPE_FLOAT16},
    {"torch's float antialiasing",
     CP_FORMAT_RGB,
     {FLOAT_RESIZE(TORCH_FLOAT_BILINEAR_ANTIALIAS, NONE)},
     CP_DTYPE_FLOAT32},
    {"TensorFlow's bilinear", CP_FORMAT_RGB, {FLOAT_RESIZE(TENSORFLOW_BILINEAR, NONE)}, CP_DTYPE_FLOAT32},
    {"quantising", CP_FORMAT_RGB, {FLOAT_RESIZE(TENSORFLOW_BILINEAR, NONE)}, CP_DTYPE_INT8},
    {"OpenCV 4's affine warp", CP_FORMAT_BGR, {WARP(LINEAR_4, 0)}, CP_DTYPE_FLOAT32},
    {"OpenCV 4's perspective warp", CP_FORMAT_BGR, {WARP(LINEAR_4, 1)}, CP_DTYPE_FLOAT32},
    {"OpenCV 5's affine warp", CP_FORMAT_BGR, {WARP(NEAREST_5, 0)}, CP_DTYPE_FLOAT32},
    {"OpenCV 5's perspective warp", CP_FORMAT_BGR, {WARP(LINEAR_5, 1)}, CP_DTYPE_FLOAT32},
};

/* The first two fields lie on the GPU too. */
typedef struct {
    uint8_t pixels[HEIGHT * PITCH], tensor[MOST_PIXELS * 3 * 4];
    uint8_t expected[MOST_PIXELS * 3 * 4], workspace[WORKSPACE_BYTES];
    float table[3 * 256];
} bench;

static cp_spec spec_of(const trial *t, const cp_step *steps, int32_t step_count, const float *table) {
    const int32_t bytes = t->dtype == CP_DTYPE_FLOAT32 ? 4 : t->dtype == CP_DTYPE_FLOAT16 ? 2 : 1;
    const cp_operation less_mean = {CP_OPERATOR_SUBTRACT, {0.485f, 0.456f, 0.406f}};
    const cp_operation by_std = {CP_OPERATOR_DIVIDE, {0.229f, 0.224f, 0.225f}};
    const cp_floats floats = {table, 2, {less_mean, by_std}, t->dtype, 0.02f, -7};
    return (cp_spec){steps, step_count, 3, {2, 1, 0}, bytes == 4, bytes, table, table, floats, {0, 0}};
}

static cp_image image_of(const trial *t, const uint8_t *pixels) {
    return (cp_image){t->format,
                      {HEIGHT, WIDTH},
                      {pixels, pixels + WIDTH, pixels + 2 * WIDTH},
                      {PITCH, PITCH, PITCH},
                      CP_YUV_BT709_LIMITED};
}

static cp_status compare(cp_cuda *cuda, const trial *t, const cp_spec *spec, cp_box box, bench *here, uint8_t *there) {
    const cp_image on_cpu = image_of(t, here->pixels), on_gpu = image_of(t, there);
    const cp_workspace workspace = {here->workspace, sizeof here->workspace, CP_ISA_BEST};
    uint8_t *tensor = there + offsetof(bench, tensor);
    const size_t bytes = sizeof here->tensor;
    /* What lies beyond the result must stay as it is. */
    CP_TRY(cp_cuda_upload(cuda, tensor, memset(here->expected, 0xA5, bytes), bytes, NULL));
    CP_TRY(cp_preprocess_crop(spec, &on_cpu, box, &workspace, here->expected, bytes));
    CP_TRY(cp_cuda_preprocess_crops(cuda, spec, &on_gpu, &box, 1, tensor, bytes, NULL));
    CP_TRY(cp_cuda_download(cuda, here->tensor, tensor, bytes, NULL));
    if (!memcmp(here->tensor, here->expected, bytes)) return CP_OK;
    return cp_cuda_fail(CP_ERROR_GPU_DIFFERS,
                        "with this driver, %s gives other bytes than the CPU for %s, so it is not used", cuda->gpu.name,
                        t->name);
}

static cp_status compare_all(cp_cuda *cuda, bench *here, uint8_t *there) {
    uint32_t state = 1;
    for (size_t i = 0; i < sizeof here->pixels; i++) {
        state = state * 1664525 + 1013904223; /* any noise will do */
        here->pixels[i] = (uint8_t)(state >> 24);
    }
    for (int i = 0; i < 3 * 256; i++) here->table[i] = (float)(i % 256) / (float)(255 - i / 256);
    CP_TRY(cp_cuda_upload(cuda, there, here->pixels, sizeof here->pixels, NULL));
    const cp_box whole = {0, 0, WIDTH, HEIGHT}, over_the_edge = {-2, 3, WIDTH - 2, HEIGHT + 3};
    for (size_t i = 0; i < sizeof TRIALS / sizeof *TRIALS; i++) {
        const trial *t = &TRIALS[i];
        const cp_step steps[] = {{.op = CP_OP_GRAYSCALE, .formula = 1 + (int32_t)i % (CP_FORMULA_COUNT - 1)}, t->step};
        const cp_spec alone = spec_of(t, &t->step, 1, here->table), after_gray = spec_of(t, steps, 2, here->table);
        CP_TRY(compare(cuda, t, &alone, whole, here, there));
        CP_TRY(compare(cuda, t, t->step.op == CP_OP_WARP ? &alone : &after_gray, over_the_edge, here, there));
    }
    return CP_OK;
}

/* No trial has two resizes, so the memory for between those is free, and closing will release it. */
cp_status cp_check_against_cpu(cp_cuda *cuda) {
    cp_buffer *there = &cuda->between[0];
    CP_TRY(cp_enter(&cuda->gpu));
    CP_TRY(cp_leave(&cuda->gpu, cp_reserve_on_gpu(cuda, there, offsetof(bench, expected))));
    bench *here = malloc(sizeof *here);
    const cp_status status = here ? compare_all(cuda, here, there->memory) : cp_out_of_memory();
    free(here);
    return status;
}
