/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_UDP_TRIAL_H_
#define UCT_EFA_UDP_TRIAL_H_

/* Whether to splice. Which way costs less depends on the kernel, the device and
 * the caches, so the link times both: the one in use always, and the other for a
 * lap now and then. */

#include <uct/efa/efa_def.h>

#include <string.h>

BEGIN_C_DECLS

#define UCT_EFA_UDP_TRIAL_LAP (2 * UCS_MBYTE)

/* Laps between trials. They double while the outcome stays the same. */
#define UCT_EFA_UDP_TRIAL_MIN_PAUSE 16
#define UCT_EFA_UDP_TRIAL_MAX_PAUSE 256

/* A send that took longer has lost the CPU */
#define UCT_EFA_UDP_TRIAL_MAX_TIME (100 * UCT_EFA_USEC)

/* Splicing costs the receiver a checksum, so it must save this many percent */
#define UCT_EFA_UDP_TRIAL_MARGIN 20


typedef struct uct_efa_udp_trial {
    uint64_t time; /* In this lap so far */
    size_t bytes;
    double cost[2]; /* Of a byte in the last lap, by 'is_splicing' */
    unsigned laps;  /* To go until the next trial; 0 during one */
    unsigned pause;
    int is_splicing;
} uct_efa_udp_trial_t;


static UCS_F_ALWAYS_INLINE void
uct_efa_udp_trial_init(uct_efa_udp_trial_t *trial)
{
    memset(trial, 0, sizeof(*trial));
    trial->laps  = 1;
    trial->pause = UCT_EFA_UDP_TRIAL_MIN_PAUSE / 2;
}


static UCS_F_ALWAYS_INLINE void
uct_efa_udp_trial_judge(uct_efa_udp_trial_t *trial)
{
    int is_better = (trial->cost[1] * 100) <
                    (trial->cost[0] * (100 - UCT_EFA_UDP_TRIAL_MARGIN));

    trial->pause       = (is_better == trial->is_splicing) ?
                                 UCT_EFA_UDP_TRIAL_MIN_PAUSE :
                                 ucs_min(2 * trial->pause,
                                         UCT_EFA_UDP_TRIAL_MAX_PAUSE);
    trial->laps        = trial->pause;
    trial->is_splicing = is_better;
}


/** Sending @a bytes in the way that 'is_splicing' said took @a time. */
static UCS_F_ALWAYS_INLINE void
uct_efa_udp_trial_add(uct_efa_udp_trial_t *trial, size_t bytes, uint64_t time)
{
    trial->time += ucs_min(time, UCT_EFA_UDP_TRIAL_MAX_TIME);
    trial->bytes += bytes;
    if (trial->bytes < UCT_EFA_UDP_TRIAL_LAP) {
        return;
    }

    trial->cost[trial->is_splicing] = (double)trial->time /
                                      (double)trial->bytes;
    trial->time  = 0;
    trial->bytes = 0;
    if (trial->laps == 0) {
        uct_efa_udp_trial_judge(trial);
    } else if (--trial->laps == 0) {
        trial->is_splicing = !trial->is_splicing;
    }
}

END_C_DECLS

#endif
