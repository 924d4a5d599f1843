/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "gpu.h"
#include "context.h"

#include "cuda/bridge.h"

/* NULL until the program starts the stand-in CUDA driver */
static _Atomic emu_gpu_pin_func_t emu_gpu_pin_func;

bool efa_emu_attach_gpus(emu_gpu_pin_func_t pin, emu_gpu_host_t *host)
{
    const emu_host_t *own = emu_context_host();
    emu_device_t *first;

    if (own == NULL) {
        return false;
    }

    first             = &emu_fabric->devices[own->first_device];
    host->host        = first->host;
    host->num_gpus    = (int)own->config.num_gpus;
    host->has_dmabuf  = own->config.gpu_rdma & EMU_GPU_RDMA_DMABUF;
    host->has_peermem = own->config.gpu_rdma & EMU_GPU_RDMA_PEERMEM;
    host->copy_bytes  = &first->counters[EMU_COUNTER_GPU_COPY_BYTES];
    emu_gpu_pin_func  = pin;
    return true;
}

void *emu_gpu_pin(int device, struct iovec pages, uint64_t buffer_id)
{
    emu_gpu_pin_func_t pin = emu_gpu_pin_func;

    if ((pin == NULL) ||
        ((buffer_id == 0) &&
         !(emu_device_config(device)->gpu_rdma & EMU_GPU_RDMA_PEERMEM))) {
        return NULL;
    }

    return pin((uintptr_t)pages.iov_base, pages.iov_len, buffer_id);
}
