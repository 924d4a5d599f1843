/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <efa_config.h>

#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/epoll.h>
#include <unistd.h>

/* How often the device resends to a receiver that is not ready (RNR). By
 * default it would retry for ever, and hold the request meanwhile. */
#define UCT_EFA_VERBS_RNR_RETRY 3

#define UCT_EFA_VERBS_BURST_PACKETS 8

/* Estimates, in seconds. A latency is one way, with the network. */
#define UCT_EFA_VERBS_EFA_LATENCY 15e-6
#define UCT_EFA_VERBS_LATENCY     1e-6
#define UCT_EFA_VERBS_OVERHEAD    200e-9

/* Bytes that our headers and the network's add to a packet, roughly */
#define UCT_EFA_VERBS_FRAMING 100

#define UCT_EFA_VERBS_WORKER_REMEDY \
    "each worker takes one, so run fewer, or allow more devices in " \
    "UCX_NET_DEVICES; Open MPI needs one less in each rank with " \
    "OMPI_MCA_osc=^ucx"


/* A request that never completed still refers to its peer */
static void uct_efa_verbs_drop_requests(uct_efa_verbs_t *verbs)
{
    unsigned i;

    for (i = 0; i < verbs->buffers.request_count; ++i) {
        if (verbs->buffers.requests[i].peer != NULL) {
            uct_efa_verbs_peer_put(verbs, verbs->buffers.requests[i].peer);
        }
    }
}

static void uct_efa_verbs_close(uct_efa_link_t *link)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);

    if (verbs->qp != NULL) {
        uct_efa_verbs_stop_qp(verbs);
    }

    if (link->attr.event_fd >= 0) {
        close(link->attr.event_fd);
    }

    if (verbs->cq != NULL) {
        ibv_destroy_cq(verbs->cq);
    }

    if (verbs->parent_pd != NULL) {
        ibv_dealloc_pd(verbs->parent_pd);
    }

    if (verbs->td != NULL) {
        ibv_dealloc_td(verbs->td);
    }

    if (verbs->channel != NULL) {
        ibv_destroy_comp_channel(verbs->channel);
    }

    uct_efa_verbs_drop_requests(verbs);
    uct_efa_verbs_buffers_cleanup(verbs);
    ucs_free(verbs);
}

/* A link that is in use sends, if only to answer a hello */
static unsigned
uct_efa_verbs_send_first(uct_efa_link_t *link, uct_efa_link_peer_t *peer,
                         const uct_efa_link_pkt_t *pkts, unsigned count)
{
    uct_efa_verbs_t *verbs = ucs_derived_of(link, uct_efa_verbs_t);

    uct_efa_verbs_buffers_grow(verbs);
    verbs->ops.send = uct_efa_verbs_send;
    return uct_efa_verbs_send(link, peer, pkts, count);
}

static const uct_efa_link_ops_t uct_efa_verbs_ops = {
        .close        = uct_efa_verbs_close,
        .is_reachable = uct_efa_verbs_is_reachable,
        .peer_create  = uct_efa_verbs_peer_create,
        .peer_destroy = uct_efa_verbs_peer_destroy,
        .peer_name    = uct_efa_verbs_peer_name,
        .send         = uct_efa_verbs_send_first,
        .poll         = uct_efa_verbs_poll,
        .keep         = uct_efa_verbs_keep,
        .retain       = uct_efa_verbs_retain,
        .release      = uct_efa_verbs_release,
        .get_buffer   = uct_efa_verbs_get_buffer,
        .put_buffer   = uct_efa_verbs_put_buffer,
        .arm          = uct_efa_verbs_arm};

static ucs_status_t uct_efa_verbs_find_port(uct_efa_verbs_t *verbs)
{
    static const uct_efa_verbs_problem_t missing = {
            "there is no such device", "choose one that 'ucx_info -d' lists"};
    uct_efa_verbs_domain_t *domain         = verbs->domain;
    const uct_efa_verbs_problem_t *problem = &missing;
    char name[UCT_EFA_DEVICE_NAME_MAX];
    unsigned number;

    for (number = 1; number <= domain->attr.phys_port_cnt; ++number) {
        uct_efa_verbs_port_name(domain, number, name);
        if (strcmp(name, verbs->name) == 0) {
            problem = uct_efa_verbs_port_query(domain->context, &domain->attr,
                                               number, domain->ip_version,
                                               domain->kind->uses_path_mtu,
                                               &verbs->port);
        }
    }

    if (problem != NULL) {
        uct_efa_error(verbs->name, "%s", "%s", problem->what, problem->remedy);
        return UCS_ERR_NO_DEVICE;
    }

    verbs->port.addr.rdma = domain->caps.rdma;
    return UCS_OK;
}

