/* The part of NVIDIA's driver API that is used, so that no toolkit is needed. A test holds this to cuda.h. */
#ifndef CP_DRIVER_H
#define CP_DRIVER_H

#include <stddef.h>

#ifndef CUDA_VERSION
typedef int CUresult, CUdevice, CUpointer_attribute, CUstreamCaptureStatus;
typedef unsigned long long CUdeviceptr;
typedef struct CUctx_st *CUcontext;
typedef struct CUmod_st *CUmodule;
typedef struct CUfunc_st *CUfunction;
typedef struct CUstream_st *CUstream;
typedef struct CUevent_st *CUevent;
#endif

#define CP_DRIVER_CONSTANTS(X)                    \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)              \
    X(CUDA_ERROR_NO_DEVICE, 100)                  \
    X(CUDA_ERROR_INVALID_DEVICE, 101)             \
    X(CUDA_ERROR_JIT_COMPILER_NOT_FOUND, 221)     \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900) \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)    \
    X(CU_POINTER_ATTRIBUTE_CONTEXT, 1)            \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)        \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)     \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)     \
    X(CU_MEMORYTYPE_DEVICE, 2)                    \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)           \
    X(CU_EVENT_DISABLE_TIMING, 2)

/* By their names in the library. All are in CUDA 10.2. */
#define CP_DRIVER_FUNCTIONS(X)                                                                                    \
    X(cuInit, unsigned)                                                                                           \
    X(cuGetErrorName, CUresult, const char **)                                                                    \
    X(cuDeviceGet, CUdevice *, int)                                                                               \
    X(cuDeviceGetName, char *, int, CUdevice)                                                                     \
    X(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                                                            \
    X(cuCtxPushCurrent_v2, CUcontext)                                                                             \
    X(cuCtxPopCurrent_v2, CUcontext *)                                                                            \
    X(cuCtxSynchronize, void)                                                                                     \
    X(cuModuleLoadData, CUmodule *, const void *)                                                                 \
    X(cuModuleGetFunction, CUfunction *, CUmodule, const char *)                                                  \
    X(cuModuleUnload, CUmodule)                                                                                   \
    X(cuMemAlloc_v2, CUdeviceptr *, size_t)                                                                       \
    X(cuMemFree_v2, CUdeviceptr)                                                                                  \
    X(cuMemAllocHost_v2, void **, size_t)                                                                         \
    X(cuMemFreeHost, void *)                                                                                      \
    X(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)                                          \
    X(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)                                                \
    X(cuPointerGetAttributes, unsigned, CUpointer_attribute *, void **, CUdeviceptr)                              \
    X(cuStreamIsCapturing, CUstream, CUstreamCaptureStatus *)                                                     \
    X(cuStreamSynchronize, CUstream)                                                                              \
    X(cuStreamWaitEvent, CUstream, CUevent, unsigned)                                                             \
    X(cuEventCreate, CUevent *, unsigned)                                                                         \
    X(cuEventRecord, CUevent, CUstream)                                                                           \
    X(cuEventSynchronize, CUevent)                                                                                \
    X(cuEventDestroy_v2, CUevent)                                                                                 \
    X(cuLaunchKernel, CUfunction, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream, \
      void **, void **)

#define CP_AS_ENUMERATOR(name, value) CP_##name = value,
enum { CP_DRIVER_CONSTANTS(CP_AS_ENUMERATOR) CP_CUDA_SUCCESS = 0 };

#define CP_AS_FIELD(name, ...) CUresult (*name)(__VA_ARGS__);
typedef struct {
    CP_DRIVER_FUNCTIONS(CP_AS_FIELD)
} cp_driver;

#endif
