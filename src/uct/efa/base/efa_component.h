/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_COMPONENT_H_
#define UCT_EFA_COMPONENT_H_

/* The transport as UCX finds it: which links are used, and their domains */

#include <uct/efa/compat/efa_compat.h>
#include <uct/efa/link/efa_driver.h>

BEGIN_C_DECLS

extern uct_component_t uct_efa_component;

END_C_DECLS

#endif
