/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_iface.h"

/* The bytes whose time on the link counts as part of the latency */
#define UCT_EFA_IFACE_LATENCY_BYTES 512

/* UCP gives its lanes to the lowest latency, and UCX's own transports leave the
 * network out of theirs: srd says 620 ns on the same device, and shared memory 80.
 * So a reliable link states this much at most, in seconds. Where UCP also takes its
 * thresholds from that figure, it is as high as still ranks before UDP. */
#define UCT_EFA_IFACE_LANE_LATENCY (UCT_EFA_UCP_ASKS_FOR_COSTS ? 200e-9 : 7e-6)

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


/* UCP picks the device for atomics by latency, and that for puts and gets by
 * bandwidth too. No order holds between two devices, so the same must win. */
static ucs_linear_func_t
uct_efa_iface_latency(const uct_efa_link_attr_t *link, double latency)
{
    return ucs_linear_func_make(latency + (UCT_EFA_IFACE_LATENCY_BYTES /
                                           link->bandwidth),
                                0);
}

ucs_status_t uct_efa_iface_query(uct_iface_h tl_iface, uct_iface_attr_t *attr)
{
    uct_efa_iface_t *iface          = ucs_derived_of(tl_iface, uct_efa_iface_t);
    const uct_efa_link_attr_t *link = &iface->engine.link->attr;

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
    if (uct_efa_engine_has_thread(&iface->engine)) {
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
    attr->priority         = iface->place.priority;
    attr->latency          = uct_efa_iface_latency(
                     link, (link->flags & UCT_EFA_LINK_FLAG_RELIABLE) ?
                                   ucs_min(link->latency, UCT_EFA_IFACE_LANE_LATENCY) :
                                   link->latency);
    return UCS_OK;
}

/* How often the transport copies each byte, beside what UCP itself does */
static unsigned
uct_efa_iface_copies(const uct_efa_link_attr_t *link, uct_ep_operation_t op)
{
    if (op == UCT_EP_OP_PUT_ZCOPY) {
        return !(link->flags & UCT_EFA_LINK_FLAG_RDMA_WRITE);
    }

    if (op == UCT_EP_OP_GET_ZCOPY) {
        return !(link->flags & UCT_EFA_LINK_FLAG_RDMA_READ);
    }

    /* Out of the receiver's packets, and on a link that may lose them, into a
     * buffer for resends too */
    return (link->flags & UCT_EFA_LINK_FLAG_RELIABLE) ? 1 : 2;
}

/* The ranks of a host share the link, and UCP divides this figure among them. But
 * each copies with a CPU of its own. */
static uct_ppn_bandwidth_t
uct_efa_iface_bandwidth(const uct_efa_iface_t *iface, uct_ep_operation_t op)
{
    const uct_efa_link_attr_t *link = &iface->engine.link->attr;
    double copy_time                = uct_efa_iface_copies(link, op) /
                       (UCT_EFA_IFACE_COPY_BANDWIDTH * iface->place.ranks);

    return (uct_ppn_bandwidth_t){.shared = 1 /
                                           ((1 / link->bandwidth) + copy_time)};
}

/* UCP chooses between short, copy, zero copy and rendezvous by these figures */
ucs_status_t
uct_efa_iface_estimate_perf(uct_iface_h tl_iface, uct_perf_attr_t *attr)
{
    uct_efa_iface_t *iface          = ucs_derived_of(tl_iface, uct_efa_iface_t);
    const uct_efa_link_attr_t *link = &iface->engine.link->attr;
    uct_ep_operation_t op = UCT_ATTR_VALUE(PERF, attr, operation, OPERATION,
                                           UCT_EP_OP_LAST);
    ucs_status_t status   = uct_base_iface_estimate_perf(tl_iface, attr);

    /* Without an operation, UCP is choosing a lane */
    if ((status != UCS_OK) || (op == UCT_EP_OP_LAST)) {
        return status;
    }

    /* Its completion takes a packet from the peer */
    if (uct_ep_op_is_zcopy(op) &&
        (attr->field_mask & UCT_PERF_ATTR_FIELD_SEND_POST_OVERHEAD)) {
        attr->send_post_overhead = link->overhead;
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_LATENCY) {
        attr->latency = uct_efa_iface_latency(link, link->latency);
    }

    if (attr->field_mask & UCT_PERF_ATTR_FIELD_BANDWIDTH) {
        attr->bandwidth = uct_efa_iface_bandwidth(iface, op);
    }

    uct_efa_compat_set_path_bandwidth(attr, uct_efa_iface_bandwidth(iface, op));
    return UCS_OK;
}

ucs_status_t
uct_efa_iface_get_device_address(uct_iface_h tl_iface, uct_device_addr_t *addr)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);

    *(uct_efa_device_addr_t *)addr = (uct_efa_device_addr_t){
            iface->driver_id, iface->engine.link->attr.addr.dev};
    return UCS_OK;
}

ucs_status_t
uct_efa_iface_get_address(uct_iface_h tl_iface, uct_iface_addr_t *addr)
{
    uct_efa_iface_t *iface = ucs_derived_of(tl_iface, uct_efa_iface_t);

    *(uct_efa_iface_addr_t *)addr = (uct_efa_iface_addr_t){
            UCT_EFA_VERSION_MAJOR,
            UCT_EFA_VERSION_MINOR,
            iface->id,
            iface->engine.link->attr.addr.port,
            {iface->driver_id, iface->engine.link->attr.addr.dev}};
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
    } else if (iface->engine.link->ops->is_reachable(iface->engine.link,
                                                     &addr->link, reason_p)) {
        return 1;
    }

    ucs_debug(UCT_EFA_UNREACHABLE_FORMAT, iface->name, *reason_p);
    return 0;
}

int uct_efa_iface_is_reachable(uct_iface_h tl_iface,
                               const uct_device_addr_t *dev_addr,
                               const uct_iface_addr_t *iface_addr)
{
    const char *reason;

    return uct_efa_iface_can_reach(tl_iface, dev_addr, &reason);
}
