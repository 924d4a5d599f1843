/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "device.h"
#include "ranges.h"

#include "fabric/shape.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMU_CUDA_VERSION    13000
#define EMU_CUDA_GENERATION 9 /* That of the H100 */
#define EMU_CUDA_UUID_SIZE  16

emu_gpu_host_t emu_cuda_host;

/* The host's number for each CUdevice */
static int emu_cuda_gpus[EMU_MAX_GPUS];
static atomic_int emu_cuda_num_devices;

/* As in CUDA, the list ends at the first entry that names no GPU */
static int emu_cuda_list_visible(const char *list)
{
    int count = 0;
    char *end;
    long gpu;

    while (count < emu_cuda_host.num_gpus) {
        gpu = strtol(list, &end, 10);
        if ((end == list) || (gpu < 0) || (gpu >= emu_cuda_host.num_gpus)) {
            break;
        }

        emu_cuda_gpus[count++] = (int)gpu;
        list                   = end + (*end == ',');
    }

    return count;
}

static void emu_cuda_start(void)
{
    const char *list = getenv("CUDA_VISIBLE_DEVICES");

    if ((efa_emu_attach_gpus == NULL) ||
        !efa_emu_attach_gpus(emu_ranges_pin, &emu_cuda_host)) {
        return;
    }

    for (int i = 0; i < EMU_MAX_GPUS; ++i) {
        emu_cuda_gpus[i] = i;
    }

    emu_cuda_num_devices = (list == NULL) ? emu_cuda_host.num_gpus :
                                            emu_cuda_list_visible(list);
}

CUresult cuInit(unsigned flags)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (flags != 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    pthread_once(&once, emu_cuda_start);
    return (emu_cuda_num_devices > 0) ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult emu_cuda_check_init(void)
{
    return (emu_cuda_num_devices > 0) ? CUDA_SUCCESS :
                                        CUDA_ERROR_NOT_INITIALIZED;
}

CUresult emu_cuda_check_device(CUdevice device)
{
    if (emu_cuda_num_devices == 0) {
        return CUDA_ERROR_NOT_INITIALIZED;
    }

    return ((device >= 0) && (device < emu_cuda_num_devices)) ?
                   CUDA_SUCCESS :
                   CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDriverGetVersion(int *version_p)
{
    *version_p = EMU_CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count_p)
{
    *count_p = emu_cuda_num_devices;
    return emu_cuda_check_init();
}

CUresult cuDeviceGet(CUdevice *device_p, int ordinal)
{
    *device_p = ordinal;
    return emu_cuda_check_device(ordinal);
}

static int emu_cuda_attribute(CUdevice_attribute attribute, int gpu)
{
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
        return EMU_GPU_FIRST_BUS + gpu;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        return EMU_CUDA_GENERATION;
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
        return 1;
    case CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED:
        return emu_cuda_host.has_dmabuf || emu_cuda_host.has_peermem;
    case CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED:
        return emu_cuda_host.has_dmabuf;
    default:
        /* The PCI domain and slot, and every feature that is absent */
        return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value_p, CUdevice_attribute attribute,
                              CUdevice device)
{
    CUresult result = emu_cuda_check_device(device);

    if (result == CUDA_SUCCESS) {
        *value_p = emu_cuda_attribute(attribute, emu_cuda_gpus[device]);
    }

    return result;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device)
{
    if (size <= 0) {
        return CUDA_ERROR_INVALID_VALUE;
    }

    snprintf(name, size, "efa_emu GPU");
    return emu_cuda_check_device(device);
}

CUresult cuDeviceGetPCIBusId(char *text, int size, CUdevice device)
{
    CUresult result = (size > 0) ? emu_cuda_check_device(device) :
                                   CUDA_ERROR_INVALID_VALUE;

    if (result == CUDA_SUCCESS) {
        snprintf(text, size, EMU_GPU_ADDRESS,
                 EMU_GPU_FIRST_BUS + emu_cuda_gpus[device]);
    }

    return result;
}

CUresult cuDeviceGetUuid_v2(void *uuid, CUdevice device)
{
    uint8_t bytes[EMU_CUDA_UUID_SIZE] = {0x0e, 0xfa, emu_cuda_host.host};
    CUresult result                   = emu_cuda_check_device(device);

    if (result == CUDA_SUCCESS) {
        bytes[EMU_CUDA_UUID_SIZE - 1] = emu_cuda_gpus[device];
        memcpy(uuid, bytes, sizeof(bytes));
    }

    return result;
}

CUresult cuDeviceTotalMem_v2(size_t *size_p, CUdevice device)
{
    *size_p = EMU_CUDA_MEMORY_SIZE;
    return emu_cuda_check_device(device);
}

CUresult cuDeviceCanAccessPeer(int *can_p, CUdevice device, CUdevice peer)
{
    CUresult result = emu_cuda_check_device(device);

    *can_p = 0;
    return (result == CUDA_SUCCESS) ? emu_cuda_check_device(peer) : result;
}
