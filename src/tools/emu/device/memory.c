/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "memory.h"
#include "command.h"
#include "gpu.h"
#include "process.h"

#include <errno.h>
#include <rdma/efa-abi.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

/* A key is the slot, with a generation above it that is never 0 */
#define EMU_NUM_KEY_GENERATIONS (EMU_LKEY_MASK / EMU_MAX_MRS)

/* Hints, such as relaxed ordering, that a driver may ignore */
#define EMU_ACCESS_OPTIONAL 0x3ff00000U

#define EMU_GPU_PAGE_SIZE (64 << 10)

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ  22
#define MADV_POPULATE_WRITE 23
#endif

/* What a region holds until it is deregistered */
typedef struct {
    uint64_t address; /* Where the device finds its first byte */
    uint64_t locked_bytes;
    int64_t num_pages;
    struct iovec gpu_mapping; /* Empty for host memory */
} emu_backing_t;

typedef struct {
    emu_object_t super;
    emu_backing_t backing;
} emu_mr_t;

int emu_cmd_alloc_pd(const emu_command_t *cmd)
{
    emu_object_t *pd = emu_object_create(cmd->context, EMU_KIND_PD, sizeof(*pd),
                                         NULL);
    struct ib_uverbs_alloc_pd_resp core = {0};
    struct efa_ibv_alloc_pd_resp efa    = {0};

    if (pd == NULL) {
        return ENOMEM;
    }

    core.pd_handle = pd->handle;
    efa.pdn        = pd->slot;
    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
    return 0;
}

int emu_cmd_dealloc_pd(const emu_command_t *cmd)
{
    struct ib_uverbs_dealloc_pd request;
    emu_object_t *pd;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    pd = emu_object_find(cmd->context, EMU_KIND_PD, request.pd_handle);
    if (pd == NULL) {
        return EINVAL;
    }

    if (pd->num_users > 0) {
        return EBUSY;
    }

    emu_object_destroy(pd);
    return 0;
}

uint64_t emu_memlock_limit(void)
{
    const char *text = getenv(EMU_ENV_MEMLOCK);

    return (text == NULL) ? UINT64_MAX : strtoull(text, NULL, 10);
}

/* The whole pages that a range touches */
static struct iovec emu_pages(uint64_t address, uint64_t length)
{
    uint64_t mask  = sysconf(_SC_PAGESIZE) - 1;
    uint64_t start = address & ~mask;

    return (struct iovec){emu_pointer(start),
                          ((address + length + mask) & ~mask) - start};
}

/* Fault the pages in, as pinning would */
static bool emu_pages_touch(struct iovec pages, bool will_write)
{
    /* Before Linux 5.14 we can only tell whether they are mapped */
    if (madvise(pages.iov_base, 0, MADV_POPULATE_READ) != 0) {
        return msync(pages.iov_base, pages.iov_len, MS_ASYNC) == 0;
    }

    return madvise(pages.iov_base, pages.iov_len,
                   will_write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0;
}

static int emu_mr_check_access(int device, uint32_t access)
{
    const emu_profile_t *profile = emu_device_profile(device);
    uint32_t offered = EMU_ACCESS_OPTIONAL | IBV_ACCESS_LOCAL_WRITE |
                       (profile->has_read ? IBV_ACCESS_REMOTE_READ : 0) |
                       (profile->has_write ? IBV_ACCESS_REMOTE_WRITE : 0);

    if ((access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)) &&
        !(access & IBV_ACCESS_LOCAL_WRITE)) {
        return EINVAL;
    }

    return (access & ~offered) ? EOPNOTSUPP : 0;
}

static int emu_mr_check(int device, const struct ib_uverbs_reg_mr *req)
{
    int ret = emu_mr_check_access(device, req->access_flags);

    if ((ret == 0) &&
        ((req->length == 0) || (req->length > EMU_MAX_MR_SIZE) ||
         (req->start + req->length < req->start) ||
         ((req->start - req->hca_va) % sysconf(_SC_PAGESIZE) != 0))) {
        return EINVAL;
    }

    return ret;
}

/* Take the device's pages for a region */
static int emu_mr_charge(int device, uint32_t access, int64_t num_pages)
{
    if ((access & IBV_ACCESS_REMOTE_WRITE) &&
        (num_pages >
         emu_device_config(device)->limits[EMU_LIMIT_WRITE_PAGES])) {
        emu_count(device, EMU_COUNTER_WRITE_SIZE_REFUSALS, 1);
        return EINVAL;
    }

    if (!emu_tables_claim_pages(device, emu_process.member, num_pages)) {
        emu_count(device, EMU_COUNTER_PAGE_REFUSALS, 1);
        return ENOMEM;
    }

    return 0;
}

static void emu_mr_unpin(int device, const emu_backing_t *backing)
{
    emu_tables_release_pages(device, emu_process.member, backing->num_pages);
    emu_process.locked_bytes -= backing->locked_bytes;
    if (backing->gpu_mapping.iov_base != NULL) {
        munmap(backing->gpu_mapping.iov_base, backing->gpu_mapping.iov_len);
    }
}

