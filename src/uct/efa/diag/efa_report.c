/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_report.h"

#include <uct/efa/efa_stats_target.h>

#include <ucs/datastruct/string_buffer.h>
#include <ucs/sys/string.h>

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#define UCT_EFA_REPORT_COUNTER(_name) \
    ucs_string_buffer_appendf(&line, " " #_name "=%" PRIu64, stats->_name);


/* Returns a descriptor of the caller's own, or -1 after logging why not */
static int uct_efa_report_open(const char *target)
{
    const char *path = target;
    int fd;

    if (strcmp(target, "stdout") == 0) {
        fflush(stdout);
        fd = dup(STDOUT_FILENO);
    } else if (strcmp(target, "stderr") == 0) {
        fd = dup(STDERR_FILENO);
    } else {
        path += strlen(UCT_EFA_STATS_FILE_PREFIX);

        /* A FIFO that nobody reads is then an error, and not a hang */
        fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC,
                  0666);
    }

    if (fd < 0) {
        uct_efa_error(
                NULL, "cannot write to UCX_EFA_STATS '%s': %m",
                "allowed are stdout, stderr and the path of a writable file",
                path);
    }

    return fd;
}

ucs_status_t uct_efa_report_init(const char *setting, char **path_p)
{
    char file[sizeof(UCT_EFA_STATS_FILE_PREFIX) + PATH_MAX] =
            UCT_EFA_STATS_FILE_PREFIX;
    const char *target = file;
    int fd;

    *path_p = NULL;
    switch (uct_efa_stats_target(setting, file + strlen(file))) {
    case UCT_EFA_STATS_NOWHERE:
        return UCS_OK;
    case UCT_EFA_STATS_STDOUT:
        target = "stdout";
        break;
    case UCT_EFA_STATS_STDERR:
        target = "stderr";
        break;
    case UCT_EFA_STATS_FILE:
        break;
    case UCT_EFA_STATS_UNCLEAR:
        uct_efa_error(NULL, "invalid UCX_EFA_STATS '%s'",
                      "allowed are stdout, stderr, on, off and a path, with "
                      "file: before one that looks like these",
                      setting);
        return UCS_ERR_INVALID_PARAM;
    }

    fd = uct_efa_report_open(target);
    if (fd < 0) {
        return UCS_ERR_INVALID_PARAM;
    }

    close(fd);
    *path_p = ucs_strdup(target, "efa_stats_path");
    if (*path_p == NULL) {
        uct_efa_error(NULL, "out of memory for the path in UCX_EFA_STATS", "");
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

void uct_efa_report_write(const char *path, const uct_efa_engine_t *engine)
{
    const uct_efa_stats_t *stats = &engine->link->stats;
    ucs_string_buffer_t line     = UCS_STRING_BUFFER_INITIALIZER;
    int fd;

    if ((path == NULL) || ((fd = uct_efa_report_open(path)) < 0)) {
        return;
    }

    ucs_string_buffer_appendf(&line, "efa_stats pid=%d device=%s link=%s",
                              getpid(), engine->name, engine->link_name);
    UCT_EFA_STATS_FOREACH(UCT_EFA_REPORT_COUNTER)
    ucs_string_buffer_appendf(&line, "\n");

    /* In one call, so that the lines of several processes do not mix */
    if (write(fd, ucs_string_buffer_cstr(&line),
              ucs_string_buffer_length(&line)) < 0) {
        uct_efa_error(engine->name, "cannot write to UCX_EFA_STATS '%s': %m",
                      "", path);
    }

    ucs_string_buffer_cleanup(&line);
    close(fd);
}
