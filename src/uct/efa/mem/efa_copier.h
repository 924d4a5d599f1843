/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_COPIER_H_
#define UCT_EFA_COPIER_H_

/* Copies between GPU memory and host memory, without the CPU's access to the
 * first and without the GPU's library: the network device reads from itself, by
 * RDMA. A copier has a link of its own, so that it can wait for each read. Any
 * thread may use it. */

#include "efa_span.h"

#include <uct/efa/link/efa_driver.h>

#include <pthread.h>

BEGIN_C_DECLS

typedef struct uct_efa_copier {
    uct_efa_domain_t *domain;
    pthread_mutex_t lock;
    uct_efa_link_t *link; /* NULL until it is needed, and after it has failed */
    uct_efa_link_peer_t *self;
    void *buffer; /* Registered host memory, through which all data passes */
    uct_efa_mr_t mr;
} uct_efa_copier_t;


/** This takes nothing from the device. */
void uct_efa_copier_init(uct_efa_copier_t *copier, uct_efa_domain_t *domain);


void uct_efa_copier_cleanup(uct_efa_copier_t *copier);


/** As uct_efa_span_copy(), for GPU memory. Logs its error. */
ucs_status_t uct_efa_copier_copy(uct_efa_copier_t *copier,
                                 const uct_efa_span_t *span, size_t offset,
                                 void *data, size_t length,
                                 uct_efa_span_dir_t dir);

END_C_DECLS

#endif
