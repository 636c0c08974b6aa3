/* Throws wild specs, images, boxes and buffers at the C entry points. Build it with the sanitizers.
 *
 *   fuzz_core ROUNDS SEED
 *
 * Every buffer ends exactly where the call may use it. A call must give an error, or the same bytes on each
 * instruction set whatever the workspace and the tensor held before.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "consistent_preproc.h"

#define REQUIRE(condition) \
    if (!(condition)) return fprintf(stderr, "round %ld: %s\n", round, #condition), 1

static uint64_t state;

static int32_t below(int32_t bound) {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return (int32_t)((state >> 33) % (uint64_t)bound);
}

/* Mostly from `low` up to `high`, and now and then a value at the edge of some type or limit. */
static int32_t mostly(int32_t low, int32_t high) {
    static const int32_t edges[] = {
        0, -1, 255, 256, 4099, CP_LARGEST_SIDE, CP_LARGEST_SIDE + 1, -CP_LARGEST_SIDE, INT32_MAX, INT32_MIN};
    return below(150) ? low + below(high - low) : edges[below(10)];
}

static double any_edge(int32_t base) {
    const double odd[] = {NAN, INFINITY, -INFINITY, 1e300, CP_LARGEST_SIDE, -CP_LARGEST_SIDE};
    return below(40) ? base + below(100) / 2.0 : odd[below(6)];
}

static cp_kernel any_kernel(int32_t lowest) {
    const int32_t filter = mostly(lowest, CP_FILTER_COUNT);
    return (cp_kernel){filter, mostly(0, CP_REVISION_COUNT)};
}

/* Edges that no export would write: not whole, empty, reversed, vast, or not numbers. */
static cp_edges halved(double height, double width) { return (cp_edges){0, 0, height / 2 + 1, width / 2 + 1}; }
static cp_edges framed(double height, double width) { return (cp_edges){-2, 1, height + 3, width + 2}; }
static cp_edges squared(double height, double width) { return (cp_edges){0, 0, height * height, width / (height - 8)}; }

static cp_matrix any_matrix(void) {
    cp_matrix matrix = {.is_perspective = below(2)};
    for (int k = 0; k < 9; k++) matrix.rows[k / 3][k % 3] = any_edge(-25) / (k % 3 == 2 ? 1 : below(20) ? 20 : 1e30);
    return matrix;
}

static cp_step any_step(int is_first) {
    cp_step s = {.op = below(2) ? CP_OP_RESIZE : mostly(0, is_first ? CP_OP_COUNT : CP_OP_WARP)};
    const int is_window = s.op == CP_OP_WINDOW;
    if (!below(4)) s.edges_for = !below(10) ? squared : is_window ? framed : halved;
    s.edges.top = is_window ? mostly(-4, 4) : mostly(0, 1);
    s.edges.left = is_window ? mostly(-4, 4) : mostly(0, 1);
    s.edges.bottom = mostly(1, 70);
    s.edges.right = below(10) ? mostly(1, 70) : any_edge(-3);
    s.kernel = any_kernel(1);
    s.enlarge_kernel = any_kernel(0);
    s.formula = mostly(1, CP_FORMULA_COUNT);
    for (int c = 0; c < 3; c++) s.fill[c] = mostly(0, 256);
    s.tensor_fill = !below(20);
    s.border = below(3) ? CP_BORDER_NONE : mostly(0, s.op == CP_OP_WARP ? 2 : CP_BORDER_COUNT);
    s.keeps_floats = s.op == CP_OP_RESIZE && s.kernel.filter >= CP_FILTER_TORCH_FLOAT_BILINEAR && !below(3);
    if (s.keeps_floats) s.enlarge_kernel.filter = CP_FILTER_NONE;
    s.warp.kernel = mostly(1, CP_WARP_COUNT);
    s.warp.by = mostly(0, CP_BY_COUNT);
    s.warp.size.height = mostly(1, 70);
    s.warp.size.width = mostly(1, 70);
    s.warp.matrix = any_matrix();
    s.warp.method = mostly(0, CP_METHOD_COUNT);
    s.warp.padding = any_edge(1) / 20;
    s.warp.shown_for = below(10) ? halved : squared;
    return s;
}

static uint8_t *filled(size_t bytes) {
    uint8_t *memory = malloc(bytes ? bytes : 1);
    for (size_t i = 0; i < bytes; i++) memory[i] = i < 8191 ? (uint8_t)below(256) : memory[i - 8191];
    return memory;
}

