/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Receive queues. The sender does the receiving device's work, so that a
 * process receives while it is busy or stopped: it takes the next receive,
 * copies into it, and pushes an arrival on the QP's inbox. The QP's owner turns
 * arrivals into completions. Each of these steps is one atomic operation.
 */

#ifndef EMU_RECV_H_
#define EMU_RECV_H_

#include "objects.h"


/* One posted receive */
typedef struct {
    uint16_t id;
    unsigned num_buffers;
    emu_buffer_t buffers[EMU_MAX_RECV_SGE];
} emu_receive_t;


static inline uint32_t emu_recv_num_arrivals(const emu_qp_entry_t *entry)
{
    return entry->rq_size + EMU_SPARE_ARRIVALS;
}

static inline bool
emu_recv_is_posted(const emu_qp_entry_t *entry, const emu_qp_area_t *area)
{
    return (uint16_t)area->rq_doorbell != (uint16_t)entry->rq_head;
}


/** Take the oldest receive. @return false if none is posted. */
bool emu_recv_take(emu_qp_entry_t *entry, emu_qp_area_t *area,
                   emu_receive_t *receive);


/** @return A free arrival, or NULL if the owner has fallen behind. */
emu_arrival_t *emu_recv_reserve(emu_qp_entry_t *entry, emu_qp_area_t *area);


void emu_recv_announce(emu_qp_entry_t *entry, emu_qp_area_t *area,
                       emu_arrival_t *arrival);


/** As the owner: complete the arrivals that are due, or all of them. */
void emu_recv_collect(emu_qp_t *qp, bool takes_all);


/** As the owner: complete every posted receive as flushed. */
void emu_recv_flush(emu_qp_t *qp);

#endif
