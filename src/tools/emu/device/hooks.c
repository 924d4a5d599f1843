/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "hooks.h"
#include "cq.h"
#include "process.h"

#include <errno.h>
#include <sched.h>

/* libefa's own operations, which the hooks replace and call */
static struct ibv_context_ops emu_real_ops;

/* Empty polls in a row, while the device had nothing to do either */
static unsigned emu_num_idle_polls;

/* Take the lock. @return NULL, without it, if this process has no such object
 * or we were interrupted by the signal handler that is now calling. */
static void *emu_hook_enter(emu_kind_t kind, uint32_t handle)
{
    void *object;

    if (!emu_process_lock()) {
        return NULL;
    }

    object = emu_object_find(NULL, kind, handle);
    if (object == NULL) {
        emu_process_unlock();
        return NULL;
    }

    emu_process.is_attended = true;
    return object;
}

/* Never call libefa under our lock: it calls us, in next_poll, under its own */
static emu_cq_t *emu_hook_before_poll(uint32_t handle, uint64_t *produced_p)
{
    emu_cq_t *cq = emu_hook_enter(EMU_KIND_CQ, handle);
    bool must_yield;

    if (cq == NULL) {
        return NULL;
    }

    emu_process_step();
    *produced_p = cq->produced;
    if (emu_process.has_worked || (cq->produced != cq->consumed)) {
        emu_num_idle_polls = 0;
    }

    /* After an empty poll of every CQ, yield: the peer that the program waits
     * for may need this core. */
    must_yield = ++emu_num_idle_polls > emu_process.num_cqs + 1;
    if (must_yield) {
        emu_num_idle_polls = 0;
    }

    emu_process_unlock();
    if (must_yield) {
        sched_yield();
    }

    return cq;
}

/* A CQ without a channel has no doorbell that would tell us */
static void emu_hook_consume(emu_cq_t *cq, uint64_t count)
{
    if (emu_process_lock()) {
        cq->consumed += count;
        if (cq->consumed > cq->produced) {
            cq->consumed = cq->produced;
        }

        emu_process_unlock();
    }
}

static int emu_hook_poll_cq(struct ibv_cq *ibv_cq, int max, struct ibv_wc *wc)
{
    uint64_t produced;
    emu_cq_t *cq = emu_hook_before_poll(ibv_cq->handle, &produced);
    int ret;

    if (cq == NULL) {
        return 0;
    }

    ret = emu_real_ops.poll_cq(ibv_cq, max, wc);
    if (ret != 0) {
        /* An entry of a destroyed QP gives an error, and is used up */
        emu_hook_consume(cq, (ret > 0) ? ret : 1);
    } else if ((max > 0) && (cq->consumed < produced)) {
        /* libefa drops such an entry in silence if others came before it */
        emu_hook_consume(cq, produced - cq->consumed);
    }

    return ret;
}

static int
emu_hook_start_poll(struct ibv_cq_ex *ibv_cq, struct ibv_poll_cq_attr *attr)
{
    uint64_t produced;
    emu_cq_t *cq = emu_hook_before_poll(ibv_cq->handle, &produced);
    int ret      = (cq == NULL) ? ENOENT : cq->start_poll(ibv_cq, attr);

    if (ret != ENOENT) {
        emu_hook_consume(cq, 1);
    }

    return ret;
}

static int emu_hook_next_poll(struct ibv_cq_ex *ibv_cq)
{
    emu_cq_t *cq = emu_hook_enter(EMU_KIND_CQ, ibv_cq->handle);
    int ret;

    if (cq == NULL) {
        return ENOENT;
    }

    emu_process_unlock();
    ret = cq->next_poll(ibv_cq);
    if (ret != ENOENT) {
        emu_hook_consume(cq, 1);
    }

    return ret;
}

static int emu_hook_req_notify_cq(struct ibv_cq *ibv_cq, int solicited_only)
{
    emu_cq_t *cq = emu_hook_enter(EMU_KIND_CQ, ibv_cq->handle);
    int ret      = EINVAL;

    if (cq == NULL) {
        return EAGAIN;
    }

    if (cq->channel == NULL) {
        emu_count(cq->super.context->device, EMU_COUNTER_BAD_ARMS, 1);
        EMU_LOG_ONCE("a CQ without a completion channel was armed, which "
                     "crashes libefa");
    } else {
        /* A completion that is already due must raise no event, so the device
         * runs before the CQ is armed. This call takes no lock of libefa's. */
        emu_member(emu_process.member)->is_listening = true;
        emu_process_step();
        ret = emu_real_ops.req_notify_cq(ibv_cq, solicited_only);
    }

    if (ret == 0) {
        emu_cq_arm(cq);
        if (emu_process.due != EMU_NEVER) {
            emu_member_ring(emu_process.member);
        }
    }

    emu_process_unlock();
    return ret;
}

