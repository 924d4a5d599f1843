/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "qp.h"
#include "command.h"
#include "cq.h"
#include "fault.h"
#include "hooks.h"
#include "process.h"
#include "recv.h"
#include "send.h"

#include <errno.h>
#include <rdma/efa-abi.h>
#include <sys/param.h>

#define EMU_QP_FLAG_UNSOLICITED 0x1U
#define EMU_LOW_LATENCY_LEVEL   8
#define EMU_PRIVILEGED_QKEY     0x80000000U

#define EMU_QP_ADDRESS_ATTRS (IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)
#define EMU_QP_RTS_ATTRS     (IBV_QP_CUR_STATE | IBV_QP_QKEY)
#define EMU_QP_COMMON_ATTRS \
    (IBV_QP_STATE | EMU_QP_ADDRESS_ATTRS | IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY)
#define EMU_QP_MODIFY_ATTRS \
    (EMU_QP_COMMON_ATTRS | IBV_QP_CUR_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY)
#define EMU_QP_QUERY_ATTRS (EMU_QP_COMMON_ATTRS | IBV_QP_CAP)

/* The driver's part of CREATE_QP; older kernel headers end before the flags */
typedef struct {
    uint32_t comp_mask;
    uint32_t rq_bytes;
    uint32_t sq_bytes;
    uint32_t driver_type;
    uint16_t flags;
    uint8_t service_level;
} emu_qp_params_t;

