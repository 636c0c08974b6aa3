/* A cache on the GPU, in which a steady loop finds all that it needs. */
#include <stdlib.h>

#include "cp_cuda_internal.h"

#define FIRST_BYTES (4 << 20) /* the plans of some hundred boxes */

typedef struct cp_entry {
    struct cp_entry *next; /* in its bucket */
    size_t key_bytes;
    cp_entry_kind kind;
} cp_entry; /* its key follows, CP_ALIGNMENT bytes from its start */

static uint64_t aligned(uint64_t bytes) { return (bytes + CP_ALIGNMENT - 1) / CP_ALIGNMENT * CP_ALIGNMENT; }

static size_t bucket_of(const uint8_t *key, size_t bytes) {
    uint64_t hash = 0, word;
    for (size_t i = 0; i + sizeof word <= bytes; i += sizeof word) {
        memcpy(&word, key + i, sizeof word);
        hash = (hash ^ hash >> 32 ^ word) * 0x9E3779B97F4A7C15u; /* 2^64 over the golden ratio */
    }
    return (size_t)(hash >> 32) % CP_BUCKETS;
}

void *cp_store_find(const cp_store *store, cp_entry_kind kind, const void *key, size_t key_bytes) {
    for (cp_entry *entry = store->buckets[bucket_of(key, key_bytes)]; entry; entry = entry->next) {
        uint8_t *copy = (uint8_t *)entry + CP_ALIGNMENT;
        if (entry->kind == kind && entry->key_bytes == key_bytes && !memcmp(copy, key, key_bytes)) return copy;
    }
    return NULL;
}

void *cp_store_add(cp_store *store, cp_entry_kind kind, const void *key, size_t key_bytes, uint64_t more) {
    const uint64_t bytes = CP_ALIGNMENT + aligned(key_bytes) + aligned(more);
    if (bytes > store->bytes - store->used) return NULL;
    cp_entry *entry = (void *)(store->mirror + store->used), **bucket = &store->buckets[bucket_of(key, key_bytes)];
    *entry = (cp_entry){*bucket, key_bytes, kind};
    *bucket = entry;
    store->used += (size_t)bytes;
    return memcpy((uint8_t *)entry + CP_ALIGNMENT, key, key_bytes);
}

void *cp_store_after(const void *copy, size_t key_bytes) { return (uint8_t *)copy + aligned(key_bytes); }

void *cp_on_gpu(const cp_store *store, const void *in_mirror) {
    return in_mirror ? cp_as_pointer(store->memory + (size_t)((const uint8_t *)in_mirror - store->mirror)) : NULL;
}

cp_status cp_store_upload(const cp_gpu *gpu, cp_store *store, CUstream stream) {
    const size_t start = store->uploaded, bytes = store->used - start;
    if (!bytes) return CP_OK;
    memcpy(store->pinned + start, store->mirror + start, bytes);
    CP_TRY(CP_CALL(gpu, cuMemcpyHtoDAsync_v2, store->memory + start, store->pinned + start, bytes, stream));
    store->uploaded = store->used;
    return CP_OK;
}

void cp_store_free(const cp_gpu *gpu, cp_store *store) {
    free(store->mirror);
    if (store->pinned) gpu->driver.cuMemFreeHost(store->pinned);
    if (store->memory) gpu->driver.cuMemFree_v2(store->memory);
    memset(store, 0, sizeof *store);
}

cp_status cp_store_make_room(const cp_gpu *gpu, cp_store *store) {
    if (store->uploaded) { /* it holds what earlier launches needed */
        store->used = store->uploaded = 0;
        memset(store->buckets, 0, sizeof store->buckets);
        return CP_OK;
    }
    const size_t bytes = store->bytes ? 2 * store->bytes : FIRST_BYTES;
    void *pinned;
    cp_store_free(gpu, store);
    store->mirror = malloc(bytes);
    if (!store->mirror) return cp_out_of_memory();
    CP_TRY(CP_CALL(gpu, cuMemAllocHost_v2, &pinned, bytes));
    store->pinned = pinned;
    CP_TRY(CP_CALL(gpu, cuMemAlloc_v2, &store->memory, bytes));
    store->bytes = bytes;
    return CP_OK;
}
