/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_rma.h"
#include "efa_abort.h"
#include "efa_cause.h"
#include "efa_credit.h"

#include <string.h>

/* Far more than an initiator may ask for, as it may have cancelled some */
#define UCT_EFA_RMA_MAX_REPLIES (16 * UCT_EFA_MAX_READS)

/* A get of up to this size is answered from a copy, so that a resend cannot mix
 * old bytes with new. Open MPI 4 reads a table of nearly this size that way,
 * while its owner may change it. */
#define UCT_EFA_RMA_COPY_MAX (33 * UCS_KBYTE)

#define UCT_EFA_RMA_ATOMIC_FUNC(_bits) \
    static uint##_bits##_t uct_efa_rma_atomic##_bits( \
            uint##_bits##_t *ptr, uct_efa_atomic_op_t opcode, \
            uint##_bits##_t value, uint##_bits##_t compare) \
    { \
        switch (opcode) { \
        case UCT_EFA_ATOMIC_ADD: \
            return __atomic_fetch_add(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_AND: \
            return __atomic_fetch_and(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_OR: \
            return __atomic_fetch_or(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_XOR: \
            return __atomic_fetch_xor(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_SWAP: \
            return __atomic_exchange_n(ptr, value, __ATOMIC_SEQ_CST); \
        default: \
            return __sync_val_compare_and_swap(ptr, compare, value); \
        } \
    }

UCT_EFA_RMA_ATOMIC_FUNC(32)
UCT_EFA_RMA_ATOMIC_FUNC(64)


/* Another thread may poll or change a word of the program's memory. memcpy()
 * accesses a word twice, so it could raise a flag again that has just been
 * cleared. The memory orders keep a flag behind the data that it announces. */
#define UCT_EFA_RMA_WORD_FUNCS(_bits) \
    static UCS_F_ALWAYS_INLINE void uct_efa_rma_store##_bits( \
            uint##_bits##_t *word, const void *data) \
    { \
        uint##_bits##_t value; \
\
        memcpy(&value, data, sizeof(value)); \
        __atomic_store_n(word, value, __ATOMIC_RELEASE); \
    } \
\
    static UCS_F_ALWAYS_INLINE void uct_efa_rma_load##_bits( \
            void *data, const uint##_bits##_t *word) \
    { \
        uint##_bits##_t value = __atomic_load_n(word, __ATOMIC_ACQUIRE); \
\
        memcpy(data, &value, sizeof(value)); \
    }

UCT_EFA_RMA_WORD_FUNCS(8)
UCT_EFA_RMA_WORD_FUNCS(16)
UCT_EFA_RMA_WORD_FUNCS(32)
UCT_EFA_RMA_WORD_FUNCS(64)


static UCS_F_ALWAYS_INLINE int
uct_efa_rma_is_word(const void *memory, size_t length, size_t word_size)
{
    return (length == word_size) && (((uintptr_t)memory % word_size) == 0);
}

static UCS_F_ALWAYS_INLINE void
uct_efa_rma_store(void *memory, const void *data, size_t length)
{
    if (uct_efa_rma_is_word(memory, length, sizeof(uint64_t))) {
        uct_efa_rma_store64(memory, data);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint32_t))) {
        uct_efa_rma_store32(memory, data);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint16_t))) {
        uct_efa_rma_store16(memory, data);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint8_t))) {
        uct_efa_rma_store8(memory, data);
    } else {
        memcpy(memory, data, length);
    }
}

static void uct_efa_rma_load(void *data, const void *memory, size_t length)
{
    if (uct_efa_rma_is_word(memory, length, sizeof(uint64_t))) {
        uct_efa_rma_load64(data, memory);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint32_t))) {
        uct_efa_rma_load32(data, memory);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint16_t))) {
        uct_efa_rma_load16(data, memory);
    } else if (uct_efa_rma_is_word(memory, length, sizeof(uint8_t))) {
        uct_efa_rma_load8(data, memory);
    } else {
        memcpy(data, memory, length);
    }
}

static uct_efa_access_t uct_efa_rma_check(uct_efa_proto_t *proto,
                                          const uct_efa_rma_t *rma,
                                          unsigned right)
{
    return uct_efa_regions_check(proto->params.regions, rma->key, rma->address,
                                 rma->length, right);
}

uct_efa_access_t uct_efa_rma_put(uct_efa_flow_t *flow, const uint8_t *body,
                                 size_t length, int do_apply)
{
    const uct_efa_rma_t *first = (const uct_efa_rma_t *)body;
    const uct_efa_rma_t *end   = (const uct_efa_rma_t *)(body + length);
    uct_efa_access_t access    = UCT_EFA_ACCESS_OK;
    uct_efa_proto_t *proto     = flow->proto;
    const uct_efa_rma_t *rec;

    uct_efa_regions_lock(proto->params.regions);
    for (rec = first; (rec != end) && (access == UCT_EFA_ACCESS_OK);
         rec = uct_efa_rma_next(rec)) {
        access = uct_efa_rma_check(proto, rec, UCT_EFA_RIGHT_PUT);
    }

    if (ucs_unlikely(access != UCT_EFA_ACCESS_OK)) {
        UCT_EFA_COUNT(proto, rx_refused);
    } else if (do_apply) {
        ++proto->write_count;
        for (rec = first; rec != end; rec = uct_efa_rma_next(rec)) {
            uct_efa_rma_store((void *)rec->address, rec + 1, rec->length);
        }
    }

    uct_efa_regions_unlock(proto->params.regions);
    return access;
}