/* A lost device completes nothing, so the link's descriptor joins the
 * completion channel with the domain's 'lost_fd'. This is not a ucs_event_set,
 * whose descriptor would stay open across exec(). */
static ucs_status_t uct_efa_verbs_create_event_fd(uct_efa_verbs_t *verbs)
{
    struct epoll_event event = {.events = EPOLLIN};
    int fd                   = epoll_create1(EPOLL_CLOEXEC);

    verbs->super.attr.event_fd = fd;
    if ((fd < 0) ||
        (epoll_ctl(fd, EPOLL_CTL_ADD, verbs->channel->fd, &event) != 0) ||
        (epoll_ctl(fd, EPOLL_CTL_ADD, verbs->domain->lost_fd, &event) != 0)) {
        uct_efa_error(verbs->name, "cannot set up epoll: %m",
                      "check 'ulimit -n'");
        return UCS_ERR_IO_ERROR;
    }

    return ucs_sys_fcntl_modfl(verbs->channel->fd, O_NONBLOCK, 0);
}

/* Calls on a link are serialized, so its queues need no locks. A thread domain
 * tells rdma-core so. EFA's came with release 59, but left out a barrier until
 * 61. The first that can be told from those by its header is 62. */
static void uct_efa_verbs_drop_locks(uct_efa_verbs_t *verbs)
{
    struct ibv_context *context             = verbs->domain->context;
    struct ibv_parent_domain_init_attr attr = {.pd = verbs->domain->pd};
    struct ibv_td_init_attr td_attr         = {0};

    if (HAVE_DECL_IBV_QUERY_PORT_SPEED && verbs->domain->kind->has_cq_ex) {
        verbs->td = attr.td = ibv_alloc_td(context, &td_attr);
    }

    if (verbs->td != NULL) {
        verbs->parent_pd = ibv_alloc_parent_domain(context, &attr);
    }

    ucs_debug("efa %s: the queues have %s", verbs->name,
              (verbs->parent_pd != NULL) ? "no locks" : "rdma-core's locks");
}

/* Leaves 'cq' NULL, with errno set, if it fails */
static void uct_efa_verbs_try_cq(uct_efa_verbs_t *verbs)
{
    struct ibv_context *context     = verbs->domain->context;
    struct ibv_cq_init_attr_ex attr = {
            .cqe     = verbs->buffers.request_depth + verbs->buffers.recv_depth,
            .channel = verbs->channel,
            .comp_vector = getpid() % ucs_max(context->num_comp_vectors, 1),
            .wc_flags    = IBV_WC_EX_WITH_BYTE_LEN,
            .comp_mask = (verbs->parent_pd != NULL) ? IBV_CQ_INIT_ATTR_MASK_PD :
                                                      0,
            .parent_domain = verbs->parent_pd};

    if (verbs->domain->kind->has_cq_ex) {
        verbs->cq_ex    = ibv_create_cq_ex(context, &attr);
        verbs->cq       = ibv_cq_ex_to_cq(verbs->cq_ex);
        verbs->ops.poll = uct_efa_verbs_poll_ex;
    } else {
        verbs->cq = ibv_create_cq(context, (int)attr.cqe, NULL, attr.channel,
                                  (int)attr.comp_vector);
    }
}

/* Takes the cause from errno */
static ucs_status_t uct_efa_verbs_refuse(const uct_efa_verbs_t *verbs,
                                         const uct_efa_link_config_t *config,
                                         const char *objects, int limit)
{
    if (!config->is_optional || !uct_efa_verbs_is_limit(errno)) {
        return uct_efa_verbs_log_create_error(verbs->domain, objects, limit,
                                              errno,
                                              UCT_EFA_VERBS_WORKER_REMEDY);
    }

    uct_efa_warn(verbs->domain->super.name,
                 "skipping the device: it is out of %s, of which it has %d for "
                 "all processes on this host",
                 UCT_EFA_VERBS_WORKER_REMEDY, objects, limit);
    return UCS_ERR_EXCEEDS_LIMIT;
}

