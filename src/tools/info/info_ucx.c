/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_ucx.h"
#include "info_log.h"

#include <efa_config.h>
#include <ucp_glue/efa_module.h>

#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define INFO_UCX_REINSTALL "rebuild and reinstall efa"
#define INFO_UCX_LOADER    "libucx_efa_loader.so"


/* The path of a file in the installation's library directory. This program lies in the
 * directory of a build, two below that. Returns 0 with errno set. */
static int info_ucx_installed(const char *name, char *path, size_t max)
{
    char self[PATH_MAX] = "";

    if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0) {
        return 0;
    }

    snprintf(path, max, "%s/../../%s", dirname(self), name);
    return 1;
}

static void info_ucx_add_path(info_node_t *node, const void *address)
{
    char path[PATH_MAX];
    Dl_info library;

    if (dladdr(address, &library)) {
        info_add_text(node, "path", "%s",
                      (realpath(library.dli_fname, path) != NULL) ?
                              path :
                              library.dli_fname);
    }
}

static void
info_ucx_refuse(info_node_t *problems, const uct_efa_abi_mismatch_t *mismatch)
{
    char host[HOST_NAME_MAX + 1] = "";
    char remedy[sizeof(mismatch->remedy) + sizeof(host) + 16];

    gethostname(host, sizeof(host) - 1);
    snprintf(remedy, sizeof(remedy), "%s (host %s)", mismatch->remedy, host);
    info_problem(problems, INFO_ERROR, remedy, "not loaded: %s",
                 mismatch->what);
}

/* Has the module open the plugin, as in a job. Returns 0 after adding a problem. */
static int info_ucx_open_module(info_node_t *problems)
{
    char path[2 * PATH_MAX];
    const uct_efa_abi_mismatch_t *mismatch;
    void *module;

    if (!info_ucx_installed(UCT_EFA_MODULE_PATH, path, sizeof(path))) {
        info_problem(problems, INFO_ERROR, "mount /proc",
                     "cannot tell where the plugin is installed: %m");
        return 0;
    }

    module = dlopen(path, RTLD_NOW);
    if ((module == NULL) || (dlsym(module, "uct_efa_module_open") == NULL)) {
        info_problem(problems, INFO_ERROR, INFO_UCX_REINSTALL, "not loaded: %s",
                     dlerror());
        return 0;
    }

    mismatch = UCT_EFA_MODULE_CALL(module, uct_efa_module_open,
                                   uct_efa_ucx_first_library("libucs"));
    if (mismatch != NULL) {
        info_ucx_refuse(problems, mismatch);
    }

    return mismatch == NULL;
}

static int info_ucx_matches(info_node_t *problems)
{
    uct_efa_abi_mismatch_t mismatch;

    if (uct_efa_abi_matches(&mismatch)) {
        return 1;
    }

    /* The module knows every build, and the command that adds one */
    if (info_ucx_open_module(problems)) {
        info_ucx_refuse(problems, &mismatch);
    }

    return 0;
}

static uct_component_h info_ucx_find_component(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h found     = NULL;
    uct_component_h *components;
    unsigned i, count;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return NULL;
    }

    for (i = 0; i < count; ++i) {
        if ((uct_component_query(components[i], &attr) == UCS_OK) &&
            (strcmp(attr.name, "efa") == 0)) {
            found = components[i];
        }
    }

    uct_release_component_list(components);
    return found;
}

/* As in a job, the plugin must open before UCX's own modules, which may load
 * another rdma-core. */
static uct_component_h info_ucx_open_plugin(info_node_t *problems)
{
    uct_component_h component;

    if (!info_ucx_open_module(problems)) {
        return NULL;
    }

    component = info_ucx_find_component();
    if (component == NULL) {
        info_problem(problems, INFO_ERROR, INFO_UCX_REINSTALL,
                     "not loaded: the plugin did not register with this UCX");
    }

    return component;
}

