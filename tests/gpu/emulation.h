/* What a translated kernel calls, and what the parts of the emulated GPU share. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define SHARED_BITS 20 /* of an address in shared memory. The bits above them say which array it is in */

typedef struct emulated_thread emulated_thread;
struct emulated_thread {
    uint32_t tid[3], ntid[3], ctaid[3];
    const uint8_t *parameters;
    int number; /* in its block */
    void *(*global_at)(uint64_t address, uint64_t bytes, int is_written);
    void *(*shared_at)(emulated_thread *thread, uint32_t address, uint32_t bytes, int is_written);
    void (*wait_at_barrier)(emulated_thread *thread, int line);
    void (*fault)(const char *format, ...);
};

#ifndef IS_THE_DRIVER
#define global_at(thread, ...) thread->global_at(__VA_ARGS__)
#define shared_at(thread, ...) thread->shared_at(thread, __VA_ARGS__)
#define wait_at_barrier(thread, line) thread->wait_at_barrier(thread, line)
#define nonzero(divisor) (divisor ? divisor : (thread->fault("a division by zero"), 1))

static inline float float_of(uint32_t bits) { return *(float *)&bits; }
static inline double double_of(uint64_t bits) { return *(double *)&bits; }
static inline uint32_t bits_of(float value) { return *(uint32_t *)&value; }

static inline int32_t saturated_s32(double value) { return isnan(value) ? 0 : fmin(fmax(value, INT32_MIN), INT32_MAX); }
static inline uint32_t saturated_u32(double value) { return isnan(value) ? 0 : fmin(fmax(value, 0), UINT32_MAX); }

/* Each four bits of `choice` pick one of the eight bytes, or its sign. */
static inline uint32_t permuted(uint32_t low, uint32_t high, uint32_t choice) {
    uint32_t result = 0;
    for (int i = 0; i < 4; i++, choice >>= 4) {
        const uint8_t byte = ((uint64_t)high << 32 | low) >> 8 * (choice & 7);
        result |= (uint32_t)(choice & 8 ? byte / 128 * 255 : byte) << 8 * i;
    }
    return result;
}
#else
typedef struct {
    void (*entry)(emulated_thread *thread);
    const uint32_t *shared_bytes; /* of each array, and then 0 */
    uint32_t parameter_bytes;
} emulated_kernel;

/* driver.c: says what went wrong, and abandons the work in hand. From then on, every call fails. */
void fault(const char *format, ...);

/* memory.c */
uint64_t allocate_on_gpu(uint64_t bytes);
int free_on_gpu(uint64_t address);
int is_on_gpu(uint64_t address);
/* Host memory that kernels may use: at its own address, or else only at the one that this returns. */
uint64_t map_for_gpu(void *host, uint64_t bytes, int keeps_its_address);
void unmap_for_gpu(const void *host);
/* Where kernels see this address of mapped host memory, which may be the host's or theirs. 0 for any other. */
uint64_t mapped_address(uint64_t address);
void *range_at(uint64_t address, uint64_t bytes, int is_written);
void *global_at(uint64_t address, uint64_t bytes, int is_written);

/* threads.c */
void run_grid(const emulated_kernel *kernel, const uint32_t grid[3], const uint32_t block[3], const void *parameters);
#endif
