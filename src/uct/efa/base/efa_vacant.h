/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_VACANT_H_
#define UCT_EFA_VACANT_H_

/* UCP fails a worker if any interface does not open. So for a device that the
 * worker does without, it gets this interface, which has no link, offers no
 * operation and reaches nobody. */

#include "efa_spread.h"

BEGIN_C_DECLS

/** On success the interface owns the place, and leaves it as it closes. */
UCS_CLASS_DECLARE_NEW_FUNC(uct_efa_vacant_t, uct_iface_t, uct_md_h,
                           uct_worker_h, const uct_iface_params_t *,
                           const uct_iface_config_t *, const uct_efa_place_t *);

END_C_DECLS

#endif