static cp_image any_image(uint8_t *owned[3]) {
    static const int bytes[] = {3, 3, 4, 4, 1, 1, 1, 2, 2, 1, 1, 1, 1, 1};
    cp_image image = {0};
    image.format = (cp_format)mostly(0, CP_FORMAT_BAYER_GBRG + 1);
    image.yuv = (cp_yuv)mostly(CP_YUV_NONE + 1, CP_YUV_BT601_LIMITED + 1);
    image.size.height = below(8) ? 2 * below(40) + 2 : mostly(1, 9);
    image.size.width = below(8) ? 6 * below(below(4) ? 14 : 40) + 2 * below(2) + 6 : mostly(1, 9);
    const int32_t height = image.size.height, width = image.size.width;
    if ((unsigned)image.format > CP_FORMAT_BAYER_GBRG || height < 1 || width < 1 || height > 5000 || width > 5000)
        return image;
    const int has_pairs = image.format == CP_FORMAT_NV12 || image.format == CP_FORMAT_NV21;
    for (int p = 0; p < (has_pairs ? 2 : image.format == CP_FORMAT_I420 ? 3 : 1); p++) {
        const ptrdiff_t rows = p ? (height + 1) / 2 : height;
        const ptrdiff_t row = p ? (width + 1) / 2 * (1 + has_pairs) : width * bytes[image.format];
        const ptrdiff_t pitch = row + (below(50) ? below(5) : -1), last = (rows - 1) * (pitch < 0 ? 0 : pitch);
        const int is_flipped = !below(5);
        owned[p] = filled((size_t)(last + row));
        image.planes[p] = owned[p] + (is_flipped ? last : 0);
        image.strides[p] = is_flipped ? -pitch : pitch;
    }
    return image;
}

/* Whether a plan that is made once gives this tensor on every run, and refuses what does not fit it. */
static int a_plan_gives(const uint8_t *expected, const cp_spec *spec, const cp_image *image, cp_needs most) {
    size_t bytes;
    const cp_plan *plan;
    cp_needs needs;
    if (cp_measure_plan(spec, image->size, &bytes)) return 0;
    uint8_t *memory = filled(bytes + 1);
    int is_right = cp_make_plan(spec, image->size, memory + 1, bytes - 1, &plan) == CP_ERROR_PLAN_SIZE &&
                   !cp_make_plan(spec, image->size, memory + 1, bytes, &plan) && !cp_plan_needs(plan, &needs) &&
                   needs.tensor_bytes == most.tensor_bytes && needs.workspace_bytes <= most.workspace_bytes;
    cp_image shorter = *image;
    shorter.size.height--;
    for (int run = 0; is_right && run < 2; run++) {
        const cp_workspace workspace = {filled(needs.workspace_bytes), needs.workspace_bytes, CP_ISA_BEST};
        uint8_t *tensor = filled(needs.tensor_bytes);
        is_right = cp_run_plan(plan, &shorter, &workspace, tensor, needs.tensor_bytes) == CP_ERROR_OTHER_SIZE &&
                   !cp_run_plan(plan, image, &workspace, tensor, needs.tensor_bytes) &&
                   !memcmp(tensor, expected, needs.tensor_bytes);
        free(tensor);
        free(workspace.memory);
    }
    free(memory);
    return is_right;
}

