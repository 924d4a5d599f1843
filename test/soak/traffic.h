/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SOAK_TRAFFIC_H_
#define EFA_SOAK_TRAFFIC_H_

/* One side's checked operations in one session. It sends in rounds, each a mix
 * of messages, puts, gets, atomics and fences that ends with a flush. */

#include <ucp/api/ucp.h>

/* The memory that each side exposes is cut into lanes, and ends with words for
 * atomics. Within a round, only a fence lets two operations overlap. */
#define LANE_BITS   18
#define LANE_SIZE   (1ul << LANE_BITS)
#define LANES       6
#define WORDS       8
#define REGION_SIZE ((LANES * LANE_SIZE) + (WORDS * sizeof(uint64_t)))


typedef struct traffic traffic_t;


typedef struct {
    ucp_worker_h worker;
    ucp_ep_h ep;
    ucp_rkey_h rkey;
    uint64_t region; /* The other side's, filled from 'other_seed' */
    uint64_t seed;
    uint64_t other_seed;
    ucp_tag_t tag; /* Of the session */
} traffic_params_t;


traffic_t *traffic_create(void);


void traffic_destroy(traffic_t *traffic);


void traffic_start(traffic_t *traffic, const traffic_params_t *params);


/**
 * Post a round. The one before it must have ended.
 *
 * @param may_fail  Leave out atomics. When UCP's older protocols purge one from
 *                  a failed endpoint's queue, they crash or never complete it.
 */
void traffic_post_round(traffic_t *traffic, int may_fail);


/**
 * Check all that has completed, and post new receives.
 *
 * @return Whether there was any.
 */
int traffic_collect(traffic_t *traffic);


/** Cancel the receives, and post no more. */
void traffic_stop(traffic_t *traffic);


typedef struct {
    unsigned sending;   /* Requests of the round that are left */
    unsigned receiving; /* Receives that are posted */
    uint64_t sent;
    uint64_t received;
    ucs_status_t error; /* The first */
} traffic_state_t;


const traffic_state_t *traffic_state(const traffic_t *traffic);


/** List the requests that are left, on stderr. */
void traffic_dump(const traffic_t *traffic);

#endif
