/* A cp_cuda from opening to closing, and its memory. */
#include <stdlib.h>

#include "cp_cuda_internal.h"

cp_status cp_out_of_memory(void) { return cp_cuda_fail(CP_ERROR_CUDA, "the host is out of memory"); }

static cp_status create_events(cp_cuda *cuda) {
    const cp_gpu *gpu = &cuda->gpu;
    CP_TRY(cp_enter(gpu));
    const cp_status status = CP_CALL(gpu, cuEventCreate, &cuda->done, CP_CU_EVENT_DISABLE_TIMING);
    return cp_leave(gpu, status ? status : CP_CALL(gpu, cuEventCreate, &cuda->handover, CP_CU_EVENT_DISABLE_TIMING));
}

static cp_status handed_over(cp_cuda *made, cp_status status, cp_cuda **cuda) {
    if (status) cp_cuda_close(made);
    *cuda = status ? NULL : made;
    return status;
}

cp_status cp_cuda_open_with(int device, const char *ptx, cp_cuda **cuda) {
    if (!cuda) return CP_ERROR_NULL;
    cp_cuda *made = calloc(1, sizeof *made);
    if (!made) return handed_over(NULL, cp_out_of_memory(), cuda);
    made->owns_kernel = 1;
    cp_status status = cp_load_gpu(&made->gpu, device, ptx);
    if (!status) status = create_events(made);
    if (!status) status = cp_check_against_cpu(made);
    return handed_over(made, status, cuda);
}

cp_status cp_cuda_share(const cp_cuda *owner, cp_cuda **cuda) {
    cp_cuda *made = calloc(1, sizeof *made);
    if (made) made->gpu = owner->gpu;
    return handed_over(made, made ? create_events(made) : cp_out_of_memory(), cuda);
}

/* Errors are of no use here, and must not replace the cause of a failed open. */
void cp_cuda_close(cp_cuda *cuda) {
    if (!cuda) return;
    const cp_driver *driver = &cuda->gpu.driver;
    CUcontext context = cuda->gpu.context;
    if (context && !driver->cuCtxPushCurrent_v2(context)) {
        if (cuda->done) driver->cuEventSynchronize(cuda->done);
        cp_store_free(&cuda->gpu, &cuda->store);
        for (int turn = 0; turn < 2; turn++)
            if (cuda->between[turn].memory) driver->cuMemFree_v2(cp_as_address(cuda->between[turn].memory));
        if (cuda->done) driver->cuEventDestroy_v2(cuda->done);
        if (cuda->handover) driver->cuEventDestroy_v2(cuda->handover);
        if (cuda->owns_kernel && cuda->gpu.module) driver->cuModuleUnload(cuda->gpu.module);
        driver->cuCtxPopCurrent_v2(&context);
    }
    free(cuda->requests.memory);
    free(cuda->passes.memory);
    free(cuda->jobs.memory);
    free(cuda);
}

const char *cp_cuda_name(const cp_cuda *cuda) { return cuda ? cuda->gpu.name : NULL; }

static cp_status order_streams(cp_cuda *cuda, CUstream earlier, CUstream later) {
    const cp_gpu *gpu = &cuda->gpu;
    CP_TRY(cp_check_stream(gpu, earlier));
    CP_TRY(cp_check_stream(gpu, later));
    CP_TRY(CP_CALL(gpu, cuEventRecord, cuda->handover, earlier));
    return CP_CALL(gpu, cuStreamWaitEvent, later, cuda->handover, 0);
}

cp_status cp_cuda_order(cp_cuda *cuda, void *earlier, void *later) {
    CP_TRY(cp_enter(&cuda->gpu));
    return cp_leave(&cuda->gpu, order_streams(cuda, earlier, later));
}

/* Both take twice what is needed, so that boxes which change a little don't allocate again. */

cp_status cp_reserve_on_host(cp_buffer *buffer, size_t bytes) {
    if (bytes <= buffer->bytes) return CP_OK;
    void *memory = realloc(buffer->memory, 2 * bytes);
    if (!memory) return cp_out_of_memory();
    *buffer = (cp_buffer){memory, 2 * bytes};
    return CP_OK;
}

cp_status cp_reserve_on_gpu(cp_cuda *cuda, cp_buffer *buffer, size_t bytes) {
    if (bytes <= buffer->bytes) return CP_OK;
    const cp_gpu *gpu = &cuda->gpu;
    CUdeviceptr memory = cp_as_address(buffer->memory);
    CP_TRY(CP_CALL(gpu, cuEventSynchronize, cuda->done));
    *buffer = (cp_buffer){NULL, 0};
    if (memory) CP_TRY(CP_CALL(gpu, cuMemFree_v2, memory));
    CP_TRY(CP_CALL(gpu, cuMemAlloc_v2, &memory, 2 * bytes));
    *buffer = (cp_buffer){cp_as_pointer(memory), 2 * bytes};
    return CP_OK;
}
