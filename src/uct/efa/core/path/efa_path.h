/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PATH_H_
#define UCT_EFA_PATH_H_

/* A way to a peer: the link's destination, the packet size, the round trip and the
 * congestion window. A connection has one path. */

#include "efa_cc.h"

#include <uct/efa/core/common/efa_env.h>

BEGIN_C_DECLS

typedef struct uct_efa_path {
    uct_efa_link_peer_t *peer; /* NULL while the path is detached */
    uct_efa_cc_t cc;
    uint16_t mtu;
    uint16_t widest; /* Payload of the largest packet that has arrived */
} uct_efa_path_t;


typedef struct {
    char text[UCT_EFA_LINK_NAME_MAX];
} uct_efa_path_name_t;


/** Get a destination from the link, whose events then name @a owner. */
ucs_status_t uct_efa_path_attach(uct_efa_path_t *path, uct_efa_env_t *env,
                                 const uct_efa_link_addr_t *addr, void *owner);


void uct_efa_path_detach(uct_efa_path_t *path, uct_efa_env_t *env);


/** Forget what was measured, except for the MTU. */
void uct_efa_path_restart(uct_efa_path_t *path, const uct_efa_env_t *env);


/** The peer's address, for messages. The path must be attached. */
uct_efa_path_name_t
uct_efa_path_name(const uct_efa_path_t *path, const uct_efa_env_t *env);


/** Use packets of at most @a mtu bytes from now on. */
void uct_efa_path_reduce_mtu(uct_efa_path_t *path, uct_efa_env_t *env,
                             unsigned mtu);


/** Packets with this much payload seem not to get through: try a smaller MTU. */
void uct_efa_path_black_hole(uct_efa_path_t *path, uct_efa_env_t *env,
                             size_t payload);


static UCS_F_ALWAYS_INLINE void
uct_efa_path_arrived(uct_efa_path_t *path, uint16_t payload)
{
    path->widest = ucs_max(path->widest, payload);
}


/** The peer's device cannot serve this kind of RDMA: a UCT_EFA_LINK_FLAG_RDMA_*. */
static UCS_F_ALWAYS_INLINE void
uct_efa_path_forbid_rdma(uct_efa_path_t *path, unsigned flag)
{
    path->peer->flags &= ~flag;
}


/** Tell the link whether it may take resources from the peer, as no endpoint uses it. */
static UCS_F_ALWAYS_INLINE void
uct_efa_path_set_spare(uct_efa_path_t *path, int is_spare)
{
    if (path->peer != NULL) {
        path->peer->is_spare = is_spare;
    }
}

END_C_DECLS

#endif
