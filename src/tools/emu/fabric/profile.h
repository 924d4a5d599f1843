/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EMU_PROFILE_H_
#define EMU_PROFILE_H_

#include <stdbool.h>
#include <stdint.h>

/* What every generation reports */
#define EMU_MAX_MSG_SIZE    8928
#define EMU_MAX_INLINE      32
#define EMU_MAX_SEND_SGE    2
#define EMU_MAX_RECV_SGE    3
#define EMU_MIN_SQ_DEPTH    16
#define EMU_MAX_SQ_DEPTH    4096
#define EMU_MAX_RQ_DEPTH    32768
#define EMU_MAX_CQ_DEPTH    32768
#define EMU_MAX_SUB_CQS     2
#define EMU_MAX_RDMA_SIZE   (1U << 30)
#define EMU_MAX_MR_SIZE     (96ULL << 30)
#define EMU_MAX_PDS         256
#define EMU_MAX_CQS         512
#define EMU_MAX_QPS         256
#define EMU_MAX_AHS         1024
#define EMU_MAX_MRS         262144
#define EMU_MAX_PAGES       (24 << 20)
#define EMU_MAX_WRITE_PAGES (1 << 20)
#define EMU_PCI_VENDOR      0x1d0f
#define EMU_FIRST_PART      0xefa0

/* The least that --mtu takes, which is the least that verbs can report */
#define EMU_MIN_MSG_SIZE 256


typedef enum {
    EMU_PROFILE_C5N,
    EMU_PROFILE_P4D,
    EMU_PROFILE_P5,
    EMU_PROFILE_HPC7G,
    EMU_PROFILE_LAST
} emu_profile_id_t;


/* What differs between instance types */
typedef struct {
    const char *name;
    uint16_t part_id;
    uint16_t sub_cqs; /* Rings that make up one CQ */
    bool has_read;
    bool has_write;
} emu_profile_t;


extern const emu_profile_t emu_profiles[EMU_PROFILE_LAST];

#endif
