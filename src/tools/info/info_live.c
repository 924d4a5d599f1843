/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_live.h"

#include <uct/efa/efa_live.h>

#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define INFO_LIVE_ANSWER_MAX ((UCT_EFA_LIVE_MAX_PEERS + 8) * INFO_TEXT_MAX)

/* Seconds to wait for the peers before asking again, the first time */
#define INFO_LIVE_RETRY 0.01

/* Where the link in /proc/PID/fd leads, for the file of one of our sockets */
#define INFO_LIVE_FILE "*/" UCT_EFA_LIVE_PREFIX "* (deleted)"


typedef enum {
    INFO_LIVE_WHOLE,
    INFO_LIVE_NO_PEERS, /* The worker's lock was busy */
    INFO_LIVE_ABSENT,   /* Closed meanwhile, or only inherited through fork() */
    INFO_LIVE_FAILED
} info_live_result_t;


typedef struct {
    pid_t pid;
    int with_all;
    double timeout;
    double patient_until; /* When to stop waiting for lists of peers */
    double retry;         /* Seconds to wait for a list on this try */
    char *failure;        /* Gets the reason for INFO_LIVE_FAILED */
    char answer[INFO_LIVE_ANSWER_MAX];
} info_live_t;


#define info_live_fail(_live, ...) \
    (snprintf((_live)->failure, INFO_TEXT_MAX, __VA_ARGS__), INFO_LIVE_FAILED)

/* Returns -1 with errno set. The socket must be that process's own. */
static int info_live_connect(pid_t pid, const char *path)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un addr = {.sun_family = AF_UNIX};
    struct ucred owner;
    socklen_t size = sizeof(owner);
    int error      = ECONNREFUSED;

    if (fd < 0) {
        return -1;
    }

    INFO_COPY(addr.sun_path, path);
    if ((connect(fd, (struct sockaddr *)&addr, sizeof(addr)) != 0) ||
        (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &owner, &size) != 0)) {
        error = errno;
    } else if (owner.pid == pid) {
        return fd;
    }

    close(fd);
    errno = error;
    return -1;
}

/* Returns whether the process closed the connection, and did not fall silent */
static int info_live_receive(info_live_t *live, int fd)
{
    double deadline = info_now() + live->timeout;
    size_t length   = 0;
    ssize_t ret     = 1;

    while ((ret > 0) && info_await(fd, POLLIN, deadline)) {
        ret = read(fd, live->answer + length,
                   sizeof(live->answer) - 1 - length);
        length += ucs_max(ret, 0);
        deadline = info_now() + live->retry;
    }

    live->answer[length] = '\0';
    return ret <= 0;
}

static info_live_result_t info_live_silent(const info_live_t *live)
{
    return info_live_fail(live,
                          "process %d does not answer; if it is stopped, or in "
                          "a debugger, let it go on, or else raise --timeout",
                          live->pid);
}

static info_live_result_t info_live_unconnected(const info_live_t *live)
{
    /* The descriptor may have been closed, or its number used again */
    if ((errno == ECONNREFUSED) || (errno == ENOENT)) {
        return INFO_LIVE_ABSENT;
    }

    return (errno == EAGAIN) ?
                   info_live_silent(live) :
                   info_live_fail(live,
                                  "cannot connect to process %d: %m; check "
                                  "'ulimit -n', and that the sandbox allows "
                                  "Unix sockets",
                                  live->pid);
}

static info_live_result_t info_live_ask(info_live_t *live, const char *path)
{
    int fd = info_live_connect(live->pid, path);
    int is_closed;

    if (fd < 0) {
        return info_live_unconnected(live);
    }

    is_closed = info_live_receive(live, fd);
    close(fd);
    if (live->answer[0] == '\0') {
        return is_closed ? INFO_LIVE_ABSENT : info_live_silent(live);
    }

    return (strstr(live->answer, "\n" UCT_EFA_LIVE_END "\t") != NULL) ?
                   INFO_LIVE_WHOLE :
                   INFO_LIVE_NO_PEERS;
}

static void info_live_parse_fields(char *fields, info_node_t *object)
{
    char *name, *value;

    while ((value = strsep(&fields, "\t")) != NULL) {
        name = strsep(&value, "=");
        if ((value != NULL) && (*value == '\'')) {
            info_add_text(object, name, "%s", value + 1);
        } else if (value != NULL) {
            info_add_word(object, name, value);
        }
    }
}

