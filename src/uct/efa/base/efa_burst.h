/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_BURST_H_
#define UCT_EFA_BURST_H_

/* When to hold operations back, so that they leave together. That pays while
 * they are posted faster than they could be sent one by one. But the end of a
 * burst cannot be seen, and what is held then waits for the next progress call,
 * or for the takeover. So the start of a burst always leaves at once, and
 * grows longer for an application that goes away after its bursts. */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

/* Bounds on the start of a burst, in operations to one peer */
#define UCT_EFA_BURST_MIN_START 4
#define UCT_EFA_BURST_MAX_START 128

/* Bursts that must end in a progress call for the start to be halved */
#define UCT_EFA_BURST_MEMORY 16

/* Bounds on the pause that ends a burst */
#define UCT_EFA_BURST_MIN_GAP (2 * UCT_EFA_USEC)
#define UCT_EFA_BURST_MAX_GAP (50 * UCT_EFA_USEC)

/* The takeover has cut into a burst that goes on, if the application posted
 * within the first of these times before it, and does within the second after */
#define UCT_EFA_BURST_TAKEN_BEFORE (500 * UCT_EFA_USEC)
#define UCT_EFA_BURST_TAKEN_AFTER  (100 * UCT_EFA_USEC)


typedef struct uct_efa_burst {
    uint64_t ends_at; /* Unless something is posted before */
    uint32_t id;
    unsigned held;     /* Operations, not counting those that joined a pack */
    unsigned appended; /* Those that did, since then */
    uint64_t held_at;  /* When the last of the others was posted */
    uint64_t taken_at; /* When the takeover sent them; 0 once that is judged */
    unsigned start;
    unsigned prompt_ends;
} uct_efa_burst_t;


/* An endpoint's part in a burst */
typedef struct uct_efa_burst_share {
    uint32_t id;
    unsigned count;
} uct_efa_burst_share_t;


static UCS_F_ALWAYS_INLINE void uct_efa_burst_init(uct_efa_burst_t *burst)
{
    burst->ends_at     = 0;
    burst->id          = 0;
    burst->held        = 0;
    burst->appended    = 0;
    burst->held_at     = 0;
    burst->taken_at    = 0;
    burst->start       = UCT_EFA_BURST_MIN_START;
    burst->prompt_ends = 0;
}


/** The application had gone away, and what was held has had to wait. */
static UCS_F_ALWAYS_INLINE void uct_efa_burst_abandoned(uct_efa_burst_t *burst)
{
    burst->prompt_ends = 0;
    burst->start       = ucs_min(burst->start * 2, UCT_EFA_BURST_MAX_START);
}


/** Count an operation, and say whether to hold it. */
static UCS_F_ALWAYS_INLINE int uct_efa_burst_post(uct_efa_burst_t *burst,
                                                  uct_efa_burst_share_t *share,
                                                  uint64_t now)
{
    if ((burst->held == 0) && (now > burst->ends_at)) {
        ++burst->id;
        if (ucs_unlikely(burst->taken_at != 0)) {
            if (now > (burst->taken_at + UCT_EFA_BURST_TAKEN_AFTER)) {
                uct_efa_burst_abandoned(burst);
            }

            burst->taken_at = 0;
        }
    }

    if (share->id != burst->id) {
        share->id    = burst->id;
        share->count = 0;
    }

    if (share->count >= burst->start) {
        return 1;
    }

    ++share->count;
    return 0;
}


/** All that was held has been sent, between @a start and @a now. */
static UCS_F_ALWAYS_INLINE void
uct_efa_burst_sent(uct_efa_burst_t *burst, uint64_t start, uint64_t now)
{
    uint64_t gap = ucs_min(now - start, UCT_EFA_BURST_MAX_GAP);

    burst->held    = 0;
    burst->ends_at = now + ucs_max(gap, UCT_EFA_BURST_MIN_GAP);
}


/** An operation that was posted at @a now is held. */
static UCS_F_ALWAYS_INLINE void
uct_efa_burst_hold(uct_efa_burst_t *burst, uint64_t now)
{
    ++burst->held;
    burst->appended = 0;
    burst->held_at  = now;
}


/** Whether what is held has waited @a time longer than appending can have taken */
static UCS_F_ALWAYS_INLINE int
uct_efa_burst_has_waited(const uct_efa_burst_t *burst, uint64_t now,
                         uint64_t time)
{
    return (burst->appended < UCT_EFA_BURST_MAX_START) &&
           (now > (burst->held_at + time + (burst->appended * UCT_EFA_USEC)));
}


/**
 * The takeover has sent what was held, by @a now. It also cuts into a burst that
 * outlasts its delay, so after a short wait the verdict is left to the next post.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_burst_taken(uct_efa_burst_t *burst, uint64_t now)
{
    burst->held    = 0;
    burst->ends_at = 0;
    if (uct_efa_burst_has_waited(burst, now, UCT_EFA_BURST_TAKEN_BEFORE)) {
        uct_efa_burst_abandoned(burst);
    } else {
        burst->taken_at = now;
    }
}


/** The application has called for progress, which will send what is held. */
static UCS_F_ALWAYS_INLINE void
uct_efa_burst_progress(uct_efa_burst_t *burst, uint64_t now)
{
    if (uct_efa_burst_has_waited(burst, now, UCT_EFA_BURST_MAX_GAP)) {
        uct_efa_burst_abandoned(burst);
    } else if (++burst->prompt_ends == UCT_EFA_BURST_MEMORY) {
        burst->prompt_ends = 0;
        burst->start       = ucs_max(burst->start / 2, UCT_EFA_BURST_MIN_START);
    }
}

END_C_DECLS

#endif
