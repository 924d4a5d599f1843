/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_live.h"

#include <uct/efa/efa_live.h>

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#define INFO_LIVE_ANSWER_MAX ((UCT_EFA_LIVE_MAX_PEERS + 8) * INFO_TEXT_MAX)

/* Seconds to wait for the peers before asking again, the first time */
#define INFO_LIVE_RETRY 0.01

/* How the kernel lists our sockets, after their inodes */
#define INFO_LIVE_LISTED " @" UCT_EFA_LIVE_PREFIX


typedef enum {
    INFO_LIVE_WHOLE,
    INFO_LIVE_NO_PEERS, /* The worker's lock was taken */
    INFO_LIVE_ABSENT,   /* Closed meanwhile, or only inherited through fork() */
    INFO_LIVE_FAILED    /* And that has been said */
} info_live_result_t;


typedef struct {
    pid_t pid;
    int with_all;
    double timeout;
    double patient_until; /* For the peers, of all its interfaces together */
    double retry;         /* Seconds to wait for them on this try */
    char answer[INFO_LIVE_ANSWER_MAX];
} info_live_t;


static int info_live_cannot(pid_t pid, int error)
{
    if (error == ENOENT) {
        info_complain("there is no process %d", pid);
    } else {
        info_complain("cannot look into process %d: %s; run this as its user, "
                      "or as root",
                      pid, strerror(error));
    }

    return 0;
}

/* An abstract socket exists only in its network namespace. Returns a descriptor
 * of ours to go back to, -1 if there was no need to leave, or -2 on failure. */
static int info_live_enter(pid_t pid)
{
    struct stat own, other;
    char path[INFO_NAME_MAX];
    int home, target;

    snprintf(path, sizeof(path), "/proc/%d/ns/net", pid);
    if ((stat("/proc/thread-self/ns/net", &own) != 0) ||
        (stat(path, &other) != 0) || (own.st_ino == other.st_ino)) {
        return -1;
    }

    home   = open("/proc/thread-self/ns/net", O_RDONLY | O_CLOEXEC);
    target = open(path, O_RDONLY | O_CLOEXEC);
    if ((home < 0) || (target < 0) || (setns(target, CLONE_NEWNET) != 0)) {
        info_complain("cannot enter the network namespace of process %d: %m; "
                      "run this inside its container, or as root",
                      pid);
        if (home >= 0) {
            close(home);
        }

        home = -2;
    }

    if (target >= 0) {
        close(target);
    }

    return home;
}

static void info_live_leave(int home)
{
    if (home < 0) {
        return;
    }

    if (setns(home, CLONE_NEWNET) != 0) {
        info_die(INFO_EXIT_CANNOT_TELL,
                 "cannot return to the first network namespace: %m");
    }

    close(home);
}

