/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "child.h"
#include "options.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

/* The signal state that the launcher inherited, and passes on to the command */
static sigset_t emu_original_mask;
static struct sigaction emu_original_sigchld;

static sigset_t emu_held_signals;

void emu_child_prepare(void)
{
    const struct sigaction by_default = {.sa_handler = SIG_DFL};

    /* A terminal stops the whole job, and the shell must see us stop too */
    sigfillset(&emu_held_signals);
    sigdelset(&emu_held_signals, SIGTSTP);
    sigdelset(&emu_held_signals, SIGTTIN);
    sigdelset(&emu_held_signals, SIGTTOU);
    sigprocmask(SIG_BLOCK, &emu_held_signals, &emu_original_mask);

    /* If SIGCHLD were ignored, there would be no status to wait for */
    sigaction(SIGCHLD, &by_default, &emu_original_sigchld);
}

bool emu_child_can_copy(void)
{
    pid_t launcher   = getpid();
    int status       = 0;
    struct iovec iov = {&status, sizeof(status)};
    pid_t pid;

    prctl(PR_SET_PTRACER, launcher);
    pid = fork();
    if (pid == 0) {
        _exit((process_vm_readv(launcher, &iov, 1, &iov, 1, 0) < 0) ? errno :
                                                                      0);
    }

    if ((pid < 0) || (waitpid(pid, &status, 0) < 0)) {
        emu_log("cannot start a process: %m");
        return false;
    }

    if (status != 0) {
        errno = WIFEXITED(status) ? WEXITSTATUS(status) : EPERM;
        emu_log("process_vm_readv fails here: %m; it needs "
                "kernel.yama.ptrace_scope below 2, and in a container a "
                "seccomp profile that allows it");
    }

    return status == 0;
}

void emu_child_exec(char **command)
{
    sigaction(SIGCHLD, &emu_original_sigchld, NULL);
    sigprocmask(SIG_SETMASK, &emu_original_mask, NULL);
    execvp(command[0], command);
    emu_log("cannot run '%s': %m", command[0]);
    _exit((errno == ENOENT) ? EMU_EXIT_NOT_FOUND : EMU_EXIT_CANNOT_RUN);
}

static int emu_child_wait(pid_t child)
{
    siginfo_t info;
    int status;
    pid_t pid;

    for (;;) {
        if (sigwaitinfo(&emu_held_signals, &info) < 0) {
            continue;
        }

        /* A terminal's signals go to the command too, except for the hang-up
         * that only a session's leader gets */
        if ((info.si_signo != SIGCHLD) &&
            ((info.si_code != SI_KERNEL) ||
             ((info.si_signo == SIGHUP) && (getsid(0) == getpid())))) {
            kill(child, info.si_signo);
        }

        while ((pid = waitpid(-1, &status, WNOHANG)) > 0) {
            if (pid == child) {
                return status;
            }
        }
    }
}

int emu_child_run(char **command)
{
    pid_t launcher = getpid();
    pid_t child;

    /* Under Yama, orphans keep their rights only while they descend from us */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child = fork();
    if (child < 0) {
        emu_log("cannot start a process: %m");
        return W_EXITCODE(EMU_EXIT_FAILURE, 0);
    }

    if (child > 0) {
        return emu_child_wait(child);
    }

    /* The launcher cannot pass on a SIGKILL, so the kernel must */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launcher) {
        _exit(EMU_EXIT_FAILURE);
    }

    emu_child_exec(command);
}

void emu_child_exit_like(int status)
{
    sigset_t fatal;

    if (WIFSIGNALED(status)) {
        /* A core dump of the launcher would replace that of the command */
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(status), SIG_DFL);
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
        raise(WTERMSIG(status));
    }

    exit(WIFEXITED(status) ? WEXITSTATUS(status) : EMU_EXIT_FAILURE);
}
