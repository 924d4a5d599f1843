/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <string.h>

/* A peer may hold this many requests for each that is still free. The device
 * takes seconds to give up on a silent peer, and the others must go on. */
#define UCT_EFA_VERBS_PEER_SHARE 3


/* How many more slots of the send queue the peer may take */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_verbs_peer_slots(const uct_efa_verbs_t *verbs,
                         const uct_efa_verbs_peer_t *peer)
{
    unsigned held     = peer->refcount - 1;
    unsigned reserved = (verbs->free_count + held) /
                        (UCT_EFA_VERBS_PEER_SHARE + 1);

    return (verbs->free_count > reserved) ? (verbs->free_count - reserved) : 0;
}

static UCS_F_ALWAYS_INLINE uct_efa_verbs_request_t *
uct_efa_verbs_take(uct_efa_verbs_t *verbs, uct_efa_verbs_peer_t *peer,
                   void *context, int is_rdma)
{
    uct_efa_verbs_request_t *request = ucs_container_of(verbs->free_requests,
                                                        uct_efa_verbs_request_t,
                                                        wr);

    verbs->free_requests = request->wr.next;
    request->peer        = peer;
    request->context     = context;
    request->is_rdma     = is_rdma;
    return request;
}

static UCS_F_ALWAYS_INLINE void uct_efa_verbs_charge(uct_efa_verbs_t *verbs,
                                                     uct_efa_verbs_peer_t *peer,
                                                     unsigned count)
{
    verbs->free_count -= count;
    peer->refcount += count;
}

static UCS_F_ALWAYS_INLINE void
uct_efa_verbs_fill(const uct_efa_verbs_t *verbs,
                   uct_efa_verbs_request_t *request,
                   const uct_efa_link_pkt_t *pkt)
{
    unsigned length     = pkt->header_length + pkt->data_length;
    struct ibv_sge *sge = request->sge;

    sge[0].length = pkt->header_length;
    sge[1]        = (struct ibv_sge){(uintptr_t)pkt->data, pkt->data_length,
                                     pkt->lkey};
    request->wr.num_sge = 1 + (pkt->data_length > 0);
    if ((length <= verbs->max_inline) && (pkt->lkey == UCT_EFA_LINK_NO_KEY)) {
        sge[0].addr            = (uintptr_t)pkt->header;
        request->wr.send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE;
        return;
    }

    sge[0].addr            = (uintptr_t)request->buffer;
    request->wr.send_flags = IBV_SEND_SIGNALED;
    memcpy(request->buffer, pkt->header, pkt->header_length);
    if ((pkt->lkey == UCT_EFA_LINK_NO_KEY) && (pkt->data_length > 0)) {
        memcpy(request->buffer + pkt->header_length, pkt->data,
               pkt->data_length);
        sge[0].length       = length;
        request->wr.num_sge = 1;
    }
}

/* This uses ibv_post_send(), as many UD devices lack the ibv_wr_*() calls. The
 * free requests are already linked, so the head of that list is the batch. */
unsigned uct_efa_verbs_send(uct_efa_link_t *link,
                            uct_efa_link_peer_t *link_peer,
                            const uct_efa_link_pkt_t *pkts, unsigned count)
{
    uct_efa_verbs_t *verbs     = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_peer_t *peer = (uct_efa_verbs_peer_t *)link_peer;
    struct ibv_send_wr *first  = verbs->free_requests;
    unsigned slots             = uct_efa_verbs_peer_slots(verbs, peer);
    const uct_efa_link_pkt_t *end;
    uct_efa_verbs_request_t *request;
    struct ibv_send_wr *bad;
    ucs_status_t status;
    int error;

    count = ucs_min(count, slots);
    if (ucs_unlikely(count == 0)) {
        return 0;
    }

    if (ucs_unlikely(peer->handle == NULL)) {
        status = uct_efa_verbs_peer_hold_ah(verbs, peer);
        if (status != UCS_OK) {
            return (status == UCS_ERR_NO_RESOURCE) ?
                           0 :
                           uct_efa_verbs_send_failing(link, link_peer, pkts,
                                                      count);
        }
    }

    uct_efa_verbs_charge(verbs, peer, count);
    end = pkts + count;
    do {
        request = uct_efa_verbs_take(verbs, peer, pkts->context, 0);
        request->wr.wr.ud.ah          = peer->handle;
        request->wr.wr.ud.remote_qpn  = peer->qpn;
        request->wr.wr.ud.remote_qkey = peer->qkey;
        uct_efa_verbs_fill(verbs, request, pkts);
    } while (++pkts < end);

    request->wr.next = NULL;
    error            = ibv_post_send(verbs->qp, first, &bad);
    if (ucs_unlikely(error != 0)) {
        uct_efa_verbs_fail(verbs, "a send was refused: %s", strerror(error));
    }

    return count;
}

