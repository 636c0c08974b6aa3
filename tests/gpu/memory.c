/* Global memory. Its addresses are none of the host's, so host code that reads one crashes. */
#include <stdlib.h>

#include "emulation.h"

#define TAG (1ull << 56)
#define MOST_BLOCKS (1 << 20)

/* An address is the tag, a block's number and a 32-bit offset. Numbers are not used twice. */
static struct {
    uint8_t *content, *is_set;
    uint64_t bytes;
} blocks[MOST_BLOCKS];
static uint64_t block_count;

static uint64_t number_of(uint64_t address) { return (address - TAG) >> 32; }

uint64_t allocate_on_gpu(uint64_t bytes) {
    if (bytes >= 1ull << 31 || block_count == MOST_BLOCKS) return 0;
    blocks[block_count].content = calloc(bytes, 1);
    blocks[block_count].is_set = calloc(bytes, 1);
    blocks[block_count].bytes = bytes;
    return TAG + (block_count++ << 32);
}

int is_on_gpu(uint64_t address) {
    return number_of(address) < block_count && (uint32_t)address < blocks[number_of(address)].bytes;
}

int free_on_gpu(uint64_t address) {
    if (!is_on_gpu(address) || (uint32_t)address) return 0;
    free(blocks[number_of(address)].content);
    free(blocks[number_of(address)].is_set);
    blocks[number_of(address)].bytes = 0;
    return 1;
}

typedef struct mapping {
    uint64_t host, device, bytes;
    struct mapping *next;
} mapping;
static mapping *mappings;

uint64_t map_for_gpu(void *host, uint64_t bytes, int keeps_its_address) {
    mapping *added = malloc(sizeof *added);
    *added = (mapping){(uint64_t)host, (uint64_t)host + (keeps_its_address ? 0 : 2 * TAG), bytes, mappings};
    mappings = added;
    return added->device;
}

void unmap_for_gpu(const void *host) {
    for (mapping *each = mappings; each; each = each->next)
        if (each->host == (uint64_t)host) each->bytes = 0;
}

uint64_t mapped_address(uint64_t address) {
    for (const mapping *each = mappings; each; each = each->next) {
        if (address - each->device < each->bytes) return address;
        if (address - each->host < each->bytes) return address - each->host + each->device;
    }
    return 0;
}

static void *mapped_at(uint64_t address, uint64_t bytes, const char *verb) {
    for (const mapping *each = mappings; each; each = each->next)
        if (address >= each->device && address + bytes <= each->device + each->bytes)
            return (void *)(address - each->device + each->host);
    fault("a %s at %#lx is out of bounds: that is not GPU memory", verb, address);
    return NULL;
}

void *range_at(uint64_t address, uint64_t bytes, int is_written) {
    const uint64_t number = number_of(address), offset = (uint32_t)address;
    const char *verb = is_written ? "write" : "read";
    if (number >= block_count) return mapped_at(address, bytes, verb);
    if (!blocks[number].bytes) fault("a %s of memory that has been freed", verb);
    if (offset + bytes > blocks[number].bytes)
        fault("a %s of %lu bytes at %lu is out of bounds: the block has %lu", verb, bytes, offset,
              blocks[number].bytes);
    if (is_written) memset(blocks[number].is_set + offset, 1, bytes);
    return blocks[number].content + offset;
}

void *global_at(uint64_t address, uint64_t bytes, int is_written) {
    void *content = range_at(address, bytes, is_written);
    if (address & (bytes - 1)) fault("%lu bytes at %#lx are misaligned", bytes, address);
    if (is_on_gpu(address) && !blocks[number_of(address)].is_set[(uint32_t)address])
        fault("a read of global memory that was never written");
    return content;
}
