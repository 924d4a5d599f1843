/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_REPORT_H_
#define UCT_EFA_REPORT_H_

/* Writing the counters where UCX_EFA_STATS says */

#include <uct/efa/engine/efa_engine_state.h>

BEGIN_C_DECLS

/**
 * Check that the counters can be written, so that a long job does not find out
 * at its end.
 *
 * @param path_p  "stdout", "stderr", or "file:" and a path, to be released by
 *                ucs_free(); NULL if no counters are wanted.
 */
ucs_status_t uct_efa_report_init(const char *setting, char **path_p);


/** @a path is from uct_efa_report_init(). */
void uct_efa_report_write(const char *path, const uct_efa_engine_t *engine);

END_C_DECLS

#endif
