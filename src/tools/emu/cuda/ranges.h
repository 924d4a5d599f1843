/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The memory that the driver knows of. Device memory is mapped twice: without
 * any rights where the program sees it, and at a hidden address for copies.
 */

#ifndef EMU_CUDA_RANGES_H_
#define EMU_CUDA_RANGES_H_

#include "api.h"

#include <stdbool.h>
#include <stdint.h>


typedef enum {
    EMU_RANGE_NONE,
    EMU_RANGE_DEVICE,
    EMU_RANGE_MANAGED,
    EMU_RANGE_HOST,      /* Allocated by the driver */
    EMU_RANGE_REGISTERED /* The program's own */
} emu_range_kind_t;


typedef struct {
    emu_range_kind_t kind;
    CUcontext context;
    CUdevice device;
    uint64_t id;
    uint64_t start;
    uint64_t size;
    char *bytes; /* Where the CPU can reach them */
} emu_range_t;


static inline void *emu_cuda_pointer(uint64_t address)
{
    return (void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}


/** Fill in the id and the bytes, and the start unless it is REGISTERED. */
CUresult emu_ranges_add(emu_range_t *range);


/** @return false unless a range of that kind starts there. */
bool emu_ranges_remove(uint64_t start, emu_range_kind_t kind);


void emu_ranges_remove_all(CUcontext context);


/** @return A copy of the range that holds it; all zero if there is none. */
emu_range_t emu_ranges_find(uint64_t address);


/** Whether these are whole pages of the range, which is device memory. */
bool emu_range_has_pages(const emu_range_t *range, uint64_t address,
                         uint64_t length);


/** @return The bytes of device memory that this process has on a GPU. */
uint64_t emu_ranges_used(CUdevice device);


/** An emu_gpu_pin_func_t. */
void *emu_ranges_pin(uint64_t address, uint64_t length, uint64_t buffer_id);

#endif
