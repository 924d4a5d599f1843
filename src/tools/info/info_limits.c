/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_limits.h"
#include "info_problem.h"

#include <inttypes.h>
#include <string.h>
#include <sys/resource.h>


/* Returns RLIM_INFINITY, and adds null, if there is no limit */
static rlim_t
info_limits_add_rlimit(info_node_t *limits, const char *name, int resource)
{
    struct rlimit limit;

    if ((getrlimit(resource, &limit) != 0) ||
        (limit.rlim_cur == RLIM_INFINITY)) {
        info_add(limits, name, INFO_NULL);
        return RLIM_INFINITY;
    }

    info_add_number(limits, name, "%ju", (uintmax_t)limit.rlim_cur);
    return limit.rlim_cur;
}

/* Older kernels do not show these in a container */
static void info_limits_add_sysctl(info_node_t *limits, const char *name)
{
    char text[INFO_NAME_MAX];
    FILE *file;

    snprintf(text, sizeof(text), "/proc/sys/net/core/%s", name);
    file = fopen(text, "re");
    if ((file != NULL) && (fscanf(file, "%31s", text) == 1)) {
        info_add_word(limits, name, text);
    } else {
        info_add(limits, name, INFO_NULL);
    }

    if (file != NULL) {
        fclose(file);
    }
}

static int info_limits_locks_memory(const info_host_t *host)
{
    unsigned i;

    for (i = 0; i < host->device_count; ++i) {
        if (strcmp(host->devices[i].link, "udp") != 0) {
            return 1;
        }
    }

    return 0;
}

void info_limits_check(const info_host_t *host, const info_buffers_t *buffers,
                       info_node_t *report)
{
    info_node_t *limits = info_add(report, "limits", INFO_OBJECT);
    char remedy[INFO_TEXT_MAX];
    rlim_t locked;

    locked = info_limits_add_rlimit(limits, "locked_memory", RLIMIT_MEMLOCK);
    info_limits_add_rlimit(limits, "open_files", RLIMIT_NOFILE);
    info_limits_add_sysctl(limits, "rmem_max");
    info_limits_add_sysctl(limits, "wmem_max");

    if ((locked != RLIM_INFINITY) && info_limits_locks_memory(host)) {
        info_problem(
                host->problems, INFO_WARNING,
                "make 'ulimit -l' unlimited for jobs: memlock in "
                "/etc/security/limits.conf, LimitMEMLOCK=infinity for the "
                "scheduler's daemon, or --ulimit memlock=-1 for a container",
                "a process may lock only %ju KiB, and registering more "
                "than that fails",
                (uintmax_t)(locked / UCS_KBYTE));
    }

    if (buffers->asked == 0) {
        return;
    }

    info_add_number(limits, "socket_buffer_asked", "%zu", buffers->asked);
    info_add_number(limits, "socket_buffer_granted", "%zu", buffers->granted);
    /* The setting is printed rounded, so a little less is no shortfall */
    if (buffers->granted < (buffers->asked - (buffers->asked / 16))) {
        snprintf(remedy, sizeof(remedy),
                 "as root on the host: sysctl -w net.core.rmem_max=%zu "
                 "net.core.wmem_max=%zu",
                 buffers->asked, buffers->asked);
        info_problem(host->problems, INFO_WARNING, remedy,
                     "a UDP socket gets %zu KiB of the %zu KiB that it asks "
                     "for, which limits bandwidth",
                     (size_t)(buffers->granted / UCS_KBYTE),
                     (size_t)(buffers->asked / UCS_KBYTE));
    }
}

static void info_limits_print_size(FILE *out, const info_node_t *limits,
                                   const char *title, const char *name,
                                   const char *if_null)
{
    if (info_get(limits, name)->type == INFO_NUMBER) {
        fprintf(out, "%-27s%" PRIu64 " KiB\n", title,
                (uint64_t)(info_count(limits, name) / UCS_KBYTE));
    } else if (if_null != NULL) {
        fprintf(out, "%-27s%s\n", title, if_null);
    }
}

void info_limits_print(FILE *out, const info_node_t *report)
{
    const info_node_t *limits = info_get(report, "limits");

    fprintf(out, "\n%-27s%s\n",
            "Open files (ulimit -n):", info_text(limits, "open_files"));
    info_limits_print_size(out, limits,
                           "Locked memory (ulimit -l):", "locked_memory",
                           "unlimited");
    info_limits_print_size(out, limits, "net.core.rmem_max:", "rmem_max",
                           "not shown here");
    info_limits_print_size(out, limits, "net.core.wmem_max:", "wmem_max",
                           "not shown here");
    info_limits_print_size(out, limits,
                           "UDP receive buffer:", "socket_buffer_granted",
                           NULL);
}
