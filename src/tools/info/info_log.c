/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_log.h"

#include <ucs/debug/log.h>

#include <fnmatch.h>
#include <pthread.h>
#include <string.h>

#define INFO_LOG_MAX 256

/* Part of the transport's debug message; the reason follows */
#define INFO_LOG_UNREACHABLE ": a device is out of reach: "


static struct {
    pthread_mutex_t lock; /* UCS's thread logs too */
    ucs_log_level_t user_level;
    unsigned head;
    unsigned tail;
    info_problem_t kept[INFO_LOG_MAX];
    char unreachable[INFO_TEXT_MAX];
} info_log;


static int info_log_is_problem(ucs_log_level_t level, const char *text)
{
    if (level == UCS_LOG_LEVEL_DIAG) {
        return strncmp(text, "efa", strlen("efa")) == 0;
    }

    /* That only follows a message with the cause */
    return (level <= UCS_LOG_LEVEL_WARN) &&
           (fnmatch("Failed to read * config", text, 0) != 0);
}

static void info_log_keep(ucs_log_level_t level, const char *text)
{
    const char *reason = strstr(text, INFO_LOG_UNREACHABLE);

    pthread_mutex_lock(&info_log.lock);
    if (reason != NULL) {
        INFO_COPY(info_log.unreachable, reason + strlen(INFO_LOG_UNREACHABLE));
    } else if (info_log_is_problem(level, text) &&
               ((info_log.tail - info_log.head) < INFO_LOG_MAX)) {
        info_problem_parse(text,
                           (level <= UCS_LOG_LEVEL_ERROR) ? INFO_ERROR :
                                                            INFO_WARNING,
                           &info_log.kept[info_log.tail++ % INFO_LOG_MAX]);
    }

    pthread_mutex_unlock(&info_log.lock);
}

static ucs_log_func_rc_t
info_log_handler(const char *file, unsigned line, const char *function,
                 ucs_log_level_t level,
                 const ucs_log_component_config_t *config, const char *format,
                 va_list args)
{
    char text[2 * INFO_TEXT_MAX];
    va_list copy;

    va_copy(copy, args);
    vsnprintf(text, sizeof(text), format, copy);
    va_end(copy);
    info_log_keep(level, text);

    /* A user who raises UCX_LOG_LEVEL also gets the log itself */
    return ((level == UCS_LOG_LEVEL_FATAL) ||
            ((info_log.user_level > UCS_LOG_LEVEL_WARN) &&
             (level <= info_log.user_level))) ?
                   UCS_LOG_FUNC_RC_CONTINUE :
                   UCS_LOG_FUNC_RC_STOP;
}

void info_log_start(void)
{
    ucs_log_level_t *level = &ucs_global_opts.log_component.log_level;

    pthread_mutex_init(&info_log.lock, NULL);
    info_log.user_level = *level;
    ucs_log_push_handler(info_log_handler);
    *level = ucs_max(*level, UCS_LOG_LEVEL_DEBUG);
}

int info_log_take(info_problem_t *problem)
{
    int is_found;

    pthread_mutex_lock(&info_log.lock);
    is_found = (info_log.head != info_log.tail);
    if (is_found) {
        *problem = info_log.kept[info_log.head++ % INFO_LOG_MAX];
    }

    pthread_mutex_unlock(&info_log.lock);
    return is_found;
}

void info_log_discard(void)
{
    info_problem_t problem;

    while (info_log_take(&problem)) {
    }
}

const char *info_log_unreachable(void)
{
    return info_log.unreachable;
}
