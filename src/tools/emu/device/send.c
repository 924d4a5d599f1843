/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "send.h"
#include "address.h"
#include "cq.h"
#include "fault.h"
#include "process.h"
#include "qp.h"
#include "transfer.h"

#include <stdlib.h>
#include <sys/param.h>

/* Pauses before the device tries again. No source gives the real ones. */
#define EMU_RNR_PAUSE     (50 * EMU_US)
#define EMU_SILENCE_PAUSE EMU_MS

/* How often an injected RNR refuses a QP that never gives up */
#define EMU_INJECTED_REFUSALS 3

/* RDMA pieces in one step, so that a poll returns soon */
#define EMU_MAX_STEP_PIECES 8

static uint64_t emu_request_length(const emu_sqe_t *sqe, emu_op_t op)
{
    uint64_t length = 0;

    if (sqe->flags & EMU_SQE_IS_INLINE) {
        return sqe->count;
    }

    if (op != EMU_OP_SEND) {
        return sqe->rdma.local.length;
    }

    for (int i = 0; i < MIN(sqe->count, EMU_MAX_SEND_SGE); ++i) {
        length += sqe->buffers[i].length;
    }

    return length;
}

static bool emu_request_is_supported(const emu_request_t *request)
{
    const emu_profile_t *profile = emu_device_profile(request->qp->device);

    if (request->op == EMU_OP_SEND) {
        return true;
    }

    return request->qp->entry->is_srd &&
           !(request->sqe.flags & EMU_SQE_IS_INLINE) &&
           (((request->op == EMU_OP_READ) && profile->has_read) ||
            ((request->op == EMU_OP_WRITE) && profile->has_write));
}

static bool emu_request_fits(const emu_request_t *request)
{
    const emu_sqe_t *sqe = &request->sqe;

    if (sqe->flags & EMU_SQE_IS_INLINE) {
        return sqe->count <= EMU_MAX_INLINE;
    }

    if (request->op == EMU_OP_SEND) {
        return (sqe->count <= EMU_MAX_SEND_SGE) &&
               ((int64_t)request->length <=
                emu_device_config(request->qp->device)->mtu);
    }

    return (sqe->count == 1) && (request->length <= EMU_MAX_RDMA_SIZE) &&
           (request->length == sqe->rdma.remote.length);
}

static emu_code_t emu_request_check(emu_request_t *request)
{
    const emu_qp_t *qp = request->qp;

    if (!emu_request_is_supported(request)) {
        return EMU_CODE_UNSUPPORTED;
    }

    if (!emu_ah_resolve(qp->device, qp->entry->pdn, request->sqe.ah,
                        &request->peer)) {
        return EMU_CODE_BAD_AH;
    }

    return emu_request_fits(request) ? EMU_CODE_OK : EMU_CODE_BAD_LENGTH;
}

static void emu_request_count(const emu_request_t *request)
{
    static const emu_counter_t counters[EMU_OP_LAST][2] = {
            [EMU_OP_SEND]  = {EMU_COUNTER_SENDS, EMU_COUNTER_SEND_BYTES},
            [EMU_OP_READ]  = {EMU_COUNTER_READS, EMU_COUNTER_READ_BYTES},
            [EMU_OP_WRITE] = {EMU_COUNTER_WRITES, EMU_COUNTER_WRITE_BYTES}};
    int device = request->qp->device;

    emu_count(device, counters[request->op][0], 1);
    emu_count(device, counters[request->op][1], request->length);
    if (request->sqe.flags & EMU_SQE_IS_INLINE) {
        emu_count(device, EMU_COUNTER_INLINE_SENDS, 1);
    }
}

static void emu_request_settle(emu_request_t *request, int code, uint64_t now)
{
    request->code  = code;
    request->stage = EMU_STAGE_COMPLETE;
    request->due   = now + request->fate.completion_delay;
}

/* SRD reports that the peer fell silent; UD cannot tell */
static void emu_request_lose(emu_request_t *request, int code, uint64_t now)
{
    if (!request->qp->entry->is_srd) {
        emu_count(request->qp->device, EMU_COUNTER_UD_DROPS, 1);
        code = EMU_CODE_OK;
    }

    emu_request_settle(request, code, now);
}

static void emu_request_start(emu_request_t *request, uint64_t now)
{
    emu_code_t code = emu_request_check(request);
    emu_fault_t failure;

    if (code != EMU_CODE_OK) {
        emu_request_settle(request, code, now);
        return;
    }

    request->fate = emu_fault_draw_fate(request);
    request->due  = now + request->fate.transfer_delay;
    failure       = request->fate.failure;
    if (failure == EMU_FAULT_ERROR) {
        code = emu_device_host(request->qp->device)->faults[EMU_FAULT_CODE];
        emu_request_settle(request, code, now);
    } else if ((failure == EMU_FAULT_LOST) || (failure == EMU_FAULT_LATE)) {
        emu_request_lose(request, EMU_CODE_UNRESPONSIVE, now);
    }
}

