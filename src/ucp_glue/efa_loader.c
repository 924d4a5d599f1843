/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Before 1.22, UCX opens only the modules that it was built with. This library
 * is preloaded and opens the plugin when UCX first lists its components. A
 * process that never uses UCX pays nothing for it.
 *
 * On every release it also ends a process that asks for efa and cannot have it.
 * An error would not do: MPI takes that as a cue to try a slower network. */

#include "efa_loader.h"

#include <uct/api/uct.h>
#include <uct/efa/compat/efa_abi.h>

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define UCT_EFA_LOADER_DIR    "ucx" /* Beside this library */
#define UCT_EFA_LOADER_PLUGIN "/libuct_efa.so.0"
#define UCT_EFA_LOADER_STATUS 125 /* As for ucx_efa_run's own failures */


static ucs_status_t (*uct_efa_loader_real_query)(uct_component_h **,
                                                 unsigned *);
static pthread_once_t uct_efa_loader_once = PTHREAD_ONCE_INIT;
static int uct_efa_loader_is_loaded;


/* libefa works only with the libibverbs of its own release. So if the process has
 * another than that of --with-verbs, the plugin must do with the usual libefa. */
static int uct_efa_loader_dlopen(const char *path)
{
    const int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;

    if (dlopen(path, flags) != NULL) {
        return 1;
    }

    dlopen("libefa.so.1", flags);
    return dlopen(path, flags) != NULL;
}

/* Returns 0 after saying why it could not */
static int uct_efa_loader_open_plugin(int is_required)
{
    char dir[PATH_MAX], path[PATH_MAX + sizeof(UCT_EFA_LOADER_PLUGIN)];
    const char *slash;
    Dl_info self;

    if (!dladdr(&uct_efa_loader_real_query, &self)) {
        uct_efa_abi_refuse("the loader cannot find its own path");
        return 0;
    }

    slash = strrchr(self.dli_fname, '/');
    snprintf(dir, sizeof(dir), "%.*s" UCT_EFA_LOADER_DIR,
             (slash == NULL) ? 0 : (int)(slash + 1 - self.dli_fname),
             self.dli_fname);

    /* From 1.22 UCX can open the plugin itself. It then honours UCX_MODULES,
     * but is silent if it fails, so that is only for a job that can do without
     * efa. */
    if ((UCT_VERNO_MINOR >= 22) && !is_required &&
        uct_efa_list_has(getenv("UCX_PLUGIN_PATH"), ":", dir)) {
        return 1;
    }

    snprintf(path, sizeof(path), "%s" UCT_EFA_LOADER_PLUGIN, dir);
    if (!uct_efa_loader_dlopen(path)) {
        uct_efa_abi_refuse("%s; rebuild and reinstall efa", dlerror());
        return 0;
    }

    return 1;
}

static void uct_efa_loader_stop(void)
{
    /* Exit handlers could call UCX, which is in the middle of starting */
    fflush(NULL);
    _exit(UCT_EFA_LOADER_STATUS);
}

static void uct_efa_loader_init(void)
{
    /* RTLD_NEXT misses a UCX that was opened locally, as Python does. The
     * handle stays open, to keep the function in place. */
    void *libuct             = dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD);
    const uct_efa_job_t *job = uct_efa_job();
    int is_required          = ((job != NULL) ? job->demand :
                                                uct_efa_demand(getenv("UCX_TLS"))) ==
                      UCT_EFA_REQUIRED;

    uct_efa_loader_real_query = dlsym((libuct != NULL) ? libuct : RTLD_NEXT,
                                      "uct_query_components");

    uct_efa_loader_is_loaded = uct_efa_abi_is_compatible() &&
                               uct_efa_loader_open_plugin(is_required);
    if (is_required && !uct_efa_loader_is_loaded) {
        uct_efa_loader_stop();
    }
}

void uct_efa_loader_require(void)
{
    pthread_once(&uct_efa_loader_once, uct_efa_loader_init);

    /* An earlier caller may have left the opening to UCX */
    if (!uct_efa_loader_is_loaded || !uct_efa_loader_open_plugin(1)) {
        uct_efa_loader_stop();
    }
}

__attribute__((visibility("default"))) ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    pthread_once(&uct_efa_loader_once, uct_efa_loader_init);
    if (uct_efa_loader_real_query == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    return uct_efa_loader_real_query(components_p, num_components_p);
}