static ucs_status_t uct_efa_verbs_create_cq(uct_efa_verbs_t *verbs,
                                            const uct_efa_link_config_t *config)
{
    struct ibv_context *context = verbs->domain->context;

    verbs->channel = ibv_create_comp_channel(context);
    if (verbs->channel == NULL) {
        uct_efa_error(verbs->name, "cannot create a completion channel: %m",
                      "check 'ulimit -n', and 'dmesg' for the driver's report");
        return UCS_ERR_IO_ERROR;
    }

    uct_efa_verbs_drop_locks(verbs);
    uct_efa_verbs_try_cq(verbs);
    if (verbs->cq != NULL) {
        return uct_efa_verbs_create_event_fd(verbs);
    }

    /* No capability flag says whether a device has notifications, so this error
     * is the only sign that it lacks them. */
    if ((errno == EOPNOTSUPP) || (context->num_comp_vectors == 0)) {
        uct_efa_diag(verbs->name,
                     "the device has no notifications, so a timer polls it",
                     "a newer driver may have them");
        ibv_destroy_comp_channel(verbs->channel);
        verbs->channel = NULL;
        uct_efa_verbs_try_cq(verbs);
    }

    return (verbs->cq != NULL) ?
                   UCS_OK :
                   uct_efa_verbs_refuse(verbs, config,
                                        "completion queues (CQs)",
                                        verbs->domain->attr.max_cq);
}

static ucs_status_t uct_efa_verbs_create_qp(uct_efa_verbs_t *verbs,
                                            const uct_efa_link_config_t *config)
{
    const uct_efa_verbs_domain_t *domain = verbs->domain;
    struct ibv_qp_init_attr_ex attr      = {
                 .send_cq    = verbs->cq,
                 .recv_cq    = verbs->cq,
                 .cap        = {.max_send_wr     = verbs->buffers.request_depth,
                                .max_recv_wr     = verbs->buffers.recv_depth,
                                .max_send_sge    = 2,
                                .max_recv_sge    = 1,
                                .max_inline_data = domain->caps.max_inline},
                 .sq_sig_all = 1,
                 .comp_mask  = IBV_QP_INIT_ATTR_PD,
                 .pd = (verbs->parent_pd != NULL) ? verbs->parent_pd : domain->pd};

    verbs->qp = domain->kind->create_qp(domain, &attr);
    if (verbs->qp == NULL) {
        return uct_efa_verbs_refuse(verbs, config, "queue pairs (QPs)",
                                    domain->attr.max_qp);
    }

    verbs->max_inline = attr.cap.max_inline_data;
    return UCS_OK;
}

