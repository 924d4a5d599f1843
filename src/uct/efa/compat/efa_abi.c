/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "config.h"

#include "efa_abi.h"

#include <uct/api/version.h>

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define UCT_EFA_ABI_LIBUCS "libucs.so.0"
#define UCT_EFA_ABI_LIBUCP "libucp.so.0"


/* What decides the layout of the structures that we share with UCX */
typedef struct {
    unsigned major;
    unsigned minor;
    int asserts;
    int stats;
} uct_efa_abi_t;


static const uct_efa_abi_t uct_efa_abi_built = {
        .major = UCT_VERNO_MAJOR,
        .minor = UCT_VERNO_MINOR,
#ifdef ENABLE_ASSERT
        .asserts = 1,
#endif
#ifdef ENABLE_STATS
        .stats = 1,
#endif
};


/* Only libucp knows the version, and a program that uses UCT alone has not
 * loaded it. The search path could lead to another installation, so take the
 * one that lies beside libucs. */
static void *uct_efa_abi_open_libucp(const char *libucs_path)
{
    const char *slash = strrchr(libucs_path, '/');
    int dir_length    = (slash == NULL) ? 0 : (slash + 1 - libucs_path);
    char path[PATH_MAX];

    snprintf(path, sizeof(path), "%.*s" UCT_EFA_ABI_LIBUCP, dir_length,
             libucs_path);
    return dlopen(path, RTLD_LAZY | RTLD_LOCAL);
}

static int
uct_efa_abi_query_version(const char *libucs_path, uct_efa_abi_t *abi)
{
    void (*get_version)(unsigned *, unsigned *, unsigned *);
    unsigned release;
    void *libucp;

    libucp = uct_efa_abi_open_libucp(libucs_path);
    if (libucp == NULL) {
        return 0;
    }

    get_version = dlsym(libucp, "ucp_get_version");
    if (get_version != NULL) {
        get_version(&abi->major, &abi->minor, &release);
    }

    dlclose(libucp);
    return get_version != NULL;
}

/* No call reports whether assertions are on, but its effect can be seen: an
 * arbiter group is then more than one pointer, and more gets initialized. */
static int uct_efa_abi_has_asserts(void *libucs)
{
    void (*group_init)(void *) = dlsym(libucs, "ucs_arbiter_group_init");
    uintptr_t group[16];

    if (group_init == NULL) {
        return 0;
    }

    memset(group, 0xff, sizeof(group));
    group_init(group);
    return group[1] != UINTPTR_MAX;
}

static const char *uct_efa_abi_options(const uct_efa_abi_t *abi)
{
    static const char *names[2][2] = {{"assertions off, statistics off",
                                       "assertions off, statistics on"},
                                      {"assertions on, statistics off",
                                       "assertions on, statistics on"}};

    return names[abi->asserts][abi->stats];
}

void uct_efa_abi_refuse(const char *format, ...)
{
    char host[HOST_NAME_MAX + 1] = "";
    char reason[PATH_MAX];
    va_list args;

    va_start(args, format);
    vsnprintf(reason, sizeof(reason), format, args);
    va_end(args);

    gethostname(host, sizeof(host) - 1);
    fprintf(stderr, "efa: not loaded: %s (host %s)\n", reason, host);
}

static int uct_efa_abi_report_unknown(uct_efa_abi_mismatch_t *mismatch)
{
    const char *cause = dlerror();

    snprintf(mismatch->what, sizeof(mismatch->what),
             "built for UCX %u.%u, and cannot tell which UCX is running (%s)",
             uct_efa_abi_built.major, uct_efa_abi_built.minor,
             (cause != NULL) ? cause : "no shared UCX library answers");
    mismatch->remedy = "use a shared UCX with libucp beside libucs";
    return 0;
}

static int uct_efa_abi_check(void *libucs, uct_efa_abi_mismatch_t *mismatch)
{
    const uct_efa_abi_t *built = &uct_efa_abi_built;
    uct_efa_abi_t running;
    struct link_map *map;

    if ((dlinfo(libucs, RTLD_DI_LINKMAP, &map) != 0) ||
        !uct_efa_abi_query_version(map->l_name, &running)) {
        return uct_efa_abi_report_unknown(mismatch);
    }

    running.asserts = uct_efa_abi_has_asserts(libucs);
    running.stats   = dlsym(libucs, "ucs_stats_node_alloc") != NULL;
    if ((running.major == built->major) && (running.minor == built->minor) &&
        (running.asserts == built->asserts) &&
        (running.stats == built->stats)) {
        return 1;
    }

    snprintf(mismatch->what, sizeof(mismatch->what),
             "built for UCX %u.%u (%s), but %s is UCX %u.%u (%s)", built->major,
             built->minor, uct_efa_abi_options(built), map->l_name,
             running.major, running.minor, uct_efa_abi_options(&running));
    mismatch->remedy = "rebuild efa with --with-ucx set to that UCX's prefix";
    return 0;
}

int uct_efa_abi_matches(uct_efa_abi_mismatch_t *mismatch)
{
    void *libucs = dlopen(UCT_EFA_ABI_LIBUCS, RTLD_LAZY | RTLD_NOLOAD);
    int compatible;

    if (libucs == NULL) {
        return uct_efa_abi_report_unknown(mismatch);
    }

    compatible = uct_efa_abi_check(libucs, mismatch);
    dlclose(libucs);
    return compatible;
}

int uct_efa_abi_is_compatible(void)
{
    uct_efa_abi_mismatch_t mismatch;

    if (uct_efa_abi_matches(&mismatch)) {
        return 1;
    }

    uct_efa_abi_refuse("%s; %s", mismatch.what, mismatch.remedy);
    return 0;
}
