/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_am.h"
#include "efa_credit.h"

#include <string.h>


/* Returns how many bytes of the pack were delivered */
static size_t
uct_efa_am_invoke_pack(uct_efa_proto_t *proto, uint8_t *body, size_t length)
{
    size_t offset = 0;
    uct_efa_am_rec_t *rec;

    while ((offset < length) && (proto->message_budget > 0)) {
        rec = (uct_efa_am_rec_t *)(body + offset);
        offset += uct_efa_am_rec_size(rec->length);
        uct_efa_am_invoke(proto, rec->id, rec + 1, rec->length);
    }

    return offset;
}

static int uct_efa_am_may_keep(uct_efa_flow_t *flow)
{
    if (ucs_unlikely(uct_efa_credit_is_overrun(flow))) {
        UCT_EFA_COUNT(flow->proto, drop_overrun);
        return 0;
    }

    return 1;
}

static void uct_efa_am_park(uct_efa_buf_t *buf, uint16_t cost)
{
    buf->cost = cost;
    ++buf->flow->parked;
    ucs_list_add_tail(&buf->flow->proto->parked, &buf->list);
}

static int uct_efa_am_receive_whole(uct_efa_flow_t *flow,
                                    uct_efa_pkt_type_t type, uint8_t id,
                                    uint8_t *body, size_t length)
{
    uct_efa_proto_t *proto = flow->proto;
    unsigned budget        = uct_efa_am_budget(proto);
    uint16_t cost          = uct_efa_am_cost(length);
    size_t done            = 0;
    uct_efa_buf_t *buf;

    if (ucs_likely((type == UCT_EFA_PKT_AM) && (budget > 0))) {
        uct_efa_am_deliver(flow, id, body, length);
        return 1;
    }

    /* Taken before any is delivered, as the packet cannot be refused after */
    buf = uct_efa_am_may_keep(flow) ?
                  uct_efa_buf_alloc(flow, type, id, length) :
                  NULL;
    if (buf == NULL) {
        return 0;
    }

    flow->rx.credit_spent += cost;
    if (budget > 0) {
        done = uct_efa_am_invoke_pack(proto, body, length);
        if (done == length) {
            uct_efa_buf_free(buf);
            uct_efa_credit_free(flow, cost);
            return 1;
        }
    }

    buf->length = length - done;
    memcpy(buf->data, body + done, buf->length);
    uct_efa_am_park(buf, cost);
    return 1;
}

static int uct_efa_am_receive_frag(uct_efa_flow_t *flow, uint8_t id,
                                   const uint8_t *body, size_t length)
{
    const uct_efa_am_frag_t *frag = (const uct_efa_am_frag_t *)body;
    uct_efa_buf_t *buf            = flow->rx.message;
    uint16_t cost                 = uct_efa_am_cost(frag->total);

    /* A fragment may overlap the one before it, but leaves no gap */
    length -= sizeof(*frag);
    if ((buf != NULL) ?
                ((frag->total != buf->length) || (frag->offset > buf->offset) ||
                 ((frag->offset + length) <= buf->offset)) :
                (frag->offset != 0)) {
        UCT_EFA_COUNT(flow->proto, drop_malformed);
        return 0;
    }

    if (buf == NULL) {
        if (uct_efa_am_may_keep(flow)) {
            buf = uct_efa_buf_alloc(flow, UCT_EFA_PKT_AM, id, frag->total);
        }

        if (buf == NULL) {
            return 0;
        }

        flow->rx.message = buf;
    }

    memcpy(buf->data + frag->offset, frag + 1, length);
    buf->offset = frag->offset + length;
    if (buf->offset == buf->length) {
        flow->rx.message = NULL;
        flow->rx.credit_spent += cost;
        uct_efa_am_park(buf, cost);
        uct_efa_am_deliver_parked(flow->proto);
    }

    return 1;
}

int uct_efa_am_receive(uct_efa_flow_t *flow, uct_efa_pkt_type_t type,
                       uint8_t id, uint8_t *body, size_t length)
{
    return (type == UCT_EFA_PKT_AM_FRAG) ?
                   uct_efa_am_receive_frag(flow, id, body, length) :
                   uct_efa_am_receive_whole(flow, type, id, body, length);
}

static void uct_efa_am_report_failures(uct_efa_flow_t *flow)
{
    uct_efa_chan_t *chan;

    flow->flags &= ~UCT_EFA_FLOW_LAST_WORDS;
    ucs_list_for_each(chan, &flow->chans, list) {
        if (uct_efa_chan_is_unreported(chan)) {
            uct_efa_chan_notify(chan);
        }
    }
}

void uct_efa_am_deliver_parked(uct_efa_proto_t *proto)
{
    uct_efa_flow_t *flow;
    uct_efa_buf_t *buf;

    while (!ucs_list_is_empty(&proto->parked) && (proto->message_budget > 0)) {
        buf  = ucs_list_head(&proto->parked, uct_efa_buf_t, list);
        flow = buf->flow;
        if (buf->type == UCT_EFA_PKT_AM) {
            uct_efa_am_invoke(proto, buf->arg, buf->data, buf->length);
        } else {
            buf->offset += uct_efa_am_invoke_pack(proto,
                                                  buf->data + buf->offset,
                                                  buf->length - buf->offset);
            if (buf->offset < buf->length) {
                return;
            }
        }

        /* A new epoch has started with credit of its own */
        if ((buf->epoch == flow->rx.epoch) &&
            !(flow->flags & UCT_EFA_FLOW_CLOSED)) {
            uct_efa_credit_free(flow, buf->cost);
        }

        if ((--flow->parked == 0) && (flow->flags & UCT_EFA_FLOW_LAST_WORDS)) {
            uct_efa_am_report_failures(flow);
        }

        ucs_list_del(&buf->list);
        uct_efa_buf_free(buf);
    }
}
