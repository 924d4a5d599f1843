/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_iface.h"
#include "efa_close.h"
#include "efa_ep.h"
#include "efa_md.h"
#include "efa_ops.h"
#include "efa_pending.h"
#include "efa_progress.h"
#include "efa_quirks.h"
#include "efa_ep_ops.h"

#include <uct/efa/diag/efa_report.h>

#include <ucs/sys/string.h>

/* What a receiver lends to all its senders, beyond their allowances */
#define UCT_EFA_IFACE_CREDIT_POOL (32 * UCS_MBYTE)

/* The bytes whose time on the link counts as part of the latency */
#define UCT_EFA_IFACE_LATENCY_BYTES 128

/* Bytes per second, for a copy of data that is in the cache */
#define UCT_EFA_IFACE_COPY_BANDWIDTH 25e9

#define UCT_EFA_IFACE_ATOMIC_POST \
    (UCS_BIT(UCT_ATOMIC_OP_ADD) | UCS_BIT(UCT_ATOMIC_OP_AND) | \
     UCS_BIT(UCT_ATOMIC_OP_OR) | UCS_BIT(UCT_ATOMIC_OP_XOR))

#define UCT_EFA_IFACE_ATOMIC_FETCH \
    (UCT_EFA_IFACE_ATOMIC_POST | UCS_BIT(UCT_ATOMIC_OP_SWAP) | \
     UCS_BIT(UCT_ATOMIC_OP_CSWAP))

/* Put and get have the same limits on zero copy */
#define UCT_EFA_IFACE_SET_RMA_CAP(_cap) \
    do { \
        (_cap).max_bcopy       = UCT_EFA_MAX_COPY; \
        (_cap).max_zcopy       = UCT_EFA_RMA_MAX; \
        (_cap).max_iov         = 1; \
        (_cap).opt_zcopy_align = 1; \
        (_cap).align_mtu       = 1; \
    } while (0)


static ucs_status_t
uct_efa_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_efa_iface_t *iface          = ucs_derived_of(tl_iface, uct_efa_iface_t);
    const uct_efa_link_attr_t *link = &iface->link->attr;

    uct_base_iface_query(&iface->super, attr);

    attr->cap.flags = UCT_IFACE_FLAG_AM_SHORT | UCT_IFACE_FLAG_AM_BCOPY |
                      UCT_IFACE_FLAG_AM_ZCOPY | UCT_IFACE_FLAG_PUT_SHORT |
                      UCT_IFACE_FLAG_PUT_BCOPY | UCT_IFACE_FLAG_PUT_ZCOPY |
                      UCT_IFACE_FLAG_GET_BCOPY | UCT_IFACE_FLAG_GET_ZCOPY |
                      UCT_IFACE_FLAG_ATOMIC_CPU | UCT_IFACE_FLAG_PENDING |
                      UCT_IFACE_FLAG_CB_SYNC | UCT_IFACE_FLAG_CONNECT_TO_IFACE |
                      UCT_IFACE_FLAG_EP_CHECK |
                      UCT_IFACE_FLAG_ERRHANDLE_PEER_FAILURE |
                      UCT_EFA_IFACE_FLAG_INTER_NODE;
    if (uct_efa_takeover_can_wake(&iface->takeover)) {
        attr->cap.event_flags = UCT_IFACE_FLAG_EVENT_SEND_COMP |
                                UCT_IFACE_FLAG_EVENT_RECV |
                                UCT_IFACE_FLAG_EVENT_FD;
    }

    attr->cap.am.max_short       = UCT_EFA_IFACE_MAX_SHORT;
    attr->cap.am.max_bcopy       = UCT_EFA_AM_MAX;
    attr->cap.am.max_zcopy       = UCT_EFA_AM_MAX;
    attr->cap.am.max_hdr         = UCT_EFA_MAX_AM_HEADER;
    attr->cap.am.max_iov         = UCT_EFA_MAX_IOV;
    attr->cap.am.opt_zcopy_align = 1;
    attr->cap.am.align_mtu       = 1;
    attr->cap.put.max_short      = UCT_EFA_IFACE_MAX_SHORT;
    UCT_EFA_IFACE_SET_RMA_CAP(attr->cap.put);
    UCT_EFA_IFACE_SET_RMA_CAP(attr->cap.get);

    attr->cap.atomic32.op_flags  = UCT_EFA_IFACE_ATOMIC_POST;
    attr->cap.atomic64.op_flags  = UCT_EFA_IFACE_ATOMIC_POST;
    attr->cap.atomic32.fop_flags = UCT_EFA_IFACE_ATOMIC_FETCH;
    attr->cap.atomic64.fop_flags = UCT_EFA_IFACE_ATOMIC_FETCH;

    attr->device_addr_len  = sizeof(uct_efa_device_addr_t);
    attr->iface_addr_len   = sizeof(uct_efa_iface_addr_t);
    attr->overhead         = link->overhead;
    attr->bandwidth.shared = link->bandwidth;

    /* UCP picks the device for atomics by latency, and that for puts and gets by
     * bandwidth too. No order holds between two devices, so the same must win. */
    attr->latency = ucs_linear_func_make(
            link->latency + (UCT_EFA_IFACE_LATENCY_BYTES / link->bandwidth), 0);
    return UCS_OK;
}