static bool emu_send_has_new(const emu_qp_t *qp)
{
    return (uint16_t)qp->area->sq_doorbell != qp->sq_head;
}

static void emu_send_fetch(emu_qp_t *qp, uint64_t now)
{
    emu_request_t *request;

    while (emu_send_has_new(qp)) {
        request = calloc(1, sizeof(*request));
        if (request == NULL) {
            return;
        }

        /* A program that writes the ring itself reads its CQs itself too */
        if (!qp->posts_through_verbs) {
            qp->send_cq->is_read_directly = true;
            qp->recv_cq->is_read_directly = true;
        }

        request->qp  = qp;
        request->sqe = qp->area->sq[qp->sq_head++ & (qp->cap.max_send_wr - 1)];
        request->op  = request->sqe.flags & EMU_SQE_OP_MASK;
        request->length       = emu_request_length(&request->sqe, request->op);
        request->fate.failure = EMU_FAULT_LAST;
        if (qp->state != IBV_QPS_ERR) {
            emu_request_start(request, now);
        }

        TAILQ_INSERT_TAIL(&qp->requests, request, link);
        qp->requests_due = 0;
    }
}

/* A packet did not get through: try again until the device's time is up */
static void emu_request_wait(emu_request_t *request, uint64_t now)
{
    int device       = request->qp->device;
    uint64_t timeout = emu_device_config(device)->timeout_ms * EMU_MS;
    bool was_reached = (request->peer != EMU_ANY) &&
                       emu_fabric->devices[device].has_answered[request->peer];

    if (request->silent_since == 0) {
        request->silent_since = now;
        emu_count(device, EMU_COUNTER_FAULT_SILENCE, 1);
    }

    if (request->qp->entry->is_srd && (now - request->silent_since < timeout)) {
        request->due = now + EMU_SILENCE_PAUSE;
    } else {
        emu_request_lose(request,
                         was_reached ? EMU_CODE_UNRESPONSIVE :
                                       EMU_CODE_UNREACHABLE,
                         now);
    }
}

static void emu_request_hear_peer(emu_request_t *request)
{
    atomic_bool *has_answered =
            emu_fabric->devices[request->qp->device].has_answered;

    request->silent_since = 0;
    if (!has_answered[request->peer]) {
        has_answered[request->peer] = true;
    }
}

/* @return Whether the device will send it again. */
static bool emu_request_retry(emu_request_t *request, uint64_t now)
{
    const emu_qp_t *qp = request->qp;

    emu_count(qp->device, EMU_COUNTER_RNR_NAKS, 1);
    ++request->num_refusals;
    if (qp->rnr_retry != EMU_RNR_RETRY_FOREVER) {
        if (request->num_refusals > qp->rnr_retry) {
            return false;
        }
    } else if ((request->fate.failure == EMU_FAULT_RNR) &&
               (request->num_refusals >= EMU_INJECTED_REFUSALS)) {
        request->fate.failure = EMU_FAULT_LAST;
    }

    request->stage = EMU_STAGE_TRANSFER;
    request->due   = now + (EMU_RNR_PAUSE << MIN(request->num_refusals - 1, 5));
    return true;
}

static void emu_request_take_reply(emu_request_t *request, uint64_t now)
{
    if (!emu_fabric_has_path(request->peer, request->qp->device)) {
        emu_request_wait(request, now);
        return;
    }

    emu_request_hear_peer(request);
    if ((request->code != EMU_CODE_RNR) || !emu_request_retry(request, now)) {
        emu_request_settle(request,
                           (request->fate.failure == EMU_FAULT_UNACKED) ?
                                   EMU_CODE_UNRESPONSIVE :
                                   request->code,
                           now);
    }
}

static void emu_request_transfer(emu_request_t *request, uint64_t now)
{
    int device = request->qp->device;
    int code;

    /* A read's data travels on the way back */
    if (!emu_fabric_has_path(device, request->peer) ||
        ((request->op == EMU_OP_READ) &&
         !emu_fabric_has_path(request->peer, device))) {
        emu_request_wait(request, now);
        return;
    }

    code = emu_transfer(request);
    emu_process.has_worked |= code != EMU_CODE_RNR;
    if (code == EMU_TRANSFER_UNFINISHED) {
        return;
    }

    if ((code == EMU_CODE_BAD_LKEY) || (code == EMU_CODE_INTERNAL) ||
        (!request->qp->entry->is_srd && (code == EMU_CODE_OK))) {
        emu_request_settle(request, code, now);
    } else if (!request->qp->entry->is_srd) {
        emu_request_lose(request, code, now);
    } else {
        request->code  = code;
        request->stage = EMU_STAGE_REPLY;
        emu_request_take_reply(request, now);
    }
}

