/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* What libefa and the device write for each other in the queues' memory */

#ifndef EMU_RINGS_H_
#define EMU_RINGS_H_

#include "fabric/fabric.h"

#include <assert.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
              "the rings are little-endian");

#define EMU_LKEY_MASK 0xffffffU
#define EMU_NO_AH     0xffffU
#define EMU_GRH_SIZE  40

#define EMU_SQE_OP_MASK   0x0fU
#define EMU_SQE_HAS_IMM   0x10U
#define EMU_SQE_IS_INLINE 0x20U

#define EMU_RQE_IS_LAST (1U << 31)

#define EMU_CQE_PHASE          0x01U
#define EMU_CQE_SEND_QUEUE     0x02U
#define EMU_CQE_RECV_QUEUE     0x04U
#define EMU_CQE_HAS_IMM        0x08U
#define EMU_CQE_OP_SHIFT       4
#define EMU_CQE_IS_UNSOLICITED 0x80U
#define EMU_CQE_SHORT_SIZE     16

/* A CQ's doorbell counts the events that the process has read, modulo 4 */
#define EMU_CQ_DOORBELL_EVENT_SHIFT 29
#define EMU_CQ_DOORBELL_EVENT_MASK  3U


/* Completion codes; verbs shows them as vendor_err */
typedef enum {
    EMU_CODE_OK               = 0,
    EMU_CODE_FLUSHED          = 1,
    EMU_CODE_INTERNAL         = 2,
    EMU_CODE_UNSUPPORTED      = 3,
    EMU_CODE_BAD_AH           = 4,
    EMU_CODE_BAD_LKEY         = 5,
    EMU_CODE_BAD_LENGTH       = 6,
    EMU_CODE_BAD_RKEY         = 7,
    EMU_CODE_ABORTED          = 8,
    EMU_CODE_BAD_QPN          = 9,
    EMU_CODE_RNR              = 10,
    EMU_CODE_SHORT_RECEIVE    = 11,
    EMU_CODE_UNRESPONSIVE     = 13,
    EMU_CODE_UNKNOWN_PEER     = 14,
    EMU_CODE_UNREACHABLE      = 15,
    EMU_CODE_FEATURE_MISMATCH = 18
} emu_code_t;


typedef struct {
    uint32_t length;
    uint32_t key;
    uint64_t address;
} emu_buffer_t;


/* An entry of a send queue */
typedef struct {
    uint16_t id;
    uint8_t flags;
    uint8_t unused1;
    uint16_t dest_qpn;
    uint16_t count; /* Inline bytes, or local buffers */
    uint32_t imm;
    uint16_t ah;
    uint16_t unused2;
    uint32_t qkey;
    uint8_t unused3[12];
    union {
        uint8_t bytes[EMU_MAX_INLINE];
        emu_buffer_t buffers[EMU_MAX_SEND_SGE];
        struct {
            emu_buffer_t remote;
            emu_buffer_t local;
        } rdma;
    };
} emu_sqe_t;


/* An entry of a receive queue: one buffer of a receive */
typedef struct {
    uint64_t address;
    uint16_t id; /* In a receive's first entry */
    uint16_t length;
    uint32_t key_and_flags;
} emu_rqe_t;


/* An entry of a completion queue. A send's ends after qpn. */
typedef struct {
    uint16_t id;
    uint8_t code;
    uint8_t flags;
    uint16_t qpn;
    uint16_t length;
    uint16_t ah;
    uint16_t src_qpn;
    uint32_t imm;
    union {
        uint8_t src_gid[EMU_GID_SIZE]; /* If ah is EMU_NO_AH */
        uint16_t length_high;          /* Of a write with immediate */
    };
} emu_cqe_t;


static_assert(sizeof(emu_sqe_t) == 64, "send queue entry");
static_assert(offsetof(emu_sqe_t, bytes) == 32, "send queue payload");
static_assert(sizeof(emu_rqe_t) == 16, "receive queue entry");
static_assert(sizeof(emu_cqe_t) == 32, "completion queue entry");

#endif
