/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TAKEOVER_INL_
#define UCT_EFA_TAKEOVER_INL_

/* The application's side of the takeover, which mostly has nothing to do */

#include "efa_iface.h"

BEGIN_C_DECLS

/** Take the worker's lock, for a call that the application makes all the time. */
static UCS_F_ALWAYS_INLINE void uct_efa_takeover_lock(uct_efa_iface_t *iface)
{
    if (ucs_unlikely(UCT_EFA_LOAD(uct_efa_takeover_driven) == iface->async)) {
        uct_efa_takeover_wait();
    }

    UCS_ASYNC_BLOCK(iface->async);
}


static UCS_F_ALWAYS_INLINE void
uct_efa_takeover_mark_seen(uct_efa_iface_t *iface)
{
    iface->takeover.seen_writes  = uct_efa_proto_write_count(iface->proto);
    iface->takeover.seen_retires = uct_efa_proto_retire_count(iface->proto);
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
