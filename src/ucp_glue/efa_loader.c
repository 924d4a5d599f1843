/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Before 1.22, UCX opens only the modules that it was built with. This library
 * is preloaded and opens the plugin when UCX first lists its components. A
 * process that never uses UCX pays nothing for it. */

#include <uct/api/uct.h>
#include <uct/efa/base/efa_abi.h>

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define UCT_EFA_LOADER_DIR    "ucx" /* Beside this library */
#define UCT_EFA_LOADER_PLUGIN "/libuct_efa.so.0"


static ucs_status_t (*uct_efa_loader_real_query)(uct_component_h **,
                                                 unsigned *);


static int uct_efa_loader_in_plugin_path(const char *dir)
{
    const char *list = getenv("UCX_PLUGIN_PATH");
    size_t length    = strlen(dir);

    while (list != NULL) {
        if ((strcspn(list, ":") == length) &&
            (strncmp(list, dir, length) == 0)) {
            return 1;
        }

        list = strchr(list, ':');
        list = (list != NULL) ? (list + 1) : NULL;
    }

    return 0;
}

static void uct_efa_loader_open_plugin(void)
{
    char dir[PATH_MAX], path[PATH_MAX + sizeof(UCT_EFA_LOADER_PLUGIN)];
    const char *slash;
    Dl_info self;

    if (!dladdr(&uct_efa_loader_real_query, &self)) {
        fprintf(stderr,
                "efa: not loaded: the loader cannot find its own path\n");
        return;
    }

    slash = strrchr(self.dli_fname, '/');
    snprintf(dir, sizeof(dir), "%.*s" UCT_EFA_LOADER_DIR,
             (slash == NULL) ? 0 : (int)(slash + 1 - self.dli_fname),
             self.dli_fname);

    /* Left to open the plugin itself, UCX also honours UCX_MODULES */
    if ((UCT_VERNO_MINOR >= 22) && uct_efa_loader_in_plugin_path(dir)) {
        return;
    }

    snprintf(path, sizeof(path), "%s" UCT_EFA_LOADER_PLUGIN, dir);
    if (dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE) == NULL) {
        fprintf(stderr, "efa: not loaded: %s; rebuild and reinstall efa\n",
                dlerror());
    }
}

static void uct_efa_loader_init(void)
{
    /* RTLD_NEXT misses a UCX that was opened locally, as Python does. The
     * handle stays open, to keep the function in place. */
    void *libuct = dlopen("libuct.so.0", RTLD_LAZY | RTLD_NOLOAD);

    uct_efa_loader_real_query = dlsym((libuct != NULL) ? libuct : RTLD_NEXT,
                                      "uct_query_components");
    if (uct_efa_abi_is_compatible()) {
        uct_efa_loader_open_plugin();
    }
}

__attribute__((visibility("default"))) ucs_status_t
uct_query_components(uct_component_h **components_p, unsigned *num_components_p)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    pthread_once(&once, uct_efa_loader_init);
    if (uct_efa_loader_real_query == NULL) {
        return UCS_ERR_UNSUPPORTED;
    }

    return uct_efa_loader_real_query(components_p, num_components_p);
}
