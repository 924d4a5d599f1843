/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_component.h"
#include "efa_abi.h"
#include "efa_iface.h"
#include "efa_md.h"

#include <efa_config.h>
#include <uct/efa/link/efa_pci.h>

#include <ucs/sys/string.h>

#define UCT_EFA_LINKS_AUTO "auto"

#ifdef HAVE_VERBS
#define UCT_EFA_IF_VERBS(_driver) (_driver)
#else
#define UCT_EFA_IF_VERBS(_driver) NULL
#endif


/* A memory domain's name is its link's, then the link's own name for it */
#define UCT_EFA_MD_NAME_SEPARATOR "/"

static const struct {
    const char *name;
    const uct_efa_driver_t *driver; /* NULL if this build lacks it */
} uct_efa_links[UCT_EFA_DRIVER_LAST] = {
        [UCT_EFA_DRIVER_SRD] = {"srd", UCT_EFA_IF_VERBS(&uct_efa_srd_driver)},
        [UCT_EFA_DRIVER_UD]  = {"ud", UCT_EFA_IF_VERBS(&uct_efa_ud_driver)},
        [UCT_EFA_DRIVER_UDP] = {"udp", &uct_efa_udp_driver}};


typedef struct {
    uct_md_resource_desc_t *items;
    unsigned count;
} uct_efa_md_list_t;


const char *uct_efa_link_name(uct_efa_driver_id_t id)
{
    return uct_efa_links[id].name;
}

static uct_efa_driver_id_t uct_efa_link_find(const char *name, size_t length)
{
    uct_efa_driver_id_t id = 0;

    while ((id < UCT_EFA_DRIVER_LAST) &&
           ((strlen(uct_efa_links[id].name) != length) ||
            (strncmp(uct_efa_links[id].name, name, length) != 0))) {
        ++id;
    }

    return id;
}

/* The set of links that the setting names; empty for auto */
static ucs_status_t
uct_efa_links_parse(const ucs_config_names_array_t *links, unsigned *set_p)
{
    uct_efa_driver_id_t id;
    const char *name;
    unsigned i;

    *set_p = 0;
    if ((links->count == 1) &&
        (strcmp(links->names[0], UCT_EFA_LINKS_AUTO) == 0)) {
        return UCS_OK;
    }

    for (i = 0; i < ucs_max(links->count, 1); ++i) {
        name = (links->count > 0) ? links->names[i] : "";
        id   = uct_efa_link_find(name, strlen(name));
        if (id == UCT_EFA_DRIVER_LAST) {
            ucs_error("efa: invalid UCX_EFA_LINKS '%s'; allowed are auto, or a "
                      "list of srd, ud and udp",
                      name);
            return UCS_ERR_INVALID_PARAM;
        }

        if (uct_efa_links[id].driver == NULL) {
            ucs_error("efa: UCX_EFA_LINKS asks for %s, but this plugin was "
                      "built without rdma-core; use udp, or build it again",
                      name);
            return UCS_ERR_UNSUPPORTED;
        }

        *set_p |= UCS_BIT(id);
    }

    return UCS_OK;
}

static ucs_status_t
uct_efa_md_list_add(uct_efa_md_list_t *list, uct_efa_driver_id_t id)
{
    uct_efa_domain_desc_t *domains;
    uct_md_resource_desc_t *items;
    ucs_status_t status;
    unsigned i, count;

    if (uct_efa_links[id].driver == NULL) {
        return uct_efa_pci_check_none(
                "this plugin was built without rdma-core; build it again with "
                "libibverbs-dev installed");
    }

    status = uct_efa_links[id].driver->query_domains(&domains, &count);
    if (status != UCS_OK) {
        return status;
    }

    items = ucs_realloc(list->items, (list->count + count + 1) * sizeof(*items),
                        "efa_md_resources");
    if (items == NULL) {
        ucs_error("efa: out of memory for the list of memory domains");
        ucs_free(domains);
        return UCS_ERR_NO_MEMORY;
    }

    list->items = items;
    for (i = 0; i < count; ++i) {
        ucs_snprintf_zero(items[list->count++].md_name, sizeof(items->md_name),
                          "%s" UCT_EFA_MD_NAME_SEPARATOR "%s",
                          uct_efa_links[id].name, domains[i].name);
    }

    ucs_free(domains);
    return UCS_OK;
}