static uct_efa_op_t *
uct_efa_rma_alloc_reply(uct_efa_flow_t *flow, uint32_t psn, size_t size)
{
    uct_efa_op_t *op;

    if (flow->reply_count >= UCT_EFA_RMA_MAX_REPLIES) {
        UCT_EFA_COUNT(flow->proto, drop_overrun);
        return NULL;
    }

    op = uct_efa_op_alloc(flow, UCT_EFA_OP_REPLY, size);
    if (op == NULL) {
        UCT_EFA_COUNT(flow->proto, drop_no_memory);
        return NULL;
    }

    op->psn       = psn;
    op->put_count = flow->tx.put_count;
    return op;
}

static void uct_efa_rma_send_reply(uct_efa_op_t *op)
{
    if (op->arg != UCT_EFA_ACCESS_OK) {
        UCT_EFA_COUNT(op->flow->proto, rx_refused);
        op->length = 0;
    }

    ++op->flow->proto->answer_count;
    op->flags |= UCT_EFA_OP_QUEUED;
    ucs_queue_push(&op->flow->tx.q->replyq, &op->send);
    uct_efa_flow_schedule(op->flow, 0);
}

int uct_efa_rma_get(uct_efa_flow_t *flow, uint32_t psn,
                    const uct_efa_rma_t *request)
{
    uct_efa_proto_t *proto = flow->proto;
    int is_copied          = request->length <=
                    ((proto->pools.in_use < UCT_EFA_PROTO_MAX_BYTES) ?
                             UCT_EFA_RMA_COPY_MAX :
                             UCT_EFA_GET_READ_ONCE);
    uct_efa_op_t *op = uct_efa_rma_alloc_reply(flow, psn,
                                               is_copied ? request->length : 0);

    if (op == NULL) {
        return 0;
    }

    uct_efa_op_set_inline(op, request->length);
    uct_efa_regions_lock(proto->params.regions);
    op->arg = uct_efa_rma_check(proto, request, UCT_EFA_RIGHT_GET);
    if (!is_copied) {
        op->flags          = UCT_EFA_OP_ZCOPY;
        op->iov[0].buffer  = (void *)request->address;
        op->remote.key     = request->key;
        op->remote.address = request->address;
    } else if (op->arg == UCT_EFA_ACCESS_OK) {
        uct_efa_rma_load(op->data, (void *)request->address, request->length);
    }

    uct_efa_regions_unlock(proto->params.regions);
    uct_efa_rma_send_reply(op);
    return 1;
}

int uct_efa_rma_atomic(uct_efa_flow_t *flow, uint32_t psn,
                       uct_efa_atomic_op_t opcode,
                       const uct_efa_atomic_t *request)
{
    uct_efa_op_t *op = uct_efa_rma_alloc_reply(flow, psn, sizeof(uint64_t));
    void *ptr        = (void *)request->target.address;
    size_t size      = request->target.length;
    uct_efa_proto_t *proto = flow->proto;
    uint64_t old;

    if (op == NULL) {
        return 0;
    }

    uct_efa_op_set_inline(op, size);
    uct_efa_regions_lock(proto->params.regions);
    op->arg = ((request->target.address % size) != 0) ?
                      UCT_EFA_ACCESS_BAD_ALIGNMENT :
                      uct_efa_rma_check(proto, &request->target,
                                        UCT_EFA_RIGHT_ATOMIC);
    if (op->arg == UCT_EFA_ACCESS_OK) {
        old = (size == sizeof(uint32_t)) ?
                      uct_efa_rma_atomic32(ptr, opcode, request->value,
                                           request->compare) :
                      uct_efa_rma_atomic64(ptr, opcode, request->value,
                                           request->compare);
        memcpy(op->data, &old, sizeof(old));
        ++proto->write_count;
    }

    uct_efa_regions_unlock(proto->params.regions);
    uct_efa_rma_send_reply(op);
    return 1;
}

static uct_efa_op_t *uct_efa_rma_find_read(uct_efa_flow_t *flow, uint32_t psn)
{
    uct_efa_op_t *op;

    ucs_queue_for_each(op, &flow->tx.q->reads, read) {
        if (op->psn == psn) {
            return op;
        }
    }

    return NULL;
}

int uct_efa_rma_reply(uct_efa_flow_t *flow, uint8_t access, const uint8_t *body,
                      size_t length)
{
    const uct_efa_reply_t *reply = (const uct_efa_reply_t *)body;
    uct_efa_op_t *op = uct_efa_rma_find_read(flow, reply->request_psn);

    /* Late, for an operation that was cancelled */
    if (op == NULL) {
        return 1;
    }

    if (ucs_unlikely(access != UCT_EFA_ACCESS_OK)) {
        uct_efa_abort_chan(op->chan, uct_efa_cause_of_access(access));
        return 1;
    }

    length -= sizeof(*reply);
    if (ucs_unlikely(((reply->offset + length) > op->length) ||
                     ((op->offset + length) > op->length))) {
        UCT_EFA_COUNT(flow->proto, drop_malformed);
        return 0;
    }

    if (op->iov[0].buffer != NULL) {
        uct_efa_rma_store(UCS_PTR_BYTE_OFFSET(op->iov[0].buffer, reply->offset),
                          reply + 1, length);
    }

    op->offset += length;
    if (op->offset == op->length) {
        uct_efa_op_stop_reading(op);
        uct_efa_op_retire(flow);
    }

    return 1;
}
