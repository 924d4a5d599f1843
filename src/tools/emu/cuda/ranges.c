/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Memory is mapped by system calls, out of sight of hooks on the C library. So
 * UCX learns that device memory has gone only from its hook on cuMemFree, and a
 * cache that relies on munmap keeps a stale entry, as it would on a GPU.
 */

#include "ranges.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef struct emu_range_node {
    emu_range_t range;
    LIST_ENTRY(emu_range_node) link;
} emu_range_node_t;

static pthread_mutex_t emu_ranges_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, emu_range_node) emu_ranges;
static uint64_t emu_ranges_last_id;

static uint64_t emu_range_mapped_size(const emu_range_t *range)
{
    return roundup(range->size, (uint64_t)sysconf(_SC_PAGESIZE));
}

/* A spare page keeps caches from merging one allocation with the next */
static uint64_t emu_range_reserved_size(const emu_range_t *range)
{
    return emu_range_mapped_size(range) + sysconf(_SC_PAGESIZE);
}

/* @return NULL if it fails. */
static void *emu_range_mmap(uint64_t size, long rights, long flags)
{
    long address = syscall(SYS_mmap, NULL, size, rights,
                           flags | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);

    return (address == -1) ? NULL : emu_cuda_pointer(address);
}

static void emu_range_unmap(const emu_range_t *range)
{
    if ((range->kind != EMU_RANGE_REGISTERED) && (range->bytes != NULL)) {
        syscall(SYS_munmap, range->bytes, emu_range_mapped_size(range));
    }

    if ((range->kind == EMU_RANGE_DEVICE) && (range->start != 0)) {
        syscall(SYS_munmap, range->start, emu_range_reserved_size(range));
    }
}

static bool emu_range_map(emu_range_t *range)
{
    bool is_device = range->kind == EMU_RANGE_DEVICE;

    if (range->kind == EMU_RANGE_REGISTERED) {
        range->bytes = emu_cuda_pointer(range->start);
        return true;
    }

    range->bytes = emu_range_mmap(emu_range_mapped_size(range),
                                  PROT_READ | PROT_WRITE,
                                  is_device ? MAP_SHARED : MAP_PRIVATE);
    range->start = (uintptr_t)(is_device ?
                                       emu_range_mmap(emu_range_reserved_size(
                                                              range),
                                                      PROT_NONE, MAP_PRIVATE) :
                                       range->bytes);
    if ((range->bytes == NULL) || (range->start == 0)) {
        emu_range_unmap(range);
        return false;
    }

    return true;
}

/* Under the lock. @return The newest range that overlaps these bytes. */
static emu_range_node_t *emu_ranges_search(uint64_t address, uint64_t length)
{
    emu_range_node_t *node;

    LIST_FOREACH(node, &emu_ranges, link) {
        if ((address < node->range.start + node->range.size) &&
            (node->range.start < address + length)) {
            break;
        }
    }

    return node;
}

CUresult emu_ranges_add(emu_range_t *range)
{
    emu_range_node_t *node = malloc(sizeof(*node));

    if ((node == NULL) || !emu_range_map(range)) {
        free(node);
        return CUDA_ERROR_OUT_OF_MEMORY;
    }

    pthread_mutex_lock(&emu_ranges_lock);
    if ((range->kind == EMU_RANGE_REGISTERED) &&
        (emu_ranges_search(range->start, range->size) != NULL)) {
        pthread_mutex_unlock(&emu_ranges_lock);
        free(node);
        return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
    }

    range->id   = ++emu_ranges_last_id;
    node->range = *range;
    LIST_INSERT_HEAD(&emu_ranges, node, link);
    pthread_mutex_unlock(&emu_ranges_lock);
    return CUDA_SUCCESS;
}

static void emu_ranges_delete(emu_range_node_t *node)
{
    LIST_REMOVE(node, link);
    emu_range_unmap(&node->range);
    free(node);
}

bool emu_ranges_remove(uint64_t start, emu_range_kind_t kind)
{
    emu_range_node_t *node;
    bool is_found;

    pthread_mutex_lock(&emu_ranges_lock);
    node     = emu_ranges_search(start, 1);
    is_found = (node != NULL) && (node->range.start == start) &&
               (node->range.kind == kind);
    if (is_found) {
        emu_ranges_delete(node);
    }

    pthread_mutex_unlock(&emu_ranges_lock);
    return is_found;
}

void emu_ranges_remove_all(CUcontext context)
{
    emu_range_node_t *node, *next;

    pthread_mutex_lock(&emu_ranges_lock);
    for (node = LIST_FIRST(&emu_ranges); node != NULL; node = next) {
        next = LIST_NEXT(node, link);
        if (node->range.context == context) {
            emu_ranges_delete(node);
        }
    }

    pthread_mutex_unlock(&emu_ranges_lock);
}

emu_range_t emu_ranges_find(uint64_t address)
{
    emu_range_t range = {0};
    emu_range_node_t *node;

    pthread_mutex_lock(&emu_ranges_lock);
    node = emu_ranges_search(address, 1);
    if (node != NULL) {
        range = node->range;
    }

    pthread_mutex_unlock(&emu_ranges_lock);
    return range;
}

bool emu_range_has_pages(const emu_range_t *range, uint64_t address,
                         uint64_t length)
{
    return (range->kind == EMU_RANGE_DEVICE) && (length > 0) &&
           ((address | length) % sysconf(_SC_PAGESIZE) == 0) &&
           (length <= emu_range_mapped_size(range) - (address - range->start));
}

uint64_t emu_ranges_used(CUdevice device)
{
    uint64_t used = 0;
    emu_range_node_t *node;

    pthread_mutex_lock(&emu_ranges_lock);
    LIST_FOREACH(node, &emu_ranges, link) {
        if ((node->range.kind == EMU_RANGE_DEVICE) &&
            (node->range.device == device)) {
            used += node->range.size;
        }
    }

    pthread_mutex_unlock(&emu_ranges_lock);
    return used;
}

void *emu_ranges_pin(uint64_t address, uint64_t length, uint64_t buffer_id)
{
    emu_range_t range = emu_ranges_find(address);
    long mapping;

    if (!emu_range_has_pages(&range, address, length) ||
        ((buffer_id != 0) && (buffer_id != range.id))) {
        return NULL;
    }

    /* With an old size of 0, mremap maps shared pages a second time */
    mapping = syscall(SYS_mremap, range.bytes + (address - range.start), 0L,
                      length, (long)MREMAP_MAYMOVE);
    return (mapping == -1) ? NULL : emu_cuda_pointer(mapping);
}

/* A child inherits the lock, but not the thread that may have held it */
static void emu_ranges_reset_lock(void)
{
    emu_ranges_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static __attribute__((constructor)) void emu_ranges_init(void)
{
    pthread_atfork(NULL, NULL, emu_ranges_reset_lock);
}
