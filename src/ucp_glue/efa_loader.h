/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LOADER_H_
#define UCT_EFA_LOADER_H_

/** Load the plugin. If that fails, say why and end the process. */
void uct_efa_loader_require(void);

#endif
