/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "tree.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void emu_dir_check(const emu_dir_t *dir, bool is_done)
{
    if (!is_done && (*dir->error == 0)) {
        *dir->error = errno;
    }
}

static void emu_dir_vappend(emu_dir_t *dir, const char *format, va_list args)
{
    size_t length = strlen(dir->path);

    vsnprintf(dir->path + length, sizeof(dir->path) - length, format, args);
}

static EMU_PRINTF(2, 3) void emu_dir_append(emu_dir_t *dir, const char *format,
                                            ...)
{
    va_list args;

    va_start(args, format);
    emu_dir_vappend(dir, format, args);
    va_end(args);
}

emu_dir_t emu_dir_make(const emu_dir_t *parent, const char *format, ...)
{
    emu_dir_t dir = *parent;
    va_list args;

    va_start(args, format);
    emu_dir_vappend(&dir, format, args);
    va_end(args);
    emu_dir_append(&dir, "/");

    for (char *slash          = strchr(dir.path + strlen(parent->path), '/');
         slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        emu_dir_check(&dir, (mkdirat(dir.root_fd, dir.path, S_IRWXU) == 0) ||
                                    (errno == EEXIST));
        *slash = '/';
    }

    return dir;
}

void emu_dir_write(const emu_dir_t *dir, const char *name, const char *format,
                   ...)
{
    emu_dir_t file = *dir;
    va_list args;
    int fd;

    emu_dir_append(&file, "%s", name);
    fd = openat(dir->root_fd, file.path, O_WRONLY | O_CREAT | O_CLOEXEC,
                S_IRUSR);
    va_start(args, format);
    emu_dir_check(dir, (fd >= 0) && (vdprintf(fd, format, args) > 0));
    va_end(args);
    close(fd);
}

void emu_dir_link(const emu_dir_t *dir, const emu_dir_t *target,
                  const char *format, ...)
{
    emu_dir_t link = *dir;
    emu_dir_t way  = {0};
    va_list args;

    va_start(args, format);
    emu_dir_vappend(&link, format, args);
    va_end(args);

    for (const char *slash = strchr(link.path, '/'); slash != NULL;
         slash             = strchr(slash + 1, '/')) {
        emu_dir_append(&way, "../");
    }

    emu_dir_append(&way, "%.*s", (int)strlen(target->path) - 1, target->path);
    emu_dir_check(dir, symlinkat(way.path, dir->root_fd, link.path) == 0);
}
