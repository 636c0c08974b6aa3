/* The entry points that take a frame: whole, by boxes, or by matrices. */
#include "cp_cuda_internal.h"

/* Checks what all three take, and makes `count` requests for the whole image. */
static cp_status begin(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, size_t count, cp_gpu_frame *frame) {
    CP_TRY(cuda ? cp_check_spec(spec) : CP_ERROR_NULL);
    CP_TRY(cp_frame_of_image(image, frame));
    CP_TRY(count > INT32_MAX ? CP_ERROR_TOO_LARGE : cp_reserve_on_host(&cuda->requests, count * sizeof(cp_request)));
    cp_request *requests = cuda->requests.memory;
    for (size_t i = 0; i < count; i++) requests[i] = (cp_request){.spec = spec, .size = image->size};
    return CP_OK;
}

static cp_status run(cp_cuda *cuda, const cp_gpu_frame *frame, size_t count, void *memory, size_t bytes, void *stream) {
    const cp_tensors tensors = {.memory = memory, .bytes = bytes};
    return cp_cuda_run(cuda, frame, cuda->requests.memory, count, tensors, stream);
}

cp_status cp_cuda_preprocess(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, void *tensor,
                             size_t tensor_bytes, void *stream) {
    cp_gpu_frame frame;
    CP_TRY(begin(cuda, spec, image, 1, &frame));
    return run(cuda, &frame, 1, tensor, tensor_bytes, stream);
}

static cp_status narrow_to_box(cp_request *request, cp_box box) {
    const cp_status status = cp_box_matrix(request->spec, box, &request->matrix);
    request->has_matrix = status == CP_OK;
    if (status != CP_ERROR_NOT_IN_SPEC) return status;
    CP_TRY(cp_crop_size(box, &request->size));
    request->top = (int32_t)rint(box.y1);
    request->left = (int32_t)rint(box.x1);
    return CP_OK;
}

cp_status cp_cuda_preprocess_crops(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, const cp_box *boxes,
                                   size_t count, void *tensors, size_t tensors_bytes, void *stream) {
    cp_gpu_frame frame;
    CP_TRY(boxes || !count ? begin(cuda, spec, image, count, &frame) : CP_ERROR_NULL);
    cp_request *requests = cuda->requests.memory;
    for (size_t i = 0; i < count; i++) CP_TRY(narrow_to_box(&requests[i], boxes[i]));
    return run(cuda, &frame, count, tensors, tensors_bytes, stream);
}

cp_status cp_cuda_preprocess_warps(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, const cp_matrix *matrices,
                                   size_t count, void *tensors, size_t tensors_bytes, void *stream) {
    cp_gpu_frame frame;
    CP_TRY(matrices || !count ? begin(cuda, spec, image, count, &frame) : CP_ERROR_NULL);
    if (!cp_has_warp(spec)) return CP_ERROR_NOT_IN_SPEC;
    cp_request *requests = cuda->requests.memory;
    for (size_t i = 0; i < count; i++) {
        requests[i].has_matrix = 1;
        requests[i].matrix = matrices[i];
    }
    return run(cuda, &frame, count, tensors, tensors_bytes, stream);
}
