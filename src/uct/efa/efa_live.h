/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LIVE_H_
#define UCT_EFA_LIVE_H_

/* What an open interface tells ucx_efa_info. It listens on an abstract Unix
 * stream socket, reads nothing, and answers its own user and root with these
 * lines:
 *
 *     interface FIELD...
 *     counters FIELD...
 *     peer FIELD...        none or many
 *     end FIELD...
 *
 * Each field follows a tab, and is NAME=NUMBER, NAME=true, NAME=false or
 * NAME='TEXT. The first two lines come at once. The rest needs the worker's
 * lock, and may never come; the reader then connects again. Anybody else gets
 * the one line "refused". */

/* The socket's name is this and 16 random hexadecimal digits */
#define UCT_EFA_LIVE_PREFIX "ucx_efa."

#define UCT_EFA_LIVE_INTERFACE "interface"
#define UCT_EFA_LIVE_COUNTERS  "counters"
#define UCT_EFA_LIVE_PEER      "peer"
#define UCT_EFA_LIVE_END       "end"
#define UCT_EFA_LIVE_REFUSED   "refused"

/* Few enough that an answer fits the socket's buffer, so no send waits */
#define UCT_EFA_LIVE_MAX_PEERS 256

#endif
