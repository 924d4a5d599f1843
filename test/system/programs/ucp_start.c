/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Starts UCP with a worker, and prints the context. Each argument, NAME=VALUE,
 * goes to ucp_config_modify(). The status is 0 if it started. */

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <string.h>


int main(int argc, char **argv)
{
    ucp_params_t params               = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                                         .features   = UCP_FEATURE_TAG};
    ucp_worker_params_t worker_params = {0};
    ucp_config_t *config              = NULL;
    ucp_context_h context;
    ucs_status_t status;
    ucp_worker_h worker;
    const char *name;
    int i;

    if ((argc > 1) && (ucp_config_read(NULL, NULL, &config) != UCS_OK)) {
        return 2;
    }

    for (i = 1; i < argc; ++i) {
        name = strsep(&argv[i], "=");
        if (ucp_config_modify(config, name, argv[i]) != UCS_OK) {
            return 2;
        }
    }

    status = ucp_init(&params, config, &context);
    if (config != NULL) {
        ucp_config_release(config);
    }

    if (status != UCS_OK) {
        return 1;
    }

    status = ucp_worker_create(context, &worker_params, &worker);
    if (status == UCS_OK) {
        ucp_context_print_info(context, stdout);
        ucp_worker_destroy(worker);
    }

    ucp_cleanup(context);
    return status != UCS_OK;
}
