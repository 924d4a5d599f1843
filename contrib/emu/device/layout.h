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

/* The largest page size that we expect */
#define EMU_PAGE_ALIGNED _Alignas(65536)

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
    EMU_PAGE_ALIGNED atomic_uint sq_doorbell;
    _Alignas(EMU_CACHE_LINE) atomic_uint rq_doorbell;
    EMU_PAGE_ALIGNED emu_sqe_t sq[EMU_MAX_SQ_DEPTH];
    EMU_PAGE_ALIGNED emu_rqe_t rq[EMU_MAX_RQ_DEPTH];
    emu_arrival_t arrivals[EMU_MAX_RQ_DEPTH + EMU_SPARE_ARRIVALS];
} emu_qp_area_t;


typedef struct {
    EMU_PAGE_ALIGNED atomic_uint doorbell;
    EMU_PAGE_ALIGNED uint8_t
            rings[sizeof(emu_cqe_t) * EMU_MAX_SUB_CQS * EMU_MAX_CQ_DEPTH];
} emu_cq_area_t;


typedef struct {
    emu_tables_t tables;
    emu_qp_area_t qps[EMU_MAX_QPS];
    emu_cq_area_t cqs[EMU_MAX_CQS];
} emu_device_file_t;


static_assert(sizeof(emu_device_file_t) < EMU_DEVICE_FILE_SIZE, "device file");


static inline size_t emu_qp_area_offset(int qpn)
{
    return offsetof(emu_device_file_t, qps) + (qpn * sizeof(emu_qp_area_t));
}

static inline size_t emu_cq_area_offset(int cqn)
{
    return offsetof(emu_device_file_t, cqs) + (cqn * sizeof(emu_cq_area_t));
}


/** @return The QP's area, mapped at first use; NULL if that fails. */
emu_qp_area_t *emu_qp_area(int device, int qpn);


/**
 * Zero part of a device's file, and give it storage, so that a full file system
 * shows here and not as SIGBUS later.
 */
bool emu_area_prepare(int fd, void *area, size_t area_offset, void *part,
                      size_t size);

#endif
