/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/string.h>

#include <arpa/inet.h>

/* The PCI id of the first EFA generation, whose RDMA does not work with that of
 * later ones. */
#define UCT_EFA_VERBS_FIRST_PART 0xefa0

#define UCT_EFA_VERBS_QPN_BITS     24
#define UCT_EFA_VERBS_EFA_QPN_BITS 16


int uct_efa_verbs_is_reachable(uct_efa_link_t *link,
                               const uct_efa_link_dev_addr_t *addr,
                               const char **reason_p)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);

    *reason_p = uct_efa_verbs_port_check_reach(&verbs->port,
                                               (const void *)addr);
    return *reason_p == NULL;
}

static int uct_efa_verbs_is_valid(const uct_efa_verbs_t *verbs,
                                  const uct_efa_verbs_dev_addr_t *dev,
                                  const uct_efa_verbs_port_addr_t *port)
{
    unsigned qpn_bits = (dev->net == UCT_EFA_VERBS_NET_EFA) ?
                                UCT_EFA_VERBS_EFA_QPN_BITS :
                                UCT_EFA_VERBS_QPN_BITS;

    return (uct_efa_verbs_port_check_reach(&verbs->port, dev) == NULL) &&
           (port->qpn < UCS_BIT(qpn_bits)) && (port->qkey <= INT32_MAX);
}

static unsigned uct_efa_verbs_shared_rdma(const uct_efa_verbs_dev_addr_t *ours,
                                          const uct_efa_verbs_dev_addr_t *other)
{
    return ((ours->part_id == UCT_EFA_VERBS_FIRST_PART) ==
            (other->part_id == UCT_EFA_VERBS_FIRST_PART)) ?
                   (ours->rdma & other->rdma) :
                   0;
}

static void uct_efa_verbs_peer_log(const uct_efa_verbs_t *verbs,
                                   const uct_efa_verbs_peer_t *peer,
                                   uint32_t part_id)
{
    unsigned missing = verbs->port.addr.rdma & ~peer->super.flags;
    char name[UCT_EFA_LINK_NAME_MAX];

    if ((missing != 0) && ucs_log_is_enabled(UCS_LOG_LEVEL_DIAG)) {
        uct_efa_verbs_peer_name(&peer->super, name, sizeof(name));
        uct_efa_diag(verbs->name,
                     "peer %s gets software %s, as its device (0x%x) or its "
                     "rdma-core has no such RDMA that works with ours (0x%x)",
                     "", name, (peer->super.flags == 0) ? "put and get" : "put",
                     part_id, verbs->port.addr.part_id);
    }
}

static void uct_efa_verbs_peer_release_ah(uct_efa_verbs_t *verbs,
                                          uct_efa_verbs_peer_t *peer)
{
    if (peer->handle != NULL) {
        peer->handle = NULL;
        ucs_list_del(&peer->list);
        uct_efa_verbs_ah_release(verbs->domain, peer->ah);
    }
}

/* Releases the AHs of peers that have no endpoint, when the device has run out.
 * The RDMA of such a peer to us then falls back to sends, and our answer to
 * those creates an AH again. Returns whether more AHs can be released once
 * their requests have completed. */
static int uct_efa_verbs_release_idle_ahs(uct_efa_verbs_t *verbs)
{
    uct_efa_verbs_peer_t *peer, *next;
    int has_more = 0;

    ucs_list_for_each_safe(peer, next, &verbs->holders, list) {
        if (peer->super.is_spare && (peer->refcount == 1)) {
            uct_efa_verbs_peer_release_ah(verbs, peer);
        } else {
            has_more |= peer->super.is_spare;
        }
    }

    return has_more;
}

ucs_status_t
uct_efa_verbs_peer_hold_ah(uct_efa_verbs_t *verbs, uct_efa_verbs_peer_t *peer)
{
    struct ibv_ah *handle;
    int error = uct_efa_verbs_ah_hold(verbs->domain, peer->ah, &handle);
    int can_wait;

    if (uct_efa_verbs_is_limit(error)) {
        can_wait = uct_efa_verbs_release_idle_ahs(verbs);
        error    = uct_efa_verbs_ah_hold(verbs->domain, peer->ah, &handle);
        if (uct_efa_verbs_is_limit(error) && can_wait) {
            return UCS_ERR_NO_RESOURCE;
        }
    }

    if (error != 0) {
        return uct_efa_verbs_ah_log_error(verbs->domain, peer->ah, error);
    }

    peer->handle = handle;
    ucs_list_add_tail(&verbs->holders, &peer->list);
    return UCS_OK;
}

ucs_status_t
uct_efa_verbs_peer_create(uct_efa_link_t *link, const uct_efa_link_addr_t *addr,
                          void *owner, uct_efa_link_peer_t **peer_p)
{
    const uct_efa_verbs_dev_addr_t *dev   = (const void *)&addr->dev;
    const uct_efa_verbs_port_addr_t *port = (const void *)&addr->port;
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);
    uct_efa_verbs_peer_t *peer;
    ucs_status_t status;

    if (!uct_efa_verbs_is_valid(verbs, dev, port)) {
        return UCS_ERR_INVALID_ADDR;
    }

    peer = ucs_calloc(1, sizeof(*peer), "efa_verbs_peer");
    if (peer != NULL) {
        peer->ah = uct_efa_verbs_ah_get(verbs->domain, &verbs->port, dev);
    }

    if ((peer == NULL) || (peer->ah == NULL)) {
        ucs_free(peer);
        return UCS_ERR_NO_MEMORY;
    }

    peer->super.owner = owner;
    peer->super.mtu   = ucs_min(dev->mtu, link->attr.mtu);
    peer->super.flags = uct_efa_verbs_shared_rdma(&verbs->port.addr, dev);
    peer->qpn         = port->qpn;
    peer->qkey        = port->qkey;
    peer->refcount    = 1;

    /* UCP makes an endpoint on every device, and a send takes the AH if need be */
    status = verbs->is_secondary ? UCS_OK :
                                   uct_efa_verbs_peer_hold_ah(verbs, peer);
    if ((status != UCS_OK) && (status != UCS_ERR_NO_RESOURCE)) {
        uct_efa_verbs_peer_free(verbs, peer);
        return status;
    }

    uct_efa_verbs_peer_log(verbs, peer, dev->part_id);
    *peer_p = &peer->super;
    return UCS_OK;
}

void uct_efa_verbs_peer_free(uct_efa_verbs_t *verbs, uct_efa_verbs_peer_t *peer)
{
    uct_efa_verbs_peer_release_ah(verbs, peer);
    uct_efa_verbs_ah_put(verbs->domain, peer->ah);
    ucs_free(peer);
}

void uct_efa_verbs_peer_destroy(uct_efa_link_t *link, uct_efa_link_peer_t *peer)
{
    /* Any reference that is left belongs to a request, which needs the AH */
    peer->is_spare = 0;
    uct_efa_verbs_peer_put(ucs_derived_of(link, uct_efa_verbs_t),
                           ucs_derived_of(peer, uct_efa_verbs_peer_t));
}

void uct_efa_verbs_peer_name(const uct_efa_link_peer_t *link_peer, char *name,
                             size_t max)
{
    const uct_efa_verbs_peer_t *peer = (const uct_efa_verbs_peer_t *)link_peer;
    char gid[INET6_ADDRSTRLEN];

    ucs_snprintf_zero(name, max, "%s QP %u",
                      inet_ntop(AF_INET6, peer->ah->key.gid, gid, sizeof(gid)),
                      peer->qpn);
}
