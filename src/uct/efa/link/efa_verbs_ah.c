/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_domain.h"

#include <ucs/algorithm/crc.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>

#include <arpa/inet.h>
#include <errno.h>

#define UCT_EFA_VERBS_HOP_LIMIT 64

#define uct_efa_verbs_ah_hash(_ah) ucs_crc32(0, &(_ah)->key, sizeof((_ah)->key))
#define uct_efa_verbs_ah_equal(_a, _b) \
    (memcmp(&(_a)->key, &(_b)->key, sizeof((_a)->key)) == 0)

KHASH_IMPL(uct_efa_verbs_ah, uct_efa_verbs_ah_t *, char, 0,
           uct_efa_verbs_ah_hash, uct_efa_verbs_ah_equal)


void uct_efa_verbs_ahs_init(uct_efa_verbs_domain_t *domain)
{
    pthread_mutex_init(&domain->ah_lock, NULL);
    kh_init_inplace(uct_efa_verbs_ah, &domain->ahs);
}

void uct_efa_verbs_ahs_cleanup(uct_efa_verbs_domain_t *domain)
{
    kh_destroy_inplace(uct_efa_verbs_ah, &domain->ahs);
    pthread_mutex_destroy(&domain->ah_lock);
}

/* A peer that cannot be answered keeps asking, so repeats are not logged */
static ucs_status_t uct_efa_verbs_ah_refused(uct_efa_verbs_domain_t *domain,
                                             const uint8_t *gid, int error)
{
    int is_limit = (error == ENOMEM) || (error == ENOSPC);
    char name[INET6_ADDRSTRLEN];

    if (error == domain->ah_errno) {
        ucs_debug("efa %s: still no address handle", domain->name);
    } else if (is_limit) {
        uct_efa_verbs_refused(domain, "address handles (AHs)",
                              domain->attr.max_ah, error,
                              "each process takes one for each remote device "
                              "in use, so close idle endpoints or name fewer "
                              "devices in UCX_NET_DEVICES");
    } else {
        ucs_error("efa %s: cannot create an address handle for %s: %s; check "
                  "that the peer's device is on this network",
                  domain->name, inet_ntop(AF_INET6, gid, name, sizeof(name)),
                  strerror(error));
    }

    domain->ah_errno = error;
    return is_limit ? UCS_ERR_EXCEEDS_LIMIT : UCS_ERR_UNREACHABLE;
}

static ucs_status_t uct_efa_verbs_ah_create(uct_efa_verbs_domain_t *domain,
                                            const uct_efa_verbs_ah_key_t *key,
                                            int is_global,
                                            uct_efa_verbs_ah_t **ah_p)
{
    uct_efa_verbs_ah_t *ah  = ucs_malloc(sizeof(*ah), "efa_ah");
    struct ibv_ah_attr attr = {.grh       = {.sgid_index = key->gid_index,
                                             .hop_limit  = UCT_EFA_VERBS_HOP_LIMIT},
                               .dlid      = key->lid,
                               .is_global = is_global,
                               .port_num  = key->port};
    ucs_status_t status;
    int ret;

    if (ah == NULL) {
        goto err_no_memory;
    }

    memcpy(&attr.grh.dgid, key->gid, sizeof(key->gid));
    *ah = (uct_efa_verbs_ah_t){*key, 1, ibv_create_ah(domain->pd, &attr)};
    if (ah->ah == NULL) {
        status = uct_efa_verbs_ah_refused(domain, key->gid, errno);
        goto err_free;
    }

    kh_put(uct_efa_verbs_ah, &domain->ahs, ah, &ret);
    if (ret != UCS_KH_PUT_FAILED) {
        domain->ah_errno = 0;
        *ah_p            = ah;
        return UCS_OK;
    }

    ibv_destroy_ah(ah->ah);
err_no_memory:
    ucs_error("efa %s: out of memory for an address handle", domain->name);
    status = UCS_ERR_NO_MEMORY;
err_free:
    ucs_free(ah);
    return status;
}

ucs_status_t uct_efa_verbs_ah_get(uct_efa_verbs_domain_t *domain,
                                  const uct_efa_verbs_port_t *port,
                                  const uct_efa_verbs_dev_addr_t *addr,
                                  uct_efa_verbs_ah_t **ah_p)
{
    int has_lid               = (addr->net == UCT_EFA_VERBS_NET_INFINIBAND);
    uct_efa_verbs_ah_t wanted = {.key = {.lid       = has_lid ? addr->lid : 0,
                                         .port      = port->number,
                                         .gid_index = port->gid_index}};
    ucs_status_t status       = UCS_OK;
    khiter_t iter;

    memcpy(wanted.key.gid, addr->gid, sizeof(addr->gid));
    pthread_mutex_lock(&domain->ah_lock);
    iter = kh_get(uct_efa_verbs_ah, &domain->ahs, &wanted);
    if (iter == kh_end(&domain->ahs)) {
        status = uct_efa_verbs_ah_create(domain, &wanted.key, !has_lid, ah_p);
    } else {
        *ah_p = kh_key(&domain->ahs, iter);
        ++(*ah_p)->refcount;
    }

    pthread_mutex_unlock(&domain->ah_lock);
    return status;
}

void uct_efa_verbs_ah_put(uct_efa_verbs_domain_t *domain,
                          uct_efa_verbs_ah_t *ah)
{
    pthread_mutex_lock(&domain->ah_lock);
    if (--ah->refcount == 0) {
        kh_del(uct_efa_verbs_ah, &domain->ahs,
               kh_get(uct_efa_verbs_ah, &domain->ahs, ah));
        ibv_destroy_ah(ah->ah);
        ucs_free(ah);
    }

    pthread_mutex_unlock(&domain->ah_lock);
}
