/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What the stand-in CUDA driver and the preloaded library tell each other */

#ifndef EMU_CUDA_BRIDGE_H_
#define EMU_CUDA_BRIDGE_H_

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define EMU_DMABUF_MAGIC 0xefad3abf00000001ULL


/* The contents of the file that stands for a dma-buf */
typedef struct {
    uint64_t magic;
    int64_t pid;
    uint64_t buffer_id;
    uint64_t address;
    uint64_t length;
} emu_dmabuf_t;


/* The GPUs of the process's host */
typedef struct {
    int host; /* Its place in the fabric */
    int num_gpus;
    bool has_dmabuf;
    bool has_peermem;
    _Atomic uint64_t *copy_bytes;
} emu_gpu_host_t;


/**
 * Map whole pages of device memory where the CPU can reach them. The mapping
 * keeps them after the allocation is freed, until the caller unmaps it.
 *
 * @param buffer_id The allocation that must hold them; 0 for any.
 * @return NULL unless one allocation of device memory holds them all.
 */
typedef void *(*emu_gpu_pin_func_t)(uint64_t address, uint64_t length,
                                    uint64_t buffer_id);


/**
 * Defined by the preloaded library, and so NULL outside efa_emu.
 *
 * @return false if the process is on no emulated host.
 */
__attribute__((weak, visibility("default"))) bool
efa_emu_attach_gpus(emu_gpu_pin_func_t pin, emu_gpu_host_t *host);

#endif
