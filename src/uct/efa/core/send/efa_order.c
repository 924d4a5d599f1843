/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_order.h"

/* A zero-copy put up to this size is always ordered. That costs the target a copy
 * if the put is early, which is cheaper than a search for overlaps here. */
#define UCT_EFA_ORDER_SMALL_PUT (16 * UCS_KBYTE)


/* How an access reaches the target's memory */
enum {
    UCT_EFA_ORDER_READ        = UCS_BIT(0), /* Read once, in its turn */
    UCT_EFA_ORDER_LONG_READ   = UCS_BIT(1), /* Read whenever a reply leaves */
    UCT_EFA_ORDER_WRITE       = UCS_BIT(2), /* A put or an atomic, by packets */
    UCT_EFA_ORDER_NATIVE_READ = UCS_BIT(3),
    UCT_EFA_ORDER_NATIVE_WRITE = UCS_BIT(4),

    UCT_EFA_ORDER_WRITES     = UCT_EFA_ORDER_WRITE | UCT_EFA_ORDER_NATIVE_WRITE,
    UCT_EFA_ORDER_LATE_READS = UCT_EFA_ORDER_LONG_READ |
                               UCT_EFA_ORDER_NATIVE_READ
};


/* Returns 0 for an operation that is not an access */
static UCS_F_ALWAYS_INLINE unsigned uct_efa_order_kind(const uct_efa_op_t *op)
{
    int is_native = op->flags & (UCT_EFA_OP_NATIVE | UCT_EFA_OP_FALLBACK);

    if (op->type == UCT_EFA_OP_GET) {
        return is_native ? UCT_EFA_ORDER_NATIVE_READ :
               (op->length > UCT_EFA_GET_READ_ONCE) ? UCT_EFA_ORDER_LONG_READ :
                                                      UCT_EFA_ORDER_READ;
    }

    if (uct_efa_op_is_put(op) || (op->type == UCT_EFA_OP_ATOMIC)) {
        return is_native ? UCT_EFA_ORDER_NATIVE_WRITE : UCT_EFA_ORDER_WRITE;
    }

    return 0;
}

/* The kinds of earlier access that one of @a kind could overtake */
static UCS_F_ALWAYS_INLINE unsigned uct_efa_order_hazards(unsigned kind)
{
    switch (kind) {
    case UCT_EFA_ORDER_WRITE:
        return UCT_EFA_ORDER_LATE_READS | UCT_EFA_ORDER_NATIVE_WRITE;
    case UCT_EFA_ORDER_NATIVE_READ:
        return UCT_EFA_ORDER_WRITES;
    case UCT_EFA_ORDER_NATIVE_WRITE:
        /* Not its own kind: to order those would cost a round trip each */
        return UCT_EFA_ORDER_READ | UCT_EFA_ORDER_LATE_READS |
               UCT_EFA_ORDER_WRITE;
    default:
        return UCT_EFA_ORDER_NATIVE_WRITE;
    }
}

/* The kinds of earlier access that @a op waits for, whatever their bytes.
 * Programs use a message or an atomic to say that their puts are done, and a swap
 * to release a lock over their gets too. Open MPI 4 does so without a flush. */
static unsigned uct_efa_order_announced(const uct_efa_op_t *op)
{
    if (op->type != UCT_EFA_OP_ATOMIC) {
        return uct_efa_op_is_am(op) ? UCT_EFA_ORDER_NATIVE_WRITE : 0;
    }

    return UCT_EFA_ORDER_NATIVE_WRITE | (((op->arg == UCT_EFA_ATOMIC_SWAP) ||
                                          (op->arg == UCT_EFA_ATOMIC_CSWAP)) ?
                                                 UCT_EFA_ORDER_LATE_READS :
                                                 0);
}

static UCS_F_ALWAYS_INLINE int uct_efa_order_is_within(const uct_efa_op_t *op,
                                                       uint64_t address,
                                                       uint64_t length)
{
    return (address < (op->remote.address + op->length)) &&
           (op->remote.address < (address + length));
}

static int uct_efa_order_bundle_overlaps(const uct_efa_op_t *bundle,
                                         const uct_efa_op_t *op)
{
    const uct_efa_rma_t *rec = (const uct_efa_rma_t *)bundle->data;
    const uct_efa_rma_t *end = UCS_PTR_BYTE_OFFSET(rec, bundle->length);

    /* Two bundles are not compared put by put: they just keep their order */
    if (op->type == UCT_EFA_OP_PUT_BUNDLE) {
        return 1;
    }

    while ((rec != end) &&
           !uct_efa_order_is_within(op, rec->address, rec->length)) {
        rec = uct_efa_rma_next(rec);
    }

    return rec != end;
}

