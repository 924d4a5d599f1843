/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PROBLEM_H_
#define UCT_EFA_PROBLEM_H_

/* The transport's errors, warnings and diagnostics. Each has three fields: a
 * device, what is wrong, and a remedy. UCX's log shows them as one line,
 * "efa DEVICE: WHAT; REMEDY". The fields reach a log handler as separate
 * arguments of a fixed format, and that is how ucx_efa_info gets them. */

#include <config.h>

#include <ucs/debug/log.h>

#include <stdarg.h>
#include <string.h>

BEGIN_C_DECLS

/* The arguments: a space or "", the device, what, a separator or "", remedy */
#define UCT_EFA_PROBLEM_FORMAT "efa%s%s: %s%s%s"

/* A debug message. The arguments: our device, and the reason. */
#define UCT_EFA_UNREACHABLE_FORMAT "efa %s: a device is out of reach: %s"


typedef struct uct_efa_problem {
    const char *device; /* Empty if no single device is concerned */
    const char *what;
    const char *remedy; /* Empty if there is none */
} uct_efa_problem_t;


/**
 * Log a problem.
 *
 * @param _device  The name of a device, or NULL.
 * @param _what    A literal format for what is wrong.
 * @param _remedy  A literal format for the remedy, or "". Its arguments follow
 *                 those of @a _what.
 */
#define uct_efa_problem(_level, _device, _what, _remedy, ...) \
    do { \
        if (ucs_log_is_enabled(_level)) { \
            uct_efa_problem_log(__FILE__, __LINE__, __func__, _level, _device, \
                                _what "\n" _remedy, ##__VA_ARGS__); \
        } \
    } while (0)

#define uct_efa_error(...) uct_efa_problem(UCS_LOG_LEVEL_ERROR, __VA_ARGS__)
#define uct_efa_warn(...)  uct_efa_problem(UCS_LOG_LEVEL_WARN, __VA_ARGS__)
#define uct_efa_diag(...)  uct_efa_problem(UCS_LOG_LEVEL_DIAG, __VA_ARGS__)


/** Only for uct_efa_problem(). The last line of @a format is the remedy. */
void uct_efa_problem_log(const char *file, unsigned line, const char *function,
                         ucs_log_level_t level, const char *device,
                         const char *format, ...) UCS_F_PRINTF(6, 7);


/**
 * For a log handler: get the fields of a message, without using up @a args.
 * They last until the handler returns.
 *
 * @return 0 if the message is not from uct_efa_problem().
 */
static inline int uct_efa_problem_from_log(const char *format, va_list args,
                                           uct_efa_problem_t *problem)
{
    va_list fields;

    if (strcmp(format, UCT_EFA_PROBLEM_FORMAT) != 0) {
        return 0;
    }

    va_copy(fields, args);
    (void)va_arg(fields, const char *);
    problem->device = va_arg(fields, const char *);
    problem->what   = va_arg(fields, const char *);
    (void)va_arg(fields, const char *);
    problem->remedy = va_arg(fields, const char *);
    va_end(fields);
    return 1;
}

END_C_DECLS

#endif
