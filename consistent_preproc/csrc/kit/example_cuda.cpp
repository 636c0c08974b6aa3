// A camera loop on the GPU: from a frame in GPU memory to the input buffers of two engines.
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "consistent_preproc_cuda.h"
#include "preproc_spec.h"

static void check(cp_status status) {
    if (status == CP_OK) return;
    std::fprintf(stderr, "error: %s\n", cp_cuda_message(status));
    std::exit(status == CP_ERROR_CUDA ? 4 : 1);
}

int main() {
    cp_cuda *cuda;
    check(cp_cuda_open(/*device=*/0, &cuda));
    void *stream = nullptr; // or the cudaStream_t that your engine runs on

    // This stands in for the camera: NV12 with padded rows. Any pointer from cudaMalloc or cudaMallocPitch will do.
    const cp_size size = {480, 640};
    const ptrdiff_t pitch = 768;
    const std::vector<uint8_t> gray(pitch * size.height * 3 / 2, 128);
    void *camera;
    check(cp_cuda_allocate(cuda, gray.size(), &camera));
    check(cp_cuda_upload(cuda, camera, gray.data(), gray.size(), stream));
    const uint8_t *luma = static_cast<uint8_t *>(camera), *chroma = luma + pitch * size.height;
    const cp_yuv conversion = CP_YUV_BT601_LIMITED; // put your camera's own matrix and range here
    const cp_image frame = {CP_FORMAT_NV12, size, {luma, chroma, nullptr}, {pitch, pitch, 0}, conversion};

    // And these for the engines' inputs.
    const cp_box boxes[] = {{40, 30, 200, 190}, {300, 120, 460, 280}};
    cp_needs any;
    check(cp_measure_up_to(&preproc_spec, size, &any));
    void *tensor, *crops;
    check(cp_cuda_allocate(cuda, any.tensor_bytes, &tensor));
    check(cp_cuda_allocate(cuda, 2 * any.tensor_bytes, &crops));

    for (int index = 0; index < 3; index++) {
        // Each call only puts a launch on the stream. An engine that is enqueued there next sees the tensor.
        check(cp_cuda_preprocess(cuda, &preproc_spec, &frame, tensor, any.tensor_bytes, stream));
        check(cp_cuda_preprocess_crops(cuda, &preproc_spec, &frame, boxes, 2, crops, 2 * any.tensor_bytes, stream));
        check(cp_cuda_wait(cuda, stream));
        std::printf("frame %d on %s: a tensor and two crops\n", index, cp_cuda_name(cuda));
    }

    for (void *memory : {camera, tensor, crops}) check(cp_cuda_free(cuda, memory));
    cp_cuda_close(cuda);
}
