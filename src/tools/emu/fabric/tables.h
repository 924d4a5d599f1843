/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The objects of one device, as other processes see them. They lead the
 * device's sparse file; the rings follow (see device/layout.h).
 *
 * Only the member that owns a slot changes it, except where a field says so.
 */

#ifndef EMU_TABLES_H_
#define EMU_TABLES_H_

#include "fabric.h"

#define EMU_DEVICE_FILE "device%d"

/* Room for the tables and for the rings of as many queues as there may be */
#define EMU_DEVICE_FILE_SIZE (2047UL << 20)


typedef struct {
    _Alignas(EMU_CACHE_LINE) atomic_bool is_open; /* To incoming packets */
    atomic_uint generation; /* Tells successive users of a QPN apart */
    atomic_uint qkey;
    uint32_t pdn;
    uint32_t rq_size; /* In descriptors */
    bool is_srd;
    bool takes_unsolicited;
    /* Changed by senders; see device/recv.h */
    _Alignas(EMU_CACHE_LINE) atomic_uint rq_head;
    atomic_uint next_arrival;
    _Alignas(EMU_CACHE_LINE) atomic_uint inbox;
} emu_qp_entry_t;


typedef struct {
    atomic_uint key; /* 0 while not registered */
    uint16_t pdn;
    uint8_t access; /* IBV_ACCESS_ flags */
    uint8_t generation;
    bool is_gpu;
    uint64_t iova;
    uint64_t address;
    uint64_t length;
} emu_mr_entry_t;


typedef struct {
    atomic_int num_used[EMU_KIND_LAST];   /* High-water marks */
    atomic_int first_free[EMU_KIND_LAST]; /* Hints */
    atomic_ushort pd_owners[EMU_MAX_PDS];
    atomic_ushort cq_owners[EMU_MAX_CQS];
    atomic_ushort qp_owners[EMU_MAX_QPS];
    atomic_ushort ah_owners[EMU_MAX_AHS];
    atomic_ushort mr_owners[EMU_MAX_MRS];
    atomic_uint ah_routes[EMU_MAX_AHS]; /* PD and peer; 0 while unused */
    _Atomic int64_t pages[EMU_MAX_MEMBERS + 1]; /* That each has registered */
    emu_qp_entry_t qps[EMU_MAX_QPS];
    emu_mr_entry_t mrs[EMU_MAX_MRS];
} emu_tables_t;


/** @return A device's tables, mapped at first use; NULL if that fails. */
emu_tables_t *emu_tables(int device);


/**
 * Give @a member the lowest free slot, so that numbers are reused at once.
 *
 * @return The slot, or EMU_ANY at the device's limit.
 */
int emu_tables_claim(int device, emu_kind_t kind, int member);


void emu_tables_release(int device, emu_kind_t kind, int slot);


/** Charge @a member for pages. @return false if the device has too few. */
bool emu_tables_claim_pages(int device, int member, int64_t count);


void emu_tables_release_pages(int device, int member, int64_t count);


/** @return How many pages all members have registered. */
int64_t emu_tables_count_pages(int device);


/** Release every slot and page of a dead member. */
void emu_tables_reap(int member);


/** @return How many slots are taken. */
int emu_tables_count(int device, emu_kind_t kind);

#endif
