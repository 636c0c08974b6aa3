/* A plug-in for qemu-aarch64 that records the instructions between two marker calls: getpgid(START), getpgid(STOP).
 *
 * For each recording it writes a line to the file $INSTRUCTION_LOG: the count, and then WINDOWS runs of WINDOW
 * instructions, in hexadecimal and spread evenly over it. The program must do its work on one thread.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GETPGID = 155, START = 0x7FFFFF01, STOP = 0x7FFFFF02, WINDOWS = 160, WINDOW = 400 };

/* Debian ships no header for qemu's plug-in interface. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void (*callback)(uint64_t, void *));
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void (*callback)(unsigned, void *), int flags, void *data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void (*callback)(uint64_t, unsigned, int64_t, uint64_t));
size_t qemu_plugin_tb_n_insns(const void *block);
void *qemu_plugin_tb_get_insn(const void *block, size_t index);
void *qemu_plugin_insn_haddr(const void *instruction);

int qemu_plugin_version = PLUGIN_VERSION;

typedef struct {
    size_t count;
    uint32_t words[];
} block;

static const block **trace;
static size_t blocks, room, instructions;
static int is_recording;

static void on_run(unsigned cpu, void *data) {
    if (!is_recording) return;
    if (blocks == room && !(trace = realloc(trace, (room = 2 * room + 1024) * sizeof *trace))) abort();
    instructions += (trace[blocks++] = data)->count;
}

static void on_translation(uint64_t id, void *translated) {
    const size_t count = qemu_plugin_tb_n_insns(translated);
    block *b = malloc(sizeof *b + count * sizeof *b->words);
    b->count = count;
    for (size_t i = 0; i < count; i++)
        memcpy(&b->words[i], qemu_plugin_insn_haddr(qemu_plugin_tb_get_insn(translated, i)), sizeof *b->words);
    qemu_plugin_register_vcpu_tb_exec_cb(translated, on_run, 0, b);
}

static void write_recording(void) {
    FILE *log = fopen(getenv("INSTRUCTION_LOG"), "a");
    const size_t step = instructions / WINDOWS > WINDOW ? instructions / WINDOWS : WINDOW;
    fprintf(log, "%zu", instructions);
    for (size_t b = 0, place = 0; b < blocks; b++)
        for (size_t i = 0; i < trace[b]->count; i++, place++)
            if (place % step < WINDOW) fprintf(log, place % step ? "%08x" : " %08x", trace[b]->words[i]);
    fputc('\n', log);
    fclose(log);
}

static void on_system_call(uint64_t id, unsigned cpu, int64_t number, uint64_t first_argument) {
    if (number != GETPGID) return;
    if (first_argument == STOP) write_recording();
    is_recording = first_argument == START;
    blocks = instructions = 0;
}

int qemu_plugin_install(uint64_t id, const void *information, int count, char **arguments) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
    qemu_plugin_register_vcpu_syscall_cb(id, on_system_call);
    return 0;
}
