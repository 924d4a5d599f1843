/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_problem.h"

#include <limits.h>
#include <stdio.h>

/* A message may quote a whole path */
#define UCT_EFA_PROBLEM_MAX (PATH_MAX + 512)


void uct_efa_problem_log(const char *file, unsigned line, const char *function,
                         ucs_log_level_t level, const char *device,
                         const char *format, ...)
{
    const char *remedy = "";
    char what[UCT_EFA_PROBLEM_MAX];
    va_list args;
    char *end;

    va_start(args, format);
    vsnprintf(what, sizeof(what), format, args);
    va_end(args);

    end = strrchr(what, '\n');
    if (end != NULL) {
        *end   = '\0';
        remedy = end + 1;
    }

    ucs_log_dispatch(file, line, function, level,
                     &ucs_global_opts.log_component, UCT_EFA_PROBLEM_FORMAT,
                     (device != NULL) ? " " : "",
                     (device != NULL) ? device : "", what,
                     (*remedy != '\0') ? "; " : "", remedy);
}