static void emu_request_report(const emu_request_t *request, uint8_t code)
{
    emu_op_t op   = (request->op < EMU_OP_LAST) ? request->op : EMU_OP_SEND;
    emu_cqe_t cqe = {.id    = request->sqe.id,
                     .code  = code,
                     .flags = EMU_CQE_SEND_QUEUE | (op << EMU_CQE_OP_SHIFT),
                     .qpn   = request->qp->super.slot};

    emu_cq_push(request->qp->send_cq, &cqe);
}

/* @return Whether the request may still arrive, after its completion. */
static bool emu_request_complete(emu_request_t *request, uint64_t now)
{
    emu_qp_t *qp = request->qp;

    /* The device never writes to a buffer that it has given back */
    bool is_stray = (request->fate.failure == EMU_FAULT_LATE) &&
                    (request->op != EMU_OP_READ) &&
                    emu_transfer_snapshot(request);

    if (request->code == EMU_CODE_OK) {
        emu_request_count(request);
    } else if (request->code == EMU_CODE_INTERNAL) {
        emu_qp_fail(qp);
    } else if ((request->code == EMU_CODE_UNRESPONSIVE) ||
               (request->code == EMU_CODE_UNREACHABLE)) {
        emu_count(qp->device, EMU_COUNTER_UNANSWERED, 1);
    }

    emu_request_report(request, request->code);
    request->stage = EMU_STAGE_STRAY;
    request->due = now + (emu_device_host(qp->device)->faults[EMU_FAULT_DELAY] *
                          EMU_MS);
    return is_stray;
}

/* @return Whether there is more to do for it. */
static bool emu_request_advance(emu_request_t *request, uint64_t now)
{
    if (request->stage == EMU_STAGE_STRAY) {
        return emu_fabric_has_path(request->qp->device, request->peer) &&
               (emu_transfer(request) == EMU_TRANSFER_UNFINISHED);
    }

    if (request->stage == EMU_STAGE_TRANSFER) {
        emu_request_transfer(request, now);
    } else if (request->stage == EMU_STAGE_REPLY) {
        emu_request_take_reply(request, now);
    }

    return (request->stage != EMU_STAGE_COMPLETE) || (request->due > now) ||
           emu_request_complete(request, now);
}

static void emu_request_free(emu_qp_t *qp, emu_request_t *request)
{
    TAILQ_REMOVE(&qp->requests, request, link);
    free(request->snapshot);
    free(request);
}

static void emu_send_advance(emu_qp_t *qp, uint64_t now)
{
    unsigned num_pieces = 0;
    emu_request_t *request, *next;
    bool may_go;

    qp->requests_due = EMU_NEVER;
    for (request = TAILQ_FIRST(&qp->requests);
         (request != NULL) && (qp->state != IBV_QPS_ERR); request = next) {
        next   = TAILQ_NEXT(request, link);
        may_go = request->due <= now;
        if (may_go && (request->length > EMU_MAX_MSG_SIZE)) {
            may_go = ++num_pieces <= EMU_MAX_STEP_PIECES;
        }

        if (may_go && !emu_request_advance(request, now)) {
            emu_request_free(qp, request);
        } else {
            qp->requests_due = MIN(qp->requests_due, request->due);
        }
    }
}

void emu_send_step(emu_qp_t *qp)
{
    bool has_new = (qp->state == IBV_QPS_RTS) && emu_send_has_new(qp);
    uint64_t now;

    if (!has_new && TAILQ_EMPTY(&qp->requests)) {
        return;
    }

    now = emu_now();
    if (has_new) {
        emu_send_fetch(qp, now);
    }

    if (qp->requests_due <= now) {
        emu_send_advance(qp, now);
    }

    emu_process_schedule(qp->requests_due);
}

void emu_send_flush(emu_qp_t *qp, int ah)
{
    emu_request_t *request, *next;

    emu_send_fetch(qp, emu_now());
    for (request = TAILQ_FIRST(&qp->requests); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        if ((ah != EMU_ANY) && (ah != request->sqe.ah)) {
            continue;
        }

        if (request->stage != EMU_STAGE_STRAY) {
            emu_request_report(request, EMU_CODE_FLUSHED);
        }

        emu_request_free(qp, request);
    }
}

void emu_send_cancel(emu_qp_t *qp)
{
    emu_request_t *request, *next;

    for (request = TAILQ_FIRST(&qp->requests); request != NULL;
         request = next) {
        next = TAILQ_NEXT(request, link);
        emu_request_free(qp, request);
    }
}
