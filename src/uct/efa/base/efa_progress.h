/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROGRESS_H_
#define UCT_EFA_PROGRESS_H_

/* The progress call, and the user's callbacks that it makes for the core */

#include "efa_iface.h"

BEGIN_C_DECLS

extern const uct_efa_core_ops_t uct_efa_progress_ops;


unsigned uct_efa_iface_progress(uct_iface_h tl_iface);

END_C_DECLS

#endif
