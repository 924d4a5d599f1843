/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "transfer.h"
#include "address.h"
#include "memory.h"
#include "process.h"
#include "recv.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* An RDMA moves in pieces, so that other requests and the program interleave */
#define EMU_MAX_PIECE (256UL << 10)
/* A reordered RDMA moves in about this many pieces, each at least this long */
#define EMU_REORDERED_PIECES 8
#define EMU_MIN_PIECE        64UL

/* A payload in this process, with room for a UD header before it */
typedef struct {
    unsigned count;
    struct iovec iov[EMU_MAX_SEND_SGE + 1];
} emu_payload_t;

/* The QP that a request is for, while its owner is being visited */
typedef struct {
    int device;
    int member;
    pid_t pid;
    emu_qp_entry_t *entry;
    emu_qp_area_t *area;
} emu_target_t;

static bool emu_transfer_add_buffer(const emu_request_t *request,
                                    emu_buffer_t buffer, emu_payload_t *payload)
{
    const emu_qp_t *qp = request->qp;

    buffer.key &= EMU_LKEY_MASK;
    return emu_mr_resolve(qp->device, qp->entry->pdn, buffer,
                          (request->op == EMU_OP_READ) ?
                                  IBV_ACCESS_LOCAL_WRITE :
                                  0,
                          &payload->iov[payload->count++]);
}

/* Keys are checked each time that data moves, as the device does */
static bool
emu_transfer_find_payload(emu_request_t *request, emu_payload_t *payload)
{
    emu_sqe_t *sqe = &request->sqe;
    bool is_valid  = true;

    if (request->snapshot != NULL) {
        payload->iov[payload->count++] = (struct iovec){request->snapshot,
                                                        request->length};
    } else if (sqe->flags & EMU_SQE_IS_INLINE) {
        payload->iov[payload->count++] = (struct iovec){sqe->bytes, sqe->count};
    } else if (request->op != EMU_OP_SEND) {
        is_valid = emu_transfer_add_buffer(request, sqe->rdma.local, payload);
    } else {
        for (unsigned i = 0; is_valid && (i < sqe->count); ++i) {
            is_valid = emu_transfer_add_buffer(request, sqe->buffers[i],
                                               payload);
        }
    }

    return is_valid;
}

bool emu_transfer_snapshot(emu_request_t *request)
{
    struct iovec copy     = {malloc(request->length + 1), request->length};
    emu_payload_t payload = {0};

    if ((copy.iov_base == NULL) ||
        !emu_transfer_find_payload(request, &payload) ||
        (process_vm_readv(getpid(), &copy, 1, payload.iov, payload.count, 0) !=
         (ssize_t)request->length)) {
        free(copy.iov_base);
        return false;
    }

    request->snapshot = copy.iov_base;
    return true;
}

static int emu_transfer_copy_status(const emu_target_t *target, ssize_t copied,
                                    size_t wanted)
{
    if (copied == (ssize_t)wanted) {
        return EMU_CODE_OK;
    }

    if ((copied >= 0) || (errno == EFAULT)) {
        EMU_LOG_ONCE("registered memory was unmapped or protected, here or in "
                     "process %d; the device would go on using the old pages",
                     target->pid);
        return EMU_CODE_BAD_RKEY;
    }

    if (errno == ESRCH) {
        return EMU_CODE_BAD_QPN;
    }

    EMU_LOG_ONCE("cannot reach the memory of process %d: %m; all processes "
                 "must run as one user and be allowed to ptrace each other",
                 target->pid);
    return EMU_CODE_INTERNAL;
}

/* Whether it is still the QP that the request first met */
static bool emu_transfer_is_current(const emu_request_t *request,
                                    const emu_target_t *target)
{
    return target->entry->generation == request->peer_generation;
}

static int
emu_transfer_check_qp(emu_request_t *request, const emu_target_t *target)
{
    const emu_qp_entry_t *entry = target->entry;

    if (!entry->is_open || (entry->is_srd != request->qp->entry->is_srd) ||
        (request->has_met_peer && !emu_transfer_is_current(request, target))) {
        return EMU_CODE_BAD_QPN;
    }

    if ((entry->qkey != request->sqe.qkey) &&
        emu_device_config(target->device)->checks_qkey) {
        EMU_LOG_ONCE("refusing a packet with the wrong Q_Key; the device may "
                     "deliver it, as --no-qkey-check does");
        return EMU_CODE_BAD_QPN;
    }

    request->peer_generation = entry->generation;
    return EMU_CODE_OK;
}

/* Starts a visit, which the caller ends whatever the result */
static int
emu_transfer_find_target(emu_request_t *request, emu_target_t *target)
{
    emu_tables_t *tables = emu_tables(request->peer);
    int qpn              = request->sqe.dest_qpn;

    if (qpn >= EMU_MAX_QPS) {
        return EMU_CODE_BAD_QPN;
    }

    target->device = request->peer;
    target->area   = emu_qp_area(target->device, qpn);
    if ((tables == NULL) || (target->area == NULL)) {
        EMU_LOG_ONCE("cannot map a peer's device from %s: %m",
                     emu_fabric_dir());
        return EMU_CODE_INTERNAL;
    }

    target->entry  = &tables->qps[qpn];
    target->member = tables->qp_owners[qpn];
    if ((target->member == EMU_NOBODY) ||
        !emu_member_is_alive(target->member)) {
        return EMU_CODE_BAD_QPN;
    }

    emu_member_visit(emu_process.member, target->member);
    target->pid = emu_member(target->member)->pid;
    return (tables->qp_owners[qpn] == target->member) ?
                   emu_transfer_check_qp(request, target) :
                   EMU_CODE_BAD_QPN;
}