static ucs_status_t uct_efa_md_list_fill(uct_efa_md_list_t *list, unsigned set)
{
    ucs_status_t status = UCS_OK;
    uct_efa_driver_id_t id;
    unsigned count;

    if (set == 0) {
        status = uct_efa_md_list_add(list, UCT_EFA_DRIVER_SRD);
        return ((status == UCS_OK) && (list->count == 0)) ?
                       uct_efa_md_list_add(list, UCT_EFA_DRIVER_UDP) :
                       status;
    }

    for (id = 0; (id < UCT_EFA_DRIVER_LAST) && (status == UCS_OK); ++id) {
        if (set & UCS_BIT(id)) {
            count  = list->count;
            status = uct_efa_md_list_add(list, id);
            if ((status == UCS_OK) && (list->count == count)) {
                ucs_warn("efa: UCX_EFA_LINKS asks for %s, but this host has no "
                         "device for it; see what 'ibv_devinfo' lists",
                         uct_efa_links[id].name);
            }
        }
    }

    return status;
}

static ucs_status_t
uct_efa_query_md_resources(uct_component_t *component,
                           uct_md_resource_desc_t **resources_p,
                           unsigned *count_p)
{
    uct_efa_md_list_t list = {NULL, 0};
    uct_md_config_t *config;
    ucs_status_t status;
    unsigned set;

    status = uct_md_config_read(component, NULL, NULL, &config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_efa_links_parse(
            &ucs_derived_of(config, uct_efa_md_config_t)->links, &set);
    uct_config_release(config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_efa_md_list_fill(&list, set);
    if (status != UCS_OK) {
        ucs_free(list.items);
        return status;
    }

    *resources_p = list.items;
    *count_p     = list.count;
    return UCS_OK;
}

static ucs_status_t
uct_efa_component_md_open(uct_component_t *component, const char *name,
                          const uct_md_config_t *config, uct_md_h *md_p)
{
    size_t length          = strcspn(name, UCT_EFA_MD_NAME_SEPARATOR);
    uct_efa_driver_id_t id = uct_efa_link_find(name, length);

    if ((id == UCT_EFA_DRIVER_LAST) || (uct_efa_links[id].driver == NULL) ||
        (name[length] == '\0')) {
        ucs_error("efa: there is no memory domain '%s'; choose one that "
                  "'ucx_info -d' lists",
                  name);
        return UCS_ERR_NO_DEVICE;
    }

    return uct_efa_md_open(uct_efa_links[id].driver, name + length + 1,
                           (const uct_efa_md_config_t *)config, md_p);
}

uct_component_t uct_efa_component = {
        .name               = "efa",
        .query_md_resources = uct_efa_query_md_resources,
        .md_open            = uct_efa_component_md_open,
        .rkey_release       = uct_efa_rkey_release,
        .md_config          = {.name   = "efa memory domain",
                               .prefix = UCT_EFA_CONFIG_PREFIX,
                               .table  = uct_efa_md_config_table,
                               .size   = sizeof(uct_efa_md_config_t)},
        .cm_config          = UCS_CONFIG_EMPTY_GLOBAL_LIST_ENTRY,
        .tl_list = UCT_COMPONENT_TL_LIST_INITIALIZER(&uct_efa_component)};

UCT_TL_DEFINE_ENTRY(&uct_efa_component, efa, uct_efa_md_query_devices,
                    uct_efa_iface_t, UCT_EFA_CONFIG_PREFIX,
                    uct_efa_iface_config_table, uct_efa_iface_config_t);

static int uct_efa_is_registered;

static void UCS_F_CTOR uct_efa_register(void)
{
    if (!uct_efa_abi_is_compatible()) {
        return;
    }

    uct_efa_compat_init_component(&uct_efa_component);
    uct_component_register(&uct_efa_component);
    uct_tl_register(&uct_efa_component, &UCT_TL_NAME(efa));
    uct_efa_is_registered = 1;
}

static void UCS_F_DTOR uct_efa_unregister(void)
{
    if (uct_efa_is_registered) {
        uct_tl_unregister(&UCT_TL_NAME(efa));
        uct_component_unregister(&uct_efa_component);
    }
}
