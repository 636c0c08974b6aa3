/* GPU memory for programs that have no CUDA runtime. */
#include "cp_cuda_internal.h"

static cp_status enter(const cp_cuda *cuda) { return cuda ? cp_enter(&cuda->gpu) : CP_ERROR_NULL; }

static cp_status enter_for(const cp_cuda *cuda, CUstream stream) {
    CP_TRY(enter(cuda));
    const cp_status status = cp_check_stream(&cuda->gpu, stream);
    return status ? cp_leave(&cuda->gpu, status) : CP_OK;
}

static cp_status leave_when_done(const cp_gpu *gpu, cp_status status, CUstream stream) {
    return cp_leave(gpu, status ? status : CP_CALL(gpu, cuStreamSynchronize, stream));
}

cp_status cp_cuda_allocate(const cp_cuda *cuda, size_t bytes, void **memory) {
    CUdeviceptr address = 0;
    CP_TRY(memory ? enter(cuda) : CP_ERROR_NULL);
    const cp_status status = CP_CALL(&cuda->gpu, cuMemAlloc_v2, &address, bytes);
    *memory = cp_as_pointer(address);
    return cp_leave(&cuda->gpu, status);
}

cp_status cp_cuda_free(const cp_cuda *cuda, void *memory) {
    if (!memory) return CP_OK;
    CP_TRY(enter(cuda));
    const cp_gpu *gpu = &cuda->gpu;
    const cp_status status = cp_driver_status(gpu, "cuCtxSynchronize", gpu->driver.cuCtxSynchronize());
    return cp_leave(gpu, status ? status : CP_CALL(gpu, cuMemFree_v2, cp_as_address(memory)));
}

cp_status cp_cuda_upload(const cp_cuda *cuda, void *to, const void *from, size_t bytes, void *stream) {
    CP_TRY(enter_for(cuda, stream));
    const cp_gpu *gpu = &cuda->gpu;
    return leave_when_done(gpu, CP_CALL(gpu, cuMemcpyHtoDAsync_v2, cp_as_address(to), from, bytes, stream), stream);
}

cp_status cp_cuda_download(const cp_cuda *cuda, void *to, const void *from, size_t bytes, void *stream) {
    CP_TRY(enter_for(cuda, stream));
    const cp_gpu *gpu = &cuda->gpu;
    return leave_when_done(gpu, CP_CALL(gpu, cuMemcpyDtoHAsync_v2, to, cp_as_address(from), bytes, stream), stream);
}

cp_status cp_cuda_wait(const cp_cuda *cuda, void *stream) {
    CP_TRY(enter_for(cuda, stream));
    return leave_when_done(&cuda->gpu, CP_OK, stream);
}
