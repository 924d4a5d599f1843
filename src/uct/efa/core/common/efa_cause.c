/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_cause.h"

#include <stdio.h>

#define UCT_EFA_CAUSE_KEY_REMEDY \
    "keep the region registered until operations on it have completed, and " \
    "stay within it"

#define UCT_EFA_CAUSE_INFO_GONE \
    { \
        UCS_ERR_CONNECTION_RESET, "is gone: its port is closed", \
                "find out why its process ended, or whether a firewall " \
                "rejects the " \
                "traffic" \
    }


typedef struct {
    ucs_status_t status;
    const char *what;   /* Follows the peer's name */
    const char *remedy; /* NULL for the link's own advice */
} uct_efa_cause_info_t;


static const uct_efa_cause_info_t uct_efa_causes[UCT_EFA_CAUSE_LAST] = {
        [UCT_EFA_CAUSE_NONE]      = {UCS_OK, "has not failed", "carry on"},
        [UCT_EFA_CAUSE_NO_ANSWER] = {UCS_ERR_ENDPOINT_TIMEOUT, "never answered",
                                     NULL},
        [UCT_EFA_CAUSE_LOST]      = {UCS_ERR_ENDPOINT_TIMEOUT,
                                     "was lost: it stopped answering",
                                     "check that its host and process are running, "
                                          "or raise UCX_EFA_TIMEOUT"},
        [UCT_EFA_CAUSE_ONE_WAY] =
                {UCS_ERR_ENDPOINT_TIMEOUT,
                 "can be heard, but never answered our packets", NULL},
        [UCT_EFA_CAUSE_RDMA_LOST] =
                {UCS_ERR_ENDPOINT_TIMEOUT,
                 "was lost during an RDMA operation, a write "
                 "that cannot safely be repeated",
                 "check that its host is running"},
        [UCT_EFA_CAUSE_GONE]    = UCT_EFA_CAUSE_INFO_GONE,
        [UCT_EFA_CAUSE_BOUNCED] = UCT_EFA_CAUSE_INFO_GONE,
        [UCT_EFA_CAUSE_CLOSED] =
                {UCS_ERR_CONNECTION_RESET, "has closed",
                 "finish communicating before the peer destroys "
                 "its worker"},
        [UCT_EFA_CAUSE_RESET] =
                {UCS_ERR_CONNECTION_RESET,
                 "gave up on us after an outage, or for lack of memory",
                 "connect again, or raise UCX_EFA_TIMEOUT"},
        [UCT_EFA_CAUSE_LINK] = {UCS_ERR_IO_ERROR,
                                "cannot be reached: the device failed",
                                "see the device's error above"},
        [UCT_EFA_CAUSE_NO_MEMORY] =
                {UCS_ERR_NO_MEMORY,
                 "was dropped: memory ran out for a copy of unsent data",
                 "give the process more memory"},
        [UCT_EFA_CAUSE_NOT_KEPT] =
                {UCS_ERR_NO_MEMORY,
                 "was dropped: memory ran out for data that it had sent",
                 "give the process more memory"},
        [UCT_EFA_CAUSE_INVALIDATED]  = {UCS_ERR_CANCELED,
                                        "was dropped by uct_ep_invalidate()",
                                        "create a new endpoint to go on"},
        [UCT_EFA_CAUSE_LOCAL_FAULT]  = {UCS_ERR_INVALID_ADDR,
                                        "was not served: the device refused a "
                                         "local buffer",
                                        UCT_EFA_CAUSE_KEY_REMEDY},
        [UCT_EFA_CAUSE_REMOTE_FAULT] = {UCS_ERR_INVALID_ADDR,
                                        "refused an access: bad key, range or "
                                        "rights",
                                        UCT_EFA_CAUSE_KEY_REMEDY},
        [UCT_EFA_CAUSE_BAD_KEY]      = {UCS_ERR_INVALID_ADDR,
                                        "refused an access: the remote key is "
                                             "stale or unknown",
                                        UCT_EFA_CAUSE_KEY_REMEDY},
        [UCT_EFA_CAUSE_BAD_RANGE]    = {UCS_ERR_INVALID_ADDR,
                                        "refused an access outside the registered "
                                           "region",
                                        UCT_EFA_CAUSE_KEY_REMEDY},
        [UCT_EFA_CAUSE_BAD_RIGHTS]   = {UCS_ERR_INVALID_ADDR,
                                        "refused an access that the region does "
                                          "not allow",
                                        "register it with that remote right"},
        [UCT_EFA_CAUSE_BAD_ALIGNMENT] =
                {UCS_ERR_INVALID_ADDR, "refused a misaligned atomic operation",
                 "align the address to the operand's size"},
        [UCT_EFA_CAUSE_GPU_ATOMIC] =
                {UCS_ERR_UNSUPPORTED,
                 "refused an atomic operation on GPU memory",
                 "EFA has no atomics, so keep their operands in host memory"},
        [UCT_EFA_CAUSE_GPU_COPY] = {
                UCS_ERR_IO_ERROR,
                "refused an access: its device failed to copy GPU memory",
                "see the peer's log"}};


ucs_status_t uct_efa_cause_status(uct_efa_cause_t cause)
{
    return uct_efa_causes[cause].status;
}

uct_efa_cause_t uct_efa_cause_of_access(uint8_t access)
{
    switch (access) {
    case UCT_EFA_ACCESS_BAD_KEY:
        return UCT_EFA_CAUSE_BAD_KEY;
    case UCT_EFA_ACCESS_BAD_RANGE:
        return UCT_EFA_CAUSE_BAD_RANGE;
    case UCT_EFA_ACCESS_BAD_RIGHTS:
        return UCT_EFA_CAUSE_BAD_RIGHTS;
    case UCT_EFA_ACCESS_BAD_ALIGNMENT:
        return UCT_EFA_CAUSE_BAD_ALIGNMENT;
    case UCT_EFA_ACCESS_GPU_ATOMIC:
        return UCT_EFA_CAUSE_GPU_ATOMIC;
    case UCT_EFA_ACCESS_GPU_COPY:
        return UCT_EFA_CAUSE_GPU_COPY;
    default:
        return UCT_EFA_CAUSE_REMOTE_FAULT;
    }
}

void uct_efa_cause_describe(const uct_efa_env_t *env, uct_efa_cause_t cause,
                            const char *peer, uct_efa_failure_t *failure)
{
    const uct_efa_cause_info_t *info = &uct_efa_causes[cause];
    char duration[32]                = "";

    if (uct_efa_cause_is_timeout(cause)) {
        snprintf(duration, sizeof(duration), " (waited %g s)",
                 (double)env->params.timeout / UCT_EFA_SEC);
    }

    snprintf(failure->text, sizeof(failure->text), "peer %s %s%s", peer,
             info->what, duration);
    failure->remedy       = (info->remedy != NULL) ? info->remedy :
                                                     env->link->attr.remedy;
    failure->is_peer_down = uct_efa_cause_is_gone(cause) ||
                            (cause == UCT_EFA_CAUSE_CLOSED);
    failure->is_data_lost = (cause != UCT_EFA_CAUSE_CLOSED);
}
