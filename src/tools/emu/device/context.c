/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "context.h"
#include "address.h"
#include "command.h"
#include "cq.h"
#include "files.h"
#include "memory.h"
#include "process.h"
#include "qp.h"

#include <errno.h>
#include <fcntl.h>
#include <rdma/efa-abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define EMU_NODE_PREFIX "/dev/infiniband/uverbs"

/* The driver's capability bits; older kernel headers lack most of them */
#define EMU_CAP_READ          0x01U
#define EMU_CAP_RNR_RETRY     0x02U
#define EMU_CAP_NOTIFICATIONS 0x04U
#define EMU_CAP_SOURCE_GID    0x08U
#define EMU_CAP_WRITE         0x20U
#define EMU_CAP_UNSOLICITED   0x40U

static const emu_host_t *emu_own_host;

static void emu_context_find_host(void)
{
    const char *dir  = getenv(EMU_ENV_FABRIC);
    const char *name = getenv(EMU_ENV_HOST);

    if ((dir != NULL) && (name != NULL) && emu_fabric_attach(dir)) {
        emu_own_host = emu_fabric_find_host(name);
    }
}

const emu_host_t *emu_context_host(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, emu_context_find_host);
    return emu_own_host;
}

int emu_context_find_device(const char *path)
{
    char node[sizeof(EMU_NODE_PREFIX) + 16];

    if ((path == NULL) ||
        (strncmp(path, EMU_NODE_PREFIX, strlen(EMU_NODE_PREFIX)) != 0)) {
        return EMU_ANY;
    }

    if (emu_context_host() == NULL) {
        return EMU_ANY;
    }

    for (int i = 0; i < emu_own_host->config.num_devices; ++i) {
        snprintf(node, sizeof(node), EMU_NODE_PREFIX "%d", i);
        if (strcmp(path, node) == 0) {
            return emu_own_host->first_device + i;
        }
    }

    return EMU_ANY;
}

int emu_context_open(int device)
{
    emu_context_t *context = calloc(1, sizeof(*context));
    int fd                 = emu_fabric_open(O_RDWR, EMU_DEVICE_FILE, device);

    if ((context == NULL) || (fd < 0) || (emu_tables(device) == NULL) ||
        !emu_process_get()) {
        goto err_free;
    }

    context->device   = device;
    context->losses   = emu_fabric->devices[device].losses;
    context->is_dead  = emu_fabric->devices[device].is_lost;
    context->async_fd = -1;

    /* A write through a duplicate of the descriptor is not interposed. From
     * this offset it overwrites nothing. */
    lseek(fd, EMU_DEVICE_FILE_SIZE, SEEK_SET);
    if (!emu_file_add(&context->file, EMU_FILE_CONTEXT, fd)) {
        goto err_put;
    }

    emu_process_lock();
    LIST_INSERT_HEAD(&emu_process.contexts, context, link);
    emu_process_unlock();
    return fd;

err_put:
    emu_process_put();
err_free:
    if (fd >= 0) {
        close(fd);
    }

    free(context);
    return -1;
}

static void emu_context_destroy_all(emu_context_t *context, emu_kind_t kind,
                                    void (*destroy)(emu_object_t *object))
{
    emu_object_t *object;

    for (uint32_t handle = 0; handle < emu_objects_end(); ++handle) {
        object = emu_object_find(context, kind, handle);
        if (object != NULL) {
            destroy(object);
        }
    }
}

void emu_context_close(emu_context_t *context)
{
    if (!emu_process_lock()) {
        return;
    }

    emu_file_remove(&context->file);
    emu_context_destroy_all(context, EMU_KIND_QP, emu_qp_destroy);
    emu_context_destroy_all(context, EMU_KIND_CQ, emu_cq_destroy);
    emu_context_destroy_all(context, EMU_KIND_MR, emu_mr_destroy);
    emu_context_destroy_all(context, EMU_KIND_AH, emu_ah_destroy);
    emu_context_destroy_all(context, EMU_KIND_PD, emu_object_destroy);
    LIST_REMOVE(context, link);
    emu_process_unlock();

    if (context->async_fd >= 0) {
        close(context->async_fd);
    }

    free(context);
    emu_process_put();
}

bool emu_context_check_loss(emu_context_t *context)
{
    struct ib_uverbs_async_event_desc event = {
            .event_type = IBV_EVENT_DEVICE_FATAL};

    if (context->is_dead ||
        (context->losses == emu_fabric->devices[context->device].losses)) {
        return context->is_dead;
    }

    context->is_dead = true;
    emu_count(context->device, EMU_COUNTER_FAULT_DEVICE_LOSS, 1);
    if ((context->async_fd >= 0) &&
        (write(context->async_fd, &event, sizeof(event)) < 0)) {
        emu_log("cannot report the loss of a device: %m");
    }

    return true;
}

