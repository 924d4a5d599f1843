/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pending.h"


typedef struct {
    uct_pending_req_t super;
    uct_efa_ep_t *ep;
} uct_efa_pending_fence_t;


/* In a request's private bytes */
typedef struct {
    union {
        uct_pending_req_priv_arb_t arb;
        ucs_queue_elem_t purged;
    };
    /* It runs once this many have ended: barriers if it is an access, or else
     * accesses */
    uint32_t turn;
    uct_efa_pending_kind_t kind;
} uct_efa_pending_priv_t;


static uct_efa_pending_priv_t *uct_efa_pending_priv(ucs_arbiter_elem_t *elem)
{
    return ucs_container_of(elem, uct_efa_pending_priv_t, arb.arb_elem);
}

static uct_efa_ep_t *
uct_efa_pending_ep(ucs_arbiter_group_t *group, uct_efa_pending_kind_t kind)
{
    return (kind == UCT_EFA_PENDING_ACCESS) ?
                   ucs_container_of(group, uct_efa_ep_t, pending_accesses) :
                   ucs_container_of(group, uct_efa_ep_t, pending);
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

static void uct_efa_pending_push(uct_efa_ep_t *ep, uct_pending_req_t *req,
                                 uct_efa_pending_kind_t kind)
{
    uct_efa_pending_priv_t *priv = (uct_efa_pending_priv_t *)req->priv;
    int is_access                = (kind == UCT_EFA_PENDING_ACCESS);
    ucs_arbiter_group_t *group   = is_access ? &ep->pending_accesses :
                                               &ep->pending;
    int is_first                 = ucs_arbiter_group_is_empty(group);

    UCS_STATIC_ASSERT(sizeof(*priv) <= UCT_PENDING_REQ_PRIV_LEN);

    priv->kind = kind;
    priv->turn = is_access ? ep->barriers_added : ep->accesses_added;
    ep->accesses_added += is_access;
    ep->barriers_added += (kind == UCT_EFA_PENDING_BARRIER);
    uct_pending_req_arb_group_push(group, req);
    uct_efa_pending_count(ep, 1);
    if (is_first) {
        uct_efa_chan_wait(ep->chan);
        uct_efa_engine_push(&uct_efa_ep_iface(ep)->engine);
    }
}

static void uct_efa_pending_end(uct_efa_ep_t *ep, uct_efa_pending_kind_t kind)
{
    ep->accesses_ended += (kind == UCT_EFA_PENDING_ACCESS);
    ep->barriers_ended += (kind == UCT_EFA_PENDING_BARRIER);
    uct_efa_pending_count(ep, -1);
}

void uct_efa_pending_init(uct_efa_ep_t *ep)
{
    ep->pending_count  = 0;
    ep->has_failed     = 0;
    ep->refused        = UCT_EFA_PENDING_BARRIER;
    ep->barriers_added = 0;
    ep->barriers_ended = 0;
    ep->accesses_added = 0;
    ep->accesses_ended = 0;
    ucs_arbiter_group_init(&ep->pending);
    ucs_arbiter_group_init(&ep->pending_accesses);
}

void uct_efa_pending_cleanup(uct_efa_ep_t *ep)
{
    if (ep->pending_count > 0) {
        uct_efa_warn(uct_efa_ep_iface(ep)->name,
                     "an endpoint is destroyed with %u requests pending",
                     "purge them first", ep->pending_count);
        uct_efa_ep_pending_purge(&ep->super.super, NULL, NULL);
    }

    ucs_arbiter_group_cleanup(&ep->pending);
    ucs_arbiter_group_cleanup(&ep->pending_accesses);
}

ucs_status_t
uct_efa_ep_pending_add(uct_ep_h tl_ep, uct_pending_req_t *req, unsigned flags)
{
    uct_efa_ep_t *ep       = ucs_derived_of(tl_ep, uct_efa_ep_t);
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);
    ucs_status_t status    = UCS_ERR_BUSY;

    uct_efa_lock(&iface->engine);
    if (uct_efa_pending_blocks(ep, ep->refused) ||
        !uct_efa_post_is_possible(ep->chan)) {
        uct_efa_pending_push(ep, req, ep->refused);
        UCT_TL_EP_STAT_PEND(&ep->super);
        status = UCS_OK;
    }

    ep->refused = UCT_EFA_PENDING_BARRIER;
    uct_efa_unlock(&iface->engine);
    return status;
}

static ucs_status_t uct_efa_pending_fence_run(uct_pending_req_t *req)
{
    uct_efa_pending_fence_t *fence = (uct_efa_pending_fence_t *)req;
    uct_efa_iface_t *iface         = uct_efa_ep_iface(fence->ep);
    ucs_status_t status;

    /* It is called as the user's requests are, from outside the interface */
    uct_efa_lock(&iface->engine);
    status = uct_efa_post_fence(fence->ep->chan);
    uct_efa_unlock(&iface->engine);
    if (status != UCS_OK) {
        return UCS_ERR_NO_RESOURCE;
    }

    ucs_free(fence);
    return UCS_OK;
}

ucs_status_t uct_efa_pending_fence(uct_efa_ep_t *ep)
{
    uct_efa_pending_fence_t *fence;

    if (!uct_efa_pending_blocks(ep, UCT_EFA_PENDING_BARRIER)) {
        return UCS_OK;
    }

    fence = ucs_malloc(sizeof(*fence), "efa_pending_fence");
    if (fence == NULL) {
        return UCS_ERR_NO_MEMORY;
    }

    fence->super.func = uct_efa_pending_fence_run;
    fence->ep         = ep;
    uct_efa_pending_push(ep, &fence->super, UCT_EFA_PENDING_BARRIER);
    return UCS_OK;
}