static UCS_F_ALWAYS_INLINE int
uct_efa_order_overlaps(const uct_efa_op_t *op, const uct_efa_op_t *other)
{
    if (op->type == UCT_EFA_OP_PUT_BUNDLE) {
        return uct_efa_order_bundle_overlaps(op, other);
    }

    return (other->type == UCT_EFA_OP_PUT_BUNDLE) ?
                   uct_efa_order_bundle_overlaps(other, op) :
                   uct_efa_order_is_within(op, other->remote.address,
                                           other->length);
}

/* Compare an access or a message with each earlier access that has not finished */
static int uct_efa_order_search(uct_efa_op_t *op, unsigned kind)
{
    uct_efa_send_t *send = op->send;
    unsigned hazards     = uct_efa_order_hazards(kind);
    unsigned announced   = uct_efa_order_announced(op);
    unsigned seen        = kind;
    const uct_efa_op_t *earlier;
    unsigned other;

    ucs_queue_for_each(earlier, &send->queue.ops, order) {
        if (earlier == op) {
            break;
        }

        other = uct_efa_order_kind(earlier);
        if ((other == 0) || !uct_efa_op_is_underway(earlier)) {
            continue;
        }

        seen |= other;
        if ((other & announced) && (earlier->chan == op->chan)) {
            return 1;
        }

        if ((kind == 0) || !((kind | other) & UCT_EFA_ORDER_WRITES) ||
            !uct_efa_order_overlaps(op, earlier)) {
            continue;
        }

        if (((other & hazards) && !UCT_EFA_MUTANT(ignored_overlap)) ||
            (earlier->state == UCT_EFA_OP_BLOCKED)) {
            return 1;
        }

        if (op->type == UCT_EFA_OP_PUT) {
            op->arg = UCT_EFA_PUT_ORDERED;
        }
    }

    /* An operation that has waited may have been passed by others */
    send->access_kinds = seen | ((op->state == UCT_EFA_OP_BLOCKED) ?
                                         send->access_kinds :
                                         0);
    return 0;
}

int uct_efa_order_must_wait(uct_efa_op_t *op)
{
    uct_efa_send_t *send = op->send;
    unsigned kind        = uct_efa_order_kind(op);
    unsigned relevant    = uct_efa_order_hazards(kind);
    int is_passing       = !ucs_queue_is_empty(&send->queue.blockedq) &&
                     (op->state != UCT_EFA_OP_BLOCKED);

    if (uct_efa_op_is_put(op) && (kind == UCT_EFA_ORDER_WRITE)) {
        if (!(op->flags & UCT_EFA_OP_ZCOPY) ||
            (op->length <= UCT_EFA_ORDER_SMALL_PUT)) {
            op->arg = UCT_EFA_PUT_ORDERED;
        } else {
            relevant |= UCT_EFA_ORDER_READ | UCT_EFA_ORDER_WRITE;
        }
    }

    /* A message or an atomic may announce any put before it, and a flush covers
     * it. So only puts and gets pass an operation that waits. */
    if (is_passing && ((kind == 0) || (op->type == UCT_EFA_OP_ATOMIC))) {
        return 1;
    }

    /* What was cancelled is no longer among the connection's operations */
    if (ucs_unlikely(op->flags & UCT_EFA_OP_ABORTED) ||
        ((kind == 0) && !uct_efa_op_is_am(op))) {
        return is_passing;
    }

    if (is_passing || (send->access_kinds & relevant)) {
        return uct_efa_order_search(op, kind);
    }

    send->access_kinds |= kind;
    return 0;
}

int uct_efa_order_holds_reply(const uct_efa_op_t *reply)
{
    const uct_efa_op_t *op;
    int32_t later_puts;

    ucs_queue_for_each(op, &reply->send->queue.ops, order) {
        /* Stop at the first operation that was posted after the request came. A
         * put has counted itself. */
        later_puts = (int32_t)(op->put_count - reply->put_count);
        if ((later_puts + !uct_efa_op_is_put(op)) > 0) {
            return 0;
        }

        /* These may wait for the peer's replies, which could be waiting too */
        if ((op->state == UCT_EFA_OP_BLOCKED) ||
            (uct_efa_op_is_queued(op) &&
             ((op->type == UCT_EFA_OP_FENCE) || uct_efa_op_is_read(op)))) {
            return 0;
        }

        if (uct_efa_op_is_put(op) &&
            (uct_efa_op_is_queued(op) ||
             ((op->flags & UCT_EFA_OP_NATIVE) && (op->packets > 0)))) {
            return 1;
        }
    }

    return 0;
}
