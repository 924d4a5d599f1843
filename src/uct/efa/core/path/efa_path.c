/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_path.h"

#include <ucs/debug/log.h>

/* Packet sizes to try after a black hole: within Ethernet's 1500 bytes, and within
 * the 1280 that IPv6 guarantees */
#define UCT_EFA_PATH_ETHERNET_MTU 1440
#define UCT_EFA_PATH_SAFE_MTU     1216


ucs_status_t uct_efa_path_attach(uct_efa_path_t *path, uct_efa_env_t *env,
                                 const uct_efa_link_addr_t *addr, void *owner)
{
    ucs_status_t status = env->link->ops->peer_create(env->link, addr, owner,
                                                      &path->peer);

    if (status == UCS_OK) {
        path->mtu = path->peer->mtu;
    }

    return status;
}

void uct_efa_path_detach(uct_efa_path_t *path, uct_efa_env_t *env)
{
    if (path->peer != NULL) {
        env->link->ops->peer_destroy(env->link, path->peer);
        path->peer = NULL;
    }
}

void uct_efa_path_restart(uct_efa_path_t *path, const uct_efa_env_t *env)
{
    uct_efa_cc_init(&path->cc, env->is_reliable);
    path->widest = 0;
}

uct_efa_path_name_t
uct_efa_path_name(const uct_efa_path_t *path, const uct_efa_env_t *env)
{
    uct_efa_path_name_t name;

    env->link->ops->peer_name(path->peer, name.text, sizeof(name.text));
    return name;
}

void uct_efa_path_reduce_mtu(uct_efa_path_t *path, uct_efa_env_t *env,
                             unsigned mtu)
{
    mtu = ucs_max(mtu, UCT_EFA_LINK_MIN_MTU);
    if ((mtu >= path->mtu) || (path->peer == NULL)) {
        return;
    }

    uct_efa_diag(env->params.name,
                 "packets of %u bytes do not reach peer %s, so %u are now used",
                 "check the MTU along the path", path->mtu,
                 uct_efa_path_name(path, env).text, mtu);
    UCT_EFA_COUNT(env, mtu_reductions);
    path->mtu = mtu;
    uct_efa_cc_forget_losses(&path->cc, mtu);
}

void uct_efa_path_black_hole(uct_efa_path_t *path, uct_efa_env_t *env,
                             size_t payload)
{
    size_t size = payload + UCT_EFA_LINK_MAX_HEADER;

    if (ucs_min(size, path->mtu) > UCT_EFA_PATH_ETHERNET_MTU) {
        uct_efa_path_reduce_mtu(path, env, UCT_EFA_PATH_ETHERNET_MTU);
    } else if (size > UCT_EFA_PATH_SAFE_MTU) {
        uct_efa_path_reduce_mtu(path, env, UCT_EFA_PATH_SAFE_MTU);
    }
}
