/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TAKEOVER_INL_
#define UCT_EFA_TAKEOVER_INL_

/* The application's side of the takeover, which mostly has nothing to do */

#include "efa_iface.h"

BEGIN_C_DECLS

/* Wait if the thread is at work on this worker, or is trying to be */
static UCS_F_ALWAYS_INLINE void uct_efa_takeover_yield(uct_efa_iface_t *iface)
{
    if (ucs_unlikely(__atomic_load_n(&uct_efa_takeover_driven,
                                     __ATOMIC_ACQUIRE) == iface->async)) {
        uct_efa_takeover_wait();
    }
}


/** Come back from the user's code. @a depth is from uct_efa_takeover_leave(). */
static UCS_F_ALWAYS_INLINE void
uct_efa_takeover_enter(uct_efa_iface_t *iface, unsigned depth)
{
    /* The thread's membarrier() is the fence between this store and the load */
    UCT_EFA_STORE(iface->takeover.depth, depth);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    uct_efa_takeover_yield(iface);
}


/** Call the user's code next, during which the thread may serve the interface. */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_takeover_leave(uct_efa_iface_t *iface)
{
    unsigned depth = UCT_EFA_LOAD(iface->takeover.depth);

    __atomic_store_n(&iface->takeover.depth, 0, __ATOMIC_RELEASE);
    return depth;
}


/** Take the worker's lock, and keep the thread away from the interface. */
static UCS_F_ALWAYS_INLINE void uct_efa_takeover_lock(uct_efa_iface_t *iface)
{
    if (UCT_EFA_MUTANT(no_worker_lock)) {
        return;
    }

    uct_efa_takeover_yield(iface);
    UCS_ASYNC_BLOCK(iface->async);
    uct_efa_takeover_enter(iface, UCT_EFA_LOAD(iface->takeover.depth) + 1);
}


static UCS_F_ALWAYS_INLINE void uct_efa_takeover_unlock(uct_efa_iface_t *iface)
{
    if (UCT_EFA_MUTANT(no_worker_lock)) {
        return;
    }

    __atomic_store_n(&iface->takeover.depth,
                     UCT_EFA_LOAD(iface->takeover.depth) - 1, __ATOMIC_RELEASE);
    UCS_ASYNC_UNBLOCK(iface->async);
}


static UCS_F_ALWAYS_INLINE void
uct_efa_takeover_mark_seen(uct_efa_iface_t *iface)
{
    iface->takeover.seen_writes  = uct_efa_core_write_count(iface->core);
    iface->takeover.seen_retires = uct_efa_core_retire_count(iface->core);
}


/**
 * The application has driven the interface at @a now.
 *
 * @param count  Events that its progress call handled.
 */
static UCS_F_ALWAYS_INLINE void
uct_efa_takeover_polled(uct_efa_iface_t *iface, uint64_t now, unsigned count)
{
    uct_efa_takeover_t *takeover = &iface->takeover;

    uct_efa_takeover_mark_seen(iface);
    if (ucs_unlikely((UCT_EFA_LOAD(takeover->armed) |
                      UCT_EFA_LOAD(takeover->is_watching)) ||
                     uct_efa_takeover_is_near(takeover, now))) {
        uct_efa_takeover_drained(iface, now, count);
    }
}


/** The application has left work for the core, and may now go away. */
static UCS_F_ALWAYS_INLINE void
uct_efa_takeover_posted(uct_efa_iface_t *iface, uint64_t now)
{
    if (ucs_unlikely(UCT_EFA_LOAD(iface->takeover.armed) ||
                     uct_efa_takeover_is_far(&iface->takeover, now))) {
        uct_efa_takeover_hand_over(iface, now);
    }
}

END_C_DECLS

#endif
