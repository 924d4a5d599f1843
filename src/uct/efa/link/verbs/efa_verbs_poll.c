/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <ucs/debug/log.h>

#include <string.h>


UCS_F_NOINLINE int uct_efa_verbs_repost(uct_efa_verbs_t *verbs)
{
    struct ibv_recv_wr *first = verbs->used_recvs;
    struct ibv_recv_wr *bad;

    verbs->used_recvs = NULL;
    verbs->used_count = 0;
    return ibv_post_recv(verbs->qp, first, &bad);
}

static UCS_F_ALWAYS_INLINE void
uct_efa_verbs_recycle(uct_efa_verbs_t *verbs, uct_efa_verbs_recv_t *recv)
{
    recv->wr.next     = verbs->used_recvs;
    verbs->used_recvs = &recv->wr;
    ++verbs->used_count;
}

/* Take the receive that holds @a data out of those to be posted again */
static uct_efa_verbs_recv_t *
uct_efa_verbs_withhold(uct_efa_verbs_t *verbs, const void *data)
{
    uct_efa_verbs_recv_t *recv;
    struct ibv_recv_wr **place;

    for (place = &verbs->used_recvs; *place != NULL; place = &(*place)->next) {
        recv = ucs_container_of(*place, uct_efa_verbs_recv_t, wr);
        if (((uintptr_t)data - recv->sge.addr) < recv->sge.length) {
            *place = recv->wr.next;
            --verbs->used_count;
            return recv;
        }
    }

    return NULL;
}

void uct_efa_verbs_keep(uct_efa_link_t *link, const void *data)
{
    uct_efa_verbs_t *verbs     = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_recv_t *recv = uct_efa_verbs_withhold(verbs, data);

    if (recv != NULL) {
        if (verbs->kept != NULL) {
            uct_efa_verbs_recycle(verbs, verbs->kept);
        }

        verbs->kept = recv;
    }
}

void *uct_efa_verbs_retain(uct_efa_link_t *link, const void *data)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_recv_t *recv;

    /* Most receives must stay posted, for the packets that the others await */
    if (verbs->retained_count >= (verbs->buffers.recv_count / 4)) {
        return NULL;
    }

    recv = uct_efa_verbs_withhold(verbs, data);
    verbs->retained_count += (recv != NULL);
    return recv;
}

void uct_efa_verbs_release(uct_efa_link_t *link, void *handle)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);

    --verbs->retained_count;
    uct_efa_verbs_recycle(verbs, handle);
}

/* This function and the next return where the next event goes */
static UCS_F_ALWAYS_INLINE uct_efa_link_event_t *
uct_efa_verbs_finish(uct_efa_verbs_t *verbs, uct_efa_verbs_request_t *request,
                     uct_efa_link_result_t result, uct_efa_link_event_t *event)
{
    uct_efa_verbs_peer_t *peer = request->peer;

    event->ptr           = request->context;
    event->type          = UCT_EFA_LINK_EVENT_DONE;
    event->result        = result;
    request->peer        = NULL;
    request->wr.next     = verbs->free_requests;
    verbs->free_requests = &request->wr;
    ++verbs->free_count;
    uct_efa_verbs_peer_put(verbs, peer);
    return event + (event->ptr != NULL);
}

static UCS_F_ALWAYS_INLINE uct_efa_link_event_t *
uct_efa_verbs_receive(uct_efa_verbs_t *verbs, uint64_t wr_id, uint32_t length,
                      uct_efa_link_event_t *event)
{
    uct_efa_verbs_recv_t *recv = (void *)(wr_id - UCT_EFA_VERBS_WR_RECV);

    uct_efa_verbs_recycle(verbs, recv);
    if (ucs_unlikely(length <= verbs->recv_prefix)) {
        ++verbs->super.stats.drop_short;
        return event;
    }

    event->ptr    = (void *)(recv->sge.addr + verbs->recv_prefix);
    event->length = length - verbs->recv_prefix;
    event->type   = UCT_EFA_LINK_EVENT_RECV;
    return event + 1;
}