static void info_live_parse(info_live_t *live, int has_peers, info_node_t *list)
{
    info_node_t *iface = info_add(list, "", INFO_OBJECT);
    info_node_t *peers = info_add(NULL, "peers",
                                  has_peers ? INFO_LIST : INFO_NULL);
    char *rest         = live->answer;
    char *line, *kind;
    info_node_t *peer;

    info_add_number(iface, "pid", "%d", live->pid);
    while ((line = strsep(&rest, "\n")) != NULL) {
        kind = strsep(&line, "\t");
        if (strcmp(kind, UCT_EFA_LIVE_COUNTERS) == 0) {
            info_live_parse_fields(line, info_add(iface, kind, INFO_OBJECT));
        } else if (has_peers && (strcmp(kind, UCT_EFA_LIVE_PEER) == 0)) {
            peer = info_add(NULL, "", INFO_OBJECT);
            info_live_parse_fields(line, peer);
            if (live->with_all || info_is(peer, "troubled")) {
                info_adopt(peers, peer);
            } else {
                info_free(peer);
            }
        } else if ((strcmp(kind, UCT_EFA_LIVE_INTERFACE) == 0) ||
                   (strcmp(kind, UCT_EFA_LIVE_END) == 0)) {
            info_live_parse_fields(line, iface);
        }
    }

    info_adopt(iface, peers);
}

static info_live_result_t
info_live_read_socket(info_live_t *live, const char *path, info_node_t *list)
{
    info_live_result_t result;
    double left;

    /* Each try waits longer, as the process needs time to list many peers */
    live->retry = INFO_LIVE_RETRY;
    do {
        result      = info_live_ask(live, path);
        left        = live->patient_until - info_now();
        live->retry = ucs_min(2 * live->retry, left);
    } while ((result == INFO_LIVE_NO_PEERS) && (left > 0));

    if (result <= INFO_LIVE_NO_PEERS) {
        info_live_parse(live, result == INFO_LIVE_WHOLE, list);
    }

    return result;
}

static info_live_result_t info_live_cannot_look(const info_live_t *live)
{
    return info_live_fail(live,
                          "cannot look into process %d: %m; run this as its "
                          "user, or as root",
                          live->pid);
}

static info_live_result_t info_live_read_descriptor(info_live_t *live,
                                                    const char *path,
                                                    info_node_t *list)
{
    char target[PATH_MAX] = "";

    if ((readlink(path, target, sizeof(target) - 1) < 0) && (errno == EACCES)) {
        return info_live_cannot_look(live);
    }

    return (fnmatch(INFO_LIVE_FILE, target, 0) == 0) ?
                   info_live_read_socket(live, path, list) :
                   INFO_LIVE_ABSENT;
}

static info_live_result_t
info_live_read_all(info_live_t *live, info_node_t *list)
{
    info_live_result_t result = INFO_LIVE_ABSENT;
    const info_node_t *last   = list->last;
    char path[INFO_NAME_MAX];
    glob_t fds;
    size_t i;

    snprintf(path, sizeof(path), "/proc/%d/fd", live->pid);
    if (eaccess(path, R_OK) != 0) {
        return (errno == ENOENT) ?
                       info_live_fail(live, "there is no process %d",
                                      live->pid) :
                       info_live_cannot_look(live);
    }

    snprintf(path, sizeof(path), "/proc/%d/fd/*", live->pid);
    glob(path, GLOB_NOSORT, NULL, &fds);
    for (i = 0; (i < fds.gl_pathc) && (result != INFO_LIVE_FAILED); ++i) {
        result = info_live_read_descriptor(live, fds.gl_pathv[i], list);
    }

    globfree(&fds);
    if ((result != INFO_LIVE_FAILED) && (list->last == last)) {
        return info_live_fail(
                live,
                "process %d has no efa interface to watch; name a rank and not "
                "its launcher, and check that it runs under ucx_efa_run, "
                "without UCX_ASYNC_MODE=signal, and may use Unix sockets",
                live->pid);
    }

    return result;
}

int info_live_read(pid_t pid, int with_all, double timeout, info_node_t *list,
                   char failure[INFO_TEXT_MAX])
{
    info_live_t *live = info_need(malloc(sizeof(*live)));
    info_live_result_t result;

    live->pid           = pid;
    live->with_all      = with_all;
    live->timeout       = timeout;
    live->patient_until = info_now() + timeout;
    live->failure       = failure;
    result              = info_live_read_all(live, list);
    free(live);
    return result != INFO_LIVE_FAILED;
}
