/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_LIVE_H_
#define EFA_INFO_LIVE_H_

/* Reading the interfaces of a running process, as efa_live.h says */

#include "info_node.h"

#include <sys/types.h>

/**
 * Add an object for each interface to @a list.
 *
 * @param with_all  Also list the peers that are not in trouble.
 * @param timeout   Seconds to wait for an answer.
 *
 * @return 0 if there is none or any went unread; @a failure then says why.
 */
int info_live_read(pid_t pid, int with_all, double timeout, info_node_t *list,
                   char failure[INFO_TEXT_MAX]);

#endif
