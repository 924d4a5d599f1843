/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_HOLD_H_
#define UCT_EFA_HOLD_H_

/* When to hold operations back, so that they leave together. That pays while
 * they are posted faster than they could be sent one by one. But the end of a
 * burst cannot be seen, and what is held then waits for the next progress call,
 * or for async progress. So the start of a burst always leaves at once, and
 * grows longer for an application that goes away after its bursts. */

#include <uct/efa/efa_def.h>

#include <string.h>

BEGIN_C_DECLS

/* Bounds on the start of a burst, in operations to one peer */
#define UCT_EFA_HOLD_MIN_START 4
#define UCT_EFA_HOLD_MAX_START 128

/* Bursts that must end in a progress call for the start to be halved */
#define UCT_EFA_HOLD_MEMORY 16

/* Bounds on the pause that ends a burst */
#define UCT_EFA_HOLD_MIN_GAP (2 * UCT_EFA_USEC)
#define UCT_EFA_HOLD_MAX_GAP (50 * UCT_EFA_USEC)

/* Async progress also interrupts a long burst. The application was away only if it
 * posted nothing for this long before async progress ran, or this long after. */
#define UCT_EFA_HOLD_TAKEN_BEFORE (500 * UCT_EFA_USEC)
#define UCT_EFA_HOLD_TAKEN_AFTER  (100 * UCT_EFA_USEC)


typedef struct uct_efa_hold {
    uint64_t ends_at;  /* The burst ends then, unless something is posted */
    uint32_t id;       /* Of the current burst */
    unsigned held;     /* Operations, not counting those that joined a bundle */
    unsigned appended; /* Messages that joined one since held_at */
    uint64_t held_at;  /* When the last counted operation was posted */
    uint64_t taken_at; /* When async progress sent them, or 0 */
    unsigned start;    /* Operations to one peer that leave at once */
    unsigned prompt_ends; /* Bursts in a row that ended in a progress call */
    int is_enabled;       /* UCX_EFA_HOLD */
} uct_efa_hold_t;


/* An endpoint's part in a burst */
typedef struct uct_efa_hold_share {
    uint32_t id;
    unsigned count;
} uct_efa_hold_share_t;


static UCS_F_ALWAYS_INLINE void
uct_efa_hold_init(uct_efa_hold_t *hold, int is_enabled)
{
    memset(hold, 0, sizeof(*hold));
    hold->start      = UCT_EFA_HOLD_MIN_START;
    hold->is_enabled = is_enabled;
}


/** The application had gone away, and what was held has had to wait. */
static UCS_F_ALWAYS_INLINE void uct_efa_hold_abandoned(uct_efa_hold_t *hold)
{
    hold->prompt_ends = 0;
    hold->start       = ucs_min(hold->start * 2, UCT_EFA_HOLD_MAX_START);
}


/** Count an operation, and say whether to hold it. */
static UCS_F_ALWAYS_INLINE int uct_efa_hold_post(uct_efa_hold_t *hold,
                                                 uct_efa_hold_share_t *share,
                                                 uint64_t now)
{
    if ((hold->held == 0) && (now > hold->ends_at)) {
        ++hold->id;
        if (ucs_unlikely(hold->taken_at != 0)) {
            if (now > (hold->taken_at + UCT_EFA_HOLD_TAKEN_AFTER)) {
                uct_efa_hold_abandoned(hold);
            }

            hold->taken_at = 0;
        }
    }

    if (share->id != hold->id) {
        share->id    = hold->id;
        share->count = 0;
    }

    if (share->count >= hold->start) {
        return hold->is_enabled;
    }

    ++share->count;
    return 0;
}


/** All that was held has been sent, between @a start and @a now. */
static UCS_F_ALWAYS_INLINE void
uct_efa_hold_sent(uct_efa_hold_t *hold, uint64_t start, uint64_t now)
{
    uint64_t gap = ucs_min(now - start, UCT_EFA_HOLD_MAX_GAP);

    hold->held    = 0;
    hold->ends_at = now + ucs_max(gap, UCT_EFA_HOLD_MIN_GAP);
}


/** An operation that was posted at @a now is held. */
static UCS_F_ALWAYS_INLINE void
uct_efa_hold_add(uct_efa_hold_t *hold, uint64_t now)
{
    ++hold->held;
    hold->appended = 0;
    hold->held_at  = now;
}


/** A message has joined the open bundle. This reads no clock. */
static UCS_F_ALWAYS_INLINE void uct_efa_hold_append(uct_efa_hold_t *hold)
{
    ++hold->appended;
}


static UCS_F_ALWAYS_INLINE int uct_efa_hold_has_any(const uct_efa_hold_t *hold)
{
    return hold->held > 0;
}


/** The caller sends what is held. The burst may go on. */
static UCS_F_ALWAYS_INLINE void uct_efa_hold_release(uct_efa_hold_t *hold)
{
    hold->held = 0;
}


/** Whether what is held has waited @a time longer than appending can have taken */
static UCS_F_ALWAYS_INLINE int
uct_efa_hold_has_waited(const uct_efa_hold_t *hold, uint64_t now, uint64_t time)
{
    return (hold->appended < UCT_EFA_HOLD_MAX_START) &&
           (now > (hold->held_at + time + (hold->appended * UCT_EFA_USEC)));
}


/**
 * Async progress has sent what was held, by @a now. It also cuts into a burst that
 * outlasts its delay, so after a short wait the verdict is left to the next post.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_hold_taken(uct_efa_hold_t *hold, uint64_t now)
{
    hold->held    = 0;
    hold->ends_at = 0;
    if (uct_efa_hold_has_waited(hold, now, UCT_EFA_HOLD_TAKEN_BEFORE)) {
        uct_efa_hold_abandoned(hold);
    } else {
        hold->taken_at = now;
    }
}


/** A progress call ends the burst. Returns whether it has anything held to send. */
static UCS_F_ALWAYS_INLINE int
uct_efa_hold_progress(uct_efa_hold_t *hold, uint64_t now)
{
    hold->ends_at = 0;
    if (ucs_likely(hold->held == 0)) {
        return 0;
    }

    if (uct_efa_hold_has_waited(hold, now, UCT_EFA_HOLD_MAX_GAP)) {
        uct_efa_hold_abandoned(hold);
    } else if (++hold->prompt_ends == UCT_EFA_HOLD_MEMORY) {
        hold->prompt_ends = 0;
        hold->start       = ucs_max(hold->start / 2, UCT_EFA_HOLD_MIN_START);
    }

    return 1;
}

END_C_DECLS

#endif
