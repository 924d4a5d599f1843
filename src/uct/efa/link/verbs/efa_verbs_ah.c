/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_domain_def.h"

#include <uct/efa/link/efa_pci.h>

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

static uct_efa_verbs_ah_t *
uct_efa_verbs_ah_add(uct_efa_verbs_domain_t *domain,
                     const uct_efa_verbs_ah_t *wanted)
{
    uct_efa_verbs_ah_t *ah = ucs_malloc(sizeof(*ah), "efa_ah");
    int ret;

    if (ah == NULL) {
        return NULL;
    }

    *ah = *wanted;
    kh_put(uct_efa_verbs_ah, &domain->ahs, ah, &ret);
    if (ret == UCS_KH_PUT_FAILED) {
        ucs_free(ah);
        return NULL;
    }

    return ah;
}

uct_efa_verbs_ah_t *uct_efa_verbs_ah_get(uct_efa_verbs_domain_t *domain,
                                         const uct_efa_verbs_port_t *port,
                                         const uct_efa_verbs_dev_addr_t *addr)
{
    int has_lid               = (addr->net == UCT_EFA_VERBS_NET_INFINIBAND);
    uct_efa_verbs_ah_t wanted = {.key = {.lid       = has_lid ? addr->lid : 0,
                                         .port      = port->number,
                                         .gid_index = port->gid_index,
                                         .is_global = !has_lid}};
    uct_efa_verbs_ah_t *ah;
    khiter_t iter;

    memcpy(wanted.key.gid, addr->gid, sizeof(addr->gid));
    pthread_mutex_lock(&domain->ah_lock);
    iter = kh_get(uct_efa_verbs_ah, &domain->ahs, &wanted);
    ah   = (iter != kh_end(&domain->ahs)) ? kh_key(&domain->ahs, iter) :
                                            uct_efa_verbs_ah_add(domain, &wanted);
    if (ah != NULL) {
        ++ah->refcount;
    }

    pthread_mutex_unlock(&domain->ah_lock);
    return ah;
}

void uct_efa_verbs_ah_put(uct_efa_verbs_domain_t *domain,
                          uct_efa_verbs_ah_t *ah)
{
    pthread_mutex_lock(&domain->ah_lock);
    if (--ah->refcount == 0) {
        kh_del(uct_efa_verbs_ah, &domain->ahs,
               kh_get(uct_efa_verbs_ah, &domain->ahs, ah));
        ucs_free(ah);
    }

    pthread_mutex_unlock(&domain->ah_lock);
}

/* Returns an errno */
static int
uct_efa_verbs_ah_create(uct_efa_verbs_domain_t *domain, uct_efa_verbs_ah_t *ah)
{
    struct ibv_ah_attr attr = {.dlid      = ah->key.lid,
                               .is_global = ah->key.is_global,
                               .port_num  = ah->key.port};

    attr.grh.sgid_index = ah->key.gid_index;
    attr.grh.hop_limit  = UCT_EFA_VERBS_HOP_LIMIT;
    memcpy(&attr.grh.dgid, ah->key.gid, sizeof(ah->key.gid));

    /* Some providers fail without setting errno */
    errno      = 0;
    ah->handle = ibv_create_ah(domain->pd, &attr);
    if (ah->handle == NULL) {
        return (errno != 0) ? errno : EINVAL;
    }

    __atomic_store_n(&domain->ah_errno, 0, __ATOMIC_RELAXED);
    return 0;
}

int uct_efa_verbs_ah_hold(uct_efa_verbs_domain_t *domain,
                          uct_efa_verbs_ah_t *ah, struct ibv_ah **handle_p)
{
    int error;

    pthread_mutex_lock(&domain->ah_lock);
    error = (ah->holders == 0) ? uct_efa_verbs_ah_create(domain, ah) : 0;
    ah->holders += (error == 0);
    *handle_p = ah->handle;
    pthread_mutex_unlock(&domain->ah_lock);
    return error;
}

void uct_efa_verbs_ah_release(uct_efa_verbs_domain_t *domain,
                              uct_efa_verbs_ah_t *ah)
{
    pthread_mutex_lock(&domain->ah_lock);
    if (--ah->holders == 0) {
        ibv_destroy_ah(ah->handle);
    }

    pthread_mutex_unlock(&domain->ah_lock);
}

/* A peer that gets no answer keeps resending, so a repeated error is logged
 * only at debug level. */
ucs_status_t uct_efa_verbs_ah_log_error(uct_efa_verbs_domain_t *domain,
                                        const uct_efa_verbs_ah_t *ah, int error)
{
    char name[INET6_ADDRSTRLEN];

    inet_ntop(AF_INET6, ah->key.gid, name, sizeof(name));
    if ((__atomic_exchange_n(&domain->ah_errno, error, __ATOMIC_RELAXED) ==
         error) ||
        uct_efa_verbs_is_lost(domain)) {
        ucs_debug("efa %s: no address handle for %s", domain->super.name, name);
    } else if (uct_efa_verbs_is_limit(error)) {
        uct_efa_verbs_log_create_error(
                domain, "address handles (AHs)", domain->attr.max_ah, error,
                "each process takes one for each remote device "
                "in use, so close idle endpoints or name fewer "
                "devices in UCX_NET_DEVICES");
    } else {
        uct_efa_error(domain->super.name,
                      "cannot create an address handle for %s: %s",
                      "check that the peer's device is %s", name,
                      strerror(error),
                      (domain->attr.vendor_id == UCT_EFA_PCI_VENDOR_AMAZON) ?
                              "in this availability zone and VPC" :
                              "on this network");
    }

    return uct_efa_verbs_is_limit(error) ? UCS_ERR_EXCEEDS_LIMIT :
                                           UCS_ERR_UNREACHABLE;
}