static emu_qp_t *emu_hook_before_post(uint32_t handle, bool is_send)
{
    emu_qp_t *qp = emu_hook_enter(EMU_KIND_QP, handle);

    if (qp != NULL) {
        qp->posts_through_verbs |= is_send;
        emu_process_unlock();
    }

    return qp;
}

static void emu_hook_after_send(const emu_qp_t *qp, unsigned doorbell_before)
{
    if (qp->area->sq_doorbell != doorbell_before) {
        emu_count(qp->device, EMU_COUNTER_DOORBELLS, 1);
        emu_member_notify(emu_process.member);
    }
}

static int emu_hook_post_send(struct ibv_qp *ibv_qp, struct ibv_send_wr *wr,
                              struct ibv_send_wr **bad_wr_p)
{
    emu_qp_t *qp = emu_hook_before_post(ibv_qp->handle, true);
    unsigned doorbell;
    int ret;

    if (qp == NULL) {
        *bad_wr_p = wr;
        return EAGAIN;
    }

    doorbell = qp->area->sq_doorbell;
    ret      = emu_real_ops.post_send(ibv_qp, wr, bad_wr_p);
    emu_hook_after_send(qp, doorbell);
    return ret;
}

static int emu_hook_wr_complete(struct ibv_qp_ex *ibv_qp)
{
    emu_qp_t *qp = emu_hook_before_post(ibv_qp->qp_base.handle, true);
    unsigned doorbell;
    int ret;

    if (qp == NULL) {
        ibv_wr_abort(ibv_qp);
        return EAGAIN;
    }

    doorbell = qp->area->sq_doorbell;
    ret      = qp->wr_complete(ibv_qp);
    emu_hook_after_send(qp, doorbell);
    return ret;
}

static int emu_hook_post_recv(struct ibv_qp *ibv_qp, struct ibv_recv_wr *wr,
                              struct ibv_recv_wr **bad_wr_p)
{
    emu_qp_t *qp = emu_hook_before_post(ibv_qp->handle, false);

    if (qp == NULL) {
        *bad_wr_p = wr;
        return EAGAIN;
    }

    emu_count(qp->device, EMU_COUNTER_RECV_DOORBELLS, 1);
    return emu_real_ops.post_recv(ibv_qp, wr, bad_wr_p);
}

void emu_hook_context(const emu_cq_t *cq)
{
    const struct ibv_cq *ibv_cq = emu_pointer(cq->user_handle);
    struct ibv_context_ops *ops = &ibv_cq->context->ops;

    if (ops->poll_cq != emu_hook_poll_cq) {
        emu_real_ops       = *ops;
        ops->poll_cq       = emu_hook_poll_cq;
        ops->req_notify_cq = emu_hook_req_notify_cq;
        ops->post_send     = emu_hook_post_send;
        ops->post_recv     = emu_hook_post_recv;
    }
}

void emu_hook_cq(emu_cq_t *cq)
{
    /* libefa makes every CQ an extended one */
    struct ibv_cq_ex *ibv_cq = emu_pointer(cq->user_handle);

    if ((cq->start_poll == NULL) && (ibv_cq->start_poll != NULL)) {
        cq->start_poll     = ibv_cq->start_poll;
        cq->next_poll      = ibv_cq->next_poll;
        ibv_cq->start_poll = emu_hook_start_poll;
        ibv_cq->next_poll  = emu_hook_next_poll;
    }
}

void emu_hook_qp(emu_qp_t *qp)
{
    /* Every QP has room for the extension, zeroed if it was not asked for */
    struct ibv_qp_ex *ibv_qp = emu_pointer(qp->user_handle);

    if ((qp->wr_complete == NULL) && (ibv_qp->wr_complete != NULL)) {
        qp->wr_complete     = ibv_qp->wr_complete;
        ibv_qp->wr_complete = emu_hook_wr_complete;
    }
}