/* UCP chooses between short, copy, zero copy and rendezvous by these figures */
ucs_status_t
uct_efa_iface_estimate_perf(uct_iface_h tl_iface, uct_perf_attr_t *attr)
{
    uct_efa_iface_t *iface          = ucs_derived_of(tl_iface, uct_efa_iface_t);
    const uct_efa_link_attr_t *link = &iface->link->attr;
    uct_ep_operation_t op = UCT_ATTR_VALUE(PERF, attr, operation, OPERATION,
                                           UCT_EP_OP_LAST);
    ucs_status_t status   = uct_base_iface_estimate_perf(tl_iface, attr);

    if ((status != UCS_OK) || (op == UCT_EP_OP_LAST)) {
        return status;
    }

    /* Its completion takes a packet from the peer */
    if (uct_ep_op_is_zcopy(op) &&
        (attr->field_mask & UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD)) {
        attr->send_post_overhead = link->overhead;
    }

    /* All but these pass through one more buffer, at one end or the other */
    if ((op != UCT_EP_OP_PUT_ZCOPY) && (op != UCT_EP_OP_GET_ZCOPY) &&
        (attr->field_mask & UCT_PERF_ATTR_FIELD_BANDWIDTH)) {
        attr->bandwidth.shared = 1 / ((1 / link->bandwidth) +
                                      (1 / UCT_EFA_IFACE_COPY_BANDWIDTH));
    }

    return UCS_OK;
}

static ucs_status_t
uct_efa_iface_get_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);

    *(uct_efa_device_addr_t *)addr = (uct_efa_device_addr_t){
            iface->driver_id, iface->link->attr.addr.dev};
    return UCS_OK;
}

static ucs_status_t
uct_efa_iface_get_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);

    *(uct_efa_iface_addr_t *)addr = (uct_efa_iface_addr_t){
            UCT_EFA_VERSION_MAJOR,
            UCT_EFA_VERSION_MINOR,
            iface->id,
            iface->link->attr.addr.port,
            {iface->driver_id, iface->link->attr.addr.dev}};
    return UCS_OK;
}

int uct_efa_iface_can_reach(uct_iface_h tl_iface,
                            const uct_device_addr_t *dev_addr,
                            const char **reason_p)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);
    const uct_efa_device_addr_t *addr = (const uct_efa_device_addr_t *)dev_addr;

    if ((addr == NULL) || (addr->driver != iface->driver_id)) {
        *reason_p = "the peer's device is on another link; see UCX_EFA_LINKS";
    } else if (iface->link->ops->is_reachable(iface->link, &addr->link,
                                              reason_p)) {
        return 1;
    }

    ucs_debug(UCT_EFA_UNREACHABLE_FORMAT, iface->name, *reason_p);
    return 0;
}

static int uct_efa_iface_is_reachable(uct_iface_h tl_iface,
                                      const uct_device_addr_t *dev_addr,
                                      const uct_iface_addr_t *iface_addr)
{
    const char *reason;

    return uct_efa_iface_can_reach(tl_iface, dev_addr, &reason);
}

static ucs_status_t uct_efa_iface_flush(uct_iface_h tl_iface, unsigned flags,
                                        uct_completion_t *comp)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);
    unsigned count         = 0;
    ucs_status_t status;

    if (flags & UCT_FLUSH_FLAG_CANCEL) {
        return UCS_ERR_UNSUPPORTED;
    }

    uct_efa_takeover_lock(iface);
    /* UCP takes UCS_OK here to cover the requests that are pending too */
    if (iface->pending_count > 0) {
        status = (comp != NULL) ? UCS_ERR_NO_RESOURCE : UCS_INPROGRESS;
    } else {
        status = uct_efa_core_flush(iface->core, comp, &count);
    }

    /* The caller has counted one completion, if it is told to expect any */
    if ((comp != NULL) && (count > 0)) {
        comp->count += (int)count - 1;
        uct_completion_update_status(comp, (status == UCS_INPROGRESS) ? UCS_OK :
                                                                        status);
        status = UCS_INPROGRESS;
    }

    uct_efa_progress_push(iface);
    uct_efa_takeover_unlock(iface);
    return status;
}

