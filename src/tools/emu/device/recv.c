/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "recv.h"
#include "cq.h"
#include "process.h"

static void emu_recv_read(const emu_qp_entry_t *entry,
                          const emu_qp_area_t *area, unsigned head,
                          emu_receive_t *receive)
{
    unsigned count = 0;
    emu_rqe_t rqe;

    receive->id = area->rq[head & (entry->rq_size - 1)].id;
    do {
        rqe = area->rq[(head + count) & (entry->rq_size - 1)];
        receive->buffers[count++] = (emu_buffer_t){
                rqe.length, rqe.key_and_flags & EMU_LKEY_MASK, rqe.address};
    } while (!(rqe.key_and_flags & EMU_RQE_IS_LAST) &&
             (count < EMU_MAX_RECV_SGE));

    receive->num_buffers = count;
}

bool emu_recv_take(emu_qp_entry_t *entry, emu_qp_area_t *area,
                   emu_receive_t *receive)
{
    unsigned head = entry->rq_head;

    /* The entries are read before the head moves, as libefa may then reuse
     * them */
    do {
        if ((uint16_t)area->rq_doorbell == (uint16_t)head) {
            return false;
        }

        emu_recv_read(entry, area, head, receive);
    } while (!atomic_compare_exchange_weak(&entry->rq_head, &head,
                                           head + receive->num_buffers));

    return true;
}

emu_arrival_t *emu_recv_reserve(emu_qp_entry_t *entry, emu_qp_area_t *area)
{
    uint32_t count = emu_recv_num_arrivals(entry);
    emu_arrival_t *arrival;

    for (uint32_t i = 0; i < count; ++i) {
        arrival = &area->arrivals[entry->next_arrival++ % count];
        if (!atomic_exchange(&arrival->is_taken, true)) {
            return arrival;
        }
    }

    return NULL;
}

void emu_recv_announce(emu_qp_entry_t *entry, emu_qp_area_t *area,
                       emu_arrival_t *arrival)
{
    unsigned newest = entry->inbox;

    do {
        arrival->next = newest;
    } while (!atomic_compare_exchange_weak(&entry->inbox, &newest,
                                           arrival - area->arrivals + 1));
}

/* Move the inbox, which has the newest first, behind the held arrivals */
static void emu_recv_empty_inbox(emu_qp_t *qp)
{
    emu_arrival_t *arrivals = qp->area->arrivals;
    uint32_t *end           = &qp->held_arrivals;
    uint32_t link, next;

    while (*end != 0) {
        end = &arrivals[*end - 1].next;
    }

    for (link = atomic_exchange(&qp->entry->inbox, 0); link != 0; link = next) {
        next                    = arrivals[link - 1].next;
        arrivals[link - 1].next = *end;
        *end                    = link;
    }
}

void emu_recv_collect(emu_qp_t *qp, bool takes_all)
{
    uint32_t *link = &qp->held_arrivals;
    emu_arrival_t *arrival;
    uint64_t now;

    if (qp->entry->inbox != 0) {
        emu_recv_empty_inbox(qp);
    } else if (*link == 0) {
        return;
    }

    now = takes_all ? EMU_NEVER : emu_now();
    while (*link != 0) {
        arrival = &qp->area->arrivals[*link - 1];
        if (arrival->due > now) {
            emu_process_schedule(arrival->due);
            link = &arrival->next;
        } else {
            emu_cq_push(qp->recv_cq, &arrival->cqe);
            *link             = arrival->next;
            arrival->is_taken = false;
        }
    }
}

void emu_recv_flush(emu_qp_t *qp)
{
    emu_cqe_t cqe = {.code  = EMU_CODE_FLUSHED,
                     .flags = EMU_CQE_RECV_QUEUE,
                     .qpn   = qp->super.slot};
    emu_receive_t receive;

    while (emu_recv_take(qp->entry, qp->area, &receive)) {
        cqe.id = receive.id;
        emu_cq_push(qp->recv_cq, &cqe);
    }
}