static int uct_efa_verbs_is_ready(const uct_efa_verbs_t *verbs)
{
    struct ibv_qp_init_attr init_attr;
    struct ibv_qp_attr attr;

    return (ibv_query_qp(verbs->qp, &attr, IBV_QP_STATE, &init_attr) == 0) &&
           (attr.qp_state == IBV_QPS_RTS);
}

static const char *uct_efa_verbs_remedy(const uct_efa_verbs_error_t *error)
{
    return (error->remedy != NULL) ? error->remedy : "";
}

/* Only UCT_EFA_LINK_FAILED is logged as an error. The layers above tell the
 * user what the other results mean. */
static void uct_efa_verbs_log_error(const uct_efa_verbs_t *verbs,
                                    uct_efa_verbs_peer_t *peer,
                                    const struct ibv_wc *wc,
                                    const uct_efa_verbs_error_t *error)
{
    ucs_log_level_t level = UCS_LOG_LEVEL_DEBUG;
    char name[UCT_EFA_LINK_NAME_MAX];

    if ((error->result == UCT_EFA_LINK_FAILED) && !peer->is_logged) {
        peer->is_logged = 1;
        level           = UCS_LOG_LEVEL_ERROR;
    } else if ((error->result == UCT_EFA_LINK_UNSUPPORTED) ||
               (error->result == UCT_EFA_LINK_NOT_KNOWN)) {
        level = UCS_LOG_LEVEL_DIAG;
    }

    if (ucs_log_is_enabled(level)) {
        uct_efa_verbs_peer_name(&peer->super, name, sizeof(name));
        uct_efa_problem(level, verbs->name,
                        "a request to peer %s ended with code %u: %s", "%s",
                        name, wc->vendor_err, error->text,
                        uct_efa_verbs_remedy(error));
    }
}

static UCS_F_NOINLINE uct_efa_link_event_t *
uct_efa_verbs_on_error(uct_efa_verbs_t *verbs, const struct ibv_wc *wc,
                       uct_efa_link_event_t *event)
{
    uct_efa_verbs_error_t error      = verbs->domain->kind->explain(wc);
    uct_efa_verbs_request_t *request = (void *)wc->wr_id;

    if ((verbs->qp != NULL) &&
        (error.is_fatal ||
         (error.is_local && !uct_efa_verbs_is_ready(verbs)))) {
        uct_efa_verbs_fail(verbs, "its QP failed with code %u: %s%s%s",
                           wc->vendor_err, error.text,
                           (error.remedy != NULL) ? "; " : "",
                           uct_efa_verbs_remedy(&error));
    }

    if (verbs->qp == NULL) {
        /* The link has failed, and the next poll ends all of its requests */
        return event;
    }

    if (wc->wr_id & UCT_EFA_VERBS_WR_RECV) {
        ucs_debug("efa %s: a receive ended with code %u", verbs->name,
                  wc->vendor_err);
        return uct_efa_verbs_receive(verbs, wc->wr_id, 0, event);
    }

    /* RDMA can fall back to sends after these results, but a send cannot */
    if (!request->is_rdma && ((error.result == UCT_EFA_LINK_NOT_KNOWN) ||
                              (error.result == UCT_EFA_LINK_UNSUPPORTED) ||
                              (error.result == UCT_EFA_LINK_REMOTE_FAULT))) {
        error.result = UCT_EFA_LINK_FAILED;
    }

    ++verbs->super.stats.tx_errors;
    uct_efa_verbs_log_error(verbs, request->peer, wc, &error);
    return uct_efa_verbs_finish(verbs, request, error.result, event);
}

