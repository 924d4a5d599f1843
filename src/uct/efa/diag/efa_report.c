/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_report.h"

#include <uct/efa/efa_stats_target.h>

#include <ucs/sys/string.h>

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <unistd.h>

/* Milliseconds for which a process that is ending waits for room in a pipe */
#define UCT_EFA_REPORT_PATIENCE 1000

#define UCT_EFA_REPORT_COUNTER(_name) \
    uct_efa_line_add_number(&line, " " #_name "=", \
                            UCT_EFA_LOAD(engine->link->stats._name));


/* A signal's handler can use neither printf() nor malloc() */
typedef struct {
    size_t length;
    char text[PIPE_BUF];
} uct_efa_line_t;


static UCS_LIST_HEAD(uct_efa_reports);

/* The process that holds the list's lock. A forked child finds that free. */
static pid_t uct_efa_reports_holder;


static void uct_efa_line_add(uct_efa_line_t *line, const char *text)
{
    while ((*text != '\0') && (line->length < sizeof(line->text))) {
        line->text[line->length++] = *text++;
    }
}

static void uct_efa_line_add_number(uct_efa_line_t *line, const char *label,
                                    uint64_t number)
{
    char digits[sizeof("18446744073709551615")] = "";
    size_t start                                = sizeof(digits) - 1;

    do {
        digits[--start] = (char)('0' + (number % 10));
        number /= 10;
    } while (number != 0);

    uct_efa_line_add(line, label);
    uct_efa_line_add(line, digits + start);
}

/* Blocks signals, as a handler would wait for ever for its own thread */
static sigset_t uct_efa_reports_lock(void)
{
    sigset_t all, old;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &old);
    while (__atomic_exchange_n(&uct_efa_reports_holder, getpid(),
                               __ATOMIC_ACQUIRE) == getpid()) {
        poll(NULL, 0, 1);
    }

    return old;
}

static void uct_efa_reports_unlock(const sigset_t *old)
{
    __atomic_store_n(&uct_efa_reports_holder, 0, __ATOMIC_RELEASE);
    pthread_sigmask(SIG_SETMASK, old, NULL);
}

static const char *uct_efa_report_path(const char *target)
{
    const char *colon = strchr(target, ':');

    return (colon != NULL) ? (colon + 1) : target;
}

/* Returns a descriptor of the caller's own, or -1 with errno set */
static int uct_efa_report_open(const char *target)
{
    if (strcmp(target, "stdout") == 0) {
        return dup(STDOUT_FILENO);
    }

    if (strcmp(target, "stderr") == 0) {
        return dup(STDERR_FILENO);
    }

    /* A FIFO that nobody reads is then an error, and not a hang */
    return open(uct_efa_report_path(target),
                O_WRONLY | O_CREAT | O_APPEND | O_NONBLOCK | O_CLOEXEC, 0666);
}

static void uct_efa_report_complain(const char *device, const char *target)
{
    const char *remedy = (errno == EMFILE) ?
                                 "raise 'ulimit -n'" :
                                 "allowed are stdout, stderr and the path of a "
                                 "writable file";

    uct_efa_error(device, "cannot write to UCX_EFA_STATS '%s': %m", "%s",
                  uct_efa_report_path(target), remedy);
}

/* Waits at most @a timeout for room, as poll() does. Returns 0 if it fails. */
static int uct_efa_report_write(const char *target,
                                const uct_efa_engine_t *engine, int timeout)
{
    struct pollfd out = {.fd = uct_efa_report_open(target), .events = POLLOUT};
    uct_efa_line_t line = {0};
    int is_written;

    if (out.fd < 0) {
        return 0;
    }

    uct_efa_line_add_number(&line, "efa_stats pid=", getpid());
    uct_efa_line_add(&line, " device=");
    uct_efa_line_add(&line, engine->name);
    uct_efa_line_add(&line, " link=");
    uct_efa_line_add(&line, engine->link_name);
    UCT_EFA_STATS_FOREACH(UCT_EFA_REPORT_COUNTER)
    uct_efa_line_add(&line, "\n");

    /* In one call, so that the lines of several processes do not mix */
    is_written = (poll(&out, 1, timeout) != 0) &&
                 (write(out.fd, line.text, line.length) >= 0);
    close(out.fd);
    return is_written;
}

