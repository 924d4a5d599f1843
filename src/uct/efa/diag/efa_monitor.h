/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MONITOR_H_
#define UCT_EFA_MONITOR_H_

/* Answering "ucx_efa_info --pid", as efa_live.h says. Nothing here runs until
 * somebody asks, and nothing ever waits for the reader or for a lock. */

#include <uct/efa/base/efa_takeover.h>

BEGIN_C_DECLS

typedef struct uct_efa_monitor {
    int listen_fd; /* -1 if the interface cannot be watched */
    int file_fd;   /* Of the socket's file, for readers to connect through */
    int event_fd;  /* Calls for the part that needs the worker's lock */
    int reader_fd; /* Awaits that part; exchanged atomically */
} uct_efa_monitor_t;


/** A job can do without, so a failure is only logged. */
void uct_efa_monitor_start(uct_efa_iface_t *iface);


void uct_efa_monitor_stop(uct_efa_iface_t *iface);

END_C_DECLS

#endif