static UCS_F_ALWAYS_INLINE unsigned
uct_efa_verbs_translate(uct_efa_verbs_t *verbs, int count)
{
    uct_efa_link_event_t *event = verbs->events;
    const struct ibv_wc *wc;

    for (wc = verbs->wcs; wc < (verbs->wcs + count); ++wc) {
        if (ucs_unlikely(wc->status != IBV_WC_SUCCESS)) {
            event = uct_efa_verbs_on_error(verbs, wc, event);
        } else if (wc->wr_id & UCT_EFA_VERBS_WR_RECV) {
            event = uct_efa_verbs_receive(verbs, wc->wr_id, wc->byte_len,
                                          event);
        } else {
            event = uct_efa_verbs_finish(verbs, (void *)wc->wr_id,
                                         UCT_EFA_LINK_OK, event);
        }
    }

    return event - verbs->events;
}

/* Receives are reposted only as a poll starts, since the caller may read the
 * packets of one poll until the next. Returns an errno. */
static UCS_F_ALWAYS_INLINE int uct_efa_verbs_refill(uct_efa_verbs_t *verbs)
{
    return ucs_unlikely(verbs->used_count >= verbs->repost_batch) ?
                   uct_efa_verbs_repost(verbs) :
                   0;
}

/* Returns the number of completions, or a negative one on failure */
static UCS_F_ALWAYS_INLINE int uct_efa_verbs_read_cq(uct_efa_verbs_t *verbs)
{
    return (uct_efa_verbs_refill(verbs) == 0) ?
                   ibv_poll_cq(verbs->cq, UCT_EFA_VERBS_POLL_MAX, verbs->wcs) :
                   -1;
}

static UCS_F_NOINLINE unsigned
uct_efa_verbs_poll_broken(uct_efa_verbs_t *verbs,
                          const uct_efa_link_event_t **events_p)
{
    uct_efa_verbs_fail(verbs, "its queues no longer work");
    return uct_efa_verbs_poll_failing(&verbs->super, events_p);
}

/* This is not inlined, so that an idle poll saves no registers for it */
static UCS_F_NOINLINE unsigned
uct_efa_verbs_poll_busy(uct_efa_verbs_t *verbs, int count,
                        const uct_efa_link_event_t **events_p)
{
    unsigned event_count;

    *events_p = verbs->events;
    while ((count >= 0) && !uct_efa_verbs_is_lost(verbs->domain)) {
        event_count = uct_efa_verbs_translate(verbs, count);
        if (ucs_likely(event_count > 0) || (count == 0)) {
            return event_count;
        }

        /* No completion made an event. Returning 0 would tell the caller that
         * the CQ is empty, so read it again. */
        count = (verbs->qp != NULL) ? uct_efa_verbs_read_cq(verbs) : -1;
    }

    return uct_efa_verbs_poll_broken(verbs, events_p);
}

unsigned
uct_efa_verbs_poll(uct_efa_link_t *link, const uct_efa_link_event_t **events_p)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    int count              = uct_efa_verbs_read_cq(verbs);

    if ((count | uct_efa_verbs_is_lost(verbs->domain)) == 0) {
        return 0;
    }

    return uct_efa_verbs_poll_busy(verbs, count, events_p);
}

/* Translate completions from the current one on, and end the poll. Returns
 * where the next event goes. */
static UCS_F_ALWAYS_INLINE uct_efa_link_event_t *
uct_efa_verbs_translate_ex(uct_efa_verbs_t *verbs, struct ibv_cq_ex *cq)
{
    uct_efa_link_event_t *event = verbs->events;

    /* If the CQ is broken, the next poll finds that out */
    do {
        if (ucs_unlikely(cq->status != IBV_WC_SUCCESS)) {
            verbs->wcs->wr_id      = cq->wr_id;
            verbs->wcs->status     = cq->status;
            verbs->wcs->vendor_err = ibv_wc_read_vendor_err(cq);

            /* An error may destroy the QP, which takes the lock of its CQ */
            ibv_end_poll(cq);
            return uct_efa_verbs_on_error(verbs, verbs->wcs, event);
        }

        event = (cq->wr_id & UCT_EFA_VERBS_WR_RECV) ?
                        uct_efa_verbs_receive(verbs, cq->wr_id,
                                              ibv_wc_read_byte_len(cq), event) :
                        uct_efa_verbs_finish(verbs, (void *)cq->wr_id,
                                             UCT_EFA_LINK_OK, event);
    } while ((event < (verbs->events + UCT_EFA_VERBS_POLL_MAX)) &&
             (ibv_next_poll(cq) == 0));

    ibv_end_poll(cq);
    return event;
}

