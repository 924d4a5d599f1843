/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MONITOR_H_
#define UCT_EFA_MONITOR_H_

/* Shows an interface's counters and peers to "ucx_efa_info --pid", as efa_live.h
 * says, and in UCS's VFS. Nothing here runs until somebody asks, and the job's
 * threads never wait for a reader. */

#include <uct/efa/base/efa_takeover.h>

BEGIN_C_DECLS

typedef struct uct_efa_monitor {
    int listen_fd; /* -1 if the interface cannot be watched */
    int file_fd;   /* Of the socket's file, for readers to connect through */
    int event_fd;  /* Asks the worker for the list of peers */
    int reader_fd; /* Awaits that list; exchanged atomically */
} uct_efa_monitor_t;


/** A job can do without, so a failure is only logged. */
void uct_efa_monitor_start(uct_efa_iface_t *iface);


void uct_efa_monitor_stop(uct_efa_iface_t *iface);


/** UCT's iface_vfs_refresh: adds efa/counters/NAME and efa/peers to the interface's directory. */
void uct_efa_monitor_vfs_refresh(uct_iface_h tl_iface);

END_C_DECLS

#endif
