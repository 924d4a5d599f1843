/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_PROBE_H_
#define EFA_INFO_PROBE_H_

/* Testing one direction between two devices, with the transport itself. Each
 * test has interfaces of its own, so that a firewall cannot take it for the
 * answer to the other direction. */

#include "info_control.h"
#include "info_port.h"
#include "info_problem.h"

/* How far a test got */
typedef enum {
    INFO_PROBE_NOT_SENT,
    INFO_PROBE_NOT_RECEIVED,
    INFO_PROBE_NOT_ANSWERED,
    INFO_PROBE_BROKE_OFF,
    INFO_PROBE_DONE
} info_probe_stage_t;


/* The sender measures the result, and sends it to the receiver too */
typedef struct info_probe_result {
    uint32_t stage;
    uint32_t device_mtu; /* The sender's largest packet */
    uint32_t mtu;        /* The largest that is used on this path */
    uint32_t is_mtu_reduced;
    uint64_t packets;
    uint64_t lost;
    uint64_t damaged;    /* Messages */
    uint64_t latency_ns; /* Half a round trip: the median */
    uint64_t latency_p99_ns;
    char cause[INFO_TEXT_MAX]; /* Why a test that is not done failed */
    char remedy[INFO_TEXT_MAX];
} info_probe_result_t;


/** Both ends call this at once, one as the sender. */
void info_probe(uct_component_h component, const info_device_t *device,
                const info_control_t *control, int is_sender,
                info_probe_result_t *result);

#endif
