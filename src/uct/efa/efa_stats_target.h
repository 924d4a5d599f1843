/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_STATS_TARGET_H_
#define UCT_EFA_STATS_TARGET_H_

/* What a value of UCX_EFA_STATS means, to the plugin and to ucx_efa_info */

#include "efa_text.h"

#include <ucs/sys/string.h>

#include <limits.h>

#define UCT_EFA_STATS_FILE_PREFIX "file:"


typedef enum {
    UCT_EFA_STATS_NOWHERE,
    UCT_EFA_STATS_STDOUT,
    UCT_EFA_STATS_STDERR,
    UCT_EFA_STATS_FILE,
    UCT_EFA_STATS_UNCLEAR
} uct_efa_stats_target_t;


/* A level, a descriptor, a list or a form of UCX_STATS_DEST is hardly meant as
 * the name of a file */
static inline int uct_efa_stats_is_unclear(const char *value)
{
    char word[sizeof("stdout") + 1];

    snprintf(word, sizeof(word), "%.*s", (int)strcspn(value, ":,; "), value);
    return (value[strspn(value, "-&0123456789")] == '\0') ||
           uct_efa_text_is(value, "auto|all|try|maybe|file") ||
           uct_efa_text_is(word, "stdout|stderr") ||
           (strncasecmp(value, "udp:", strlen("udp:")) == 0);
}

/** @param path  Filled for UCT_EFA_STATS_FILE. */
static inline uct_efa_stats_target_t
uct_efa_stats_target(const char *setting, char path[PATH_MAX])
{
    size_t length    = strlen(UCT_EFA_STATS_FILE_PREFIX);
    const char *home = getenv("HOME");
    char value[PATH_MAX];
    const char *name;

    if (!uct_efa_text_trim(setting, value, sizeof(value))) {
        return UCT_EFA_STATS_UNCLEAR;
    }

    if (uct_efa_text_is(value, "|" UCT_EFA_TEXT_NO)) {
        return UCT_EFA_STATS_NOWHERE;
    }

    if (uct_efa_text_is(value, "stdout|-")) {
        return UCT_EFA_STATS_STDOUT;
    }

    if (uct_efa_text_is(value, "stderr|" UCT_EFA_TEXT_YES)) {
        return UCT_EFA_STATS_STDERR;
    }

    if (uct_efa_stats_is_unclear(value)) {
        return UCT_EFA_STATS_UNCLEAR;
    }

    name = (strncasecmp(value, UCT_EFA_STATS_FILE_PREFIX, length) == 0) ?
                   (value + length + strspn(value + length, " ")) :
                   value;

    /* No shell expands a tilde in ucx.conf, or after "file:" */
    length = 0;
    if ((strcspn(name, "/") == 1) && (name[0] == '~') && (home != NULL) &&
        (strlen(home) < (PATH_MAX / 2))) {
        length = snprintf(path, PATH_MAX, "%s", home);
        ++name;
    }

    ucs_fill_filename_template(name, path + length, PATH_MAX - length);
    return UCT_EFA_STATS_FILE;
}

#endif
