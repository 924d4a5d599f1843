/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_domain_def.h"

#include <ucs/arch/bitops.h>

#include <netinet/in.h>
#include <string.h>

#define UCT_EFA_VERBS_PKEY_MASK 0x7fff

/* The part of a GID that names an InfiniBand subnet */
#define UCT_EFA_VERBS_SUBNET_LENGTH 8


static const uct_efa_verbs_problem_t uct_efa_verbs_no_gid = {
        "its port has no GID", "give its network device an IP address, of the "
                               "version in UCX_EFA_IP_VERSION"};

static const uct_efa_verbs_problem_t uct_efa_verbs_no_address = {
        "its address cannot be read", "check that /sys is mounted"};

static const uct_efa_verbs_problem_t uct_efa_verbs_no_answer = {
        "its port does not answer queries",
        "see 'dmesg' for the driver's report"};

static const uct_efa_verbs_problem_t uct_efa_verbs_inactive = {
        "its port is not active", "bring the link up"};

static const uct_efa_verbs_problem_t uct_efa_verbs_small_mtu = {
        "its MTU is below 512", "raise it"};

static const uct_efa_verbs_problem_t uct_efa_verbs_iwarp = {
        "iWARP has no datagrams", "use another device"};


static double uct_efa_verbs_port_bandwidth(const struct ibv_port_attr *attr)
{
    /* Both fields have one bit set. A lane's speed is of data, in Gb/s. */
    static const double speeds[]  = {2, 4, 8, 10, 13.64, 25, 50, 100};
    static const unsigned lanes[] = {1, 4, 8, 12, 2, 1, 1, 1};

    return speeds[ucs_ilog2(attr->active_speed | 1u)] *
           lanes[ucs_ilog2(attr->active_width | 1u)] * 1e9 / 8;
}

static uct_efa_verbs_net_t
uct_efa_verbs_roce_net(const struct ibv_gid_entry *entry)
{
    if (entry->gid_type != IBV_GID_TYPE_ROCE_V2) {
        return UCT_EFA_VERBS_NET_ROCE_V1;
    }

    return IN6_IS_ADDR_V4MAPPED((const struct in6_addr *)&entry->gid) ?
                   UCT_EFA_VERBS_NET_ROCE_IPV4 :
                   UCT_EFA_VERBS_NET_ROCE_IPV6;
}

/* Higher for a GID that reaches further; 0 for one that is not allowed */
static int uct_efa_verbs_roce_rank(const struct ibv_gid_entry *entry,
                                   uct_efa_ip_version_t ip_version)
{
    switch (uct_efa_verbs_roce_net(entry)) {
    case UCT_EFA_VERBS_NET_ROCE_IPV4:
        return (ip_version == UCT_EFA_IP_V6) ? 0 : 4;
    case UCT_EFA_VERBS_NET_ROCE_IPV6:
        if (ip_version == UCT_EFA_IP_V4) {
            return 0;
        }

        return IN6_IS_ADDR_LINKLOCAL((const struct in6_addr *)&entry->gid) ? 2 :
                                                                             3;
    default:
        return ip_version == UCT_EFA_IP_AUTO;
    }
}

static const uct_efa_verbs_problem_t *
uct_efa_verbs_port_address_roce(struct ibv_context *context, int gid_count,
                                uct_efa_ip_version_t ip_version,
                                uct_efa_verbs_port_t *port)
{
    struct ibv_gid_entry entry;
    int index, rank, best = 0;

    for (index = 0; index < ucs_min(gid_count, UINT8_MAX + 1); ++index) {
        if (ibv_query_gid_ex(context, port->number, index, &entry, 0) != 0) {
            continue;
        }

        rank = uct_efa_verbs_roce_rank(&entry, ip_version);
        if (rank > best) {
            best            = rank;
            port->gid_index = index;
            port->addr.net  = uct_efa_verbs_roce_net(&entry);
            memcpy(port->addr.gid, &entry.gid, sizeof(port->addr.gid));
        }
    }

    return (best > 0) ? NULL : &uct_efa_verbs_no_gid;
}

static const uct_efa_verbs_problem_t *
uct_efa_verbs_port_address(struct ibv_context *context, uct_efa_verbs_net_t net,
                           uint16_t lid, uct_efa_verbs_port_t *port)
{
    union ibv_gid gid;
    __be16 pkey = 0;

    if ((ibv_query_gid(context, port->number, 0, &gid) != 0) ||
        ((net == UCT_EFA_VERBS_NET_INFINIBAND) &&
         (ibv_query_pkey(context, port->number, 0, &pkey) != 0))) {
        return &uct_efa_verbs_no_address;
    }

    memcpy(port->addr.gid, &gid, sizeof(port->addr.gid));
    port->addr.net  = net;
    port->addr.lid  = lid;
    port->addr.pkey = ntohs(pkey) & UCT_EFA_VERBS_PKEY_MASK;
    return NULL;
}

const uct_efa_verbs_problem_t *
uct_efa_verbs_port_query(struct ibv_context *context,
                         const struct ibv_device_attr *device, unsigned number,
                         uct_efa_ip_version_t ip_version, int uses_mtu,
                         uct_efa_verbs_port_t *port)
{
    struct ibv_port_attr attr;
    unsigned mtu;

    if (ibv_query_port(context, number, &attr) != 0) {
        return &uct_efa_verbs_no_answer;
    }

    if (attr.state != IBV_PORT_ACTIVE) {
        return &uct_efa_verbs_inactive;
    }

    mtu = ucs_min(attr.max_msg_sz,
                  uses_mtu ? (128u << attr.active_mtu) : UCT_EFA_LINK_MAX_MTU);
    if (mtu < UCT_EFA_LINK_MIN_MTU) {
        return &uct_efa_verbs_small_mtu;
    }

    *port = (uct_efa_verbs_port_t){
            .addr      = {.part_id = device->vendor_part_id, .mtu = mtu & ~7u},
            .number    = number,
            .bandwidth = uct_efa_verbs_port_bandwidth(&attr)};
    if (device->vendor_id == UCT_EFA_PCI_VENDOR_AMAZON) {
        return uct_efa_verbs_port_address(context, UCT_EFA_VERBS_NET_EFA, 0,
                                          port);
    }

    if (context->device->transport_type == IBV_TRANSPORT_IWARP) {
        return &uct_efa_verbs_iwarp;
    }

    return (attr.link_layer == IBV_LINK_LAYER_ETHERNET) ?
                   uct_efa_verbs_port_address_roce(context, attr.gid_tbl_len,
                                                   ip_version, port) :
                   uct_efa_verbs_port_address(context,
                                              UCT_EFA_VERBS_NET_INFINIBAND,
                                              attr.lid, port);
}

const char *uct_efa_verbs_port_check_reach(const uct_efa_verbs_port_t *port,
                                           const uct_efa_verbs_dev_addr_t *addr)
{
    static const uint8_t no_gid[sizeof(addr->gid)];

    if ((addr->mtu < UCT_EFA_LINK_MIN_MTU) ||
        (memcmp(addr->gid, no_gid, sizeof(no_gid)) == 0)) {
        return "its address is malformed";
    }

    if (addr->net != port->addr.net) {
        return "it is on another kind of network, or uses another IP version";
    }

    if ((addr->net == UCT_EFA_VERBS_NET_INFINIBAND) &&
        ((addr->pkey != port->addr.pkey) ||
         (memcmp(addr->gid, port->addr.gid, UCT_EFA_VERBS_SUBNET_LENGTH) !=
          0))) {
        return "it is in another InfiniBand subnet or partition";
    }

    return NULL;
}
