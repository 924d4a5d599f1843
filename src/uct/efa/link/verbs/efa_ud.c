/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* What is particular to UD, the unreliable datagrams of any RDMA device */

#include "efa_verbs_def.h"

#include <errno.h>

/* Verbs cannot query the limit on inline data, so the link tries to create a QP
 * with the first size, and halves it after each failure. */
#define UCT_EFA_UD_MAX_INLINE 128
#define UCT_EFA_UD_MIN_INLINE 32


static uct_efa_verbs_error_t uct_efa_ud_explain(const struct ibv_wc *wc)
{
    uct_efa_verbs_error_t error = {UCT_EFA_LINK_FAILED, .is_local = 1,
                                   .text = ibv_wc_status_str(wc->status)};

    switch (wc->status) {
    case IBV_WC_WR_FLUSH_ERR:
    case IBV_WC_FATAL_ERR:
        error.is_fatal = 1;
        break;
    case IBV_WC_LOC_PROT_ERR:
        error.result = UCT_EFA_LINK_LOCAL_FAULT;
        break;
    case IBV_WC_RNR_RETRY_EXC_ERR:
    case IBV_WC_RETRY_EXC_ERR:
    case IBV_WC_RESP_TIMEOUT_ERR:
        error.result = UCT_EFA_LINK_UNKNOWN;
        break;
    default:
        break;
    }

    return error;
}

static int uct_efa_ud_query_caps(struct ibv_context *context,
                                 const struct ibv_device_attr *device,
                                 uct_efa_verbs_caps_t *caps)
{
    *caps = (uct_efa_verbs_caps_t){.max_send_wr = device->max_qp_wr,
                                   .max_recv_wr = device->max_qp_wr,
                                   .max_inline  = UCT_EFA_UD_MAX_INLINE};
    return 0;
}

static struct ibv_qp *uct_efa_ud_create_qp(const uct_efa_verbs_domain_t *domain,
                                           struct ibv_qp_init_attr_ex *attr)
{
    struct ibv_qp_cap cap = attr->cap;
    struct ibv_qp *qp;

    attr->qp_type = IBV_QPT_UD;
    for (;;) {
        qp = ibv_create_qp_ex(domain->context, attr);
        if ((qp != NULL) || (errno != EINVAL) || (cap.max_inline_data == 0)) {
            return qp;
        }

        cap.max_inline_data = (cap.max_inline_data > UCT_EFA_UD_MIN_INLINE) ?
                                      (cap.max_inline_data / 2) :
                                      0;
        attr->cap           = cap;
    }
}

static const uct_efa_verbs_kind_t uct_efa_ud_kind = {
        .driver        = &uct_efa_ud_driver,
        .uses_path_mtu = 1,
        .link_flags    = UCT_EFA_LINK_FLAG_COMPLETION,
        .recv_prefix   = sizeof(struct ibv_grh),
        .query_caps    = uct_efa_ud_query_caps,
        .create_qp     = uct_efa_ud_create_qp,
        .explain       = uct_efa_ud_explain};

static ucs_status_t
uct_efa_ud_query_domains(uct_efa_domain_desc_t **domains_p, unsigned *count_p)
{
    return uct_efa_verbs_query_domains(&uct_efa_ud_kind, domains_p, count_p);
}

static ucs_status_t
uct_efa_ud_domain_open(const char *name, const uct_efa_domain_config_t *config,
                       uct_efa_domain_t **domain_p)
{
    return uct_efa_verbs_domain_open(&uct_efa_ud_kind, name, config, domain_p);
}

const uct_efa_driver_t uct_efa_ud_driver = {
        .id            = UCT_EFA_DRIVER_UD,
        .query_domains = uct_efa_ud_query_domains,
        .domain_open   = uct_efa_ud_domain_open,
        .domain_close  = uct_efa_verbs_domain_close,
        .query_devices = uct_efa_verbs_query_devices,
        .mem_reg       = uct_efa_verbs_mem_reg,
        .mem_dereg     = uct_efa_verbs_mem_dereg,
        .link_open     = uct_efa_verbs_open};
