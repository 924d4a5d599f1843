/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The C library's functions through which libibverbs reaches the kernel, and
 * UCS reads sysfs. They may be called before any constructor and from signal
 * handlers, so for everything but our own devices they take no lock and
 * allocate nothing.
 */

#include "channel.h"
#include "command.h"
#include "context.h"
#include "dmabuf.h"
#include "files.h"
#include "memory.h"
#include "overlay.h"

#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/netlink.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

static_assert(sizeof(long) == 8, "the functions named ...64 equal the others");

/*
 * Define emu_libc_NAME and export it as NAME. The label keeps it clear of what
 * the headers do to that name: macros, inline wrappers and redirections.
 */
#define EMU_INTERPOSE(_type, _name, ...) \
    __attribute__((visibility("default"))) \
    _type emu_libc_##_name(__VA_ARGS__) __asm__(#_name); \
    _type emu_libc_##_name(__VA_ARGS__)

#define EMU_ALIAS(_name, _target) \
    extern __typeof__(emu_libc_##_target) emu_libc_##_name __asm__(#_name) \
            __attribute__((alias(#_target), visibility("default")))

/* The definition that ours hides: another preloaded library's, or libc's */
#define EMU_NEXT(_name) \
    ((__typeof__(&emu_libc_##_name))emu_next(&emu_next_##_name, #_name))

static void *_Atomic emu_next_open;
static void *_Atomic emu_next_close;
static void *_Atomic emu_next_write;
static void *_Atomic emu_next_ioctl;
static void *_Atomic emu_next_access;
static void *_Atomic emu_next_socket;
static void *_Atomic emu_next_fopen;
static void *_Atomic emu_next_opendir;
static void *_Atomic emu_next___realpath_chk;

static void *emu_next(void *_Atomic *cache, const char *name)
{
    if (*cache == NULL) {
        *cache = dlsym(RTLD_NEXT, name);
    }

    return *cache;
}

static int emu_fail(int error)
{
    errno = error;
    return -1;
}

/* Without netlink, libibverbs looks for devices in sysfs */
EMU_INTERPOSE(int, socket, int domain, int type, int protocol)
{
    if ((domain == AF_NETLINK) && (protocol == NETLINK_RDMA)) {
        return emu_fail(EPROTONOSUPPORT);
    }

    return EMU_NEXT(socket)(domain, type, protocol);
}

EMU_INTERPOSE(int, access, const char *path, int mode)
{
    char buffer[EMU_OVERLAY_MAX_PATH];

    if (emu_context_find_device(path) != EMU_ANY) {
        return (mode & X_OK) ? emu_fail(EACCES) : 0;
    }

    return EMU_NEXT(access)(emu_overlay_map(path, buffer), mode);
}

static int emu_stat_device(int device, struct stat *st)
{
    *st = (struct stat){
            .st_mode  = S_IFCHR | DEFFILEMODE,
            .st_nlink = 1,
            .st_rdev  = makedev(EMU_CDEV_MAJOR,
                                EMU_CDEV_FIRST_MINOR +
                                        emu_fabric->devices[device].number)};
    return 0;
}

/* fstatat serves as the next definition: older C libraries export no stat */
EMU_INTERPOSE(int, stat, const char *path, struct stat *st)
{
    int device = emu_context_find_device(path);
    char buffer[EMU_OVERLAY_MAX_PATH];

    return (device == EMU_ANY) ?
                   fstatat(AT_FDCWD, emu_overlay_map(path, buffer), st, 0) :
                   emu_stat_device(device, st);
}

EMU_INTERPOSE(int, fstat, int fd, struct stat *st)
{
    const emu_context_t *context = emu_file_find(fd, EMU_FILE_CONTEXT);

    if (context != NULL) {
        return emu_stat_device(context->device, st);
    }

    return (fd < 0) ? emu_fail(EBADF) : fstatat(fd, "", st, AT_EMPTY_PATH);
}

/* What programs built against glibc before 2.33 call */
EMU_INTERPOSE(int, __xstat, int version, const char *path, struct stat *st)
{
    (void)version;
    return emu_libc_stat(path, st);
}

EMU_INTERPOSE(int, __fxstat, int version, int fd, struct stat *st)
{
    (void)version;
    return emu_libc_fstat(fd, st);
}

EMU_INTERPOSE(int, open, const char *path, int flags, ...)
{
    int device  = emu_context_find_device(path);
    mode_t mode = 0;
    char buffer[EMU_OVERLAY_MAX_PATH];
    va_list args;
    int fd;

    if (device != EMU_ANY) {
        return emu_context_open(device);
    }

    va_start(args, flags);
    if ((flags & O_CREAT) || ((flags & O_TMPFILE) == O_TMPFILE)) {
        mode = va_arg(args, mode_t);
    }

    va_end(args);
    path = emu_overlay_map(path, buffer);
    fd   = emu_overlay_open_counter(path);
    return (fd >= 0) ? fd : EMU_NEXT(open)(path, flags, mode);
}

/* What a fortified program calls */
EMU_INTERPOSE(int, __open_2, const char *path, int flags)
{
    return emu_libc_open(path, flags, 0);
}

EMU_INTERPOSE(FILE *, fopen, const char *path, const char *mode)
{
    char buffer[EMU_OVERLAY_MAX_PATH];
    const char *shown = emu_overlay_map(path, buffer);
    int fd            = emu_overlay_open_counter(shown);

    return (fd >= 0) ? fdopen(fd, mode) : EMU_NEXT(fopen)(shown, mode);
}

EMU_INTERPOSE(DIR *, opendir, const char *path)
{
    char buffer[EMU_OVERLAY_MAX_PATH];

    return EMU_NEXT(opendir)(emu_overlay_map(path, buffer));
}

/* The fortified form serves as the next definition of realpath too, for which
 * dlsym may find an old version that cannot allocate the result */
EMU_INTERPOSE(char *, __realpath_chk, const char *path, char *result,
              size_t size)
{
    char buffer[EMU_OVERLAY_MAX_PATH];
    const char *shown = emu_overlay_map(path, buffer);

    result = EMU_NEXT(__realpath_chk)(shown, result, size);
    if ((result != NULL) && (shown != path)) {
        emu_overlay_unmap(result);
    }

    return result;
}

EMU_INTERPOSE(char *, realpath, const char *path, char *result)
{
    return emu_libc___realpath_chk(path, result, PATH_MAX);
}

EMU_INTERPOSE(int, ioctl, int fd, unsigned long request, ...)
{
    emu_context_t *context = emu_file_find(fd, EMU_FILE_CONTEXT);
    va_list args;
    void *arg;
    int error;

    va_start(args, request);
    arg = va_arg(args, void *);
    va_end(args);
    if (context == NULL) {
        return EMU_NEXT(ioctl)(fd, request, arg);
    }

    error = emu_dmabuf_ioctl(context, request, arg);
    return (error == 0) ? 0 : emu_fail(error);
}

EMU_INTERPOSE(ssize_t, write, int fd, const void *buffer, size_t size)
{
    emu_context_t *context = emu_file_find(fd, EMU_FILE_CONTEXT);
    int saved_errno        = errno;
    int error;

    if (context == NULL) {
        return EMU_NEXT(write)(fd, buffer, size);
    }

    error = emu_command_run(context, buffer, size);
    errno = saved_errno;
    return (error == 0) ? (ssize_t)size : emu_fail(error);
}

EMU_INTERPOSE(int, close, int fd)
{
    emu_context_t *context = emu_file_find(fd, EMU_FILE_CONTEXT);
    emu_channel_t *channel = emu_file_find(fd, EMU_FILE_CHANNEL);
    int saved_errno        = errno;

    /* A child closes only its copy, even one of vfork that shares our memory */
    if ((context != NULL) && (context->file.pid == getpid())) {
        emu_context_close(context);
    } else if ((channel != NULL) && (channel->file.pid == getpid())) {
        emu_channel_close(channel);
    }

    errno = saved_errno;
    return EMU_NEXT(close)(fd);
}

/* Show the limit that registrations are held to, for error messages to quote */
EMU_INTERPOSE(int, getrlimit, int resource, struct rlimit *limit)
{
    if (resource == RLIMIT_MEMLOCK) {
        limit->rlim_cur = limit->rlim_max = emu_memlock_limit();
        return 0;
    }

    return (int)syscall(SYS_prlimit64, 0, resource, NULL, limit);
}

EMU_ALIAS(stat64, stat);
EMU_ALIAS(fstat64, fstat);
EMU_ALIAS(__xstat64, __xstat);
EMU_ALIAS(__fxstat64, __fxstat);
EMU_ALIAS(open64, open);
EMU_ALIAS(fopen64, fopen);
EMU_ALIAS(__open64_2, __open_2);
EMU_ALIAS(getrlimit64, getrlimit);

/* dlsym is not safe in a signal handler, so do not leave it until one calls */
static __attribute__((constructor)) void emu_interpose_init(void)
{
    (void)EMU_NEXT(open);
    (void)EMU_NEXT(close);
    (void)EMU_NEXT(write);
    (void)EMU_NEXT(ioctl);
    (void)EMU_NEXT(access);
    (void)EMU_NEXT(socket);
}