static emu_cqe_t
emu_transfer_describe(const emu_request_t *request, const emu_target_t *target)
{
    const emu_qp_t *qp = request->qp;
    bool has_imm       = request->sqe.flags & EMU_SQE_HAS_IMM;

    emu_cqe_t cqe = {
            .flags = EMU_CQE_RECV_QUEUE | (request->op << EMU_CQE_OP_SHIFT) |
                     (has_imm ? EMU_CQE_HAS_IMM : 0),
            .qpn    = request->sqe.dest_qpn,
            .length = request->length + (qp->entry->is_srd ? 0 : EMU_GRH_SIZE),
            .ah = emu_ah_find(target->device, target->entry->pdn, qp->device),
            .src_qpn = qp->super.slot,
            .imm     = request->sqe.imm};

    if (request->op == EMU_OP_WRITE) {
        cqe.length_high = request->length >> 16;
    } else if (cqe.ah == EMU_NO_AH) {
        emu_device_gid(qp->device, cqe.src_gid);
    }

    return cqe;
}

/* Fill a receive. @return The sender's code; the receiver's goes in @a cqe. */
static int emu_transfer_scatter(const emu_target_t *target,
                                const emu_payload_t *payload,
                                const emu_receive_t *receive, emu_cqe_t *cqe)
{
    struct iovec iov[EMU_MAX_RECV_SGE];
    size_t room = 0;
    int code;

    for (unsigned i = 0; i < receive->num_buffers; ++i) {
        if (!emu_mr_resolve(target->device, target->entry->pdn,
                            receive->buffers[i], IBV_ACCESS_LOCAL_WRITE,
                            &iov[i])) {
            cqe->code = EMU_CODE_BAD_LKEY;
            return EMU_CODE_ABORTED;
        }

        room += iov[i].iov_len;
    }

    if (room < cqe->length) {
        cqe->code = EMU_CODE_BAD_LENGTH;
        return EMU_CODE_SHORT_RECEIVE;
    }

    code = emu_transfer_copy_status(target,
                                    process_vm_writev(target->pid, payload->iov,
                                                      payload->count, iov,
                                                      receive->num_buffers, 0),
                                    cqe->length);
    if (code != EMU_CODE_OK) {
        cqe->code = EMU_CODE_BAD_LKEY;
    }

    return code;
}

static bool emu_transfer_needs_receive(const emu_request_t *request,
                                       const emu_target_t *target)
{
    return (request->op == EMU_OP_SEND) ||
           ((request->sqe.flags & EMU_SQE_HAS_IMM) &&
            !target->entry->takes_unsolicited);
}

/* Give the target a completion: for a send, or a write with immediate */
static int emu_transfer_deliver(const emu_request_t *request,
                                const emu_target_t *target,
                                const emu_payload_t *payload)
{
    emu_arrival_t *arrival = emu_recv_reserve(target->entry, target->area);
    emu_cqe_t cqe          = emu_transfer_describe(request, target);
    emu_receive_t receive  = {0};
    int code               = EMU_CODE_OK;

    if (arrival == NULL) {
        return EMU_TRANSFER_UNFINISHED;
    }

    if (!emu_transfer_needs_receive(request, target)) {
        cqe.flags |= EMU_CQE_IS_UNSOLICITED;
    } else if (!emu_recv_take(target->entry, target->area, &receive)) {
        arrival->is_taken = false;
        return EMU_CODE_RNR;
    }

    if (request->op == EMU_OP_SEND) {
        code = emu_transfer_scatter(target, payload, &receive, &cqe);
    }

    /* The QP can have gone if its owner died, or we were stopped meanwhile */
    if (!emu_transfer_is_current(request, target)) {
        return EMU_CODE_ABORTED;
    }

    if (code == EMU_CODE_OK) {
        emu_count(target->device, EMU_COUNTER_RECVS, 1);
        emu_count(target->device, EMU_COUNTER_RECV_BYTES, request->length);
    }

    cqe.id       = receive.id;
    arrival->cqe = cqe;
    arrival->due = (request->fate.arrival_delay == 0) ?
                           0 :
                           (emu_now() + request->fate.arrival_delay);
    emu_recv_announce(target->entry, target->area, arrival);
    emu_member_notify(target->member);
    return code;
}

