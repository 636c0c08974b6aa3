/* A stand-in for libcuda.so.1, with one GPU.
 *
 * It is as unhelpful as a real one may be. Work on a stream is done only once somebody waits for it, no stream waits
 * for another unless it is told to, and pinned memory is read when its copy is done, not when that is asked for.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "emulation.h"

#define ERRORS(X)           \
    X(INVALID_VALUE, 1)     \
    X(OUT_OF_MEMORY, 2)     \
    X(NOT_INITIALIZED, 3)   \
    X(INVALID_DEVICE, 101)  \
    X(INVALID_CONTEXT, 201) \
    X(INVALID_PTX, 218)     \
    X(NOT_FOUND, 500)       \
    X(LAUNCH_FAILED, 719)   \
    X(STREAM_CAPTURE_UNSUPPORTED, 900) X(STREAM_CAPTURE_INVALIDATED, 901) X(STREAM_CAPTURE_IMPLICIT, 906)
#define AS_ENUMERATOR(name, value) name = value,
typedef enum { SUCCESS, ERRORS(AS_ENUMERATOR) } result;

typedef struct stream stream;

/* Everything on a stream up to some point. */
typedef struct {
    stream *stream;
    uint64_t position;
} event;

typedef struct work {
    enum { UPLOAD, DOWNLOAD, LAUNCH, WAIT } kind;
    struct work *next;
    uint64_t address, bytes;
    void *host;
    event awaited;
    const emulated_kernel *kernel;
    uint32_t grid[3], block[3];
    _Alignas(16) uint8_t copied[]; /* a launch's parameters, or an upload from pageable memory */
} work;

struct stream {
    work *first, *last;
    uint64_t given, done;
    int is_blocking; /* the default stream waits for it */
    stream *next;
};

typedef struct pinned {
    struct pinned *next;
    size_t bytes;
    _Alignas(64) uint8_t content[];
} pinned;

/* For tests of what a steady loop does. */
struct {
    uint64_t allocations, launches, uploads, uploaded_bytes, waits;
} emulated_counts;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pid_t started_in;
static result lasting_error;
static jmp_buf abandon;
static stream default_stream;
static pinned *pinned_blocks;
static int primary_context;
static stream *captured;
static int is_capture_ruined;
static __thread int context_depth;

static void unlock(int *unused) { pthread_mutex_unlock(&mutex); }

/* Begins a function that needs a context, and holds the lock until it returns. */
#define IN_CONTEXT                                                            \
    if (started_in != getpid()) return NOT_INITIALIZED;                       \
    if (!context_depth) return INVALID_CONTEXT;                               \
    __attribute__((cleanup(unlock))) int locked = pthread_mutex_lock(&mutex); \
    if (lasting_error) return lasting_error

void fault(const char *format, ...) {
    va_list values;
    va_start(values, format);
    fputs("emulated GPU: ", stderr);
    vfprintf(stderr, format, values);
    fputs("\n", stderr);
    va_end(values);
    lasting_error = LAUNCH_FAILED;
    longjmp(abandon, 1);
}

/* The handles 0, 1 and 2 are default streams. */
static stream *stream_of(stream *handle) { return (uintptr_t)handle <= 2 ? &default_stream : handle; }

/* No graph is emulated, so whatever would join a capture ruins it. */
static result ruin_capture(void) {
    is_capture_ruined = 1;
    return STREAM_CAPTURE_UNSUPPORTED;
}

static result enqueue(stream *handle, work fields, const void *copied, size_t bytes) {
    stream *queue = stream_of(handle);
    if (queue == captured) return ruin_capture();
    work *added = memcpy(malloc(sizeof fields + bytes), &fields, sizeof fields);
    if (bytes) added->host = memcpy(added->copied, copied, bytes);
    *(queue->first ? &queue->last->next : &queue->first) = added;
    queue->last = added;
    queue->given++;
    return SUCCESS;
}

static void reach(event goal) {
    for (stream *queue = goal.stream; queue && queue->done < goal.position; queue->done++) {
        work *next = queue->first;
        switch (next->kind) {
        case UPLOAD: memcpy(range_at(next->address, next->bytes, 1), next->host, next->bytes); break;
        case DOWNLOAD: memcpy(next->host, range_at(next->address, next->bytes, 0), next->bytes); break;
        case LAUNCH: run_grid(next->kernel, next->grid, next->block, next->copied); break;
        case WAIT: reach(next->awaited); break;
        }
        queue->first = next->next;
        free(next);
    }
}

static result wait_for(event goal) {
    emulated_counts.waits++;
    if (!setjmp(abandon)) reach(goal);
    return lasting_error;
}

static event end_of(stream *handle) { return (event){stream_of(handle), stream_of(handle)->given}; }