static int emu_mr_pin_host(int device, const struct ib_uverbs_reg_mr *req,
                           emu_backing_t *backing)
{
    struct iovec pages = emu_pages(req->start, req->length);
    int ret;

    /* As in Linux, pages count again each time that they are registered */
    if (emu_process.locked_bytes + pages.iov_len > emu_memlock_limit()) {
        emu_count(device, EMU_COUNTER_MEMLOCK_REFUSALS, 1);
        return ENOMEM;
    }

    backing->address      = req->start;
    backing->locked_bytes = pages.iov_len;
    backing->num_pages    = (int64_t)pages.iov_len / sysconf(_SC_PAGESIZE);
    ret = emu_mr_charge(device, req->access_flags, backing->num_pages);
    if (ret != 0) {
        return ret;
    }

    emu_process.locked_bytes += pages.iov_len;
    if (!emu_pages_touch(pages, req->access_flags & IBV_ACCESS_LOCAL_WRITE)) {
        emu_mr_unpin(device, backing);
        return EFAULT;
    }

    return 0;
}

/* GPU memory is not locked memory, and has larger pages */
static int emu_mr_pin(const emu_command_t *cmd,
                      const struct ib_uverbs_reg_mr *req,
                      emu_backing_t *backing)
{
    int device         = cmd->context->device;
    struct iovec pages = emu_pages(req->start, req->length);
    char *mapping      = emu_gpu_pin(device, pages, cmd->buffer_id);
    int64_t num_pages  = howmany(pages.iov_len, EMU_GPU_PAGE_SIZE);
    int ret;

    if (mapping == NULL) {
        return (cmd->buffer_id == 0) ? emu_mr_pin_host(device, req, backing) :
                                       EINVAL;
    }

    ret = emu_mr_charge(device, req->access_flags, num_pages);
    if (ret != 0) {
        munmap(mapping, pages.iov_len);
        return ret;
    }

    backing->address = (uintptr_t)mapping +
                       (req->start - (uintptr_t)pages.iov_base);
    backing->num_pages   = num_pages;
    backing->gpu_mapping = (struct iovec){mapping, pages.iov_len};
    return 0;
}

/* @return The local key. */
static uint32_t
emu_mr_publish(const emu_mr_t *mr, const struct ib_uverbs_reg_mr *request)
{
    int slot              = mr->super.slot;
    emu_mr_entry_t *entry = &emu_tables(mr->super.context->device)->mrs[slot];

    entry->generation = (entry->generation % EMU_NUM_KEY_GENERATIONS) + 1;
    entry->pdn        = mr->super.pd->slot;
    entry->access     = request->access_flags & ~EMU_ACCESS_OPTIONAL;
    entry->is_gpu     = mr->backing.gpu_mapping.iov_base != NULL;
    entry->iova       = request->hca_va;
    entry->address    = mr->backing.address;
    entry->length     = request->length;
    entry->key        = (entry->generation * EMU_MAX_MRS) + slot;
    return entry->key;
}

int emu_cmd_reg_mr(const emu_command_t *cmd)
{
    int device                         = cmd->context->device;
    struct ib_uverbs_reg_mr_resp reply = {0};
    emu_backing_t backing              = {0};
    struct ib_uverbs_reg_mr request;
    emu_object_t *pd;
    emu_mr_t *mr;
    int ret;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    pd = emu_object_find(cmd->context, EMU_KIND_PD, request.pd_handle);
    if (pd == NULL) {
        return EINVAL;
    }

    ret = emu_mr_check(device, &request);
    if (ret == 0) {
        ret = emu_mr_pin(cmd, &request, &backing);
    }

    if (ret != 0) {
        return ret;
    }

    mr = emu_object_create(cmd->context, EMU_KIND_MR, sizeof(*mr), pd);
    if (mr == NULL) {
        emu_mr_unpin(device, &backing);
        return ENOMEM;
    }

    mr->backing     = backing;
    reply.mr_handle = mr->super.handle;
    reply.lkey      = emu_mr_publish(mr, &request);
    reply.rkey      = reply.lkey ^ EMU_RKEY_TAG;
    emu_count(device, EMU_COUNTER_MRS_CREATED, 1);
    if (backing.gpu_mapping.iov_base != NULL) {
        emu_count(device,
                  (cmd->buffer_id == 0) ? EMU_COUNTER_PEERMEM_MRS :
                                          EMU_COUNTER_DMABUF_MRS,
                  1);
    }

    emu_command_reply(cmd, &reply, sizeof(reply), NULL, 0);
    return 0;
}

void emu_mr_destroy(emu_object_t *mr)
{
    int device = mr->context->device;

    emu_tables(device)->mrs[mr->slot].key = 0;
    emu_member_see_off(emu_process.member);
    emu_mr_unpin(device, &((emu_mr_t *)mr)->backing);
    emu_object_destroy(mr);
}

int emu_cmd_dereg_mr(const emu_command_t *cmd)
{
    struct ib_uverbs_dereg_mr request;
    emu_object_t *mr;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    mr = emu_object_find(cmd->context, EMU_KIND_MR, request.mr_handle);
    if (mr == NULL) {
        return EINVAL;
    }

    emu_mr_destroy(mr);
    return 0;
}

bool emu_mr_is_gpu(int device, uint32_t key)
{
    return emu_tables(device)->mrs[key % EMU_MAX_MRS].is_gpu;
}

bool emu_mr_resolve(int device, uint32_t pdn, emu_buffer_t buffer,
                    unsigned access, struct iovec *iov)
{
    emu_mr_entry_t *entry = &emu_tables(device)->mrs[buffer.key % EMU_MAX_MRS];
    uint64_t offset;

    if ((buffer.key == 0) || (entry->key != buffer.key) ||
        (entry->pdn != pdn) || ((entry->access & access) != access)) {
        return false;
    }

    offset        = buffer.address - entry->iova;
    iov->iov_base = emu_pointer(entry->address + offset);
    iov->iov_len  = buffer.length;
    return (buffer.length == 0) || ((offset < entry->length) &&
                                    (buffer.length <= entry->length - offset));
}
