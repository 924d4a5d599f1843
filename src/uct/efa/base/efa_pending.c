/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pending.h"
#include "efa_progress.h"


typedef struct {
    uct_pending_req_t super;
    uct_efa_ep_t *ep;
} uct_efa_pending_fence_t;


static uct_efa_ep_t *uct_efa_pending_ep(ucs_arbiter_group_t *group)
{
    return ucs_container_of(group, uct_efa_ep_t, pending);
}

static uct_pending_req_t *uct_efa_pending_req(ucs_arbiter_elem_t *elem)
{
    return ucs_container_of(elem, uct_pending_req_t, priv);
}

static void uct_efa_pending_count(uct_efa_ep_t *ep, int change)
{
    ep->pending_count += change;
    if (!ep->has_failed) {
        uct_efa_ep_iface(ep)->pending_count += change;
    }
}

ucs_status_t
uct_efa_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req, unsigned flags)
{
    uct_efa_ep_t *ep       = ucs_derived_of(tl_ep, uct_efa_ep_t);
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);
    ucs_status_t status    = UCS_ERR_BUSY;

    UCS_STATIC_ASSERT(sizeof(uct_pending_req_priv_arb_t) <=
                      UCT_PENDING_REQ_PRIV_LEN);

    uct_efa_takeover_lock(iface);
    if (uct_efa_ep_must_queue(ep) || !uct_efa_chan_can_post(ep->chan)) {
        uct_pending_req_arb_group_push(&ep->pending, req);
        uct_efa_pending_count(ep, 1);
        UCT_TL_EP_STAT_PEND(&ep->super);
        if (ep->pending_count == 1) {
            uct_efa_chan_wait(ep->chan);
            uct_efa_progress_push(iface);
        }

        status = UCS_OK;
    }

    UCS_ASYNC_UNBLOCK(iface->async);
    return status;
}

static ucs_status_t uct_efa_pending_fence_run(uct_pending_req_t *req)
{
    uct_efa_pending_fence_t *fence = (uct_efa_pending_fence_t *)req;

    if (uct_efa_chan_fence(fence->ep->chan) != UCS_OK) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_free(fence);
    return UCS_OK;
}

ucs_status_t uct_efa_pending_fence(uct_efa_ep_t *ep)
{
    uct_efa_pending_fence_t *fence;

    if (!uct_efa_ep_must_queue(ep)) {
        return UCS_OK;
    }

    fence = ucs_malloc(sizeof(*fence), "efa_pending_fence");
    if (fence == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    fence->super.func = uct_efa_pending_fence_run;
    fence->ep         = ep;
    uct_pending_req_arb_group_push(&ep->pending, &fence->super);
    uct_efa_pending_count(ep, 1);
    return UCS_OK;
}

void uct_efa_pending_resume(void *owner)
{
    uct_efa_ep_t *ep = owner;

    ucs_arbiter_group_schedule(&uct_efa_ep_iface(ep)->arbiter, &ep->pending);
}

void uct_efa_pending_abandon(uct_efa_ep_t *ep)
{
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);

    iface->pending_count -= ep->pending_count;
    ep->has_failed = 1;
    ucs_arbiter_group_desched(&iface->arbiter, &ep->pending);
}

ucs_arbiter_cb_result_t uct_efa_pending_run(ucs_arbiter_t *arbiter,
                                            ucs_arbiter_group_t *group,
                                            ucs_arbiter_elem_t *elem, void *arg)
{
    uct_pending_req_t *req = uct_efa_pending_req(elem);
    uct_efa_ep_t *ep       = uct_efa_pending_ep(group);
    uct_efa_iface_t *iface = arg;
    ucs_status_t status;

    iface->dispatching = ep;
    status             = req->func(req);
    iface->dispatching = NULL;

    if (status == UCS_OK) {
        uct_efa_pending_count(ep, -1);
        return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
    }

    if (status == UCS_INPROGRESS) {
        return UCS_ARBITER_CB_RESULT_NEXT_GROUP;
    }

    uct_efa_chan_wait(ep->chan);
    return UCS_ARBITER_CB_RESULT_DESCHED_GROUP;
}

static ucs_arbiter_cb_result_t
uct_efa_pending_purge_one(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                          ucs_arbiter_elem_t *elem, void *arg)
{
    const uct_purge_cb_args_t *args = arg;

    uct_efa_pending_count(uct_efa_pending_ep(group), -1);
    if (uct_efa_pending_req(elem)->func == uct_efa_pending_fence_run) {
        ucs_free(uct_efa_pending_req(elem));
    } else if (args->cb != NULL) {
        args->cb(uct_efa_pending_req(elem), args->arg);
    }

    return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
}

void uct_efa_ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb,
                              void *arg)
{
    uct_efa_ep_t *ep         = ucs_derived_of(tl_ep, uct_efa_ep_t);
    uct_efa_iface_t *iface   = uct_efa_ep_iface(ep);
    uct_purge_cb_args_t args = {cb, arg};

    uct_efa_takeover_lock(iface);
    ucs_arbiter_group_purge(&iface->arbiter, &ep->pending,
                            uct_efa_pending_purge_one, &args);
    UCS_ASYNC_UNBLOCK(iface->async);
}