static ucs_status_t uct_efa_iface_fence(uct_iface_h tl_iface, unsigned flags)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);
    ucs_status_t status;
    uct_efa_ep_t *ep;

    uct_efa_takeover_lock(iface);
    status = uct_efa_core_fence(iface->core);
    if (iface->pending_count > 0) {
        ucs_list_for_each(ep, &iface->eps, list) {
            status = (status == UCS_OK) ? uct_efa_pending_fence(ep) : status;
        }
    }

    uct_efa_progress_push(iface);
    uct_efa_takeover_unlock(iface);
    return status;
}

static UCS_CLASS_DECLARE_DELETE_FUNC(uct_efa_iface_t, uct_iface_t);

static uct_iface_ops_t uct_efa_iface_ops = {
        .ep_am_short            = uct_efa_ep_am_short,
        .ep_am_short_iov        = uct_efa_ep_am_short_iov,
        .ep_am_bcopy            = uct_efa_ep_am_bcopy,
        .ep_am_zcopy            = uct_efa_ep_am_zcopy,
        .ep_put_short           = uct_efa_ep_put_short,
        .ep_put_bcopy           = uct_efa_ep_put_bcopy,
        .ep_put_zcopy           = uct_efa_ep_put_zcopy,
        .ep_get_short           = (void *)ucs_empty_function_return_unsupported,
        .ep_get_bcopy           = uct_efa_ep_get_bcopy,
        .ep_get_zcopy           = uct_efa_ep_get_zcopy,
        .ep_atomic32_post       = uct_efa_ep_atomic32_post,
        .ep_atomic64_post       = uct_efa_ep_atomic64_post,
        .ep_atomic32_fetch      = uct_efa_ep_atomic32_fetch,
        .ep_atomic64_fetch      = uct_efa_ep_atomic64_fetch,
        .ep_atomic_cswap32      = uct_efa_ep_atomic_cswap32,
        .ep_atomic_cswap64      = uct_efa_ep_atomic_cswap64,
        .ep_pending_add         = uct_efa_ep_pending_add,
        .ep_pending_purge       = uct_efa_ep_pending_purge,
        .ep_flush               = uct_efa_ep_flush,
        .ep_fence               = uct_efa_ep_fence,
        .ep_check               = uct_efa_ep_check,
        .ep_create              = UCS_CLASS_NEW_FUNC_NAME(uct_efa_ep_t),
        .ep_destroy             = UCS_CLASS_DELETE_FUNC_NAME(uct_efa_ep_t),
        .ep_get_address         = (void *)ucs_empty_function_return_unsupported,
        .ep_connect_to_ep       = (void *)ucs_empty_function_return_unsupported,
        .iface_flush            = uct_efa_iface_flush,
        .iface_fence            = uct_efa_iface_fence,
        .iface_progress_enable  = uct_base_iface_progress_enable,
        .iface_progress_disable = uct_base_iface_progress_disable,
        .iface_progress         = uct_efa_iface_progress,
        .iface_event_fd_get     = uct_efa_iface_event_fd_get,
        .iface_event_arm        = uct_efa_iface_event_arm,
        .iface_close            = UCS_CLASS_DELETE_FUNC_NAME(uct_efa_iface_t),
        .iface_query            = uct_efa_iface_query,
        .iface_get_device_address = uct_efa_iface_get_device_address,
        .iface_get_address        = uct_efa_iface_get_address,
        .iface_is_reachable       = uct_efa_iface_is_reachable};

static ucs_status_t uct_efa_iface_create_core(uct_efa_iface_t *iface,
                                              const uct_efa_md_t *md,
                                              uint64_t timeout)
{
    uct_efa_core_params_t params = {.ops         = &uct_efa_progress_ops,
                                    .arg         = iface,
                                    .name        = iface->name,
                                    .link        = iface->link,
                                    .regions     = md->regions,
                                    .timeout     = timeout,
                                    .credit_pool = UCT_EFA_IFACE_CREDIT_POOL};
    uint64_t random[3];
    ucs_status_t status;

    status = uct_efa_entropy(random, sizeof(random));
    if (status != UCS_OK) {
        return status;
    }

    iface->id   = random[0];
    params.id   = random[0];
    params.seed = random[1];
    params.psn  = random[2];

    params.puts_end_in_order = uct_efa_quirk_puts_end_in_order();
    return uct_efa_core_create(&params, &iface->core);
}

static void uct_efa_iface_init_fields(uct_efa_iface_t *iface,
                                      const uct_efa_md_t *md, const char *name)
{
    iface->async         = iface->super.worker->async;
    iface->nsec_per_tick = UCT_EFA_SEC / ucs_time_sec_value();
    iface->in_progress   = 0;
    iface->needs_memh    = (md->domain->driver->mem_reg != NULL);
    iface->dispatching   = NULL;
    iface->pending_count = 0;
    iface->next_wait_at  = 0;
    iface->driver_id     = md->domain->driver->id;
    uct_efa_burst_init(&iface->burst);
    ucs_arbiter_init(&iface->arbiter);
    ucs_list_head_init(&iface->eps);
    ucs_strncpy_zero(iface->name, name, sizeof(iface->name));
}

