/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_RCACHE_H_
#define UCT_EFA_RCACHE_H_

/* A registration cache, for the releases of UCX in which UCP does not reuse
 * registrations. This is ucs_rcache, made to deregister memory soon after it is
 * unmapped. Any thread may use it. */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

typedef struct uct_efa_rcache uct_efa_rcache_t;
typedef struct uct_efa_rcache_entry uct_efa_rcache_entry_t;


typedef struct uct_efa_rcache_params {
    const char *name;
    /* Registers whole pages; returns NULL, with nothing logged, if it cannot */
    void *(*reg)(void *arg, void *address, size_t length);
    void (*dereg)(void *registration);
    void *arg;
    size_t max_entries; /* Beyond either limit, idle entries are dropped */
    size_t max_bytes;
    int purge_on_fork;
} uct_efa_rcache_params_t;


/**
 * @return NULL, which is no error, if unmapping cannot be noticed here, or if
 *         this release of UCX needs no such cache.
 */
uct_efa_rcache_t *uct_efa_rcache_create(const uct_efa_rcache_params_t *params);


void uct_efa_rcache_destroy(uct_efa_rcache_t *cache);


/** @return An entry that covers the range, or NULL if none could be made. */
uct_efa_rcache_entry_t *uct_efa_rcache_get(uct_efa_rcache_t *cache,
                                           void *address, size_t length,
                                           void **registration_p);


/**
 * Release an entry. If @a revoked is not NULL the entry leaves the cache, and
 * that is called once its last user has released it and it is deregistered.
 */
void uct_efa_rcache_put(uct_efa_rcache_t *cache, uct_efa_rcache_entry_t *entry,
                        void (*revoked)(void *arg), void *arg);


/** Deregister the idle entries of every cache, as all count as locked memory. */
void uct_efa_rcache_purge_all(void);

END_C_DECLS

#endif