int emu_cmd_get_context(const emu_command_t *cmd)
{
    emu_context_t *context                 = cmd->context;
    struct ib_uverbs_get_context_resp core = {.num_comp_vectors = 1};

    struct efa_ibv_alloc_ucontext_resp efa = {
            .cmds_supp_udata_mask = EFA_USER_CMDS_SUPP_UDATA_QUERY_DEVICE |
                                    EFA_USER_CMDS_SUPP_UDATA_CREATE_AH,
            .sub_cqs_per_cq  = emu_device_profile(context->device)->sub_cqs,
            .inline_buf_size = EMU_MAX_INLINE,
            .max_llq_size    = EMU_MAX_SQ_DEPTH * sizeof(emu_sqe_t),
            .min_sq_wr       = EMU_MIN_SQ_DEPTH};
    int fds[2];

    if (context->async_fd >= 0) {
        return EINVAL;
    }

    if (pipe2(fds, O_CLOEXEC) != 0) {
        return errno;
    }

    core.async_fd     = fds[0];
    context->async_fd = fds[1];
    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
    return 0;
}

static uint32_t emu_context_caps(int device)
{
    const emu_profile_t *profile = emu_device_profile(device);
    bool has_notifications = emu_device_config(device)->has_notifications != 0;

    return EMU_CAP_RNR_RETRY | EMU_CAP_SOURCE_GID |
           (has_notifications ? EMU_CAP_NOTIFICATIONS : 0) |
           (profile->has_read ? EMU_CAP_READ : 0) |
           (profile->has_write ? (EMU_CAP_WRITE | EMU_CAP_UNSOLICITED) : 0);
}

static struct ib_uverbs_query_device_resp emu_context_attr(int device)
{
    const int64_t *limits = emu_device_config(device)->limits;

    return (struct ib_uverbs_query_device_resp){
            .max_mr_size    = limits[EMU_LIMIT_PAGES] * sysconf(_SC_PAGESIZE),
            .page_size_cap  = 0xfffff000,
            .vendor_id      = EMU_PCI_VENDOR,
            .vendor_part_id = emu_device_profile(device)->part_id,
            .hw_ver         = emu_device_profile(device)->part_id,
            .max_qp         = limits[EMU_KIND_QP],
            .max_qp_wr      = EMU_MAX_SQ_DEPTH,
            .max_sge        = EMU_MAX_SEND_SGE,
            .max_sge_rd     = 1,
            .max_cq         = limits[EMU_KIND_CQ],
            .max_cqe        = EMU_MAX_CQ_DEPTH,
            .max_mr         = limits[EMU_KIND_MR],
            .max_pd         = limits[EMU_KIND_PD],
            .max_ah         = limits[EMU_KIND_AH],
            .max_pkeys      = 1,
            .phys_port_cnt  = 1};
}

int emu_cmd_query_device(const emu_command_t *cmd)
{
    int device = cmd->context->device;

    struct ib_uverbs_ex_query_device_resp core = {
            .base            = emu_context_attr(device),
            .response_length = MIN(sizeof(core), cmd->core_reply_size)};

    struct efa_ibv_ex_query_device_resp efa = {
            .max_sq_wr     = EMU_MAX_SQ_DEPTH,
            .max_rq_wr     = EMU_MAX_RQ_DEPTH,
            .max_sq_sge    = EMU_MAX_SEND_SGE,
            .max_rq_sge    = EMU_MAX_RECV_SGE,
            .max_rdma_size = emu_device_profile(device)->has_read ?
                                     EMU_MAX_RDMA_SIZE :
                                     0,
            .device_caps   = emu_context_caps(device)};

    emu_command_reply(cmd, &core,
                      cmd->is_extended ? sizeof(core) : sizeof(core.base), &efa,
                      sizeof(efa));
    return 0;
}

/* The largest of the sizes that verbs has a name for */
static enum ibv_mtu emu_port_mtu(int64_t bytes)
{
    enum ibv_mtu mtu = IBV_MTU_4096;

    while ((128 << mtu) > bytes) {
        --mtu;
    }

    return mtu;
}

int emu_cmd_query_port(const emu_command_t *cmd)
{
    int64_t mtu = emu_device_config(cmd->context->device)->mtu;
    struct ib_uverbs_query_port_resp reply = {.max_msg_sz   = mtu,
                                              .gid_tbl_len  = 1,
                                              .pkey_tbl_len = 1,
                                              .state        = IBV_PORT_ACTIVE,
                                              .max_mtu      = IBV_MTU_4096,
                                              .active_mtu   = emu_port_mtu(mtu),
                                              .lmc          = 1,
                                              .max_vl_num   = 1,
                                              .active_width = 2,  /* 4 lanes */
                                              .active_speed = 32, /* 25 Gb/s */
                                              .phys_state   = 5 /* Link up */};
    struct ib_uverbs_query_port request;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    if (request.port_num != 1) {
        return EINVAL;
    }

    emu_command_reply(cmd, &reply, sizeof(reply), NULL, 0);
    return 0;
}
