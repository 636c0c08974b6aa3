/* What the files of the CUDA host code share, with each other and with the Python binding. */
#ifndef CP_CUDA_INTERNAL_H
#define CP_CUDA_INTERNAL_H

#include "../core/cp_internal.h"
#include "consistent_preproc_cuda.h"
#include "cp_driver.h"
#include "cp_launch.h"

/* Returns from the calling function unless this gives CP_OK. */
#define CP_TRY(expression)                    \
    do {                                      \
        const cp_status tried = (expression); \
        if (tried) return tried;              \
    } while (0)

/* gpu.c: the driver, the context and the kernel. Once it is loaded, a cp_gpu is only read. */

typedef struct {
    cp_driver driver;
    int ordinal;
    char name[256];
    CUcontext context;
    CUmodule module;
    CUfunction from_plain_source, from_any_source;
} cp_gpu;

/* Calls the driver, and keeps the cause of a failure for cp_cuda_message. */
#define CP_CALL(gpu, name, ...) cp_driver_status(gpu, #name, (gpu)->driver.name(__VA_ARGS__))
cp_status cp_driver_status(const cp_gpu *gpu, const char *function, CUresult result);
cp_status cp_cuda_fail(cp_status status, const char *format, ...) __attribute__((format(printf, 2, 3)));

cp_status cp_load_gpu(cp_gpu *gpu, int ordinal, const char *ptx);
/* Every other call to the driver stands between these two, which leave the thread's own context as it was. */
cp_status cp_enter(const cp_gpu *gpu);
cp_status cp_leave(const cp_gpu *gpu, cp_status status);
/* Refuses a stream that is being captured, before any call that would ruin the capture. */
cp_status cp_check_stream(const cp_gpu *gpu, CUstream stream);
/* The GPU whose kernels can use this address. For mapped host memory, that is `gpu`. */
cp_status cp_device_of(const cp_gpu *gpu, const void *address, const char *what, int *ordinal);
/* A kernel that touches memory which isn't the GPU's would ruin the context for the whole process. */
cp_status cp_check_address(const cp_gpu *gpu, const void *address, const char *what);

static inline CUdeviceptr cp_as_address(const void *pointer) { return (CUdeviceptr)(uintptr_t)pointer; }
static inline void *cp_as_pointer(CUdeviceptr address) { return (void *)(uintptr_t)address; }

/* store.c: tables, plans and lists of jobs on the GPU, found again by their content */

#define CP_BUCKETS 1024

/* Entries are written to `mirror`, and uploaded through `pinned` to the same place in `memory`. None is ever changed,
 * so launches that are still waiting can't be disturbed. When it is full, it waits for those and starts afresh.
 * The CPU never reads `pinned`, since the Jetson Nano and TX2 don't cache such memory. */
typedef struct {
    uint8_t *mirror, *pinned;
    CUdeviceptr memory;
    size_t bytes, used, uploaded;
    struct cp_entry *buckets[CP_BUCKETS];
} cp_store;

typedef enum { CP_ENTRY_TABLE, CP_ENTRY_PASSES, CP_ENTRY_JOBS } cp_entry_kind;

/* The store's copy of `key`, or NULL if it has none. */
void *cp_store_find(const cp_store *store, cp_entry_kind kind, const void *key, size_t key_bytes);
/* Copies `key`, with `more` bytes of room from cp_store_after on. Returns NULL if the store is full. */
void *cp_store_add(cp_store *store, cp_entry_kind kind, const void *key, size_t key_bytes, uint64_t more);
void *cp_store_after(const void *copy, size_t key_bytes);
/* Where something in the mirror lies on the GPU. NULL stays NULL. */
void *cp_on_gpu(const cp_store *store, const void *in_mirror);
cp_status cp_store_upload(const cp_gpu *gpu, cp_store *store, CUstream stream);
/* These two are for a store that no work is waiting for. */
cp_status cp_store_make_room(const cp_gpu *gpu, cp_store *store);
void cp_store_free(const cp_gpu *gpu, cp_store *store);

/* handle.c: a cp_cuda's life */

/* On the host or on the GPU. It only grows. */
typedef struct {
    void *memory;
    size_t bytes;
} cp_buffer;

struct cp_cuda {
    cp_gpu gpu;
    int owns_kernel;
    cp_store store;
    CUevent done;         /* follows the latest launch, and so all before it */
    CUevent handover;     /* for cp_cuda_order */
    cp_buffer between[2]; /* on the GPU: the images that the launches before the last take turns to write */
    cp_buffer requests, passes, jobs;
};

extern const char cp_kernel_ptx[]; /* export-c writes it, and only open.c uses it */

cp_status cp_cuda_open_with(int device, const char *ptx, cp_cuda **cuda);
/* Another cp_cuda on the same kernel, which has been checked already. It must be closed first. */
cp_status cp_cuda_share(const cp_cuda *owner, cp_cuda **cuda);
/* Has `later` wait for what is on `earlier` now. */
cp_status cp_cuda_order(cp_cuda *cuda, void *earlier, void *later);
cp_status cp_out_of_memory(void);
cp_status cp_reserve_on_host(cp_buffer *buffer, size_t bytes);
cp_status cp_reserve_on_gpu(cp_cuda *cuda, cp_buffer *buffer, size_t bytes);

/* frames.c: formats as components */

/* Bytes from one row, one pixel, and one of a pixel's samples to the next. */
typedef struct {
    const uint8_t *first;
    ptrdiff_t down, across, within;
} cp_plane;

cp_status cp_frame_of_planes(cp_format format, cp_yuv yuv, cp_size size, const cp_plane planes[3], cp_gpu_frame *frame);
cp_status cp_frame_of_image(const cp_image *image, cp_gpu_frame *frame);
/* For a frame in CP_FORMAT_RGB or CP_FORMAT_BGR whose pixels have alpha as a fourth sample. */
void cp_composite_over(cp_gpu_frame *frame, const cp_plane *plane, const int32_t background[3]);
/* For a frame in CP_FORMAT_GRAY whose samples have 16 bits, the low byte first. */
void cp_show_through_window(cp_gpu_frame *frame, const int32_t window[2]);

/* launch.c */

/* One tensor: of a window on the frame, which may reach beyond it. `matrix` is used if `has_matrix`. */
typedef struct {
    const cp_spec *spec;
    int32_t top, left;
    cp_size size;
    int has_matrix;
    cp_matrix matrix;
} cp_request;

typedef struct {
    void *memory;
    size_t bytes;
    cp_size slot; /* which every tensor must fit into. If it is 0 x 0, all must have one size */
    uint32_t blank;
} cp_tensors;

/* The requests' specs must agree in all but their steps and their tensor_fill. */
cp_status cp_cuda_run(cp_cuda *cuda, const cp_gpu_frame *frame, const cp_request *requests, size_t count,
                      cp_tensors tensors, void *stream);

/* self_check.c */

cp_status cp_check_against_cpu(cp_cuda *cuda);

#endif
