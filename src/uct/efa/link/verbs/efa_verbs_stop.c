/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Taking a link's QP out of use, as it closes or fails */

#include "efa_verbs_def.h"

#include <ucs/debug/log.h>

#include <sys/epoll.h>


void uct_efa_verbs_stop_qp(uct_efa_verbs_t *verbs)
{
    struct ibv_qp_attr attr = {.qp_state = IBV_QPS_ERR};
    int error               = ibv_destroy_qp(verbs->qp);
    int is_stopped;

    if ((error == 0) || uct_efa_verbs_is_lost(verbs->domain)) {
        return;
    }

    /* A QP in the error state stops using buffers, and may be easier to
     * destroy */
    is_stopped = (ibv_modify_qp(verbs->qp, &attr, IBV_QP_STATE) == 0);
    error      = ibv_destroy_qp(verbs->qp);
    if (error != 0) {
        uct_efa_error(verbs->name, "cannot destroy a queue pair: %s", "%s",
                      strerror(error),
                      is_stopped ?
                              "it is idle, but stays taken until the process "
                              "ends; see 'dmesg' for the driver's report" :
                              "the device may still write to buffers of "
                              "failed operations, so restart the process");
    }
}

void uct_efa_verbs_fail(uct_efa_verbs_t *verbs, const char *format, ...)
{
    int epoll_fd = verbs->super.attr.event_fd;
    char reason[UCT_EFA_VERBS_TEXT_MAX];
    va_list args;

    if (verbs->qp == NULL) {
        return;
    }

    if (!uct_efa_verbs_is_lost(verbs->domain)) {
        va_start(args, format);
        vsnprintf(reason, sizeof(reason), format, args);
        va_end(args);
        uct_efa_error(
                verbs->name, "the interface is lost, as %s",
                "see 'dmesg' for the driver's report, and create a new worker",
                reason);
    }

    /* Only destroying the QP makes sure that the device touches no more
     * buffers */
    uct_efa_verbs_stop_qp(verbs);
    verbs->qp  = NULL;
    verbs->ops = verbs->failed_ops;
    if (epoll_fd >= 0) {
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, verbs->channel->fd, NULL);
        epoll_ctl(epoll_fd, EPOLL_CTL_DEL, verbs->domain->lost_fd, NULL);
    }
}
