/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_vacant.h"
#include "efa_iface.h"
#include "efa_ops.h"


typedef struct {
    uct_base_iface_t super;
    uct_iface_internal_ops_t internal_ops;
    uct_efa_place_t place;
} uct_efa_vacant_t;


static ucs_status_t
uct_efa_vacant_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_base_iface_query(ucs_derived_of(tl_iface, uct_base_iface_t), attr);

    /* UCP asserts that an interface can connect, and divides by its bandwidth */
    attr->cap.flags        = UCT_IFACE_FLAG_CONNECT_TO_IFACE;
    attr->bandwidth.shared = UCS_MBYTE;
    attr->latency          = ucs_linear_func_make(1, 0);
    attr->device_addr_len  = sizeof(uct_efa_device_addr_t);
    attr->iface_addr_len   = sizeof(uct_efa_iface_addr_t);
    return UCS_OK;
}

/* Every peer takes this for a device on another link */
static ucs_status_t
uct_efa_vacant_get_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr)
{
    *(uct_efa_device_addr_t *)addr = (uct_efa_device_addr_t){
            .driver = UINT8_MAX};
    return UCS_OK;
}

static ucs_status_t
uct_efa_vacant_get_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    *(uct_efa_iface_addr_t *)addr = (uct_efa_iface_addr_t){
            .device.driver = UINT8_MAX};
    return UCS_OK;
}

static UCS_CLASS_DECLARE_DELETE_FUNC(uct_efa_vacant_t, uct_iface_t);

static uct_iface_ops_t uct_efa_vacant_ops = {
        .ep_flush               = (void *)ucs_empty_function_return_unsupported,
        .ep_fence               = (void *)ucs_empty_function_return_unsupported,
        .ep_create              = (void *)ucs_empty_function_return_unsupported,
        .ep_destroy             = (void *)ucs_empty_function,
        .iface_flush            = uct_base_iface_flush,
        .iface_fence            = uct_base_iface_fence,
        .iface_progress_enable  = (void *)ucs_empty_function,
        .iface_progress_disable = (void *)ucs_empty_function,
        .iface_progress         = (void *)ucs_empty_function_return_zero,
        .iface_close            = UCS_CLASS_DELETE_FUNC_NAME(uct_efa_vacant_t),
        .iface_query            = uct_efa_vacant_query,
        .iface_get_device_address = uct_efa_vacant_get_device_address,
        .iface_get_address        = uct_efa_vacant_get_address,
        .iface_is_reachable       = (void *)ucs_empty_function_return_zero};

static UCS_CLASS_INIT_FUNC(uct_efa_vacant_t, uct_md_h md, uct_worker_h worker,
                           const uct_iface_params_t *params,
                           const uct_iface_config_t *config,
                           const uct_efa_place_t *place)
{
    uct_efa_compat_init_vacant_ops(&self->internal_ops);
    UCS_CLASS_CALL_SUPER_INIT(
            uct_base_iface_t, &uct_efa_vacant_ops, &self->internal_ops, md,
            worker, params,
            config UCS_STATS_ARG(
                    UCT_IFACE_PARAM_VALUE(params, stats_root, STATS_ROOT, NULL))
                    UCS_STATS_ARG(params->mode.device.dev_name));
    self->place = *place;
    return UCS_OK;
}

static UCS_CLASS_CLEANUP_FUNC(uct_efa_vacant_t)
{
    uct_efa_spread_leave(&self->place);
}

UCS_CLASS_DEFINE(uct_efa_vacant_t, uct_base_iface_t);
UCS_CLASS_DEFINE_NEW_FUNC(uct_efa_vacant_t, uct_iface_t, uct_md_h, uct_worker_h,
                          const uct_iface_params_t *,
                          const uct_iface_config_t *, const uct_efa_place_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_efa_vacant_t, uct_iface_t);