static int emu_transfer_check_rdma(const emu_request_t *request,
                                   const emu_target_t *target)
{
    const emu_qp_t *qp        = request->qp;
    const emu_profile_t *own  = emu_device_profile(qp->device);
    const emu_profile_t *peer = emu_device_profile(target->device);
    bool is_offered;

    if (request->op == EMU_OP_READ) {
        is_offered = peer->has_read && ((own->part_id == EMU_FIRST_PART) ==
                                        (peer->part_id == EMU_FIRST_PART));
    } else {
        is_offered = peer->has_write &&
                     (!(request->sqe.flags & EMU_SQE_HAS_IMM) ||
                      (qp->entry->takes_unsolicited ==
                       target->entry->takes_unsolicited));
    }

    if (!is_offered) {
        EMU_LOG_ONCE("refusing an RDMA from a %s to a %s that its two ends do "
                     "not agree on; the device's code may not be 18",
                     own->name, peer->name);
        return EMU_CODE_FEATURE_MISMATCH;
    }

    return (emu_ah_find(target->device, target->entry->pdn, qp->device) ==
            EMU_NO_AH) ?
                   EMU_CODE_UNKNOWN_PEER :
                   EMU_CODE_OK;
}

/* Narrow both buffers to the next piece. A reordered RDMA goes back to front,
 * which defeats a program that watches the last byte. */
static void emu_transfer_cut_piece(const emu_request_t *request,
                                   struct iovec *local, struct iovec *remote)
{
    size_t left   = request->length - request->moved;
    size_t size   = MIN(left, EMU_MAX_PIECE);
    size_t offset = request->moved;
    size_t share  = request->length / EMU_REORDERED_PIECES;

    if (request->fate.transfer_delay > 0) {
        size   = MIN(size, MAX(share, EMU_MIN_PIECE));
        offset = left - size;
    }

    *local  = (struct iovec){(char *)local->iov_base + offset, size};
    *remote = (struct iovec){(char *)remote->iov_base + offset, size};
}

static int emu_transfer_rdma(emu_request_t *request, const emu_target_t *target,
                             struct iovec local)
{
    bool is_read        = request->op == EMU_OP_READ;
    emu_buffer_t buffer = request->sqe.rdma.remote;
    int code            = emu_transfer_check_rdma(request, target);
    struct iovec remote;
    ssize_t copied;

    if (code != EMU_CODE_OK) {
        return code;
    }

    buffer.key ^= EMU_RKEY_TAG;
    if (!emu_mr_resolve(target->device, target->entry->pdn, buffer,
                        is_read ? IBV_ACCESS_REMOTE_READ :
                                  IBV_ACCESS_REMOTE_WRITE,
                        &remote)) {
        return EMU_CODE_BAD_RKEY;
    }

    emu_transfer_cut_piece(request, &local, &remote);
    copied = is_read ? process_vm_readv(target->pid, &local, 1, &remote, 1, 0) :
                       process_vm_writev(target->pid, &local, 1, &remote, 1, 0);
    code   = emu_transfer_copy_status(target, copied, local.iov_len);
    if (code != EMU_CODE_OK) {
        return code;
    }

    emu_count(target->device,
              is_read ? EMU_COUNTER_READ_SERVED : EMU_COUNTER_WRITE_SERVED,
              local.iov_len);
    if (emu_mr_is_gpu(target->device, buffer.key) ||
        emu_mr_is_gpu(request->qp->device, request->sqe.rdma.local.key)) {
        emu_count(request->qp->device, EMU_COUNTER_GPU_RDMA_BYTES,
                  local.iov_len);
    }

    request->moved += local.iov_len;
    return (request->moved < request->length) ? EMU_TRANSFER_UNFINISHED :
                                                EMU_CODE_OK;
}

static int emu_transfer_run(emu_request_t *request, const emu_target_t *target,
                            const emu_payload_t *payload)
{
    int code;

    if (emu_transfer_needs_receive(request, target) &&
        ((request->fate.failure == EMU_FAULT_RNR) ||
         !emu_recv_is_posted(target->entry, target->area))) {
        return EMU_CODE_RNR;
    }

    if (request->op != EMU_OP_SEND) {
        code = emu_transfer_rdma(request, target, payload->iov[0]);
        if ((code != EMU_CODE_OK) || !(request->sqe.flags & EMU_SQE_HAS_IMM)) {
            return code;
        }
    }

    return emu_transfer_deliver(request, target, payload);
}

int emu_transfer(emu_request_t *request)
{
    emu_payload_t payload = {0};
    struct ibv_grh grh    = {0};
    emu_target_t target;
    int code;

    if (!request->qp->entry->is_srd) {
        emu_device_gid(request->qp->device, grh.sgid.raw);
        emu_device_gid(request->peer, grh.dgid.raw);
        payload.iov[payload.count++] = (struct iovec){&grh, EMU_GRH_SIZE};
    }

    if (!emu_transfer_find_payload(request, &payload)) {
        return EMU_CODE_BAD_LKEY;
    }

    code = emu_transfer_find_target(request, &target);
    if (code == EMU_CODE_OK) {
        code = emu_transfer_run(request, &target, &payload);
    }

    emu_member_visit(emu_process.member, EMU_NOBODY);
    if ((code == EMU_CODE_BAD_QPN) && request->has_met_peer) {
        return EMU_CODE_ABORTED;
    }

    request->has_met_peer = true;
    return code;
}
