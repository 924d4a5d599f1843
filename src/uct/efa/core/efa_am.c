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

static void uct_efa_am_park(uct_efa_buf_t *buf)
{
    uct_efa_flow_t *flow = buf->flow;

    buf->cost = uct_efa_am_cost(buf->length);
    flow->rx.credit_spent += buf->cost;
    ++flow->parked;
    ucs_list_add_tail(&flow->proto->parked, &buf->list);
}

static int uct_efa_am_receive_whole(uct_efa_flow_t *flow,
                                    uct_efa_pkt_type_t type, uint8_t id,
                                    uint8_t *body, size_t length)
{
    uct_efa_proto_t *proto = flow->proto;
    unsigned budget        = uct_efa_am_budget(proto);
    uct_efa_buf_t *buf     = NULL;

    if (ucs_likely((type == UCT_EFA_PKT_AM) && (budget > 0))) {
        uct_efa_am_pass_credit(flow, length);
    } else {
        /* Taken before any is delivered, as the packet cannot be refused after */
        buf = uct_efa_am_may_keep(flow) ?
                      uct_efa_buf_alloc(flow, type, id, length) :
                      NULL;
        if (buf == NULL) {
            return 0;
        }

        uct_efa_am_park(buf);
    }

    if (budget == 0) {
        memcpy(buf->data, body, length);
    } else {
        proto->fresh.body   = body;
        proto->fresh.pack   = buf;
        proto->fresh.length = length;
        proto->fresh.id     = id;
    }

    return 1;
}

static int uct_efa_am_receive_frag(uct_efa_flow_t *flow, uint8_t id,
                                   const uint8_t *body, size_t length)
{
    const uct_efa_am_frag_t *frag = (const uct_efa_am_frag_t *)body;
    uct_efa_buf_t *buf            = flow->rx.message;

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
        uct_efa_am_park(buf);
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

int uct_efa_am_adopt(uct_efa_buf_t *buf)
{
    if (!uct_efa_am_may_keep(buf->flow)) {
        return 0;
    }

    ucs_list_del(&buf->list);
    uct_efa_am_park(buf);
    return 1;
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

/* The owner has had all that the buffer held */
static void uct_efa_am_unpark(uct_efa_buf_t *buf)
{
    uct_efa_flow_t *flow = buf->flow;

    /* A new epoch has started with credit of its own */
    if ((buf->epoch == flow->rx.epoch) &&
        !(flow->flags & UCT_EFA_FLOW_CLOSED)) {
        uct_efa_credit_free(flow, buf->cost);
    }

    if ((--flow->parked == 0) && (flow->flags & UCT_EFA_FLOW_LAST_WORDS)) {
        uct_efa_am_report_failures(flow);
    }

    ucs_list_del(&buf->list);
    if (!UCT_EFA_MUTANT(leaked_buffer)) {
        uct_efa_buf_free(buf);
    }
}

void uct_efa_am_deliver_parked(uct_efa_proto_t *proto)
{
    uct_efa_buf_t *buf;

    while (!ucs_list_is_empty(&proto->parked) && (proto->message_budget > 0)) {
        buf = ucs_list_head(&proto->parked, uct_efa_buf_t, list);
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

        uct_efa_am_unpark(buf);
    }
}

void uct_efa_am_deliver_fresh(uct_efa_proto_t *proto)
{
    uct_efa_buf_t *pack = proto->fresh.pack;
    uint8_t *body       = proto->fresh.body;
    size_t length       = proto->fresh.length;
    size_t done;

    proto->fresh.body = NULL;
    if (pack == NULL) {
        uct_efa_am_lend(proto, proto->fresh.id, body, length);
        return;
    }

    proto->lent = body;
    done        = uct_efa_am_invoke_pack(proto, body, length);
    proto->lent = NULL;
    if (done == length) {
        uct_efa_am_unpark(pack);
    } else {
        pack->length = length - done;
        memcpy(pack->data, body + done, pack->length);
    }
}
