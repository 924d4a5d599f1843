/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TL_H_
#define UCT_EFA_TL_H_

/* Opening and closing an interface, and its table of operations */

#include "efa_iface.h"

BEGIN_C_DECLS

UCS_CLASS_DECLARE_NEW_FUNC(uct_efa_iface_t, uct_iface_t, uct_md_h, uct_worker_h,
                           const uct_iface_params_t *,
                           const uct_iface_config_t *);

END_C_DECLS

#endif
