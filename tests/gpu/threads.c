/* A block's threads run one after the other, each as far as its next barrier. Shared memory remembers who has touched
 * each word since the last barrier, so a race is found whichever way the threads happen to run. */
#include <ucontext.h>

#include "emulation.h"

enum { MOST_THREADS = 1024, MOST_ARRAYS = 8, MOST_WORDS = 48 * 1024 / 4, STACK_BYTES = 1 << 17, SEVERAL = -1 };

typedef struct {
    uint32_t content;
    uint64_t written_in, read_in; /* phases: the stretches between barriers, counted over all blocks */
    int writer, reader;
} shared_word;

static shared_word shared[MOST_ARRAYS][MOST_WORDS];
static uint64_t phase, first_phase_of_block;

static const emulated_kernel *running;
static emulated_thread first_thread;
static int thread_count, next_thread, waiting, barrier_line;
static ucontext_t scheduler, fibres[MOST_THREADS], *current;
static char stacks[MOST_THREADS][STACK_BYTES];

static void *shared_at(emulated_thread *thread, uint32_t address, uint32_t bytes, int is_written) {
    const uint32_t array = (address >> SHARED_BITS) - 1, offset = address % (1 << SHARED_BITS);
    uint32_t arrays = 0;
    while (running->shared_bytes[arrays]) arrays++;
    if (array >= arrays || offset + bytes > running->shared_bytes[array]) fault("shared memory is used out of bounds");
    if (bytes != 4 || offset % 4) fault("only whole words of shared memory are emulated");
    shared_word *word = &shared[array][offset / 4];
    const int me = thread->number;
    if ((word->written_in == phase && word->writer != me) ||
        (is_written && word->read_in == phase && word->reader != me))
        fault("a race in shared memory: thread %d uses another's word with no barrier in between", me);
    if (is_written) {
        word->written_in = phase;
        word->writer = me;
    } else {
        if (word->written_in < first_phase_of_block)
            fault("a race in shared memory: a word is read before it is written");
        word->reader = word->read_in == phase && word->reader != me ? SEVERAL : me;
        word->read_in = phase;
    }
    return &word->content;
}

static void wait_at_barrier(emulated_thread *thread, int line) {
    if (waiting++ && line != barrier_line)
        fault("thread %d diverges to another barrier, in line %d", thread->number, line);
    barrier_line = line;
    swapcontext(current, &scheduler);
}

/* Switching is slow, so a fibre goes on to the next thread until one has to wait. */
static void run_threads(void) {
    while (next_thread < thread_count) {
        emulated_thread thread = first_thread;
        thread.number = next_thread++;
        thread.tid[0] = thread.number % thread.ntid[0];
        thread.tid[1] = thread.number / thread.ntid[0] % thread.ntid[1];
        thread.tid[2] = thread.number / thread.ntid[0] / thread.ntid[1];
        running->entry(&thread);
    }
}

static void run_block(void) {
    first_phase_of_block = ++phase;
    next_thread = waiting = 0;
    for (int fibre = 0; next_thread < thread_count; fibre++) {
        current = &fibres[fibre];
        getcontext(current);
        current->uc_stack = (stack_t){.ss_sp = stacks[fibre], .ss_size = STACK_BYTES};
        current->uc_link = &scheduler;
        makecontext(current, run_threads, 0);
        swapcontext(&scheduler, current);
    }
    while (waiting) {
        if (waiting < thread_count)
            fault("only %d threads reach the barrier in line %d: they diverge", waiting, barrier_line);
        phase++;
        waiting = 0;
        for (current = fibres; current < fibres + thread_count; current++) swapcontext(&scheduler, current);
    }
}

void run_grid(const emulated_kernel *kernel, const uint32_t grid[3], const uint32_t block[3], const void *parameters) {
    running = kernel;
    thread_count = block[0] * block[1] * block[2];
    first_thread = (emulated_thread){.ntid = {block[0], block[1], block[2]},
                                     .parameters = parameters,
                                     .global_at = global_at,
                                     .shared_at = shared_at,
                                     .wait_at_barrier = wait_at_barrier,
                                     .fault = fault};
    uint32_t *index = first_thread.ctaid;
    for (index[2] = 0; index[2] < grid[2]; index[2]++)
        for (index[1] = 0; index[1] < grid[1]; index[1]++)
            for (index[0] = 0; index[0] < grid[0]; index[0]++) run_block();
}
