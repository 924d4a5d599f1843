/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_CORE_DEF_H_
#define UCT_EFA_CORE_DEF_H_

/* The types that the core shares with its user: the engine, or a test */

#include <uct/efa/mem/efa_copier.h>
#include <uct/efa/mem/efa_region.h>
#include <uct/efa/wire/efa_wire.h>

BEGIN_C_DECLS

/* Longest message of uct_efa_chan_am_direct() */
#define UCT_EFA_MAX_DIRECT 472

/* Limits of uct_efa_post_am_zcopy() */
#define UCT_EFA_MAX_IOV       3
#define UCT_EFA_MAX_AM_HEADER 128

/* Longest put or get through a copy */
#define UCT_EFA_MAX_COPY UCT_EFA_AM_MAX


typedef struct uct_efa_core uct_efa_core_t;
typedef struct uct_efa_chan uct_efa_chan_t;

typedef size_t (*uct_efa_pack_func_t)(void *dest, void *arg);
typedef void (*uct_efa_unpack_func_t)(void *arg, const void *data,
                                      size_t length);


/* Memory at the peer */
typedef struct uct_efa_remote {
    uint64_t address;
    uint64_t key;
    uint32_t rkey; /* For native RDMA, or UCT_EFA_LINK_NO_KEY */
} uct_efa_remote_t;


/* Calls to the user. Each may post, create and destroy channels, but must not
 * poll or dispatch. While one runs, or a pack function does, the core may be
 * driven by uct_efa_core_serve() and uct_efa_core_transmit(). */
typedef struct uct_efa_core_ops {
    /* An active message; the data lasts until the call returns */
    void (*message)(void *arg, uint8_t id, void *data, size_t length);

    /* The operation that was posted with @a comp has ended */
    void (*complete)(void *arg, void *comp, ucs_status_t status);

    /* Call this unpack function of a get, as it may take any time */
    void (*unpack)(void *arg, uct_efa_unpack_func_t func, void *func_arg,
                   const void *data, size_t length);

    /* The channel that was passed to uct_efa_chan_wait() may have room again */
    void (*resume)(void *chan_user);

    /* The channel has failed, and its operations have been completed */
    void (*fail)(void *chan_user, ucs_status_t status);
} uct_efa_core_ops_t;


typedef struct uct_efa_core_params {
    const uct_efa_core_ops_t *ops;
    void *arg;
    const char *name; /* Of the device, for messages */
    uct_efa_link_t *link;
    uct_efa_regions_t *regions;
    uct_efa_copier_t *copier; /* May be NULL if there is no GPU memory */
    uint64_t id;              /* Random: this incarnation */
    uint64_t seed;            /* Random: connection ids and backoff */
    uint32_t psn;             /* Random: where new connections start */
    uint64_t timeout;         /* Or UCT_EFA_NEVER */
    size_t credit_pool;       /* Bytes to lend to all senders */
    /* Refuse a copied put while a zero-copy put of its channel is outstanding */
    int puts_end_in_order;
    /* A poll that delivers one peer's deferred messages delivers no others */
    int one_peer_per_poll;
} uct_efa_core_params_t;


/* Why a channel failed, or data was lost */
typedef struct uct_efa_failure {
    int is_peer_down; /* The peer's process has ended or closed */
    int is_data_lost; /* Accepted data was lost, and not to an orderly close */
    char text[384];   /* The peer and the cause */
    const char *remedy;
} uct_efa_failure_t;

END_C_DECLS

#endif