result cuInit(unsigned flags) {
    if (!started_in) started_in = getpid();
    const char *error = getenv("EMULATED_INIT_ERROR");
    return error ? (result)atoi(error) : started_in == getpid() ? SUCCESS : NOT_INITIALIZED;
}

result cuGetErrorName(result error, const char **name) {
#define AS_NAME(suffix, value) error == value ? "CUDA_ERROR_" #suffix:
    *name = ERRORS(AS_NAME) NULL;
    return *name ? SUCCESS : INVALID_VALUE;
}

result cuDeviceGet(int *device, int ordinal) { return (*device = ordinal) ? INVALID_DEVICE : SUCCESS; }

result cuDeviceGetName(char *name, int bytes, int device) {
    snprintf(name, bytes, "an emulated GPU");
    return SUCCESS;
}

result cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = &primary_context;
    return SUCCESS;
}

result cuCtxPushCurrent_v2(void *context) {
    if (started_in != getpid()) return NOT_INITIALIZED;
    if (context != &primary_context) return INVALID_CONTEXT;
    context_depth++;
    return SUCCESS;
}

result cuCtxPopCurrent_v2(void **context) {
    if (!context_depth) return INVALID_CONTEXT;
    context_depth--;
    if (context) *context = &primary_context;
    return SUCCESS;
}

result cuCtxGetCurrent(void **context) {
    *context = context_depth ? &primary_context : NULL;
    return SUCCESS;
}

result cuCtxSynchronize(void) {
    IN_CONTEXT;
    for (stream *each = &default_stream; each && !lasting_error; each = each->next) wait_for(end_of(each));
    return lasting_error;
}

result cuModuleLoadData(void **module, const char *ptx) {
    IN_CONTEXT;
    char library[4096] = "", *command;
    FILE *file = tmpfile();
    fputs(ptx, file);
    fflush(file);
    if (asprintf(&command, "%s /proc/%d/fd/%d '%s'", TRANSLATOR, getpid(), fileno(file), FOLDER) < 0)
        return OUT_OF_MEMORY;
    FILE *printed = popen(command, "r");
    const int has_path = fgets(library, sizeof library, printed) != NULL;
    pclose(printed);
    fclose(file);
    free(command);
    *module = has_path ? dlopen(library, RTLD_NOW) : NULL;
    return *module ? SUCCESS : INVALID_PTX;
}

result cuModuleGetFunction(emulated_kernel **kernel, void *module, const char *name) {
    IN_CONTEXT;
    char of_parameters[256];
    snprintf(of_parameters, sizeof of_parameters, "%s_parameter_bytes", name);
    if (!dlsym(module, name)) return NOT_FOUND;
    *kernel = malloc(sizeof **kernel);
    **kernel = (emulated_kernel){dlsym(module, name), dlsym(module, "shared_bytes"),
                                 *(uint32_t *)dlsym(module, of_parameters)};
    return SUCCESS;
}

result cuModuleUnload(void *module) {
    IN_CONTEXT;
    return dlclose(module) ? INVALID_VALUE : SUCCESS;
}

result cuMemAlloc_v2(uint64_t *address, size_t bytes) {
    IN_CONTEXT;
    if (captured) return ruin_capture();
    emulated_counts.allocations++;
    return !bytes ? INVALID_VALUE : (*address = allocate_on_gpu(bytes)) ? SUCCESS : OUT_OF_MEMORY;
}

result cuMemFree_v2(uint64_t address) {
    IN_CONTEXT;
    return free_on_gpu(address) ? SUCCESS : INVALID_VALUE;
}

result cuMemAllocHost_v2(void **memory, size_t bytes) {
    IN_CONTEXT;
    emulated_counts.allocations++;
    pinned *block = aligned_alloc(64, sizeof *block + (bytes + 63) / 64 * 64);
    *block = (pinned){pinned_blocks, bytes};
    pinned_blocks = block;
    *memory = block->content;
    map_for_gpu(*memory, bytes, 1);
    return SUCCESS;
}

/* As on a GPU that can't use the host's address for registered memory. */
result cuMemHostRegister_v2(void *host, size_t bytes, unsigned flags) {
    IN_CONTEXT;
    map_for_gpu(host, bytes, 0);
    return SUCCESS;
}

result cuMemHostGetDevicePointer_v2(uint64_t *address, void *host, unsigned flags) {
    IN_CONTEXT;
    return (*address = mapped_address((uint64_t)host)) ? SUCCESS : INVALID_VALUE;
}

result cuMemHostUnregister(void *host) {
    IN_CONTEXT;
    unmap_for_gpu(host);
    return SUCCESS;
}

static pinned **pinned_with(const uint8_t *memory) {
    pinned **link = &pinned_blocks;
    while (*link && (memory < (*link)->content || memory >= (*link)->content + (*link)->bytes)) link = &(*link)->next;
    return link;
}

