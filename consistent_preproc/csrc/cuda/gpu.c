/* Finding the driver, loading the kernel, and saying why either failed. */
#include <dlfcn.h>
#include <stdarg.h>
#include <stdio.h>

#include "cp_cuda_internal.h"

static __thread char last_cause[512];

cp_status cp_cuda_fail(cp_status status, const char *format, ...) {
    va_list values;
    va_start(values, format);
    vsnprintf(last_cause, sizeof last_cause, format, values);
    va_end(values);
    return status;
}

const char *cp_cuda_message(cp_status status) {
    const int has_cause =
        status == CP_ERROR_CUDA || status == CP_ERROR_NOT_ON_THE_GPU || status == CP_ERROR_GPU_DIFFERS;
    return has_cause && *last_cause ? last_cause : cp_status_message(status);
}

static const char *advice_on(int result) {
    switch (result) {
    case CP_CUDA_ERROR_NOT_INITIALIZED:
        return ": a process that was forked after CUDA started can't use it, so spawn it";
    case CP_CUDA_ERROR_NO_DEVICE: return ": the driver sees no GPU, so check CUDA_VISIBLE_DEVICES and the container";
    case CP_CUDA_ERROR_INVALID_DEVICE: return ": there is no GPU of that number";
    case CP_CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
        return ": libnvidia-ptxjitcompiler.so is missing, as in some Jetson containers, so mount it from the host";
    default: return "";
    }
}

cp_status cp_driver_status(const cp_gpu *gpu, const char *function, CUresult result) {
    const char *name = NULL;
    if (!result) return CP_OK;
    /* Both come from another stream's capture: an allocation during it, or the default stream, which waits for it. */
    if ((int)result == CP_CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED || (int)result == CP_CUDA_ERROR_STREAM_CAPTURE_IMPLICIT)
        return CP_ERROR_CAPTURING;
    gpu->driver.cuGetErrorName(result, &name);
    return cp_cuda_fail(CP_ERROR_CUDA, "%s gave %s (%d)%s", function, name ? name : "an unknown error", (int)result,
                        advice_on((int)result));
}

static cp_status find_function(void *library, const char *name, void *field) {
    void *function = dlsym(library, name);
    memcpy(field, &function, sizeof function); /* ISO C has no cast to a function pointer */
    return function ? CP_OK : cp_cuda_fail(CP_ERROR_CUDA, "the NVIDIA driver has no %s; CUDA 10.2 is needed", name);
}

/* The library stays loaded and the context retained until the process ends, as with the CUDA runtime. */
static cp_status load_driver(cp_driver *driver) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) return cp_cuda_fail(CP_ERROR_CUDA, "there is no NVIDIA driver (%s)", dlerror());
#define FIND(name, ...) CP_TRY(find_function(library, #name, &driver->name));
    CP_DRIVER_FUNCTIONS(FIND)
    return CP_OK;
}

static cp_status load_kernel(cp_gpu *gpu, const char *ptx) {
    CP_TRY(CP_CALL(gpu, cuModuleLoadData, &gpu->module, ptx));
    CP_TRY(CP_CALL(gpu, cuModuleGetFunction, &gpu->from_plain_source, gpu->module, "cp_from_plain_source"));
    return CP_CALL(gpu, cuModuleGetFunction, &gpu->from_any_source, gpu->module, "cp_from_any_source");
}

cp_status cp_load_gpu(cp_gpu *gpu, int ordinal, const char *ptx) {
    CUdevice device;
    gpu->ordinal = ordinal;
    CP_TRY(load_driver(&gpu->driver));
    CP_TRY(CP_CALL(gpu, cuInit, 0));
    CP_TRY(CP_CALL(gpu, cuDeviceGet, &device, ordinal));
    CP_TRY(CP_CALL(gpu, cuDeviceGetName, gpu->name, sizeof gpu->name, device));
    CP_TRY(CP_CALL(gpu, cuDevicePrimaryCtxRetain, &gpu->context, device));
    CP_TRY(cp_enter(gpu));
    return cp_leave(gpu, load_kernel(gpu, ptx));
}

cp_status cp_enter(const cp_gpu *gpu) { return CP_CALL(gpu, cuCtxPushCurrent_v2, gpu->context); }

cp_status cp_leave(const cp_gpu *gpu, cp_status status) {
    CUcontext ours;
    const CUresult result = gpu->driver.cuCtxPopCurrent_v2(&ours);
    return status ? status : cp_driver_status(gpu, "cuCtxPopCurrent_v2", result);
}

cp_status cp_check_stream(const cp_gpu *gpu, CUstream stream) {
    CUstreamCaptureStatus capture;
    CP_TRY(CP_CALL(gpu, cuStreamIsCapturing, stream, &capture));
    return (int)capture == CP_CU_STREAM_CAPTURE_STATUS_NONE ? CP_OK : CP_ERROR_CAPTURING;
}

/* Registered host memory may have another address on the GPU, as it has on a Jetson. */
static cp_status check_host_address(const cp_gpu *gpu, const void *address, const char *what) {
    CUpointer_attribute asked = CP_CU_POINTER_ATTRIBUTE_DEVICE_POINTER;
    CUdeviceptr on_gpu = 0;
    void *answer = &on_gpu;
    CP_TRY(CP_CALL(gpu, cuPointerGetAttributes, 1, &asked, &answer, cp_as_address(address)));
    if (on_gpu == cp_as_address(address)) return CP_OK;
    return cp_cuda_fail(CP_ERROR_NOT_ON_THE_GPU,
                        "%s is host memory that the GPU does not see at this address; register it with "
                        "cudaHostRegisterMapped, and pass the address from cudaHostGetDevicePointer",
                        what);
}

cp_status cp_device_of(const cp_gpu *gpu, const void *address, const char *what, int *ordinal) {
    CUpointer_attribute asked[] = {CP_CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CP_CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CP_CU_POINTER_ATTRIBUTE_CONTEXT};
    unsigned type = 0;
    int owner = gpu->ordinal;
    CUcontext context = NULL;
    void *answers[] = {&type, &owner, &context};
    CP_TRY(CP_CALL(gpu, cuPointerGetAttributes, 3, asked, answers, cp_as_address(address)));
    const cp_status refused = CP_ERROR_NOT_ON_THE_GPU;
    if (!type) return cp_cuda_fail(refused, "%s is not in GPU memory, nor in host memory that is mapped for it", what);
    *ordinal = type == CP_CU_MEMORYTYPE_DEVICE ? owner : gpu->ordinal;
    if (type != CP_CU_MEMORYTYPE_DEVICE) return check_host_address(gpu, address, what);
    if (owner == gpu->ordinal && context && context != gpu->context)
        return cp_cuda_fail(refused, "%s is not of the primary context; with PyCUDA, import pycuda.autoprimaryctx",
                            what);
    return CP_OK;
}

cp_status cp_check_address(const cp_gpu *gpu, const void *address, const char *what) {
    int ordinal;
    CP_TRY(cp_device_of(gpu, address, what, &ordinal));
    if (ordinal == gpu->ordinal) return CP_OK;
    return cp_cuda_fail(CP_ERROR_NOT_ON_THE_GPU, "%s is on GPU %d, but device %d was chosen", what, ordinal,
                        gpu->ordinal);
}
