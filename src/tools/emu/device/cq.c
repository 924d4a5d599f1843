/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "cq.h"
#include "channel.h"
#include "command.h"
#include "fault.h"
#include "files.h"
#include "hooks.h"
#include "process.h"

#include <errno.h>
#include <rdma/efa-abi.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

static int emu_cq_check(int device, const struct ib_uverbs_create_cq *core,
                        const struct efa_ibv_create_cq *efa)
{
    bool wants_gid = efa->flags & EFA_CREATE_CQ_WITH_SGID;

    if ((core->cqe == 0) || (core->cqe > EMU_MAX_CQ_DEPTH) ||
        !powerof2(core->cqe) || (core->comp_vector != 0) ||
        (efa->num_sub_cqs != emu_device_profile(device)->sub_cqs) ||
        ((efa->cq_entry_size != sizeof(emu_cqe_t)) &&
         (wants_gid || (efa->cq_entry_size != EMU_CQE_SHORT_SIZE)))) {
        return EINVAL;
    }

    if (core->comp_channel < 0) {
        return 0;
    }

    return (emu_file_find(core->comp_channel, EMU_FILE_CHANNEL) == NULL) ?
                   EBADF :
                   0;
}

static size_t emu_cq_rings_size(const emu_cq_t *cq)
{
    return (size_t)cq->depth * cq->entry_size *
           emu_device_profile(cq->super.context->device)->sub_cqs;
}

static bool emu_cq_map(emu_cq_t *cq)
{
    size_t offset = EMU_CQ_AREA_OFFSET(cq->super.slot);
    int fd        = cq->super.context->file.fd;

    cq->area = emu_fabric_map(fd, offset, sizeof(*cq->area));
    return (cq->area != NULL) &&
           emu_area_prepare(fd, cq->area, offset, &cq->area->doorbell,
                            sizeof(cq->area->doorbell)) &&
           emu_area_prepare(fd, cq->area, offset, cq->area->rings,
                            emu_cq_rings_size(cq));
}

static void emu_cq_reply(const emu_command_t *cmd, const emu_cq_t *cq)
{
    size_t offset                        = EMU_CQ_AREA_OFFSET(cq->super.slot);
    struct ib_uverbs_create_cq_resp core = {.cq_handle = cq->super.handle,
                                            .cqe       = cq->depth};

    struct efa_ibv_create_cq_resp efa = {.q_mmap_key = offset +
                                                       offsetof(emu_cq_area_t,
                                                                rings),
                                         .q_mmap_size = emu_cq_rings_size(cq),
                                         .cq_idx      = cq->super.slot};

    if (cq->channel != NULL) {
        efa.comp_mask   = EFA_CREATE_CQ_RESP_DB_OFF;
        efa.db_mmap_key = offset;
    }

    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
}

int emu_cmd_create_cq(const emu_command_t *cmd)
{
    struct ib_uverbs_create_cq core;
    struct efa_ibv_create_cq efa;
    emu_cq_t *cq;
    int ret;

    emu_command_read(cmd, &core, sizeof(core), &efa, sizeof(efa));
    ret = emu_cq_check(cmd->context->device, &core, &efa);
    if (ret != 0) {
        return ret;
    }

    cq = emu_object_create(cmd->context, EMU_KIND_CQ, sizeof(*cq), NULL);
    if (cq == NULL) {
        return ENOMEM;
    }

    cq->user_handle = core.user_handle;
    cq->depth       = core.cqe;
    cq->entry_size  = efa.cq_entry_size;
    cq->wants_gid   = efa.flags & EFA_CREATE_CQ_WITH_SGID;
    cq->channel     = emu_file_find(core.comp_channel, EMU_FILE_CHANNEL);
    cq->random      = emu_fault_seed(&cq->super, 0);
    LIST_INSERT_HEAD(&emu_process.cqs, cq, link);
    ++emu_process.num_cqs;
    if (!emu_cq_map(cq)) {
        emu_cq_destroy(&cq->super);
        return ENOMEM;
    }

    emu_hook_context(cq);
    emu_cq_reply(cmd, cq);
    return 0;
}

static void emu_cq_set_armed(emu_cq_t *cq, bool is_armed)
{
    emu_process.num_armed += is_armed - cq->is_armed;
    cq->is_armed = is_armed;
}

