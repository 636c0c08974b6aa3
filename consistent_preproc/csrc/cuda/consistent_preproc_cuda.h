/* The same bytes on an NVIDIA GPU. It needs only the driver, which is loaded at run time: no toolkit and no headers.
 *
 * Images and tensors lie in GPU memory, of the device's primary context, as those of cudaMalloc and TensorRT do.
 * They must not overlap. `stream` is a cudaStream_t or CUstream, or NULL for the default one. A call only puts its
 * work on that stream, so image and tensor must stay until the stream has done it. A stream that is being
 * captured into a CUDA graph is refused with CP_ERROR_CAPTURING.
 */
#ifndef CONSISTENT_PREPROC_CUDA_H
#define CONSISTENT_PREPROC_CUDA_H

#include "../core/consistent_preproc.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A GPU with the kernel loaded, and the plans that it has used lately. It is for one thread at a time, and does its
 * work in the order of the calls, also across streams. Open one for each stream that must not wait for another. */
typedef struct cp_cuda cp_cuda;

/* Loads the kernel, and refuses with CP_ERROR_GPU_DIFFERS unless it gives the CPU's bytes on this GPU. */
cp_status cp_cuda_open(int device, cp_cuda **cuda);
/* Waits for its work, and frees it. NULL is allowed. */
void cp_cuda_close(cp_cuda *cuda);
const char *cp_cuda_name(const cp_cuda *cuda);

/* As cp_status_message, with the cause, for the status that this thread got last. */
const char *cp_cuda_message(cp_status status);

/* As cp_preprocess, in one launch, or one for each resize if the spec has several. The first call takes memory for
 * plans. Later ones allocate nothing unless they need more, and upload only plans that are new. */
cp_status cp_cuda_preprocess(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, void *tensor,
                             size_t tensor_bytes, void *stream);

/* As cp_preprocess_crop and cp_preprocess_warp, for all boxes or matrices at once. The tensors follow each other. */
cp_status cp_cuda_preprocess_crops(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, const cp_box *boxes,
                                   size_t count, void *tensors, size_t tensors_bytes, void *stream);
cp_status cp_cuda_preprocess_warps(cp_cuda *cuda, const cp_spec *spec, const cp_image *image, const cp_matrix *matrices,
                                   size_t count, void *tensors, size_t tensors_bytes, void *stream);

/* For a program that has no CUDA runtime. Any thread may call these, and each waits until it is done. */
cp_status cp_cuda_allocate(const cp_cuda *cuda, size_t bytes, void **memory);
cp_status cp_cuda_free(const cp_cuda *cuda, void *memory);
cp_status cp_cuda_upload(const cp_cuda *cuda, void *to, const void *from, size_t bytes, void *stream);
cp_status cp_cuda_download(const cp_cuda *cuda, void *to, const void *from, size_t bytes, void *stream);
cp_status cp_cuda_wait(const cp_cuda *cuda, void *stream);

#ifdef __cplusplus
}
#endif

#endif
