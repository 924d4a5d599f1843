/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Reads the settings that a program gives to ucp_init(), and completes those
 * whose right default shows only inside the process. */

#include "efa_loader.h"

#include <uct/api/uct.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

/* The value that ucx_efa_run gives to UCX_TLS */
#define UCT_EFA_LOADER_DEFAULT_TLS "efa,sm,self"

/* UCS prints only about so much of a value */
#define UCT_EFA_LOADER_VALUE_MAX 120


typedef struct {
    char text[UCT_EFA_LOADER_VALUE_MAX + 1];
} uct_efa_loader_value_t;


/* Threads may pass the same settings to ucp_init(). Only the first finds
 * anything to change in them, and the others wait for that. */
static pthread_mutex_t uct_efa_loader_config_lock = PTHREAD_MUTEX_INITIALIZER;


/* UCP has no call that gets one setting, but it prints them all. The value is
 * empty if this release lacks the setting. */
static uct_efa_loader_value_t
uct_efa_loader_get(void *libucp, const ucp_config_t *config, const char *name)
{
    uct_efa_loader_value_t value = {""};
    char *text                   = NULL;
    const char *found;
    char start[64];
    size_t length;
    FILE *stream;

    stream = open_memstream(&text, &length);
    if (stream != NULL) {
        fputc('\n', stream);
        UCT_EFA_LOADER_CALL(libucp, ucp_config_print, config, stream, NULL,
                            UCS_CONFIG_PRINT_CONFIG);
        fclose(stream);
    }

    length = snprintf(start, sizeof(start), "\n%s=", name);
    found  = (text != NULL) ? strstr(text, start) : NULL;
    found  = (found != NULL) ? (found + length) : getenv(name);
    if (found != NULL) {
        snprintf(value.text, sizeof(value.text), "%.*s",
                 (int)strcspn(found, "\n"), found);
    }

    free(text);
    return value;
}

void uct_efa_loader_read_config(void *libucp, const ucp_params_t *params,
                                const ucp_config_t *config, uct_efa_job_t *job)
{
    uct_efa_loader_value_t transports, unified, ranks;

    pthread_mutex_lock(&uct_efa_loader_config_lock);
    transports = uct_efa_loader_get(libucp, config, "UCX_TLS");
    unified    = uct_efa_loader_get(libucp, config, "UCX_UNIFIED_MODE");
    ranks      = uct_efa_loader_get(libucp, config, "UCX_NUM_PPN");
    pthread_mutex_unlock(&uct_efa_loader_config_lock);

    job->is_unified = (strcmp(unified.text, "y") == 0);
    job->ranks      = strtoul(ranks.text, NULL, 10);
    if ((job->ranks == 0) && (params != NULL) &&
        (params->field_mask & UCP_PARAM_FIELD_ESTIMATED_NUM_PPN)) {
        job->ranks = params->estimated_num_ppn;
    }

    job->demand = uct_efa_demand(transports.text);
    if ((job->demand == UCT_EFA_LEFT_OUT) &&
        (strlen(transports.text) >= UCT_EFA_LOADER_VALUE_MAX)) {
        job->demand = UCT_EFA_ALLOWED;
    }
}

/* A GPU's component has a memory domain only if its driver finds a GPU */
static int uct_efa_loader_has_domain(void *libucp, const char *name)
{
    uct_component_h *components;
    uct_component_attr_t attr;
    int has_domain = 0;
    unsigned i, count;

    if (UCT_EFA_LOADER_CALL(libucp, uct_query_components, &components,
                            &count) != UCS_OK) {
        return 0;
    }

    for (i = 0; (i < count) && !has_domain; ++i) {
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        if ((UCT_EFA_LOADER_CALL(libucp, uct_component_query, components[i],
                                 &attr) == UCS_OK) &&
            (strcmp(attr.name, name) == 0)) {
            attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
            has_domain      = (UCT_EFA_LOADER_CALL(libucp, uct_component_query,
                                                   components[i],
                                                   &attr) == UCS_OK) &&
                         (attr.md_resource_count > 0);
        }
    }

    UCT_EFA_LOADER_CALL(libucp, uct_release_component_list, components);
    return has_domain;
}

/* Without these transports UCP takes a GPU's pointer for host memory. They
 * cannot simply be in the variable: UCP warns of any that the host lacks, and
 * Dask demands CUDA if it sees that word there. */
static void uct_efa_loader_add_gpus(void *libucp, ucp_config_t *config)
{
    uct_efa_loader_value_t transports = uct_efa_loader_get(libucp, config,
                                                           "UCX_TLS");

    if (strcmp(transports.text, UCT_EFA_LOADER_DEFAULT_TLS) != 0) {
        return;
    }

    snprintf(transports.text, sizeof(transports.text),
             UCT_EFA_LOADER_DEFAULT_TLS "%s%s",
             uct_efa_loader_has_domain(libucp, "cuda_cpy") ? ",cuda" : "",
             uct_efa_loader_has_domain(libucp, "rocm_cpy") ? ",rocm" : "");
    if (strcmp(transports.text, UCT_EFA_LOADER_DEFAULT_TLS) != 0) {
        UCT_EFA_LOADER_CALL(libucp, ucp_config_modify, config, "TLS",
                            transports.text);
    }
}

void uct_efa_loader_complete_config(void *libucp, ucp_config_t *config)
{
    pthread_mutex_lock(&uct_efa_loader_config_lock);
    uct_efa_loader_add_gpus(libucp, config);
    pthread_mutex_unlock(&uct_efa_loader_config_lock);
}