void emu_cq_destroy(emu_object_t *object)
{
    emu_cq_t *cq = (emu_cq_t *)object;

    emu_cq_set_armed(cq, false);
    if (cq->area != NULL) {
        munmap(cq->area, sizeof(*cq->area));
    }

    LIST_REMOVE(cq, link);
    --emu_process.num_cqs;
    emu_object_destroy(object);
}

int emu_cmd_destroy_cq(const emu_command_t *cmd)
{
    struct ib_uverbs_destroy_cq_resp reply = {0};
    struct ib_uverbs_destroy_cq request;
    emu_cq_t *cq;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    cq = emu_object_find(cmd->context, EMU_KIND_CQ, request.cq_handle);
    if (cq == NULL) {
        return EINVAL;
    }

    if (cq->super.num_users > 0) {
        return EBUSY;
    }

    /* libibverbs waits until the program has acknowledged this many */
    reply.comp_events_reported = cq->num_events;
    if (cq->channel != NULL) {
        reply.comp_events_reported -= emu_channel_purge(cq->channel,
                                                        cq->user_handle);
    }

    emu_cq_destroy(&cq->super);
    emu_command_reply(cmd, &reply, sizeof(reply), NULL, 0);
    return 0;
}

static void emu_cq_raise_event(emu_cq_t *cq)
{
    emu_cq_set_armed(cq, false);
    if ((cq->channel != NULL) &&
        emu_channel_signal(cq->channel, cq->user_handle)) {
        ++cq->num_events;
        emu_count(cq->super.context->device, EMU_COUNTER_CQ_EVENTS, 1);
    }
}

void emu_cq_arm(emu_cq_t *cq)
{
    int device        = cq->super.context->device;
    unsigned num_read = cq->area->doorbell >> EMU_CQ_DOORBELL_EVENT_SHIFT;

    emu_count(device, EMU_COUNTER_CQ_ARMS, 1);

    /* Until the last event has been read, this repeats the request for it */
    if (((num_read ^ cq->num_events) & EMU_CQ_DOORBELL_EVENT_MASK) != 0) {
        return;
    }

    emu_cq_set_armed(cq, true);
    if (emu_fault_is_spurious(device, &cq->random)) {
        emu_cq_raise_event(cq);
    }
}

unsigned emu_cq_ring_index(const emu_cq_t *cq, bool is_receive)
{
    return is_receive % emu_device_profile(cq->super.context->device)->sub_cqs;
}

static void emu_cq_overflow(emu_cq_t *cq)
{
    emu_count(cq->super.context->device, EMU_COUNTER_CQ_OVERFLOWS, 1);
    if (!cq->has_overflowed) {
        cq->has_overflowed = true;
        emu_log("a CQ of %u entries overflowed and lost a completion; size it "
                "for every queue that feeds it",
                cq->depth);
    }
}

static void emu_cq_write(emu_cq_t *cq, emu_cqe_t cqe)
{
    size_t ring   = emu_cq_ring_index(cq, cqe.flags & EMU_CQE_RECV_QUEUE);
    uint64_t tail = cq->tails[ring]++;
    uint8_t *slot = cq->area->rings +
                    (((ring * cq->depth) + (tail % cq->depth)) *
                     cq->entry_size);
    bool is_even_lap = (tail & cq->depth) == 0;

    if (!cq->wants_gid && ((cqe.flags >> EMU_CQE_OP_SHIFT) == EMU_OP_SEND)) {
        memset(cqe.src_gid, 0, sizeof(cqe.src_gid));
    }

    /* The phase bit hands the entry to the reader, so it is written last */
    cqe.flags |= is_even_lap ? 0 : EMU_CQE_PHASE;
    memcpy(slot, &cqe, cq->entry_size);
    __atomic_store_n(slot + offsetof(emu_cqe_t, flags),
                     cqe.flags ^ EMU_CQE_PHASE, __ATOMIC_RELEASE);
}

void emu_cq_push(emu_cq_t *cq, const emu_cqe_t *cqe)
{
    int device = cq->super.context->device;

    emu_process.has_worked = true;
    if ((cq->produced - cq->consumed >= cq->depth) && !cq->is_read_directly) {
        emu_cq_overflow(cq);
        return;
    }

    if (cqe->code != EMU_CODE_OK) {
        emu_count(device, EMU_COUNTER_ERRORS, 1);
        ++emu_fabric->devices[device].errors[cqe->code];
    }

    emu_cq_write(cq, *cqe);
    ++cq->produced;
    if (cq->is_armed) {
        emu_cq_raise_event(cq);
    }
}
