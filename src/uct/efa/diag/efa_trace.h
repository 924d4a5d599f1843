/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TRACE_H_
#define UCT_EFA_TRACE_H_

/* A line in UCX's log for each packet, at UCX_LOG_LEVEL=data. The tracer stands
 * between the core and its link, so without it the data path has not even a
 * branch for it. */

#include <uct/efa/core/efa_chan.h>

BEGIN_C_DECLS

typedef struct uct_efa_trace {
    uct_efa_link_ops_t ops;
    const uct_efa_link_ops_t *link_ops;
    uct_efa_core_t *core;
} uct_efa_trace_t;


/**
 * Start to trace, if the log level asks for it. @a trace must outlive the
 * core's link.
 */
void uct_efa_trace_start(uct_efa_trace_t *trace, uct_efa_core_t *core);

END_C_DECLS

#endif
