/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_queues.h"

#define UCT_EFA_QUEUES_PER_CHUNK 64

/* Owners to ask before new queues are made */
#define UCT_EFA_QUEUES_TRIES 4


static void uct_efa_queues_clear(uct_efa_queues_t *queues)
{
    ucs_queue_head_init(&queues->ops);
    ucs_queue_head_init(&queues->sendq);
    ucs_queue_head_init(&queues->waitq);
    ucs_queue_head_init(&queues->replyq);
    ucs_queue_head_init(&queues->reads);
    ucs_list_head_init(&queues->packets);
    ucs_list_head_init(&queues->flight);
    ucs_list_head_init(&queues->unsent);
    queues->pack = NULL;
    queues->flow = NULL;
}

ucs_status_t uct_efa_queues_init(uct_efa_proto_t *proto)
{
    uct_efa_queues_clear(&proto->no_queues);
    ucs_queue_head_init(&proto->all_queues);
    return uct_efa_mpool_init(&proto->queues_pool, sizeof(uct_efa_queues_t),
                              UCT_EFA_QUEUES_PER_CHUNK, "efa_queues");
}

void uct_efa_queues_cleanup(uct_efa_proto_t *proto)
{
    ucs_mpool_cleanup(&proto->queues_pool, 0);
}

static int uct_efa_queues_are_spare(uct_efa_queues_t *queues)
{
    const uct_efa_flow_t *flow = queues->flow;

    return (flow == NULL) ||
           ((flow->op_count == 0) && (flow->reply_count == 0) &&
            ucs_list_is_empty(&queues->packets));
}

static uct_efa_queues_t *uct_efa_queues_find(uct_efa_proto_t *proto)
{
    ucs_queue_head_t *all = &proto->all_queues;
    uct_efa_queues_t *queues;
    unsigned tries;

    for (tries = 0; (tries < UCT_EFA_QUEUES_TRIES) && !ucs_queue_is_empty(all);
         ++tries) {
        queues = ucs_queue_pull_elem_non_empty(all, uct_efa_queues_t, all);
        ucs_queue_push(all, &queues->all);
        if (uct_efa_queues_are_spare(queues)) {
            return queues;
        }
    }

    queues = ucs_mpool_get_inline(&proto->queues_pool);
    if (queues != NULL) {
        uct_efa_queues_clear(queues);
        ucs_queue_push(all, &queues->all);
    }

    return queues;
}

int uct_efa_queues_take(uct_efa_flow_t *flow)
{
    uct_efa_queues_t *queues = uct_efa_queues_find(flow->proto);

    if (queues == NULL) {
        return 0;
    }

    if (queues->flow != NULL) {
        queues->flow->tx.q = &flow->proto->no_queues;
    }

    queues->flow = flow;
    flow->tx.q   = queues;
    return 1;
}
