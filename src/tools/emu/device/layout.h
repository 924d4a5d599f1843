/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Where the queues lie in a device's file. Each slot has a fixed place, and
 * the mmap keys that libefa gets are plain offsets, so mmap needs no hook.
 */

#ifndef EMU_LAYOUT_H_
#define EMU_LAYOUT_H_

#include "rings.h"

#include "fabric/tables.h"

#include <sys/param.h>

/* The largest that we expect. Whatever is mapped starts at a multiple. */
#define EMU_PAGE_SIZE          65536
#define EMU_WHOLE_PAGES(_type) roundup(sizeof(_type), EMU_PAGE_SIZE)

/* Beyond one for each receive: for senders that hold one but no receive, and
 * for writes that need no receive */
#define EMU_SPARE_ARRIVALS 256


/* A receive's completion on its way from the sender to the QP's owner */
typedef struct {
    atomic_bool is_taken;
    uint32_t next; /* Index plus one; 0 ends a list */
    uint64_t due;
    emu_cqe_t cqe;
} emu_arrival_t;


typedef struct {
    union {
        struct {
            atomic_uint sq_doorbell;
            _Alignas(EMU_CACHE_LINE) atomic_uint rq_doorbell;
        };
        uint8_t doorbell_page[EMU_PAGE_SIZE];
    };
    emu_sqe_t sq[EMU_MAX_SQ_DEPTH];
    emu_rqe_t rq[EMU_MAX_RQ_DEPTH];
    emu_arrival_t arrivals[EMU_MAX_RQ_DEPTH + EMU_SPARE_ARRIVALS];
} emu_qp_area_t;


typedef struct {
    union {
        atomic_uint doorbell;
        uint8_t doorbell_page[EMU_PAGE_SIZE];
    };
    uint8_t rings[sizeof(emu_cqe_t) * EMU_MAX_SUB_CQS * EMU_MAX_CQ_DEPTH];
} emu_cq_area_t;


/* The file holds the tables, then the area of each QP, then that of each CQ */
#define EMU_QP_AREA_OFFSET(_qpn) \
    (EMU_WHOLE_PAGES(emu_tables_t) + ((_qpn)*EMU_WHOLE_PAGES(emu_qp_area_t)))

#define EMU_CQ_AREA_OFFSET(_cqn) \
    (EMU_QP_AREA_OFFSET(EMU_MAX_QPS) + ((_cqn)*EMU_WHOLE_PAGES(emu_cq_area_t)))

static_assert(offsetof(emu_qp_area_t, rq) % EMU_PAGE_SIZE == 0, "receive ring");
static_assert(EMU_CQ_AREA_OFFSET(EMU_MAX_CQS) <= EMU_DEVICE_FILE_SIZE,
              "device file");


/** @return The QP's area, mapped at first use; NULL if that fails. */
emu_qp_area_t *emu_qp_area(int device, int qpn);


/**
 * Zero part of a device's file, and give it storage, so that a full file system
 * shows here and not as SIGBUS later.
 */
bool emu_area_prepare(int fd, void *area, size_t area_offset, void *part,
                      size_t size);

#endif
