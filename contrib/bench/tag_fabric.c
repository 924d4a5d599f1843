/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* tag_count.h by libfabric's efa provider, used in its cheapest way: no locks, no
 * shared memory, no source addresses, buffers that are registered beforehand, and
 * injection for what is small enough. */

#include "tag_count.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>

#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* FI_PROGRESS_CONTROL_UNIFIED, which turns the last locks off. The headers may be
 * older than the library, and lack the name. */
#define TAG_CONTROL_UNIFIED ((enum fi_progress)3)

#define TAG_CHECK(_call) tag_check(_call, #_call)

struct tag_end {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    struct fid_mr *mr;
    fi_addr_t peer;
    char *buffers;
    size_t size;
    unsigned unfinished;
};


static ssize_t tag_check(ssize_t result, const char *what)
{
    if (result < 0) {
        errx(1, "%s: %s", what, fi_strerror((int)-result));
    }

    return result;
}

static struct fi_info *tag_find_provider(void)
{
    struct fi_info *hints = fi_allocinfo();
    struct fi_info *info;

    if (hints == NULL) {
        errx(1, "out of memory");
    }

    hints->caps                   = FI_TAGGED | FI_REMOTE_COMM;
    hints->ep_attr->type          = FI_EP_RDM;
    hints->tx_attr->msg_order     = FI_ORDER_SAS; /* As UCP's tags have */
    hints->rx_attr->msg_order     = FI_ORDER_SAS;
    hints->fabric_attr->prov_name = strdup("efa");
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode   = FI_MR_LOCAL | FI_MR_VIRT_ADDR |
                                  FI_MR_ALLOCATED | FI_MR_PROV_KEY;

    TAG_CHECK(fi_getinfo(fi_version(), NULL, NULL, 0, hints, &info));
    fi_freeinfo(hints);

    /* As a hint it is lost */
    info->domain_attr->control_progress = TAG_CONTROL_UNIFIED;
    printf("libfabric %u.%u\n", FI_MAJOR(fi_version()), FI_MINOR(fi_version()));
    return info;
}

tag_end_t *tag_open(char *buffers, size_t size)
{
    struct fi_cq_attr cq_attr = {.format = FI_CQ_FORMAT_CONTEXT};
    struct fi_av_attr av_attr = {.type = FI_AV_TABLE};
    tag_end_t *end            = calloc(1, sizeof(*end));

    if (end == NULL) {
        err(1, "calloc");
    }

    end->buffers = buffers;
    end->size    = size;
    end->info    = tag_find_provider();
    TAG_CHECK(fi_fabric(end->info->fabric_attr, &end->fabric, NULL));
    TAG_CHECK(fi_domain(end->fabric, end->info, &end->domain, NULL));
    TAG_CHECK(fi_av_open(end->domain, &av_attr, &end->av, NULL));
    TAG_CHECK(fi_cq_open(end->domain, &cq_attr, &end->cq, NULL));
    TAG_CHECK(fi_endpoint(end->domain, end->info, &end->ep, NULL));
    TAG_CHECK(fi_ep_bind(end->ep, &end->av->fid, 0));
    TAG_CHECK(fi_ep_bind(end->ep, &end->cq->fid, FI_SEND | FI_RECV));
    TAG_CHECK(fi_enable(end->ep));
    TAG_CHECK(fi_mr_reg(end->domain, buffers, 2 * size, FI_SEND | FI_RECV, 0, 0,
                        0, &end->mr, NULL));
    return end;
}

void tag_connect(tag_end_t *end, tag_end_t *peer)
{
    char address[FI_NAME_MAX];
    size_t length = sizeof(address);

    TAG_CHECK(fi_getname(&peer->ep->fid, address, &length));
    TAG_CHECK(fi_av_insert(end->av, address, 1, &end->peer, 0, NULL));
}

void tag_recv(tag_end_t *end)
{
    TAG_CHECK(fi_trecv(end->ep, end->buffers + end->size, end->size,
                       fi_mr_desc(end->mr), FI_ADDR_UNSPEC, TAG_VALUE, 0, end));
    ++end->unfinished;
}

void tag_send(tag_end_t *end)
{
    if (end->size <= end->info->tx_attr->inject_size) {
        TAG_CHECK(fi_tinject(end->ep, end->buffers, end->size, end->peer,
                             TAG_VALUE));
    } else {
        TAG_CHECK(fi_tsend(end->ep, end->buffers, end->size,
                           fi_mr_desc(end->mr), end->peer, TAG_VALUE, end));
        ++end->unfinished;
    }
}

unsigned tag_progress(tag_end_t *end)
{
    struct fi_cq_entry entry;
    ssize_t count = fi_cq_read(end->cq, &entry, 1);

    if (count != -FI_EAGAIN) {
        end->unfinished -= tag_check(count, "fi_cq_read");
    }

    return end->unfinished;
}

void tag_close(tag_end_t *end)
{
    TAG_CHECK(fi_close(&end->ep->fid));
    TAG_CHECK(fi_close(&end->mr->fid));
    TAG_CHECK(fi_close(&end->cq->fid));
    TAG_CHECK(fi_close(&end->av->fid));
    TAG_CHECK(fi_close(&end->domain->fid));
    TAG_CHECK(fi_close(&end->fabric->fid));
    fi_freeinfo(end->info);
    free(end);
}
