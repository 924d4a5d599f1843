/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "workdir.h"

#include "fabric/fabric.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define EMU_MAX_OPEN_DIRS 16

static char emu_workdir[PATH_MAX + 32];
static pid_t emu_janitor;
static int
        emu_janitor_fd; /* The janitor removes the directory once this descriptor is closed */

static int emu_workdir_unlink(const char *path, const struct stat *st, int type,
                              struct FTW *ftw)
{
    (void)st;
    (void)type;
    (void)ftw;
    remove(path);
    return 0;
}

/* The janitor is a process in a session of its own, so that it outlives a
 * SIGKILL to the launcher or to its process group. */
static _Noreturn void emu_janitor_main(const int fds[2])
{
    sigset_t all;
    char byte;

    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    close(fds[1]);
    while (read(fds[0], &byte, 1) > 0) {
    }

    nftw(emu_workdir, emu_workdir_unlink, EMU_MAX_OPEN_DIRS,
         FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    _exit(EXIT_SUCCESS);
}

static bool emu_janitor_start(void)
{
    int fds[2];

    if (pipe2(fds, O_CLOEXEC) != 0) {
        return false;
    }

    emu_janitor = fork();
    if (emu_janitor == 0) {
        emu_janitor_main(fds);
    }

    close(fds[0]);
    emu_janitor_fd = fds[1];
    return emu_janitor > 0;
}

static const char *emu_workdir_parent(void)
{
    const char *dir = getenv("TMPDIR");

    if ((dir != NULL) && (*dir != '\0')) {
        return dir;
    }

    return (access("/dev/shm", W_OK) == 0) ? "/dev/shm" : "/tmp";
}

const char *emu_workdir_create(void)
{
    char parent[PATH_MAX];

    if (realpath(emu_workdir_parent(), parent) != NULL) {
        snprintf(emu_workdir, sizeof(emu_workdir), "%s/efa_emu.XXXXXX", parent);
        if (mkdtemp(emu_workdir) != NULL) {
            if (emu_janitor_start()) {
                return emu_workdir;
            }

            emu_log("cannot start a process: %m");
            rmdir(emu_workdir);
            return NULL;
        }
    }

    emu_log("cannot create a directory in %s: %m; set TMPDIR to one that you "
            "can write to",
            emu_workdir_parent());
    return NULL;
}

void emu_workdir_remove(void)
{
    if (emu_janitor <= 0) {
        return;
    }

    close(emu_janitor_fd);
    while ((waitpid(emu_janitor, NULL, 0) < 0) && (errno == EINTR)) {
    }

    emu_janitor = 0;
}
