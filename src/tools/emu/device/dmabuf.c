/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "dmabuf.h"
#include "command.h"
#include "process.h"

#include "cuda/bridge.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <string.h>
#include <unistd.h>

#define EMU_ATTR(_name) UVERBS_ATTR_REG_DMABUF_MR_##_name
#define EMU_NUM_ATTRS   (EMU_ATTR(RESP_RKEY) + 1)

typedef struct ib_uverbs_attr *emu_attrs_t[EMU_NUM_ATTRS];

/* @return Whether the caller gave every attribute. */
static bool emu_dmabuf_sort(struct ib_uverbs_ioctl_hdr *hdr, emu_attrs_t attrs)
{
    unsigned seen = 0;

    for (int i = 0; i < hdr->num_attrs; ++i) {
        if (hdr->attrs[i].attr_id < EMU_NUM_ATTRS) {
            attrs[hdr->attrs[i].attr_id] = &hdr->attrs[i];
            seen |= 1U << hdr->attrs[i].attr_id;
        }
    }

    return seen == (1U << EMU_NUM_ATTRS) - 1;
}

static uint32_t emu_attr_get32(const struct ib_uverbs_attr *attr)
{
    uint32_t value;

    memcpy(&value, &attr->data, sizeof(value));
    return value;
}

static void emu_attr_put32(struct ib_uverbs_attr *attr, uint32_t value)
{
    memcpy(emu_pointer(attr->data), &value, sizeof(value));
    attr->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static int emu_dmabuf_read(int fd, emu_dmabuf_t *dmabuf)
{
    if (fcntl(fd, F_GETFD) < 0) {
        return EBADF;
    }

    return ((pread(fd, dmabuf, sizeof(*dmabuf), 0) == sizeof(*dmabuf)) &&
            (dmabuf->magic == EMU_DMABUF_MAGIC) && (dmabuf->pid == getpid())) ?
                   0 :
                   EINVAL;
}

/* Run it as the command that registers the GPU's addresses */
static int emu_dmabuf_register(emu_context_t *context, emu_attrs_t attrs,
                               const emu_dmabuf_t *dmabuf)
{
    uint64_t offset                    = attrs[EMU_ATTR(OFFSET)]->data;
    struct ib_uverbs_reg_mr_resp reply = {0};

    struct ib_uverbs_reg_mr request = {
            .start        = dmabuf->address + offset,
            .length       = attrs[EMU_ATTR(LENGTH)]->data,
            .hca_va       = attrs[EMU_ATTR(IOVA)]->data,
            .pd_handle    = attrs[EMU_ATTR(PD_HANDLE)]->data,
            .access_flags = emu_attr_get32(attrs[EMU_ATTR(ACCESS_FLAGS)])};

    emu_command_t cmd = {.context      = context,
                         .request      = (const uint8_t *)&request,
                         .request_size = sizeof(request),
                         .reply        = (uint8_t *)&reply,
                         .reply_size   = sizeof(reply),
                         .buffer_id    = dmabuf->buffer_id};
    int ret;

    if ((offset > dmabuf->length) ||
        (request.length > dmabuf->length - offset)) {
        return EINVAL;
    }

    ret = emu_command_execute(&cmd, IB_USER_VERBS_CMD_REG_MR);
    if (ret == 0) {
        attrs[EMU_ATTR(HANDLE)]->data = reply.mr_handle;
        emu_attr_put32(attrs[EMU_ATTR(RESP_LKEY)], reply.lkey);
        emu_attr_put32(attrs[EMU_ATTR(RESP_RKEY)], reply.rkey);
    }

    return ret;
}

int emu_dmabuf_ioctl(emu_context_t *context, unsigned long request, void *arg)
{
    struct ib_uverbs_ioctl_hdr *hdr = arg;
    emu_dmabuf_t dmabuf;
    emu_attrs_t attrs;
    int ret;

    if ((request != RDMA_VERBS_IOCTL) || (hdr->object_id != UVERBS_OBJECT_MR) ||
        (hdr->method_id != UVERBS_METHOD_REG_DMABUF_MR)) {
        return ENOTTY;
    }

    if (!(emu_device_config(context->device)->gpu_rdma & EMU_GPU_RDMA_DMABUF)) {
        return EPROTONOSUPPORT;
    }

    if (!emu_dmabuf_sort(hdr, attrs)) {
        return EINVAL;
    }

    ret = emu_dmabuf_read((int)emu_attr_get32(attrs[EMU_ATTR(FD)]), &dmabuf);
    return (ret == 0) ? emu_dmabuf_register(context, attrs, &dmabuf) : ret;
}