/* Returns 0 if there is a completion, ENOENT if there is none, or another errno */
static UCS_F_ALWAYS_INLINE int uct_efa_verbs_start_poll(uct_efa_verbs_t *verbs)
{
    static struct ibv_poll_cq_attr attr;

    return (ucs_unlikely(uct_efa_verbs_is_lost(verbs->domain)) ||
            (uct_efa_verbs_refill(verbs) != 0)) ?
                   EIO :
                   ibv_start_poll(verbs->cq_ex, &attr);
}

static UCS_F_NOINLINE unsigned
uct_efa_verbs_poll_ex_busy(uct_efa_verbs_t *verbs, int error,
                           const uct_efa_link_event_t **events_p)
{
    uct_efa_link_event_t *end;

    *events_p = verbs->events;
    while (error == 0) {
        end = uct_efa_verbs_translate_ex(verbs, verbs->cq_ex);
        if (ucs_likely(end != verbs->events)) {
            return end - verbs->events;
        }

        error = (verbs->qp != NULL) ? uct_efa_verbs_start_poll(verbs) : EIO;
    }

    return (error == ENOENT) ? 0 : uct_efa_verbs_poll_broken(verbs, events_p);
}

unsigned uct_efa_verbs_poll_ex(uct_efa_link_t *link,
                               const uct_efa_link_event_t **events_p)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    int error              = uct_efa_verbs_start_poll(verbs);

    return (error == ENOENT) ?
                   0 :
                   uct_efa_verbs_poll_ex_busy(verbs, error, events_p);
}

/* Fails the requests that were never posted or, if the link itself has failed,
 * all requests. */
static unsigned uct_efa_verbs_end_failed_requests(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_request_t *request = verbs->buffers.requests;
    uct_efa_verbs_request_t *end     = request + verbs->buffers.request_count;
    uct_efa_link_event_t *event      = verbs->events;
    int has_failed                   = (verbs->qp == NULL);

    if (has_failed && !verbs->is_failure_reported) {
        verbs->is_failure_reported = 1;
        *(event++) = (uct_efa_link_event_t){.type = UCT_EFA_LINK_EVENT_FATAL};
    }

    for (;
         (request < end) && (event < (verbs->events + UCT_EFA_VERBS_POLL_MAX));
         ++request) {
        if ((request->peer != NULL) && (has_failed || request->is_unposted)) {
            ++verbs->super.stats.tx_errors;
            request->is_unposted = 0;
            event = uct_efa_verbs_finish(verbs, request, UCT_EFA_LINK_FAILED,
                                         event);
        }
    }

    return event - verbs->events;
}

unsigned uct_efa_verbs_poll_failing(uct_efa_link_t *link,
                                    const uct_efa_link_event_t **events_p)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    unsigned count         = uct_efa_verbs_end_failed_requests(verbs);

    *events_p = verbs->events;
    if ((count > 0) || (verbs->qp == NULL)) {
        return count;
    }

    verbs->ops.poll = (verbs->cq_ex != NULL) ? uct_efa_verbs_poll_ex :
                                               uct_efa_verbs_poll;
    return verbs->ops.poll(link, events_p);
}

void uct_efa_verbs_arm(uct_efa_link_t *link)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    struct ibv_cq *cq;
    void *context;
    int error;

    if ((verbs->channel == NULL) || (verbs->qp == NULL)) {
        return;
    }

    while (ibv_get_cq_event(verbs->channel, &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
    }

    error = ibv_req_notify_cq(verbs->cq, 0);
    if (error != 0) {
        uct_efa_verbs_fail(verbs, "its CQ cannot be armed: %s",
                           strerror(error));
    }
}