int main(int argc, char **argv) {
    const long rounds = argc > 1 ? atol(argv[1]) : 1000;
    long accepted = 0;
    state = argc > 2 ? (uint64_t)atol(argv[2]) : 1;
    for (long round = 0; round < rounds; round++) {
        cp_step steps[4];
        for (int i = 0; i < 4; i++) steps[i] = any_step(i == 0);
        cp_spec spec = {.steps = steps, .step_count = below(5)};
        spec.channels = below(3) ? 3 : mostly(1, 2);
        spec.element_bytes = below(2) ? 4 : mostly(1, 3);
        spec.planar = below(2);
        for (int c = 0; c < 3; c++) spec.source_channel[c] = mostly(0, 3);
        const size_t element = (size_t)spec.element_bytes % 5;
        uint8_t *owned[5] = {NULL, NULL, NULL, filled((size_t)spec.channels % 4 * 256 * element), filled(element)};
        spec.table = owned[3];
        spec.tensor_fill = owned[4];
        float float_table[3 * 256];
        for (int i = 0; i < 3 * 256; i++) float_table[i] = (float)(i * 37 % 101 - 50) / 7;
        spec.floats = (cp_floats){.table = float_table, .operation_count = mostly(0, 4), .scale = 0.05f};
        spec.floats.dtype = element == 4 ? CP_DTYPE_FLOAT32 : element == 2 ? CP_DTYPE_FLOAT16 : mostly(2, 4);
        for (int i = 0; i < 3; i++) spec.floats.operations[i] = (cp_operation){mostly(0, 3), {0.3f, -2, 900}};
        if (element == 4 && !below(3)) { /* a table that arithmetic can stand in for */
            spec.floats.operation_count = 1;
            spec.floats.operations[0] = (cp_operation){CP_OPERATOR_DIVIDE, {255, 255, 255}};
            for (size_t i = 0; i < (size_t)spec.channels % 4 * 256; i++) ((float *)(void *)owned[3])[i] = i % 256 / 255.0f;
        }
        const cp_image image = any_image(owned);
        if (!below(4)) { /* a whole ratio */
            const int32_t ratio = 2 + below(2);
            steps[0].edges_for = NULL;
            steps[0].edges = (cp_edges){0, 0, image.size.height / ratio, image.size.width / ratio};
            steps[0].kernel.filter = CP_FILTER_OPENCV_LINEAR;
        }
        cp_box box;
        box.x1 = any_edge(-20), box.y1 = any_edge(-20), box.x2 = any_edge(20), box.y2 = any_edge(20);

        const int is_crop = below(2);
        cp_size size = image.size;
        cp_needs needs = {size, 16, 16};
        cp_matrix matrix = any_matrix();
        const int is_warp =
            is_crop ? cp_box_matrix(&spec, box, &matrix) == CP_OK : steps[0].op == CP_OP_WARP && below(2);
        cp_status measured = is_crop && !is_warp ? cp_crop_size(box, &size) : CP_OK;
        if (measured == CP_OK) measured = is_warp ? cp_measure_warp(&spec, &needs) : cp_measure(&spec, size, &needs);
        cp_box mapped = box;
        REQUIRE(measured != CP_OK || is_warp || cp_boxes_to_source(&spec, size, &mapped, 1, below(2)) == CP_OK);
        /* What would take too long gets buffers that are too small, which must be refused. */
        const int is_huge =
            needs.workspace_bytes > 3000000 || needs.tensor_bytes > 3000000 || (double)size.height * size.width > 1e7;
        const int is_short = is_huge || !below(20);
        if (is_short) needs.tensor_bytes = is_huge ? 0 : needs.tensor_bytes - 1;
        if (is_huge) needs.workspace_bytes = 1;

        uint8_t *tensors[2];
        cp_status statuses[2];
        for (int i = 0; i < 2; i++) {
            uint8_t *memory = filled(needs.workspace_bytes + 1);
            const cp_workspace workspace = {memory + 1, needs.workspace_bytes, i ? CP_ISA_BEST : CP_ISA_SCALAR};
            tensors[i] = filled(needs.tensor_bytes);
            statuses[i] = is_crop ? cp_preprocess_crop(&spec, &image, box, &workspace, tensors[i], needs.tensor_bytes)
                          : is_warp
                              ? cp_preprocess_warp(&spec, &image, &matrix, &workspace, tensors[i], needs.tensor_bytes)
                              : cp_preprocess(&spec, &image, &workspace, tensors[i], needs.tensor_bytes);
            free(memory);
        }
        REQUIRE(statuses[0] == statuses[1] && strcmp(cp_status_message(statuses[0]), "unknown status"));
        REQUIRE(statuses[0] != CP_OK || (measured == CP_OK && !is_short));
        REQUIRE(statuses[0] != CP_OK || !memcmp(tensors[0], tensors[1], needs.tensor_bytes));
        REQUIRE(statuses[0] != CP_OK || is_crop || is_warp || round % 4 ||
                a_plan_gives(tensors[0], &spec, &image, needs));
        REQUIRE(cp_preprocess(&spec, NULL, NULL, NULL, 0) == CP_ERROR_NULL &&
                cp_measure(NULL, size, &needs) == CP_ERROR_NULL);
        accepted += statuses[0] == CP_OK;
        for (int i = 0; i < 5; i++) free(owned[i]);
        for (int i = 0; i < 2; i++) free(tensors[i]);
    }
    printf("%ld of %ld accepted on %s\n", accepted, rounds, cp_isa_name(CP_ISA_BEST));
    return 0;
}
