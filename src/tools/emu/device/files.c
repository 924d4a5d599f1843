/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Linux's default for the highest that RLIMIT_NOFILE can be set to */
#define EMU_MAX_FDS (1 << 20)

static emu_file_t *_Atomic emu_files[EMU_MAX_FDS];

/* Avoids fstat(), which this library interposes */
static bool emu_file_stat(int fd, struct stat *st)
{
    return fstatat(fd, "", st, AT_EMPTY_PATH) == 0;
}

bool emu_file_add(emu_file_t *file, emu_file_type_t type, int fd)
{
    struct stat st;

    if ((fd >= EMU_MAX_FDS) || !emu_file_stat(fd, &st)) {
        errno = EMFILE;
        return false;
    }

    *file         = (emu_file_t){type, fd, getpid(), st.st_dev, st.st_ino};
    emu_files[fd] = file;
    return true;
}

void emu_file_remove(emu_file_t *file)
{
    emu_files[file->fd] = NULL;
}

void *emu_file_find(int fd, emu_file_type_t type)
{
    emu_file_t *file = ((fd >= 0) && (fd < EMU_MAX_FDS)) ? emu_files[fd] : NULL;
    int saved_errno  = errno;
    struct stat st;

    if ((file == NULL) || (file->type != type)) {
        return NULL;
    }

    /* dup2 and close_range replace a descriptor behind our back */
    if (!emu_file_stat(fd, &st) || (st.st_dev != file->st_dev) ||
        (st.st_ino != file->st_ino)) {
        file = NULL;
    }

    errno = saved_errno;
    return file;
}
