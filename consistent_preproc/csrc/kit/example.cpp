// A camera loop. All memory is allocated before the first frame.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "preproc_spec.h"

static void check(cp_status status) {
    if (status == CP_OK) return;
    std::fprintf(stderr, "error: %s\n", cp_status_message(status));
    std::exit(1);
}

int main() {
    // NV12 as a CSI camera delivers it, with padded rows. For a cv::Mat: CP_FORMAT_BGR, mat.data and mat.step.
    const cp_size size = {480, 640};
    const ptrdiff_t pitch = 768;
    const std::vector<uint8_t> camera(pitch * size.height * 3 / 2, 128);
    const uint8_t *luma = camera.data(), *chroma = luma + pitch * size.height;
    const cp_yuv conversion = CP_YUV_BT601_LIMITED; // put your camera's own matrix and range here
    const cp_image frame = {CP_FORMAT_NV12, size, {luma, chroma, nullptr}, {pitch, pitch, 0}, conversion};

    // Every frame has one size, so its plan is made once.
    size_t plan_bytes;
    check(cp_measure_plan(&preproc_spec, size, &plan_bytes));
    std::vector<uint8_t> plan_memory(plan_bytes);
    const cp_plan *plan;
    check(cp_make_plan(&preproc_spec, size, plan_memory.data(), plan_memory.size(), &plan));

    cp_needs one, any;
    check(cp_plan_needs(plan, &one));
    check(cp_measure_up_to(&preproc_spec, size, &any)); // enough for every crop of the frame too
    std::vector<uint8_t> memory(any.workspace_bytes);
    std::vector<preproc_element> tensor(any.tensor_bytes / sizeof(preproc_element));
    const cp_workspace workspace = {memory.data(), memory.size(), CP_ISA_BEST};

    for (int index = 0; index < 3; index++) {
        check(cp_run_plan(plan, &frame, &workspace, tensor.data(), any.tensor_bytes));

        // A detector would run here, and find a box in the tensor's coordinates.
        cp_box box = {one.size.width * 0.25, one.size.height * 0.25, one.size.width * 0.75, one.size.height * 0.75};
        check(cp_boxes_to_source(&preproc_spec, size, &box, 1, /*clip=*/1));
        check(cp_preprocess_crop(&preproc_spec, &frame, box, &workspace, tensor.data(), any.tensor_bytes));
        std::printf("frame %d on %s: box (%.1f, %.1f, %.1f, %.1f)\n", index, cp_isa_name(workspace.isa), box.x1, box.y1,
                    box.x2, box.y2);
    }
}
