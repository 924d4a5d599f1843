/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* What is particular to SRD, the reliable datagrams of EFA */

#include "efa_verbs_def.h"

#include <efa_config.h>

#include <infiniband/efadv.h>

/* The service level that asks the network for its lowest latency */
#define UCT_EFA_SRD_LOW_LATENCY 8

#define UCT_EFA_SRD_OUR_BUG "report this as a bug in the efa transport"


/* The index is wc.vendor_err, since wc.status merges codes that need different
 * handling. rdma-core does not install the header that names the codes. */
/* clang-format off */
static const uct_efa_verbs_error_t uct_efa_srd_errors[] = {
    [1]  = {UCT_EFA_LINK_FAILED, .is_fatal = 1,
            .text = "the device flushed its requests"},
    [2]  = {UCT_EFA_LINK_FAILED, .is_fatal = 1,
            .text = "the device had an internal error"},
    [3]  = {UCT_EFA_LINK_FAILED, .is_local = 1,
            .text = "the device lacks the operation",
            .remedy = UCT_EFA_SRD_OUR_BUG},
    [4]  = {UCT_EFA_LINK_FAILED, .is_local = 1,
            .text = "the address handle is stale",
            .remedy = UCT_EFA_SRD_OUR_BUG},
    [5]  = {UCT_EFA_LINK_LOCAL_FAULT, .is_local = 1,
            .text = "a local key, range or right is wrong"},
    [6]  = {UCT_EFA_LINK_FAILED, .is_local = 1,
            .text = "it is too long for the device",
            .remedy = UCT_EFA_SRD_OUR_BUG},
    [7]  = {UCT_EFA_LINK_REMOTE_FAULT,
            .text = "a remote key, range or right is wrong",
            .remedy = "check the peer's registration"},
    [8]  = {UCT_EFA_LINK_GONE,
            .text = "the peer closed its QP meanwhile"},
    [9]  = {UCT_EFA_LINK_GONE,
            .text = "the peer has no such QP"},
    [10] = {UCT_EFA_LINK_NOT_READY,
            .text = "the peer has no receive posted"},
    [11] = {UCT_EFA_LINK_FAILED,
            .text = "the peer's buffer is smaller than its address says",
            .remedy = "check that the address is intact and current"},
    [12] = {UCT_EFA_LINK_FAILED,
            .text = "the peer's reply was not understood",
            .remedy = "check the peer's device and driver"},
    [13] = {UCT_EFA_LINK_UNKNOWN,
            .text = "the peer has stopped answering"},
    [14] = {UCT_EFA_LINK_NOT_KNOWN,
            .text = "the peer has no address handle for us",
            .remedy = "put and get use sends instead"},
    [15] = {UCT_EFA_LINK_UNKNOWN,
            .text = "the peer has never answered"},
    [18] = {UCT_EFA_LINK_UNSUPPORTED,
            .text = "the peer's device lacks a feature",
            .remedy = "put and get use sends instead"}
};
/* clang-format on */

static uct_efa_verbs_error_t uct_efa_srd_explain(const struct ibv_wc *wc)
{
    if ((wc->vendor_err < ucs_static_array_size(uct_efa_srd_errors)) &&
        (uct_efa_srd_errors[wc->vendor_err].text != NULL)) {
        return uct_efa_srd_errors[wc->vendor_err];
    }

    return (uct_efa_verbs_error_t){
            UCT_EFA_LINK_FAILED, .is_local = 1,
            .text   = "this release does not know the code",
            .remedy = "look it up in the EFA driver's efa_io_defs.h"};
}

static int uct_efa_srd_query_caps(struct ibv_context *context,
                                  const struct ibv_device_attr *device,
                                  uct_efa_verbs_caps_t *caps)
{
    struct efadv_device_attr attr = {0};
    int error = efadv_query_device(context, &attr, sizeof(attr));

    *caps = (uct_efa_verbs_caps_t){.max_send_wr   = attr.max_sq_wr,
                                   .max_recv_wr   = attr.max_rq_wr,
                                   .max_inline    = attr.inline_buf_size,
                                   .max_rdma      = attr.max_rdma_size,
                                   .has_rnr_retry = !!(
                                           attr.device_caps &
                                           EFADV_DEVICE_ATTR_CAPS_RNR_RETRY)};
    if (attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_READ) {
        caps->rdma |= UCT_EFA_LINK_FLAG_RDMA_READ;
    }

#if HAVE_DECL_EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE
    if (attr.device_caps & EFADV_DEVICE_ATTR_CAPS_RDMA_WRITE) {
        caps->rdma |= UCT_EFA_LINK_FLAG_RDMA_WRITE;
    }
#endif

    return error;
}

static struct ibv_qp *
uct_efa_srd_create_qp(const uct_efa_verbs_domain_t *domain,
                      struct ibv_qp_init_attr_ex *attr)
{
    struct efadv_qp_init_attr efa_attr = {
            .driver_qp_type = EFADV_QP_DRIVER_TYPE_SRD};
    struct ibv_qp *qp = NULL;

    attr->qp_type = IBV_QPT_DRIVER;
    attr->comp_mask |= IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
    attr->send_ops_flags = IBV_QP_EX_WITH_SEND;
    if (domain->caps.rdma & UCT_EFA_LINK_FLAG_RDMA_READ) {
        attr->send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    }

    if (domain->caps.rdma & UCT_EFA_LINK_FLAG_RDMA_WRITE) {
        attr->send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE;
    }

#ifdef HAVE_STRUCT_EFADV_QP_INIT_ATTR_SL
    /* No capability flag says whether the driver and the device know the level */
    efa_attr.sl = UCT_EFA_SRD_LOW_LATENCY;
    qp = efadv_create_qp_ex(domain->context, attr, &efa_attr, sizeof(efa_attr));
    efa_attr.sl = 0;
#endif

    return (qp != NULL) ? qp :
                          efadv_create_qp_ex(domain->context, attr, &efa_attr,
                                             sizeof(efa_attr));
}

static const uct_efa_verbs_kind_t uct_efa_srd_kind = {
        .driver     = &uct_efa_srd_driver,
        .needs_efa  = 1,
        .link_flags = UCT_EFA_LINK_FLAG_RELIABLE | UCT_EFA_LINK_FLAG_COMPLETION,
        .has_cq_ex  = 1,
        .query_caps = uct_efa_srd_query_caps,
        .create_qp  = uct_efa_srd_create_qp,
        .explain    = uct_efa_srd_explain};

static ucs_status_t
uct_efa_srd_query_domains(uct_efa_domain_desc_t **domains_p, unsigned *count_p)
{
    return uct_efa_verbs_query_domains(&uct_efa_srd_kind, domains_p, count_p);
}

static ucs_status_t
uct_efa_srd_domain_open(const char *name, const uct_efa_domain_config_t *config,
                        uct_efa_domain_t **domain_p)
{
    return uct_efa_verbs_domain_open(&uct_efa_srd_kind, name, config, domain_p);
}

const uct_efa_driver_t uct_efa_srd_driver = {
        .id            = UCT_EFA_DRIVER_SRD,
        .query_domains = uct_efa_srd_query_domains,
        .domain_open   = uct_efa_srd_domain_open,
        .domain_close  = uct_efa_verbs_domain_close,
        .query_devices = uct_efa_verbs_query_devices,
        .mem_reg       = uct_efa_verbs_mem_reg,
        .mem_dereg     = uct_efa_verbs_mem_dereg,
        .link_open     = uct_efa_verbs_open};