/* Alignment binds only data that is lent to the user, which none is. A request
 * that no transport could meet is still refused, as the others refuse it. */
static ucs_status_t
uct_efa_iface_check_alignment(const uct_iface_params_t *params)
{
    size_t align, offset;
    ucs_status_t status;

    status = uct_iface_param_am_alignment(params, UCT_EFA_AM_MAX, 0, 0, &align,
                                          &offset);
    if ((status == UCS_OK) && !ucs_is_pow2(align)) {
        uct_efa_error(NULL, "invalid am_alignment %zu",
                      "allowed are powers of 2", align);
        return UCS_ERR_INVALID_PARAM;
    }

    return status;
}

static UCS_CLASS_INIT_FUNC(uct_efa_iface_t, uct_md_h tl_md, uct_worker_h worker,
                           const uct_iface_params_t *params,
                           const uct_iface_config_t *tl_config)
{
    const uct_efa_iface_config_t *config = (const void *)tl_config;
    uct_efa_md_t *md                     = ucs_derived_of(tl_md, uct_efa_md_t);
    ucs_status_t status;

    if (!(UCT_IFACE_PARAM_VALUE(params, open_mode, OPEN_MODE, 0) &
          UCT_IFACE_OPEN_MODE_DEVICE)) {
        uct_efa_error(NULL,
                      "interfaces open only in UCT_IFACE_OPEN_MODE_DEVICE", "");
        return UCS_ERR_UNSUPPORTED;
    }

    status = uct_efa_iface_config_check(config);
    if (status != UCS_OK) {
        return status;
    }

    status = uct_efa_iface_check_alignment(params);
    if (status != UCS_OK) {
        return status;
    }

    UCS_CLASS_CALL_SUPER_INIT(
            uct_base_iface_t, &uct_efa_iface_ops, &uct_efa_iface_internal_ops,
            tl_md, worker, params,
            tl_config UCS_STATS_ARG(
                    UCT_IFACE_PARAM_VALUE(params, stats_root, STATS_ROOT, NULL))
                    UCS_STATS_ARG(params->mode.device.dev_name));
    uct_efa_iface_init_fields(self, md, params->mode.device.dev_name);

    self->loss = (uct_efa_loss_t){config->exit_on_loss, UCS_AUTO, 0};

    status = uct_efa_report_init(config->stats, &self->stats_path);
    if (status != UCS_OK) {
        return status;
    }

    status = md->domain->driver->link_open(md->domain, self->name,
                                           &config->link, &self->link);
    if (status != UCS_OK) {
        goto err_free_path;
    }

    status = uct_efa_iface_create_core(self, md,
                                       uct_efa_iface_config_timeout(config));
    if (status != UCS_OK) {
        goto err_close_link;
    }

    uct_efa_trace_start(&self->trace, self->core);
    status = uct_efa_takeover_start(self);
    if (status != UCS_OK) {
        goto err_destroy_core;
    }

    uct_efa_monitor_start(self);
    uct_efa_close_watch(self);
    return UCS_OK;

err_destroy_core:
    uct_efa_core_destroy(self->core);
err_close_link:
    self->link->ops->close(self->link);
err_free_path:
    ucs_free(self->stats_path);
    return status;
}

static UCS_CLASS_CLEANUP_FUNC(uct_efa_iface_t)
{
    uct_efa_close_unwatch(self);
    uct_base_iface_progress_disable(&self->super.super,
                                    UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    while (!ucs_list_is_empty(&self->eps)) {
        uct_ep_destroy(
                &ucs_list_head(&self->eps, uct_efa_ep_t, list)->super.super);
    }

    uct_efa_monitor_stop(self);
    uct_efa_takeover_stop(self);
    uct_efa_close_linger(self);
    uct_efa_report_write(self);
    uct_efa_core_destroy(self->core);
    self->link->ops->close(self->link);
    ucs_arbiter_cleanup(&self->arbiter);
    ucs_free(self->stats_path);
}

UCS_CLASS_DEFINE(uct_efa_iface_t, uct_base_iface_t);
UCS_CLASS_DEFINE_NEW_FUNC(uct_efa_iface_t, uct_iface_t, uct_md_h, uct_worker_h,
                          const uct_iface_params_t *,
                          const uct_iface_config_t *);
static UCS_CLASS_DEFINE_DELETE_FUNC(uct_efa_iface_t, uct_iface_t);