static ucs_status_t uct_efa_verbs_start_qp(uct_efa_verbs_t *verbs)
{
    const struct {
        enum ibv_qp_state state;
        int mask;
    } steps[] = {{IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY},
                 {IBV_QPS_RTR, 0},
                 {IBV_QPS_RTS,
                  IBV_QP_SQ_PSN | (verbs->domain->caps.has_rnr_retry ?
                                           IBV_QP_RNR_RETRY :
                                           0)}};
    struct ibv_qp_attr attr = {.qkey      = verbs->qkey,
                               .port_num  = verbs->port.number,
                               .rnr_retry = UCT_EFA_VERBS_RNR_RETRY};
    int error               = 0;
    size_t i;

    for (i = 0; (i < ucs_static_array_size(steps)) && (error == 0); ++i) {
        attr.qp_state = steps[i].state;
        error = ibv_modify_qp(verbs->qp, &attr, IBV_QP_STATE | steps[i].mask);
    }

    if (error == 0) {
        error = uct_efa_verbs_repost(verbs);
    }

    if (error != 0) {
        uct_efa_error(verbs->name, "cannot start a QP: %s",
                      "see 'dmesg' for the driver's report", strerror(error));
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

static ucs_status_t uct_efa_verbs_choose_qkey(uct_efa_verbs_t *verbs)
{
    ucs_status_t status = uct_efa_entropy(&verbs->qkey, sizeof(verbs->qkey));

    /* A Q_Key with the top bit set needs privilege */
    verbs->qkey &= INT32_MAX;
    return status;
}

static void uct_efa_verbs_set_attr(uct_efa_verbs_t *verbs)
{
    const uct_efa_verbs_domain_t *domain = verbs->domain;
    uct_efa_link_attr_t *attr            = &verbs->super.attr;
    uct_efa_verbs_port_addr_t port       = {verbs->qp->qp_num, verbs->qkey, 0};
    int is_efa = (verbs->port.addr.net == UCT_EFA_VERBS_NET_EFA);

    attr->flags       = domain->kind->link_flags | domain->caps.rdma;
    attr->mtu         = verbs->port.addr.mtu;
    attr->burst_bytes = UCT_EFA_VERBS_BURST_PACKETS * attr->mtu;
    attr->max_rdma    = domain->caps.max_rdma;
    attr->latency  = is_efa ? UCT_EFA_VERBS_EFA_LATENCY : UCT_EFA_VERBS_LATENCY;
    attr->overhead = UCT_EFA_VERBS_OVERHEAD;
    attr->bandwidth = verbs->port.bandwidth * attr->mtu /
                      (attr->mtu + UCT_EFA_VERBS_FRAMING);
    attr->remedy = is_efa ? "check that the hosts are in one availability zone "
                            "and VPC, that both or neither are p4d, p4de or "
                            "dl1, and that their security group allows all "
                            "traffic within itself, inbound and outbound" :
                            "check that the two ports reach each other, with "
                            "ibv_ud_pingpong, and that no firewall drops "
                            "RoCE's UDP port 4791";
    memcpy(&attr->addr.dev, &verbs->port.addr, sizeof(verbs->port.addr));
    memcpy(&attr->addr.port, &port, sizeof(port));
    verbs->ops.rdma = (domain->caps.rdma != 0) ? uct_efa_verbs_rdma : NULL;

    verbs->failed_ops      = verbs->ops;
    verbs->failed_ops.send = uct_efa_verbs_send_failing;
    verbs->failed_ops.poll = uct_efa_verbs_poll_failing;
}

ucs_status_t uct_efa_verbs_open(uct_efa_domain_t *domain, const char *dev_name,
                                const uct_efa_link_config_t *config,
                                uct_efa_link_t **link_p)
{
    uct_efa_verbs_t *verbs = ucs_calloc(1, sizeof(*verbs), "efa_verbs");
    ucs_status_t status;

    if (verbs == NULL) {
        uct_efa_error(dev_name, "out of memory for a link", "");
        return UCS_ERR_NO_MEMORY;
    }

    verbs->ops                   = uct_efa_verbs_ops;
    verbs->super.ops             = &verbs->ops;
    verbs->super.attr.event_fd   = -1;
    verbs->super.attr.max_posted = config->peer_queue_len;
    verbs->domain       = ucs_derived_of(domain, uct_efa_verbs_domain_t);
    verbs->recv_prefix  = verbs->domain->kind->recv_prefix;
    verbs->is_secondary = config->is_secondary;
    ucs_list_head_init(&verbs->holders);
    ucs_strncpy_zero(verbs->name, dev_name, sizeof(verbs->name));

    if (((status = uct_efa_verbs_find_port(verbs)) != UCS_OK) ||
        ((status = uct_efa_verbs_choose_qkey(verbs)) != UCS_OK) ||
        ((status = uct_efa_verbs_buffers_init(verbs, config)) != UCS_OK) ||
        ((status = uct_efa_verbs_create_cq(verbs, config)) != UCS_OK) ||
        ((status = uct_efa_verbs_create_qp(verbs, config)) != UCS_OK) ||
        ((status = uct_efa_verbs_start_qp(verbs)) != UCS_OK)) {
        uct_efa_verbs_close(&verbs->super);
        return status;
    }

    uct_efa_verbs_set_attr(verbs);
    *link_p = &verbs->super;
    return UCS_OK;
}
