/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* A send, read or write, from its doorbell to its completion */

#ifndef EMU_REQUEST_H_
#define EMU_REQUEST_H_

#include "objects.h"


typedef enum {
    EMU_STAGE_TRANSFER, /* On its way to the peer */
    EMU_STAGE_REPLY,    /* The peer's answer is on its way back */
    EMU_STAGE_COMPLETE, /* Its code is final */
    EMU_STAGE_STRAY     /* Completed, yet still on its way to the peer */
} emu_stage_t;


/* What the fault injector has in store for a request. Times are in ns. */
typedef struct {
    emu_fault_t failure; /* EMU_FAULT_RNR to _ERROR; EMU_FAULT_LAST for none */
    uint32_t transfer_delay;
    uint32_t arrival_delay;
    uint32_t completion_delay;
} emu_fate_t;


typedef struct emu_request {
    emu_qp_t *qp;
    emu_sqe_t sqe; /* A copy: libefa reuses the slots of unfinished ones */
    emu_op_t op;
    uint64_t length;
    int peer; /* Device; EMU_ANY if nobody has that GID */
    emu_fate_t fate;
    emu_stage_t stage;
    uint64_t due;
    uint8_t code;
    bool has_met_peer;
    unsigned peer_generation;
    unsigned num_refusals;
    uint64_t moved;        /* Bytes of an RDMA */
    uint64_t silent_since; /* 0 while the peer answers */
    void *snapshot;        /* A stray's payload */
    TAILQ_ENTRY(emu_request) link;
} emu_request_t;

#endif