void uct_efa_pending_resume(void *owner)
{
    uct_efa_ep_t *ep       = owner;
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);

    ucs_arbiter_group_schedule(&iface->arbiter, &ep->pending);
    ucs_arbiter_group_schedule(&iface->arbiter, &ep->pending_accesses);
}

void uct_efa_pending_abandon(uct_efa_ep_t *ep)
{
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);

    iface->pending_count -= ep->pending_count;
    ep->has_failed = 1;
    ucs_arbiter_group_desched(&iface->arbiter, &ep->pending);
    ucs_arbiter_group_desched(&iface->arbiter, &ep->pending_accesses);
}

ucs_arbiter_cb_result_t uct_efa_pending_run(ucs_arbiter_t *arbiter,
                                            ucs_arbiter_group_t *group,
                                            ucs_arbiter_elem_t *elem, void *arg)
{
    const uct_efa_pending_priv_t priv = *uct_efa_pending_priv(elem);
    uct_pending_req_t *req            = uct_efa_pending_req(elem);
    uct_efa_ep_t *ep                  = uct_efa_pending_ep(group, priv.kind);
    int is_access                     = (priv.kind == UCT_EFA_PENDING_ACCESS);
    uct_efa_iface_t *iface            = arg;
    ucs_status_t status;
    unsigned depth;

    /* The request that it waits for schedules it again */
    if (UCS_CIRCULAR_COMPARE32(is_access ? ep->barriers_ended :
                                           ep->accesses_ended,
                               <, priv.turn)) {
        return UCS_ARBITER_CB_RESULT_DESCHED_GROUP;
    }

    iface->dispatching = ep;
    depth              = uct_efa_lock_leave(&iface->engine);
    status             = req->func(req);
    uct_efa_lock_enter(&iface->engine, depth);
    iface->dispatching = NULL;
    ep->refused        = UCT_EFA_PENDING_BARRIER;

    if (status == UCS_OK) {
        uct_efa_pending_end(ep, priv.kind);
        if (priv.kind != UCT_EFA_PENDING_MESSAGE) {
            ucs_arbiter_group_schedule(arbiter, is_access ?
                                                        &ep->pending :
                                                        &ep->pending_accesses);
        }

        return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
    }

    if (status == UCS_INPROGRESS) {
        return UCS_ARBITER_CB_RESULT_NEXT_GROUP;
    }

    uct_efa_chan_wait(ep->chan);
    return UCS_ARBITER_CB_RESULT_DESCHED_GROUP;
}

static ucs_arbiter_cb_result_t
uct_efa_pending_take(ucs_arbiter_t *arbiter, ucs_arbiter_group_t *group,
                     ucs_arbiter_elem_t *elem, void *queue)
{
    uct_efa_pending_priv_t *priv = uct_efa_pending_priv(elem);

    uct_efa_pending_end(uct_efa_pending_ep(group, priv->kind), priv->kind);
    ucs_queue_push(queue, &priv->purged);
    return UCS_ARBITER_CB_RESULT_REMOVE_ELEM;
}

/* Empty both groups into one queue, in the order in which the requests came. UCP
 * may post them again in that order, on another endpoint. */
static void uct_efa_pending_take_all(uct_efa_ep_t *ep, ucs_queue_head_t *all)
{
    ucs_arbiter_t *arbiter = &uct_efa_ep_iface(ep)->arbiter;
    uint32_t taken         = ep->accesses_ended;
    ucs_queue_head_t accesses, others;
    uct_efa_pending_priv_t *priv;

    ucs_queue_head_init(all);
    ucs_queue_head_init(&accesses);
    ucs_queue_head_init(&others);
    ucs_arbiter_group_purge(arbiter, &ep->pending_accesses,
                            uct_efa_pending_take, &accesses);
    ucs_arbiter_group_purge(arbiter, &ep->pending, uct_efa_pending_take,
                            &others);

    while (!ucs_queue_is_empty(&others)) {
        priv = ucs_queue_pull_elem_non_empty(&others, uct_efa_pending_priv_t,
                                             purged);
        for (; UCS_CIRCULAR_COMPARE32(taken, <, priv->turn); ++taken) {
            ucs_queue_push(all, ucs_queue_pull_non_empty(&accesses));
        }

        ucs_queue_push(all, &priv->purged);
    }

    ucs_queue_splice(all, &accesses);
}

void uct_efa_ep_pending_purge(uct_ep_h tl_ep, uct_pending_purge_callback_t cb,
                              void *arg)
{
    uct_efa_ep_t *ep       = ucs_derived_of(tl_ep, uct_efa_ep_t);
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);
    uct_efa_pending_priv_t *priv;
    uct_pending_req_t *req;
    ucs_queue_head_t all;
    unsigned depth;

    uct_efa_lock(&iface->engine);
    uct_efa_pending_take_all(ep, &all);
    while (!ucs_queue_is_empty(&all)) {
        priv = ucs_queue_pull_elem_non_empty(&all, uct_efa_pending_priv_t,
                                             purged);
        req  = uct_efa_pending_req(&priv->arb.arb_elem);
        if (req->func == uct_efa_pending_fence_run) {
            ucs_free(req);
        } else if (cb != NULL) {
            depth = uct_efa_lock_leave(&iface->engine);
            cb(req, arg);
            uct_efa_lock_enter(&iface->engine, depth);
        }
    }

    uct_efa_unlock(&iface->engine);
}
