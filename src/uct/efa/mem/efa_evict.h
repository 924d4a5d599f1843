/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_EVICT_H_
#define UCT_EFA_EVICT_H_

/* Makes UCP's registration cache give back pinned host memory. That cache has no
 * limit by default, and no call that empties it. But it drops each region that
 * UCM reports as unmapped: an idle one at its next lookup, and any other when
 * its last user has finished. Any thread may call these functions. */

#include "efa_intervals.h"

#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

/* A registration that a cache may be keeping */
typedef struct uct_efa_evictable {
    ucs_list_link_t list;
    uct_efa_range_t range;
} uct_efa_evictable_t;


void uct_efa_evict_add(uct_efa_evictable_t *entry, uct_efa_range_t range);


/** An entry that was never added must be zero. */
void uct_efa_evict_remove(uct_efa_evictable_t *entry);


/**
 * Have the caches drop all entries of the process; each is reported just once.
 * If there was any, they drop @a refused too, so that its next use registers it
 * again. That range may be {0, 0}, for none.
 */
void uct_efa_evict_all(uct_efa_range_t refused);


/** For a handler of UCM: whether the event is ours, so nothing was unmapped. */
int uct_efa_evict_is_reporting(void);

END_C_DECLS

#endif