ucs_status_t uct_efa_report_init(const char *setting, uct_efa_report_t *report)
{
    char file[sizeof(UCT_EFA_STATS_FILE_PREFIX) + PATH_MAX] =
            UCT_EFA_STATS_FILE_PREFIX;
    const char *target = file;
    int fd;

    *report = (uct_efa_report_t){.target = NULL};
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
        uct_efa_report_complain(NULL, target);
        return UCS_ERR_INVALID_PARAM;
    }

    close(fd);
    report->target = ucs_strdup(target, "efa_stats_path");
    if (report->target == NULL) {
        uct_efa_error(NULL, "out of memory for the path in UCX_EFA_STATS", "");
        return UCS_ERR_NO_MEMORY;
    }

    return UCS_OK;
}

void uct_efa_report_write_all(void)
{
    sigset_t mask = uct_efa_reports_lock();
    int timeout   = UCT_EFA_REPORT_PATIENCE;
    uct_efa_report_t *report, *next;

    ucs_list_for_each_safe(report, next, &uct_efa_reports, list) {
        if (report->pid == getpid()) {
            if (!uct_efa_report_write(report->target, report->engine,
                                      timeout)) {
                timeout = 0;
            }

            report->engine = NULL;
            ucs_list_del(&report->list);
        }
    }

    uct_efa_reports_unlock(&mask);
}

/* The process ends by the signal, as it would have without this handler */
static void uct_efa_report_on_signal(int number)
{
    int saved_errno = errno;
    struct sigaction action;
    sigset_t set;

    /* The program has since set a handler, which calls the one that it replaced */
    if ((sigaction(number, NULL, &action) != 0) ||
        (action.sa_handler != uct_efa_report_on_signal)) {
        return;
    }

    uct_efa_report_write_all();
    signal(number, SIG_DFL);
    sigemptyset(&set);
    sigaddset(&set, number);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    raise(number);

    /* The kernel spares the first process of a container */
    errno = saved_errno;
}

void uct_efa_report_watch(uct_efa_report_t *report,
                          const uct_efa_engine_t *engine)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    struct sigaction action    = {.sa_handler = uct_efa_report_on_signal,
                                  .sa_flags   = SA_RESTART};
    struct sigaction old;
    sigset_t mask;
    size_t i;

    if (report->target == NULL) {
        return;
    }

    mask           = uct_efa_reports_lock();
    report->engine = engine;
    report->pid    = getpid();
    ucs_list_add_tail(&uct_efa_reports, &report->list);
    uct_efa_reports_unlock(&mask);

    /* Also SIGPIPE, which must not be what ends the process */
    sigfillset(&action.sa_mask);
    for (i = 0; i < ucs_static_array_size(signals); ++i) {
        if ((sigaction(signals[i], NULL, &old) == 0) &&
            (old.sa_handler == SIG_DFL)) {
            sigaction(signals[i], &action, NULL);
        }
    }
}

void uct_efa_report_cleanup(uct_efa_report_t *report)
{
    const uct_efa_engine_t *engine;
    sigset_t mask;

    if (report->target == NULL) {
        return;
    }

    mask   = uct_efa_reports_lock();
    engine = report->engine;
    if (engine != NULL) {
        ucs_list_del(&report->list);
    }

    uct_efa_reports_unlock(&mask);
    if (engine != NULL) {
        if (strcmp(report->target, "stdout") == 0) {
            fflush(stdout);
        }

        if (!uct_efa_report_write(report->target, engine, -1)) {
            uct_efa_report_complain(engine->name, report->target);
        }
    }

    ucs_free(report->target);
}

static void uct_efa_report_on_exit(int status, void *arg)
{
    if (!ucs_list_is_empty(&uct_efa_reports)) {
        fflush(stdout);
        uct_efa_report_write_all();
    }
}

/* Another library's destructor may yet use an interface, or close it. An exit
 * handler that is added now runs after them all. */
static void UCS_F_DTOR uct_efa_report_at_exit(void)
{
    on_exit(uct_efa_report_on_exit, NULL);
}
