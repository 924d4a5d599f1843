/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LIVE_H_
#define UCT_EFA_LIVE_H_

/* What an open interface tells ucx_efa_info. It listens on a Unix stream socket,
 * whose file it has removed but keeps open. So the only way there is through
 * /proc/PID/fd, which the kernel allows to the process's user and root alone. It
 * reads nothing, and answers with these lines:
 *
 *     interface FIELD...
 *     counters FIELD...
 *     peer FIELD...        none or many
 *     end FIELD...
 *
 * Each field follows a tab, and is NAME=NUMBER, NAME=true, NAME=false or
 * NAME='TEXT. The first two lines come at once. The rest needs the worker's
 * lock, and may never come; the reader then connects again. */

/* The file's name was this and 16 random hexadecimal digits */
#define UCT_EFA_LIVE_PREFIX "ucx_efa."

#define UCT_EFA_LIVE_INTERFACE "interface"
#define UCT_EFA_LIVE_COUNTERS  "counters"
#define UCT_EFA_LIVE_PEER      "peer"
#define UCT_EFA_LIVE_END       "end"

/* Few enough that an answer fits the socket's buffer, so no send waits */
#define UCT_EFA_LIVE_MAX_PEERS 256

#endif
