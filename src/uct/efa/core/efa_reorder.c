/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_reorder.h"

#include <string.h>

#define UCT_EFA_REORDER_WORDS (UCT_EFA_WINDOW / 64)


struct uct_efa_reorder {
    ucs_list_link_t held; /* Buffers, by sequence number */
    uint32_t end_psn;     /* Past the latest that has arrived */
    uint64_t arrived[UCT_EFA_REORDER_WORDS]; /* A ring of bits */
};


static unsigned uct_efa_reorder_word(uint32_t psn)
{
    return (psn / 64) % UCT_EFA_REORDER_WORDS;
}

int uct_efa_reorder_open(uct_efa_flow_t *flow)
{
    uct_efa_reorder_t *reorder;

    if (flow->rx.reorder != NULL) {
        return 1;
    }

    reorder = uct_efa_pool_get(&flow->proto->pools,
                               uct_efa_pool_select(sizeof(*reorder)));
    if (reorder == NULL) {
        UCT_EFA_COUNT(flow->proto, drop_no_memory);
        return 0;
    }

    ucs_list_head_init(&reorder->held);
    memset(reorder->arrived, 0, sizeof(reorder->arrived));
    reorder->end_psn = flow->rx.next_psn;
    flow->rx.reorder = reorder;
    return 1;
}

void uct_efa_reorder_clear(uct_efa_flow_t *flow)
{
    uct_efa_reorder_t *reorder = flow->rx.reorder;
    uct_efa_buf_t *buf, *next;

    if (reorder == NULL) {
        return;
    }

    ucs_list_for_each_safe(buf, next, &reorder->held, list) {
        uct_efa_buf_free(buf);
    }

    uct_efa_pool_put(&flow->proto->pools, uct_efa_pool_select(sizeof(*reorder)),
                     reorder);
    flow->rx.reorder = NULL;
}

int uct_efa_reorder_has(const uct_efa_flow_t *flow, uint32_t psn)
{
    const uct_efa_reorder_t *reorder = flow->rx.reorder;

    return (reorder != NULL) &&
           (reorder->arrived[uct_efa_reorder_word(psn)] & UCS_BIT(psn % 64));
}

/* Late packets belong near the head, and all others near the tail */
static void uct_efa_reorder_hold(uct_efa_flow_t *flow, uct_efa_buf_t *buf)
{
    ucs_list_link_t *held  = &flow->rx.reorder->held;
    ucs_list_link_t *back  = held->prev;
    ucs_list_link_t *front = held->next;

    while ((back != held) &&
           (uct_efa_psn_diff(ucs_container_of(back, uct_efa_buf_t, list)->psn,
                             buf->psn) > 0)) {
        if (uct_efa_psn_diff(ucs_container_of(front, uct_efa_buf_t, list)->psn,
                             buf->psn) > 0) {
            ucs_list_insert_before(front, &buf->list);
            return;
        }

        back  = back->prev;
        front = front->next;
    }

    ucs_list_insert_after(back, &buf->list);
}

void uct_efa_reorder_add(uct_efa_flow_t *flow, uint32_t psn, uct_efa_buf_t *buf)
{
    uct_efa_reorder_t *reorder = flow->rx.reorder;

    reorder->arrived[uct_efa_reorder_word(psn)] |= UCS_BIT(psn % 64);
    if (uct_efa_psn_diff(psn, reorder->end_psn) >= 0) {
        reorder->end_psn = psn + 1;
    }

    if (buf != NULL) {
        buf->psn = psn;
        uct_efa_reorder_hold(flow, buf);
    }
}

uct_efa_buf_t *uct_efa_reorder_head(uct_efa_flow_t *flow)
{
    ucs_list_link_t *held = &flow->rx.reorder->held;
    uct_efa_buf_t *buf;

    if (ucs_list_is_empty(held)) {
        return NULL;
    }

    buf = ucs_list_head(held, uct_efa_buf_t, list);
    return (buf->psn == flow->rx.next_psn) ? buf : NULL;
}

void uct_efa_reorder_remove(uct_efa_flow_t *flow, uint32_t psn,
                            uct_efa_buf_t *buf)
{
    flow->rx.reorder->arrived[uct_efa_reorder_word(psn)] &= ~UCS_BIT(psn % 64);
    if (buf != NULL) {
        ucs_list_del(&buf->list);
        uct_efa_buf_free(buf);
    }
}

unsigned uct_efa_reorder_sack_words(const uct_efa_flow_t *flow)
{
    int32_t count;

    if (flow->rx.reorder == NULL) {
        return 0;
    }

    count = uct_efa_psn_diff(flow->rx.reorder->end_psn, flow->rx.next_psn);
    return (count > 0) ? ucs_div_round_up(count, 64) : 0;
}

void uct_efa_reorder_write_sack(const uct_efa_flow_t *flow, void *dest)
{
    unsigned words = uct_efa_reorder_sack_words(flow);
    uint32_t psn   = flow->rx.next_psn;
    unsigned shift = psn % 64;
    const uint64_t *arrived;
    uint64_t word;

    for (; words > 0; --words, psn += 64) {
        arrived = flow->rx.reorder->arrived;
        word    = arrived[uct_efa_reorder_word(psn)] >> shift;
        if (shift > 0) {
            word |= arrived[uct_efa_reorder_word(psn + 64)] << (64 - shift);
        }

        dest = mempcpy(dest, &word, sizeof(word));
    }
}