/* UCX 1.22 can open the plugin from any path, so this is only a warning */
static void info_ucx_check_loader_path(info_node_t *problems)
{
    char path[PATH_MAX];

    if ((realpath(info_ucx_loader(), path) != NULL) &&
        (strpbrk(path, " :") != NULL)) {
        info_problem(problems, INFO_WARNING,
                     "move efa to a path with no space or colon",
                     "ucx_efa_run cannot load '%s'", path);
    }
}

uct_component_h info_ucx_load(info_node_t *report, info_node_t *problems)
{
    info_node_t *ucx          = info_add(report, "ucx", INFO_OBJECT);
    info_node_t *plugin       = info_add(report, "plugin", INFO_OBJECT);
    int matches               = info_ucx_matches(problems);
    uct_component_h component = NULL;

    info_add_text(ucx, "version", "%s", ucp_get_version_string());
    info_ucx_add_path(ucx, ucp_get_version_string);
    info_add_text(plugin, "version", PACKAGE_VERSION);
    info_add_text(plugin, "built_for", UCT_VERNO_STRING);
    info_add_bool(plugin, "matches", matches);
    if (matches) {
        info_log_start();
        component = info_ucx_open_plugin(problems);
    }

    info_add_bool(plugin, "loaded", component != NULL);
    if (component != NULL) {
        info_ucx_add_path(plugin, component);
        info_ucx_check_loader_path(problems);
    }

    return component;
}

const char *info_ucx_loader(void)
{
    static char path[2 * PATH_MAX];

    info_ucx_installed(INFO_UCX_LOADER, path, sizeof(path));
    return path;
}

int info_ucx_is_preloaded(void)
{
    const char *preloads = getenv("LD_PRELOAD");

    return (preloads != NULL) && (strstr(preloads, INFO_UCX_LOADER) != NULL);
}

int info_ucx_is_own(const char *libucs)
{
    char path[PATH_MAX];
    Dl_info library;

    return dladdr(ucs_status_string, &library) &&
           (realpath(library.dli_fname, path) != NULL) &&
           (strcmp(path, libucs) == 0);
}

ucs_status_t
info_ucx_init_ucp(const ucp_params_t *params, ucp_context_h *context_p)
{
    void *loader = dlopen(info_ucx_loader(), RTLD_NOW | RTLD_LOCAL);
    __typeof__(&ucp_init_version) init;

    init = (loader != NULL) ? dlsym(loader, "ucp_init_version") : NULL;
    if (init == NULL) {
        ucs_error("%s; " INFO_UCX_REINSTALL, dlerror());
        return UCS_ERR_NO_ELEM;
    }

    return init(UCP_API_MAJOR, UCP_API_MINOR, params, NULL, context_p);
}

void info_ucx_setting(const char *name, char *value, size_t max)
{
    char *text, *line, *state;
    ucp_config_t *config;
    size_t length;
    FILE *stream;

    snprintf(value, max, "all");
    if (ucp_config_read(NULL, NULL, &config) != UCS_OK) {
        return;
    }

    /* UCP has no call that gets one setting, but it prints them all */
    stream = info_need(open_memstream(&text, &length));
    ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
    ucp_config_release(config);
    fclose(stream);

    length = strlen(name);
    for (line = strtok_r(text, "\n", &state); line != NULL;
         line = strtok_r(NULL, "\n", &state)) {
        if ((strncmp(line, name, length) == 0) && (line[length] == '=')) {
            snprintf(value, max, "%s", line + length + 1);
        }
    }

    free(text);
}

int info_ucx_allows(const char *list, const char *item)
{
    int is_negated = (*list == '^');
    size_t length;

    if (strcmp(list, "all") == 0) {
        return 1;
    }

    for (list += is_negated; *list != '\0'; list += (*list == ',')) {
        /* UCP takes a backslash to mean a transport, and no alias */
        list += (*list == '\\');
        length = strcspn(list, ",");
        if ((length == strlen(item)) && (strncmp(list, item, length) == 0)) {
            return !is_negated;
        }

        list += length;
    }

    return is_negated;
}