result cuMemFreeHost(void *memory) {
    IN_CONTEXT;
    pinned **link = pinned_with(memory), *block = *link;
    if (!block) return INVALID_VALUE;
    *link = block->next;
    unmap_for_gpu(memory);
    free(block);
    return SUCCESS;
}

result cuMemcpyHtoDAsync_v2(uint64_t address, void *host, size_t bytes, stream *handle) {
    IN_CONTEXT;
    emulated_counts.uploads++;
    emulated_counts.uploaded_bytes += bytes;
    return enqueue(handle, (work){UPLOAD, .address = address, .bytes = bytes, .host = host}, host,
                   *pinned_with(host) ? 0 : bytes);
}

result cuMemcpyDtoHAsync_v2(void *host, uint64_t address, size_t bytes, stream *handle) {
    IN_CONTEXT;
    return enqueue(handle, (work){DOWNLOAD, .address = address, .bytes = bytes, .host = host}, NULL, 0);
}

result cuPointerGetAttributes(unsigned count, const int *attributes, void **answers, uint64_t address) {
    enum { CONTEXT = 1, MEMORY_TYPE = 2, DEVICE_POINTER = 3, DEVICE_ORDINAL = 9 };
    enum { HOST_MEMORY = 1, DEVICE_MEMORY = 2, NO_DEVICE = -2 };
    IN_CONTEXT;
    const uint64_t mapped = mapped_address(address);
    const int is_ours = mapped || is_on_gpu(address);
    for (unsigned i = 0; i < count; i++) {
        switch (attributes[i]) {
        case CONTEXT: *(void **)answers[i] = is_ours ? &primary_context : NULL; break;
        case MEMORY_TYPE: *(unsigned *)answers[i] = mapped ? HOST_MEMORY : is_ours ? DEVICE_MEMORY : 0; break;
        case DEVICE_POINTER: *(uint64_t *)answers[i] = is_on_gpu(address) ? address : mapped; break;
        case DEVICE_ORDINAL: *(int *)answers[i] = is_ours ? 0 : NO_DEVICE; break;
        default: return INVALID_VALUE;
        }
    }
    return SUCCESS;
}

result cuStreamCreate(stream **handle, unsigned flags) {
    IN_CONTEXT;
    *handle = calloc(1, sizeof **handle);
    (*handle)->is_blocking = !flags;
    (*handle)->next = default_stream.next;
    default_stream.next = *handle;
    return SUCCESS;
}

result cuStreamBeginCapture_v2(stream *handle, int mode) {
    IN_CONTEXT;
    captured = handle;
    is_capture_ruined = 0;
    return SUCCESS;
}

result cuStreamEndCapture(stream *handle, void **graph) {
    IN_CONTEXT;
    *graph = captured = NULL;
    return is_capture_ruined ? STREAM_CAPTURE_INVALIDATED : SUCCESS;
}

result cuStreamIsCapturing(stream *handle, int *status) {
    IN_CONTEXT;
    if (captured && captured->is_blocking && stream_of(handle) == &default_stream) return STREAM_CAPTURE_IMPLICIT;
    *status = stream_of(handle) == captured;
    return SUCCESS;
}

result cuStreamSynchronize(stream *handle) {
    IN_CONTEXT;
    return stream_of(handle) == captured ? ruin_capture() : wait_for(end_of(handle));
}

result cuStreamWaitEvent(stream *handle, const event *awaited, unsigned flags) {
    IN_CONTEXT;
    return enqueue(handle, (work){WAIT, .awaited = *awaited}, NULL, 0);
}

result cuEventCreate(event **created, unsigned flags) {
    IN_CONTEXT;
    *created = calloc(1, sizeof **created);
    return SUCCESS;
}

result cuEventRecord(event *recorded, stream *handle) {
    IN_CONTEXT;
    if (stream_of(handle) == captured) return ruin_capture();
    *recorded = end_of(handle);
    return SUCCESS;
}

result cuEventSynchronize(const event *awaited) {
    IN_CONTEXT;
    return wait_for(*awaited);
}

result cuEventDestroy_v2(event *destroyed) {
    IN_CONTEXT;
    free(destroyed);
    return SUCCESS;
}

result cuLaunchKernel(const emulated_kernel *kernel, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                      unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes, stream *handle,
                      void **parameters, void **extra) {
    IN_CONTEXT;
    const unsigned threads = block_x * block_y * block_z;
    if (!grid_x || !grid_y || !grid_z || grid_y > 65535 || grid_z > 65535 || !threads || threads > 1024)
        return INVALID_VALUE;
    emulated_counts.launches++;
    const work launch = {LAUNCH, .kernel = kernel, .grid = {grid_x, grid_y, grid_z},
                         .block = {block_x, block_y, block_z}};
    return enqueue(handle, launch, parameters[0], kernel->parameter_bytes);
}
