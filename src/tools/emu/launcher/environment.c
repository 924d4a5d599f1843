/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "environment.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define EMU_LIBRARY     "libefa_emu.so"
#define EMU_LIBRARY_DIR "../lib/efa_emu"

/* The dynamic loader splits its lists at these, and has no way to quote */
#define EMU_LOADER_SEPARATORS " :;"

/* libibverbs keeps paths in 256 bytes, and adds up to this much to ours */
#define EMU_MAX_FABRIC_DIR 150

#define EMU_ASAN_OPTION "verify_asan_link_order=0"

static EMU_PRINTF(2, 3) bool emu_setenv(const char *name, const char *format,
                                        ...)
{
    bool is_set = false;
    va_list args;
    char *value;

    va_start(args, format);
    if (vasprintf(&value, format, args) >= 0) {
        is_set = setenv(name, value, 1) == 0;
        free(value);
    }

    va_end(args);
    if (!is_set) {
        emu_log("cannot set %s: %m", name);
    }

    return is_set;
}

static const char *emu_getenv(const char *name)
{
    const char *value = getenv(name);

    return (value == NULL) ? "" : value;
}

/* @param name A path within the directory of the emulator's libraries. */
static bool emu_library_find(const char *name, char library[PATH_MAX])
{
    const char *slash = strrchr(name, '/');
    char self[PATH_MAX], path[PATH_MAX + 64];
    const char *dir;

    if (realpath("/proc/self/exe", self) == NULL) {
        emu_log("cannot read /proc/self/exe: %m; is /proc mounted?");
        return false;
    }

    dir = dirname(self);
    snprintf(path, sizeof(path), "%s/" EMU_LIBRARY_DIR "/%s", dir, name);
    if (realpath(path, library) != NULL) {
        return true;
    }

    /* The build tree has them all in one directory */
    snprintf(path, sizeof(path), "%s/.libs/%s", dir,
             (slash == NULL) ? name : (slash + 1));
    if (realpath(path, library) != NULL) {
        return true;
    }

    emu_log("cannot find %s/" EMU_LIBRARY_DIR "/%s; keep it beside efa_emu as "
            "installed",
            dir, name);
    return false;
}

/* Give a path that the dynamic loader would split another name */
static bool emu_library_rename(char path[PATH_MAX], const char *name)
{
    char link[PATH_MAX];

    if (strpbrk(path, EMU_LOADER_SEPARATORS) == NULL) {
        return true;
    }

    snprintf(link, sizeof(link), "%s/%s", emu_fabric_dir(), name);
    if ((strpbrk(link, EMU_LOADER_SEPARATORS) != NULL) ||
        ((symlink(path, link) != 0) && (errno != EEXIST))) {
        emu_log("cannot load %s; set TMPDIR to a path without a space, a "
                "colon or a semicolon",
                path);
        return false;
    }

    memcpy(path, link, sizeof(link));
    return true;
}

/* The emulator's library goes last, because a sanitizer's runtime must be
 * first. */
static bool emu_environment_preload(void)
{
    const char *preload = emu_getenv("LD_PRELOAD");
    char library[PATH_MAX];

    if (strstr(preload, "/" EMU_LIBRARY) != NULL) {
        return true;
    }

    return emu_library_find(EMU_LIBRARY, library) &&
           emu_library_rename(library, EMU_LIBRARY) &&
           emu_setenv("LD_PRELOAD", "%s%s%s", preload,
                      (*preload == '\0') ? "" : ":", library);
}

/* The stand-in goes first, ahead of a real driver */
static bool emu_environment_offer_cuda(void)
{
    const char *others = emu_getenv("LD_LIBRARY_PATH");
    char path[PATH_MAX];

    if (!emu_library_find("cuda/libcuda.so.1", path)) {
        return false;
    }

    *strrchr(path, '/') = '\0';
    return emu_library_rename(path, "cuda") &&
           emu_setenv("LD_LIBRARY_PATH", "%s%s%s", path,
                      (*others == '\0') ? "" : ":", others);
}

/* ASan refuses to start if it is linked in and we are preloaded before it */
static bool emu_environment_allow_asan(void)
{
    const char *options = emu_getenv("ASAN_OPTIONS");

    return (strstr(options, EMU_ASAN_OPTION) != NULL) ||
           emu_setenv("ASAN_OPTIONS", EMU_ASAN_OPTION "%s%s",
                      (*options == '\0') ? "" : ":", options);
}

static bool emu_environment_set_memlock(const emu_options_t *options)
{
    if (options->memlock != EMU_ANY) {
        return emu_setenv(EMU_ENV_MEMLOCK, "%lld", (long long)options->memlock);
    }

    /* A host inherits the enclosing limit; a new fabric starts without one */
    if (options->has_memlock || (emu_fabric->launcher == getpid())) {
        unsetenv(EMU_ENV_MEMLOCK);
    }

    return true;
}

bool emu_environment_set(const emu_host_t *host, const emu_options_t *options)
{
    if (strlen(emu_fabric_dir()) > EMU_MAX_FABRIC_DIR) {
        emu_log("%s is too long a path for libibverbs; set TMPDIR to a shorter "
                "one",
                emu_fabric_dir());
        return false;
    }

    /* libfabric would read the rings itself, at the device thread's pace */
    setenv("FI_EFA_USE_DATA_PATH_DIRECT", "0", 0);

    return emu_setenv(EMU_ENV_FABRIC, "%s", emu_fabric_dir()) &&
           emu_setenv(EMU_ENV_HOST, "%s", host->name) &&
           emu_setenv("SYSFS_PATH", "%s/" EMU_SYSFS_DIR, emu_fabric_dir(),
                      host->name) &&
           emu_environment_set_memlock(options) && emu_environment_preload() &&
           ((host->config.num_gpus == 0) || emu_environment_offer_cuda()) &&
           emu_environment_allow_asan();
}
