/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SOAK_SESSION_H_
#define EFA_SOAK_SESSION_H_

/* One side of a seat: it connects, runs traffic, ends in order or by an error,
 * and connects again. Nothing here blocks. */

#include "board.h"
#include "traffic.h"

typedef struct {
    ucp_context_h context;
    ucp_worker_h worker;
    unsigned side;
    uint64_t seed;
    double patience; /* Seconds without progress that count as a hang */
    int is_leaving;
} process_t;


typedef enum {
    PHASE_IDLE,
    PHASE_OFFERED, /* It awaits the other side's addresses */
    PHASE_RUNNING,
    PHASE_DRAINING, /* It has stopped sending */
    PHASE_CLOSING
} phase_t;


typedef struct {
    const process_t *process;
    unsigned seat;
    unsigned number; /* Counts the seat's sessions */
    phase_t phase;
    card_t *own;
    card_t *other;
    traffic_t *traffic;
    void *region;
    ucp_mem_h memh;
    ucp_ep_h ep;
    ucp_rkey_h rkey;
    void *closing;
    ucs_status_t ep_error;
    int is_in_round;
    uint64_t random;
    double next_round_at;
    double progress_at;
} session_t;


void session_init(session_t *session, const process_t *process, unsigned seat);


/** Returns whether it did anything. */
int session_step(session_t *session);

#endif