/* Returns -1 with errno set. The socket must be that process's own. */
static int info_live_connect(pid_t pid, const char *name)
{
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_un addr = {.sun_family = AF_UNIX};
    struct ucred owner;
    socklen_t size = sizeof(owner);
    int error      = ECONNREFUSED;

    if (fd < 0) {
        return -1;
    }

    snprintf(addr.sun_path + 1, sizeof(addr.sun_path) - 1, "%s", name);
    if ((connect(fd, (struct sockaddr *)&addr,
                 offsetof(struct sockaddr_un, sun_path) + 1 +
                         strlen(addr.sun_path + 1)) != 0) ||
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
    info_complain("process %d does not answer; if it is stopped, or in a "
                  "debugger, let it go on, or else raise --timeout",
                  live->pid);
    return INFO_LIVE_FAILED;
}

static info_live_result_t info_live_ask(info_live_t *live, const char *name)
{
    int fd = info_live_connect(live->pid, name);
    int is_closed;

    if ((fd < 0) && (errno == EAGAIN)) {
        return info_live_silent(live);
    }

    if ((fd < 0) && (errno != ECONNREFUSED)) {
        info_live_cannot(live->pid, errno);
        return INFO_LIVE_FAILED;
    }

    if (fd < 0) {
        return INFO_LIVE_ABSENT;
    }

    is_closed = info_live_receive(live, fd);
    close(fd);
    if (live->answer[0] == '\0') {
        return is_closed ? INFO_LIVE_ABSENT : info_live_silent(live);
    }

    if (strcmp(live->answer, UCT_EFA_LIVE_REFUSED "\n") == 0) {
        info_live_cannot(live->pid, EACCES);
        return INFO_LIVE_FAILED;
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
info_live_read_socket(info_live_t *live, const char *name, info_node_t *list)
{
    info_live_result_t result;
    double left;

    /* Ever longer, as a list of many peers takes the process time to make */
    live->retry = INFO_LIVE_RETRY;
    do {
        result      = info_live_ask(live, name);
        left        = live->patient_until - info_now();
        live->retry = ucs_min(2 * live->retry, left);
    } while ((result == INFO_LIVE_NO_PEERS) && (left > 0));

    if (result <= INFO_LIVE_NO_PEERS) {
        info_live_parse(live, result == INFO_LIVE_WHOLE, list);
    }

    return result;
}

/* Adds the name of each of our listening sockets, under the text of a link to it
 * in /proc/PID/fd */
static int info_live_list_sockets(pid_t pid, info_node_t *sockets)
{
    char line[INFO_TEXT_MAX], inode[INFO_NAME_MAX], link[2 * INFO_NAME_MAX];
    char flags[INFO_NAME_MAX];
    const char *name;
    FILE *table;

    snprintf(line, sizeof(line), "/proc/%d/net/unix", pid);
    table = fopen(line, "re");
    if (table == NULL) {
        return info_live_cannot(pid, errno);
    }

    while (fgets(line, sizeof(line), table) != NULL) {
        name = strstr(line, INFO_LIVE_LISTED);
        if ((name != NULL) &&
            (sscanf(line, "%*s %*s %*s %31s %*s %*s %31s", flags, inode) ==
             2) &&
            (strtoul(flags, NULL, 16) != 0)) {
            snprintf(link, sizeof(link), "socket:[%s]", inode);
            info_add_text(sockets, link, "%.*s", (int)strcspn(name + 2, "\n"),
                          name + 2);
        }
    }

    fclose(table);
    return 1;
}

static int info_live_read_descriptors(info_live_t *live,
                                      const info_node_t *sockets,
                                      info_node_t *list)
{
    info_live_result_t result = INFO_LIVE_ABSENT;
    const info_node_t *last   = list->last;
    char text[INFO_NAME_MAX];
    ssize_t length;
    glob_t fds;
    size_t i;

    snprintf(text, sizeof(text), "/proc/%d/fd/*", live->pid);
    glob(text, GLOB_NOSORT, NULL, &fds);
    for (i = 0; (i < fds.gl_pathc) && (result != INFO_LIVE_FAILED); ++i) {
        length = readlink(fds.gl_pathv[i], text, sizeof(text) - 1);
        text[ucs_max(length, 0)] = '\0';
        if (info_get(sockets, text)->type != INFO_NULL) {
            result = info_live_read_socket(live, info_text(sockets, text),
                                           list);
        }
    }

    globfree(&fds);
    if ((result != INFO_LIVE_FAILED) && (list->last == last)) {
        info_complain("process %d has no efa interface to watch; name a rank "
                      "and not its launcher, and check that it runs under "
                      "ucx_efa_run and without UCX_ASYNC_MODE=signal",
                      live->pid);
        return 0;
    }

    return result != INFO_LIVE_FAILED;
}

int info_live_read(pid_t pid, int with_all, double timeout, info_node_t *list)
{
    char path[INFO_NAME_MAX];
    info_node_t *sockets;
    info_live_t *live;
    int home, is_read;

    snprintf(path, sizeof(path), "/proc/%d/fd", pid);
    if (eaccess(path, R_OK) != 0) {
        return info_live_cannot(pid, errno);
    }

    home = info_live_enter(pid);
    if (home < -1) {
        return 0;
    }

    live                = info_need(malloc(sizeof(*live)));
    live->pid           = pid;
    live->with_all      = with_all;
    live->timeout       = timeout;
    live->patient_until = info_now() + timeout;
    sockets             = info_add(NULL, "", INFO_OBJECT);
    is_read             = info_live_list_sockets(pid, sockets) &&
              info_live_read_descriptors(live, sockets, list);
    info_free(sockets);
    free(live);
    info_live_leave(home);
    return is_read;
}