static void uct_efa_verbs_fail_request(uct_efa_verbs_t *verbs,
                                       uct_efa_verbs_request_t *request)
{
    request->is_unposted = 1;
    verbs->ops.poll      = uct_efa_verbs_poll_failing;
}

unsigned
uct_efa_verbs_send_failing(uct_efa_link_t *link, uct_efa_link_peer_t *link_peer,
                           const uct_efa_link_pkt_t *pkts, unsigned count)
{
    uct_efa_verbs_t *verbs     = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_peer_t *peer = (uct_efa_verbs_peer_t *)link_peer;
    unsigned i;

    for (i = 0; (i < count) && (verbs->free_count > 0); ++i) {
        uct_efa_verbs_charge(verbs, peer, 1);
        uct_efa_verbs_fail_request(verbs,
                                   uct_efa_verbs_take(verbs, peer,
                                                      pkts[i].context, 0));
    }

    return i;
}

/* Returns an errno */
static int uct_efa_verbs_post_rdma(uct_efa_verbs_t *verbs,
                                   const uct_efa_verbs_request_t *request,
                                   const uct_efa_link_rdma_t *rdma)
{
    const uct_efa_verbs_peer_t *peer = request->peer;
    struct ibv_qp_ex *qp             = ibv_qp_to_qp_ex(verbs->qp);

    ibv_wr_start(qp);
    qp->wr_id    = request->wr.wr_id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    if (rdma->is_write) {
        ibv_wr_rdma_write(qp, rdma->rkey, rdma->remote_addr);
    } else {
        ibv_wr_rdma_read(qp, rdma->rkey, rdma->remote_addr);
    }

    ibv_wr_set_sge(qp, rdma->lkey, (uintptr_t)rdma->buffer, rdma->length);
    ibv_wr_set_ud_addr(qp, peer->handle, peer->qpn, peer->qkey);
    return ibv_wr_complete(qp);
}

int uct_efa_verbs_rdma(uct_efa_link_t *link, uct_efa_link_peer_t *link_peer,
                       const uct_efa_link_rdma_t *rdma)
{
    uct_efa_verbs_t *verbs     = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_peer_t *peer = (uct_efa_verbs_peer_t *)link_peer;
    ucs_status_t status = (verbs->qp != NULL) ? UCS_OK : UCS_ERR_IO_ERROR;
    uct_efa_verbs_request_t *request;
    int error;

    if ((status == UCS_OK) && (peer->handle == NULL)) {
        status = uct_efa_verbs_peer_hold_ah(verbs, peer);
    }

    if ((status == UCS_ERR_NO_RESOURCE) ||
        (uct_efa_verbs_peer_slots(verbs, peer) == 0)) {
        return 0;
    }

    uct_efa_verbs_charge(verbs, peer, 1);
    request = uct_efa_verbs_take(verbs, peer, rdma->context, 1);
    if (status != UCS_OK) {
        uct_efa_verbs_fail_request(verbs, request);
        return 1;
    }

    error = uct_efa_verbs_post_rdma(verbs, request, rdma);
    if (error != 0) {
        uct_efa_verbs_fail(verbs, "an RDMA request was refused: %s",
                           strerror(error));
    }

    return 1;
}