/* Besides these, any state leads to RESET, and any but RESET to ERR */
static const struct {
    enum ibv_qp_state from;
    enum ibv_qp_state to;
    uint32_t required;
    uint32_t optional;
} emu_qp_transitions[] = {
        {IBV_QPS_RESET, IBV_QPS_INIT, EMU_QP_ADDRESS_ATTRS, 0},
        {IBV_QPS_INIT, IBV_QPS_INIT, 0, EMU_QP_ADDRESS_ATTRS},
        {IBV_QPS_INIT, IBV_QPS_RTR, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
        {IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN,
         EMU_QP_RTS_ATTRS | IBV_QP_RNR_RETRY},
        {IBV_QPS_RTS, IBV_QPS_RTS, 0, EMU_QP_RTS_ATTRS},
        {IBV_QPS_RTS, IBV_QPS_SQD, 0, IBV_QP_EN_SQD_ASYNC_NOTIFY},
        {IBV_QPS_SQD, IBV_QPS_SQD, 0, IBV_QP_PKEY_INDEX | IBV_QP_QKEY},
        {IBV_QPS_SQD, IBV_QPS_RTS, 0, EMU_QP_RTS_ATTRS},
};

static int emu_qp_check(int device, const struct ib_uverbs_create_qp *core,
                        const emu_qp_params_t *efa)
{
    bool is_srd = (core->qp_type == IBV_QPT_DRIVER) &&
                  (efa->driver_type == EFA_QP_DRIVER_TYPE_SRD);
    unsigned flags = emu_device_profile(device)->has_write ?
                             EMU_QP_FLAG_UNSOLICITED :
                             0;

    if ((!is_srd && (core->qp_type != IBV_QPT_UD)) || core->is_srq ||
        (efa->flags & ~flags)) {
        return EOPNOTSUPP;
    }

    if ((efa->service_level != 0) &&
        ((efa->service_level != EMU_LOW_LATENCY_LEVEL) ||
         !emu_device_config(device)->has_low_latency)) {
        return EINVAL;
    }

    if ((core->max_send_wr > EMU_MAX_SQ_DEPTH) || (core->max_send_wr == 0) ||
        (core->max_send_sge > EMU_MAX_SEND_SGE) ||
        (core->max_recv_sge > EMU_MAX_RECV_SGE) ||
        (core->max_inline_data > EMU_MAX_INLINE) ||
        (efa->sq_bytes != core->max_send_wr * sizeof(emu_sqe_t)) ||
        (efa->rq_bytes > EMU_MAX_RQ_DEPTH * sizeof(emu_rqe_t)) ||
        !powerof2(efa->sq_bytes) || !powerof2(efa->rq_bytes)) {
        return EINVAL;
    }

    return 0;
}

/* Return the queues to where libefa starts them. The QP must be closed. */
static bool emu_qp_clear(emu_qp_t *qp)
{
    size_t offset       = EMU_QP_AREA_OFFSET(qp->super.slot);
    int fd              = qp->super.context->file.fd;
    emu_qp_area_t *area = qp->area;

    ++qp->entry->generation;
    qp->entry->rq_head = 0;
    qp->entry->inbox   = 0;
    qp->held_arrivals  = 0;
    qp->sq_head        = 0;
    qp->rnr_retry      = EMU_RNR_RETRY_FOREVER;
    return emu_area_prepare(fd, area, offset, area,
                            offsetof(emu_qp_area_t, rq_doorbell) +
                                    sizeof(area->rq_doorbell)) &&
           emu_area_prepare(fd, area, offset, area->sq,
                            qp->cap.max_send_wr * sizeof(*area->sq)) &&
           emu_area_prepare(fd, area, offset, area->rq,
                            qp->entry->rq_size * sizeof(*area->rq)) &&
           emu_area_prepare(fd, area, offset, area->arrivals,
                            emu_recv_num_arrivals(qp->entry) *
                                    sizeof(*area->arrivals));
}

static bool emu_qp_init(emu_qp_t *qp, const struct ib_uverbs_create_qp *core,
                        const emu_qp_params_t *efa)
{
    qp->device      = qp->super.context->device;
    qp->entry       = &emu_tables(qp->device)->qps[qp->super.slot];
    qp->area        = emu_qp_area(qp->device, qp->super.slot);
    qp->user_handle = core->user_handle;
    qp->flushes     = emu_fabric->devices[qp->device].flushes;
    qp->random      = emu_fault_seed(&qp->super, qp->entry->generation);

    qp->cap.max_send_wr     = core->max_send_wr;
    qp->cap.max_recv_wr     = core->max_recv_wr;
    qp->cap.max_send_sge    = core->max_send_sge;
    qp->cap.max_recv_sge    = core->max_recv_sge;
    qp->cap.max_inline_data = core->max_inline_data;
    TAILQ_INIT(&qp->requests);

    qp->entry->pdn               = qp->super.pd->slot;
    qp->entry->rq_size           = efa->rq_bytes / sizeof(emu_rqe_t);
    qp->entry->is_srd            = core->qp_type == IBV_QPT_DRIVER;
    qp->entry->takes_unsolicited = efa->flags & EMU_QP_FLAG_UNSOLICITED;
    return (qp->area != NULL) && emu_qp_clear(qp);
}

static void emu_qp_reply(const emu_command_t *cmd, const emu_qp_t *qp)
{
    size_t offset = EMU_QP_AREA_OFFSET(qp->super.slot);

    struct ib_uverbs_create_qp_resp core = {
            .qp_handle       = qp->super.handle,
            .qpn             = qp->super.slot,
            .max_send_wr     = qp->cap.max_send_wr,
            .max_recv_wr     = qp->cap.max_recv_wr,
            .max_send_sge    = qp->cap.max_send_sge,
            .max_recv_sge    = qp->cap.max_recv_sge,
            .max_inline_data = qp->cap.max_inline_data};

    struct efa_ibv_create_qp_resp efa = {
            .sq_db_mmap_key    = offset,
            .sq_db_offset      = offsetof(emu_qp_area_t, sq_doorbell),
            .rq_db_mmap_key    = offset,
            .rq_db_offset      = offsetof(emu_qp_area_t, rq_doorbell),
            .llq_desc_mmap_key = offset + offsetof(emu_qp_area_t, sq),
            .rq_mmap_key       = offset + offsetof(emu_qp_area_t, rq),
            .rq_mmap_size      = qp->entry->rq_size * sizeof(emu_rqe_t),
            .send_sub_cq_idx   = emu_cq_ring_index(qp->send_cq, false),
            .recv_sub_cq_idx   = emu_cq_ring_index(qp->recv_cq, true)};

    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
}

static void emu_qp_attach(emu_qp_t *qp, emu_cq_t *send_cq, emu_cq_t *recv_cq)
{
    qp->send_cq = send_cq;
    qp->recv_cq = recv_cq;
    ++send_cq->super.num_users;
    ++recv_cq->super.num_users;
    emu_hook_cq(send_cq);
    emu_hook_cq(recv_cq);
    LIST_INSERT_HEAD(&emu_process.qps, qp, link);
}

int emu_cmd_create_qp(const emu_command_t *cmd)
{
    emu_context_t *context = cmd->context;
    struct ib_uverbs_create_qp core;
    emu_cq_t *send_cq, *recv_cq;
    emu_qp_params_t efa;
    emu_object_t *pd;
    emu_qp_t *qp;
    int ret;

    emu_command_read(cmd, &core, sizeof(core), &efa, sizeof(efa));
    pd      = emu_object_find(context, EMU_KIND_PD, core.pd_handle);
    send_cq = emu_object_find(context, EMU_KIND_CQ, core.send_cq_handle);
    recv_cq = emu_object_find(context, EMU_KIND_CQ, core.recv_cq_handle);
    if ((pd == NULL) || (send_cq == NULL) || (recv_cq == NULL)) {
        return EINVAL;
    }

    ret = emu_qp_check(context->device, &core, &efa);
    if (ret != 0) {
        return ret;
    }

    qp = emu_object_create(context, EMU_KIND_QP, sizeof(*qp), pd);
    if (qp == NULL) {
        return ENOMEM;
    }

    if (!emu_qp_init(qp, &core, &efa)) {
        emu_object_destroy(&qp->super);
        return ENOMEM;
    }

    emu_qp_attach(qp, send_cq, recv_cq);
    emu_count(context->device, EMU_COUNTER_QPS_CREATED, 1);
    emu_count(context->device, EMU_COUNTER_LOW_LATENCY_QPS,
              efa.service_level == EMU_LOW_LATENCY_LEVEL);
    emu_qp_reply(cmd, qp);
    return 0;
}

/* Afterwards no sender touches the receive queue or its buffers */
static void emu_qp_close(emu_qp_t *qp)
{
    if (atomic_exchange(&qp->entry->is_open, false)) {
        emu_member_see_off(emu_process.member);
    }
}

/* What has arrived stays in the CQ; what has been posted is forgotten */
static void emu_qp_cancel(emu_qp_t *qp)
{
    emu_qp_close(qp);
    if (!qp->super.context->is_dead) {
        emu_recv_collect(qp, true);
    }

    emu_send_cancel(qp);
}

void emu_qp_destroy(emu_object_t *object)
{
    emu_qp_t *qp = (emu_qp_t *)object;

    emu_qp_cancel(qp);
    --qp->send_cq->super.num_users;
    --qp->recv_cq->super.num_users;
    LIST_REMOVE(qp, link);
    emu_object_destroy(object);
}

int emu_cmd_destroy_qp(const emu_command_t *cmd)
{
    struct ib_uverbs_destroy_qp request;
    emu_object_t *qp;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    qp = emu_object_find(cmd->context, EMU_KIND_QP, request.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    emu_qp_destroy(qp);
    return 0;
}

void emu_qp_fail(emu_qp_t *qp)
{
    qp->state = IBV_QPS_ERR;
    emu_qp_close(qp);
}

static bool
emu_qp_may_move(enum ibv_qp_state from, enum ibv_qp_state to, uint32_t attrs)
{
    if ((to == IBV_QPS_RESET) || (to == IBV_QPS_ERR)) {
        return (attrs == 0) &&
               ((to == IBV_QPS_RESET) || (from != IBV_QPS_RESET));
    }

    for (size_t i = 0; i < EMU_ARRAY_SIZE(emu_qp_transitions); ++i) {
        if ((emu_qp_transitions[i].from == from) &&
            (emu_qp_transitions[i].to == to)) {
            return (attrs & ~emu_qp_transitions[i].optional) ==
                   emu_qp_transitions[i].required;
        }
    }

    return false;
}

static int emu_qp_check_modify(const emu_qp_t *qp, enum ibv_qp_state state,
                               const struct ib_uverbs_modify_qp *request)
{
    uint32_t attrs = request->attr_mask;

    if (((attrs & IBV_QP_PORT) && (request->port_num != 1)) ||
        ((attrs & IBV_QP_CUR_STATE) && (request->cur_qp_state != qp->state))) {
        return EINVAL;
    }

    if ((attrs & IBV_QP_QKEY) && (request->qkey & EMU_PRIVILEGED_QKEY)) {
        return EPERM;
    }

    if (attrs & ~EMU_QP_MODIFY_ATTRS) {
        return EOPNOTSUPP;
    }

    if (!emu_qp_may_move(qp->state, state, attrs & ~IBV_QP_STATE) ||
        ((attrs & IBV_QP_RNR_RETRY) &&
         (!qp->entry->is_srd ||
          (request->rnr_retry > EMU_RNR_RETRY_FOREVER)))) {
        return EINVAL;
    }

    return ((attrs & IBV_QP_PKEY_INDEX) && (request->pkey_index != 0)) ?
                   EOPNOTSUPP :
                   0;
}

static int emu_qp_enter(emu_qp_t *qp, enum ibv_qp_state state)
{
    qp->state = state;
    if (state == IBV_QPS_RESET) {
        emu_qp_cancel(qp);
        return emu_qp_clear(qp) ? 0 : ENOMEM;
    }

    if (state == IBV_QPS_ERR) {
        emu_qp_fail(qp);
        emu_qp_step(qp);
    } else if (state == IBV_QPS_RTR) {
        qp->entry->is_open = true;
    }

    return 0;
}

int emu_cmd_modify_qp(const emu_command_t *cmd)
{
    struct ib_uverbs_modify_qp request;
    enum ibv_qp_state state;
    emu_qp_t *qp;
    int ret;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    qp = emu_object_find(cmd->context, EMU_KIND_QP, request.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    state = (request.attr_mask & IBV_QP_STATE) ? request.qp_state : qp->state;
    ret   = emu_qp_check_modify(qp, state, &request);
    if (ret != 0) {
        return ret;
    }

    if (request.attr_mask & IBV_QP_QKEY) {
        qp->entry->qkey = request.qkey;
    }

    if (request.attr_mask & IBV_QP_SQ_PSN) {
        qp->sq_psn = request.sq_psn;
    }

    if (request.attr_mask & IBV_QP_RNR_RETRY) {
        qp->rnr_retry = request.rnr_retry;
    }

    emu_hook_qp(qp);
    return emu_qp_enter(qp, state);
}

int emu_cmd_query_qp(const emu_command_t *cmd)
{
    struct ib_uverbs_query_qp_resp reply = {.port_num = 1};
    struct ib_uverbs_query_qp request;
    emu_qp_t *qp;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    qp = emu_object_find(cmd->context, EMU_KIND_QP, request.qp_handle);
    if (qp == NULL) {
        return EINVAL;
    }

    if (request.attr_mask & ~EMU_QP_QUERY_ATTRS) {
        return EOPNOTSUPP;
    }

    reply.qp_state        = qp->state;
    reply.qkey            = qp->entry->qkey;
    reply.sq_psn          = qp->sq_psn;
    reply.rnr_retry       = qp->rnr_retry;
    reply.max_send_wr     = qp->cap.max_send_wr;
    reply.max_recv_wr     = qp->cap.max_recv_wr;
    reply.max_send_sge    = qp->cap.max_send_sge;
    reply.max_recv_sge    = qp->cap.max_recv_sge;
    reply.max_inline_data = qp->cap.max_inline_data;
    emu_command_reply(cmd, &reply, sizeof(reply), NULL, 0);
    return 0;
}

static void emu_qp_check_flush(emu_qp_t *qp)
{
    unsigned flushes = emu_fabric->devices[qp->device].flushes;

    if (qp->flushes != flushes) {
        qp->flushes = flushes;
        emu_count(qp->device, EMU_COUNTER_FAULT_FLUSH, 1);
        emu_qp_fail(qp);
    }
}

void emu_qp_step(emu_qp_t *qp)
{
    if (qp->super.context->is_dead) {
        emu_qp_close(qp);
        return;
    }

    emu_qp_check_flush(qp);
    if (qp->state != IBV_QPS_ERR) {
        emu_send_step(qp);
    }

    emu_recv_collect(qp, qp->state == IBV_QPS_ERR);
    if (qp->state == IBV_QPS_ERR) {
        emu_send_flush(qp, EMU_ANY);
        emu_recv_flush(qp);
    }
}
