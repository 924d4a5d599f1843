/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_MONITOR_H_
#define UCT_EFA_MONITOR_H_

/* Shows an interface's counters and peers to "ucx_efa_info --pid", as efa_live.h
 * says, and in UCS's VFS. Nothing here runs until somebody asks, and the job's
 * threads never wait for a reader. */

#include <uct/efa/engine/efa_engine_state.h>

BEGIN_C_DECLS

typedef struct uct_efa_monitor {
    uct_efa_engine_t *engine;
    int listen_fd; /* -1 if the interface cannot be watched */
    int file_fd;   /* Of the socket's file, for readers to connect through */
    int event_fd;  /* Asks the worker for the list of peers */
    int reader_fd; /* Awaits that list; exchanged atomically */
} uct_efa_monitor_t;


/** A job can do without, so a failure is only logged. */
void uct_efa_monitor_start(uct_efa_monitor_t *monitor,
                           uct_efa_engine_t *engine);


void uct_efa_monitor_stop(uct_efa_monitor_t *monitor);


/** Add efa/counters/NAME and efa/peers to the directory of @a obj. */
void uct_efa_monitor_add_vfs_files(uct_efa_monitor_t *monitor, void *obj);

END_C_DECLS

#endif
