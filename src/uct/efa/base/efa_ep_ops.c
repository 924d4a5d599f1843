/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_ep_ops.h"
#include "efa_md.h"
#include "efa_pending.h"

#include <uct/base/uct_iov.inl>

/* Unlike UCX's own checks, these stay in every build: a length past its limit
 * would overrun a buffer here, or be dropped by the peer for ever. */
#define UCT_EFA_CHECK_LIMIT(_tl_ep, _what, _value, _limit) \
    do { \
        if (ucs_unlikely((size_t)(_value) > (size_t)(_limit))) { \
            return uct_efa_call_refuse(_tl_ep, _what, _value, _limit); \
        } \
    } while (0)

#define UCT_EFA_CHECK_AM_ID(_tl_ep, _id) \
    UCT_EFA_CHECK_LIMIT(_tl_ep, "active message id", _id, UCT_EFA_AM_ID_MAX - 1)

#define UCT_EFA_CHECK_RKEY(_tl_ep, _rkey) \
    do { \
        if (ucs_unlikely(((_rkey) == UCT_INVALID_RKEY) || ((_rkey) == 0))) { \
            return uct_efa_call_refuse_rkey(_tl_ep); \
        } \
    } while (0)

/* Counts an accepted operation, in a UCX that was built with statistics */
#define UCT_EFA_CALL_STAT(_call, _status, _op, _method, _length) \
    do { \
        UCT_TL_EP_STAT_OP_IF_SUCCESS(_status, &(_call).ep->super, _op, \
                                     _method, _length); \
    } while (0)


/* One call of the user's, from taking the lock to releasing it */
typedef struct {
    uct_efa_ep_t *ep;
    uint64_t now;
    int is_held;
    uct_efa_pending_kind_t kind;
} uct_efa_call_t;


/* The user's pack function */
typedef struct {
    uct_efa_iface_t *iface;
    uct_pack_callback_t func;
    void *arg;
} uct_efa_call_packer_t;


static UCS_F_NOINLINE ucs_status_t uct_efa_call_refuse(uct_ep_h tl_ep,
                                                       const char *what,
                                                       size_t value,
                                                       size_t limit)
{
    uct_efa_error(ucs_derived_of(tl_ep->iface, uct_efa_iface_t)->name,
                  "invalid %s: %zu",
                  "the most is %zu, as uct_iface_query() tells", what, value,
                  limit);
    return UCS_ERR_INVALID_PARAM;
}

static UCS_F_NOINLINE ucs_status_t uct_efa_call_refuse_rkey(uct_ep_h tl_ep)
{
    uct_efa_error(ucs_derived_of(tl_ep->iface, uct_efa_iface_t)->name,
                  "remote access needs a key from uct_rkey_unpack()", "");
    return UCS_ERR_INVALID_PARAM;
}

static UCS_F_ALWAYS_INLINE void uct_efa_call_lock(uct_efa_call_t *call,
                                                  uct_ep_h tl_ep,
                                                  uct_efa_pending_kind_t kind)
{
    call->kind = kind;
    call->ep   = ucs_derived_of(tl_ep, uct_efa_ep_t);
    uct_efa_lock(&uct_efa_ep_iface(call->ep)->engine);
}

/* Returns whether the operation may be posted */
static UCS_F_ALWAYS_INLINE int uct_efa_call_admit(uct_efa_call_t *call)
{
    uct_efa_ep_t *ep       = call->ep;
    uct_efa_iface_t *iface = uct_efa_ep_iface(ep);

    call->now     = 0;
    call->is_held = 1;
    if (uct_efa_pending_blocks(ep, call->kind)) {
        return 0;
    }

    /* What callbacks post leaves together, when the progress call ends */
    if (!iface->engine.in_progress) {
        call->now     = uct_efa_engine_now(&iface->engine);
        call->is_held = uct_efa_hold_post(&iface->engine.hold, &ep->burst,
                                          call->now);
    }

    uct_efa_chan_set_burst(ep->chan,
                           call->is_held && !iface->engine.in_progress);
    return 1;
}

static UCS_F_ALWAYS_INLINE int uct_efa_call_begin(uct_efa_call_t *call,
                                                  uct_ep_h tl_ep,
                                                  uct_efa_pending_kind_t kind)
{
    uct_efa_call_lock(call, tl_ep, kind);
    return uct_efa_call_admit(call);
}

static UCS_F_ALWAYS_INLINE ucs_status_t
uct_efa_call_end(const uct_efa_call_t *call, ucs_status_t status)
{
    uct_efa_iface_t *iface = uct_efa_ep_iface(call->ep);

    if (ucs_likely(!UCS_STATUS_IS_ERR(status))) {
        uct_efa_engine_posted(&iface->engine, call->ep->chan, call->is_held,
                              call->now);
    } else {
        call->ep->refused = call->kind;
        if (call->now != 0) {
            /* What is held is what will free the resources */
            uct_efa_engine_push(&iface->engine);
        }
    }

    uct_efa_unlock(&iface->engine);
    return uct_efa_compat_status(status);
}

static UCS_F_ALWAYS_INLINE ssize_t uct_efa_call_end_bcopy(
        const uct_efa_call_t *call, ucs_status_t status, size_t length)
{
    status = uct_efa_call_end(call, status);
    return (status == UCS_OK) ? (ssize_t)length : status;
}

static UCS_F_ALWAYS_INLINE uct_efa_span_t uct_efa_call_iov(uct_ep_h tl_ep,
                                                           const uct_iov_t *iov,
                                                           int is_written)
{
    const uct_efa_iface_t *iface = ucs_derived_of(tl_ep->iface,
                                                  uct_efa_iface_t);
    const uct_efa_memh_t *memh   = iface->needs_memh ? iov->memh : NULL;
    size_t length                = uct_iov_get_length(iov);

    return (memh != NULL) ?
                   uct_efa_memh_span(memh, iov->buffer, length, is_written) :
                   uct_efa_span_host(iov->buffer, length);
}

/* A bad access is left to the target's software, which refuses it exactly */
static UCS_F_ALWAYS_INLINE uct_efa_remote_t uct_efa_call_remote(
        uint64_t address, uct_rkey_t tl_rkey, size_t length, unsigned right)
{
    const uct_efa_rkey_t *rkey = (const uct_efa_rkey_t *)tl_rkey;
    int is_allowed             = (rkey->rights & right) &&
                     uct_efa_range_contains(rkey->address, rkey->length,
                                            address, length);

    return (uct_efa_remote_t){address, rkey->key,
                              is_allowed ? rkey->device_key :
                                           UCT_EFA_LINK_NO_KEY};
}

static UCS_F_ALWAYS_INLINE void
uct_efa_call_fill_short(void *dest, uint64_t header, const void *payload,
                        size_t length)
{
    memcpy(dest, &header, sizeof(header));
    if (length > 0) {
        memcpy(UCS_PTR_BYTE_OFFSET(dest, sizeof(header)), payload, length);
    }
}

/* Returns 0 if the message is yet to be posted */
static UCS_F_ALWAYS_INLINE int
uct_efa_call_direct(const uct_efa_call_t *call, uint8_t id, uint64_t header,
                    const void *payload, size_t total)
{
    uct_efa_iface_t *iface = uct_efa_ep_iface(call->ep);

    /* What is held for other peers leaves with the first that is not */
    if (call->is_held || uct_efa_hold_has_any(&iface->engine.hold) ||
        !uct_efa_chan_am_direct(call->ep->chan, id, header, payload, total,
                                call->now)) {
        return 0;
    }

    /* A device takes it in far less than the shortest pause between bursts */
    uct_efa_engine_sent(&iface->engine, call->now, call->now);
    return 1;
}

ucs_status_t uct_efa_ep_am_short(uct_ep_h tl_ep, uint8_t id, uint64_t header,
                                 const void *payload, unsigned length)
{
    size_t total = sizeof(header) + length;
    ucs_status_t status;
    uct_efa_call_t call;
    void *dest;

    UCT_EFA_CHECK_AM_ID(tl_ep, id);
    UCT_EFA_CHECK_LIMIT(tl_ep, "am_short length", total,
                        UCT_EFA_IFACE_MAX_SHORT);

    /* Most of a burst goes this way, without a look at the clock */
    uct_efa_call_lock(&call, tl_ep, UCT_EFA_PENDING_MESSAGE);
    if (uct_efa_chan_is_bundling(call.ep->chan) &&
        !uct_efa_pending_blocks(call.ep, UCT_EFA_PENDING_MESSAGE) &&
        ((dest = uct_efa_post_am_append(call.ep->chan, id, total)) != NULL)) {
        uct_efa_hold_append(&uct_efa_ep_iface(call.ep)->engine.hold);
        uct_efa_call_fill_short(dest, header, payload, length);
    } else if (!uct_efa_call_admit(&call)) {
        return uct_efa_call_end(&call, UCS_ERR_NO_RESOURCE);
    } else if (!uct_efa_call_direct(&call, id, header, payload, total)) {
        status = uct_efa_post_am_short(call.ep->chan, id, total, &dest);
        if (status == UCS_OK) {
            uct_efa_call_fill_short(dest, header, payload, length);
        }

        UCT_EFA_CALL_STAT(call, status, AM, SHORT, total);
        return uct_efa_call_end(&call, status);
    }

    UCT_EFA_CALL_STAT(call, UCS_OK, AM, SHORT, total);
    uct_efa_unlock(&uct_efa_ep_iface(call.ep)->engine);
    return UCS_OK;
}

ucs_status_t uct_efa_ep_am_short_iov(uct_ep_h tl_ep, uint8_t id,
                                     const uct_iov_t *iov, size_t iovcnt)
{
    size_t total        = uct_iov_total_length(iov, iovcnt);
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    uct_efa_call_t call;
    void *dest;
    size_t i;

    UCT_EFA_CHECK_AM_ID(tl_ep, id);
    UCT_EFA_CHECK_LIMIT(tl_ep, "am_short_iov length", total,
                        UCT_EFA_IFACE_MAX_SHORT);

    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_MESSAGE) &&
        ((status = uct_efa_post_am_short(call.ep->chan, id, total, &dest)) ==
         UCS_OK)) {
        for (i = 0; i < iovcnt; ++i) {
            if (uct_iov_get_length(&iov[i]) > 0) {
                dest = mempcpy(dest, iov[i].buffer,
                               uct_iov_get_length(&iov[i]));
            }
        }
    }

    UCT_EFA_CALL_STAT(call, status, AM, SHORT, total);
    return uct_efa_call_end(&call, status);
}

/* A pack function may be a datatype's, and take as long as any callback */
static size_t uct_efa_call_pack(void *dest, void *arg)
{
    const uct_efa_call_packer_t *packer = arg;
    unsigned depth = uct_efa_lock_leave(&packer->iface->engine);
    size_t length  = packer->func(dest, packer->arg);

    uct_efa_lock_enter(&packer->iface->engine, depth);
    return length;
}

ssize_t uct_efa_ep_am_bcopy(uct_ep_h tl_ep, uint8_t id,
                            uct_pack_callback_t pack_cb, void *arg,
                            unsigned flags)
{
    uct_efa_call_packer_t packer = {(uct_efa_iface_t *)tl_ep->iface, pack_cb,
                                    arg};
    ucs_status_t status          = UCS_ERR_NO_RESOURCE;
    size_t length                = 0;
    uct_efa_call_t call;

    UCT_EFA_CHECK_AM_ID(tl_ep, id);

    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_MESSAGE)) {
        status = uct_efa_post_am_bcopy(call.ep->chan, id, UCT_EFA_AM_MAX,
                                       uct_efa_call_pack, &packer, &length);
    }

    UCT_EFA_CALL_STAT(call, status, AM, BCOPY, length);
    return uct_efa_call_end_bcopy(&call, status, length);
}

ucs_status_t uct_efa_ep_am_zcopy(uct_ep_h tl_ep, uint8_t id, const void *header,
                                 unsigned header_length, const uct_iov_t *iov,
                                 size_t iovcnt, unsigned flags,
                                 uct_completion_t *comp)
{
    uct_efa_span_t parts[UCT_EFA_MAX_IOV];
    unsigned count = 0;
    ucs_status_t status;
    uct_efa_call_t call;
    size_t i;

    UCT_EFA_CHECK_AM_ID(tl_ep, id);
    UCT_EFA_CHECK_LIMIT(tl_ep, "am_zcopy iovcnt", iovcnt, UCT_EFA_MAX_IOV);
    UCT_EFA_CHECK_LIMIT(tl_ep, "am_zcopy header length", header_length,
                        UCT_EFA_MAX_AM_HEADER);
    UCT_EFA_CHECK_LIMIT(tl_ep, "am_zcopy length",
                        header_length + uct_iov_total_length(iov, iovcnt),
                        UCT_EFA_AM_MAX);

    for (i = 0; i < iovcnt; ++i) {
        if (uct_iov_get_length(&iov[i]) > 0) {
            parts[count++] = uct_efa_call_iov(tl_ep, &iov[i], 0);
        }
    }

    if (!uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_MESSAGE)) {
        status = UCS_ERR_NO_RESOURCE;
    } else if (!call.is_held && (count == 1) &&
               uct_efa_chan_am_ahead(call.ep->chan, id, header, header_length,
                                     parts, call.now)) {
        status = UCS_OK;
    } else {
        status = uct_efa_post_am_zcopy(call.ep->chan, id, header, header_length,
                                       parts, count, comp);
    }

    UCT_EFA_CALL_STAT(call, status, AM, ZCOPY,
                      header_length + uct_iov_total_length(iov, iovcnt));
    return uct_efa_call_end(&call, status);
}

ucs_status_t uct_efa_ep_put_short(uct_ep_h tl_ep, const void *buffer,
                                  unsigned length, uint64_t remote_addr,
                                  uct_rkey_t rkey)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    uct_efa_remote_t remote;
    uct_efa_call_t call;

    UCT_EFA_CHECK_LIMIT(tl_ep, "put_short length", length,
                        UCT_EFA_IFACE_MAX_SHORT);
    if (length == 0) {
        return UCS_OK;
    }

    UCT_EFA_CHECK_RKEY(tl_ep, rkey);
    remote = uct_efa_call_remote(remote_addr, rkey, 0, 0);
    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_ACCESS)) {
        status = uct_efa_post_put_short(call.ep->chan, &remote, buffer, length);
    }

    UCT_EFA_CALL_STAT(call, status, PUT, SHORT, length);
    return uct_efa_call_end(&call, status);
}

ssize_t uct_efa_ep_put_bcopy(uct_ep_h tl_ep, uct_pack_callback_t pack_cb,
                             void *arg, uint64_t remote_addr, uct_rkey_t rkey)
{
    uct_efa_call_packer_t packer = {(uct_efa_iface_t *)tl_ep->iface, pack_cb,
                                    arg};
    /* An empty put may come without a key, and only packing tells */
    uct_efa_remote_t remote = {remote_addr, 0, UCT_EFA_LINK_NO_KEY};
    ucs_status_t status     = UCS_ERR_NO_RESOURCE;
    size_t length           = 0;
    uct_efa_call_t call;

    if ((rkey != UCT_INVALID_RKEY) && (rkey != 0)) {
        remote = uct_efa_call_remote(remote_addr, rkey, 0, 0);
    }

    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_ACCESS)) {
        status = uct_efa_post_put_bcopy(call.ep->chan, &remote,
                                        UCT_EFA_MAX_COPY, uct_efa_call_pack,
                                        &packer, &length);
    }

    UCT_EFA_CALL_STAT(call, status, PUT, BCOPY, length);
    return uct_efa_call_end_bcopy(&call, status, length);
}

static UCS_F_ALWAYS_INLINE ucs_status_t uct_efa_call_rma_zcopy(
        uct_ep_h tl_ep, unsigned right, const uct_iov_t *iov, size_t iovcnt,
        uint64_t remote_addr, uct_rkey_t rkey, uct_completion_t *comp)
{
    size_t length = uct_iov_total_length(iov, iovcnt);
    uct_efa_remote_t remote;
    ucs_status_t status;
    uct_efa_call_t call;
    uct_efa_span_t local;

    UCT_EFA_CHECK_LIMIT(tl_ep, "iovcnt of a put or get", iovcnt, 1);
    UCT_EFA_CHECK_LIMIT(tl_ep, "length of a put or get", length,
                        UCT_EFA_RMA_MAX);
    if (length == 0) {
        return UCS_OK;
    }

    UCT_EFA_CHECK_RKEY(tl_ep, rkey);
    remote = uct_efa_call_remote(remote_addr, rkey, length, right);
    local  = uct_efa_call_iov(tl_ep, iov, right == UCT_EFA_RIGHT_GET);
    if (!uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_ACCESS)) {
        status = UCS_ERR_NO_RESOURCE;
    } else if (right == UCT_EFA_RIGHT_PUT) {
        status = uct_efa_post_put_zcopy(call.ep->chan, &remote, &local, comp);
        UCT_EFA_CALL_STAT(call, status, PUT, ZCOPY, length);
    } else {
        status = uct_efa_post_get_zcopy(call.ep->chan, &remote, &local, comp);
        UCT_EFA_CALL_STAT(call, status, GET, ZCOPY, length);
    }

    return uct_efa_call_end(&call, status);
}

ucs_status_t uct_efa_ep_put_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                  size_t iovcnt, uint64_t remote_addr,
                                  uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_efa_call_rma_zcopy(tl_ep, UCT_EFA_RIGHT_PUT, iov, iovcnt,
                                  remote_addr, rkey, comp);
}

ucs_status_t uct_efa_ep_get_zcopy(uct_ep_h tl_ep, const uct_iov_t *iov,
                                  size_t iovcnt, uint64_t remote_addr,
                                  uct_rkey_t rkey, uct_completion_t *comp)
{
    return uct_efa_call_rma_zcopy(tl_ep, UCT_EFA_RIGHT_GET, iov, iovcnt,
                                  remote_addr, rkey, comp);
}

ucs_status_t uct_efa_ep_get_bcopy(uct_ep_h tl_ep,
                                  uct_unpack_callback_t unpack_cb, void *arg,
                                  size_t length, uint64_t remote_addr,
                                  uct_rkey_t rkey, uct_completion_t *comp)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    uct_efa_remote_t remote;
    uct_efa_call_t call;

    UCT_EFA_CHECK_LIMIT(tl_ep, "get_bcopy length", length, UCT_EFA_MAX_COPY);
    if (length == 0) {
        return UCS_OK;
    }

    UCT_EFA_CHECK_RKEY(tl_ep, rkey);
    remote = uct_efa_call_remote(remote_addr, rkey, 0, 0);
    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_ACCESS)) {
        status = uct_efa_post_get_bcopy(call.ep->chan, &remote, length,
                                        unpack_cb, arg, comp);
    }

    UCT_EFA_CALL_STAT(call, status, GET, BCOPY, length);
    return uct_efa_call_end(&call, status);
}

static ucs_status_t uct_efa_call_atomic(uct_ep_h tl_ep, unsigned opcode,
                                        size_t size, uint64_t value,
                                        uint64_t compare, void *result,
                                        uint64_t remote_addr, uct_rkey_t rkey,
                                        uct_completion_t *comp)
{
    static const uct_efa_atomic_op_t opcodes[] = {
            [UCT_ATOMIC_OP_ADD]   = UCT_EFA_ATOMIC_ADD,
            [UCT_ATOMIC_OP_AND]   = UCT_EFA_ATOMIC_AND,
            [UCT_ATOMIC_OP_OR]    = UCT_EFA_ATOMIC_OR,
            [UCT_ATOMIC_OP_XOR]   = UCT_EFA_ATOMIC_XOR,
            [UCT_ATOMIC_OP_SWAP]  = UCT_EFA_ATOMIC_SWAP,
            [UCT_ATOMIC_OP_CSWAP] = UCT_EFA_ATOMIC_CSWAP};
    ucs_status_t status = UCS_ERR_NO_RESOURCE;
    uct_efa_remote_t remote;
    uct_efa_call_t call;

    UCT_EFA_CHECK_RKEY(tl_ep, rkey);
    remote = uct_efa_call_remote(remote_addr, rkey, 0, 0);
    if (uct_efa_call_begin(&call, tl_ep, UCT_EFA_PENDING_ACCESS)) {
        status = uct_efa_post_atomic(call.ep->chan, &remote, opcodes[opcode],
                                     size, value, compare, result, comp);
    }

    if (!UCS_STATUS_IS_ERR(status)) {
        UCT_TL_EP_STAT_ATOMIC(&call.ep->super);
    }

    return uct_efa_call_end(&call, status);
}

#define UCT_EFA_DEFINE_ATOMICS(_bits) \
    ucs_status_t uct_efa_ep_atomic##_bits##_post(uct_ep_h tl_ep, \
                                                 unsigned opcode, \
                                                 uint##_bits##_t value, \
                                                 uint64_t remote_addr, \
                                                 uct_rkey_t rkey) \
    { \
        UCT_EFA_CHECK_LIMIT(tl_ep, "atomic opcode", opcode, \
                            UCT_ATOMIC_OP_XOR); \
        return uct_efa_call_atomic(tl_ep, opcode, sizeof(value), value, 0, \
                                   NULL, remote_addr, rkey, NULL); \
    } \
\
    ucs_status_t uct_efa_ep_atomic##_bits##_fetch( \
            uct_ep_h tl_ep, uct_atomic_op_t opcode, uint##_bits##_t value, \
            uint##_bits##_t *result, uint64_t remote_addr, uct_rkey_t rkey, \
            uct_completion_t *comp) \
    { \
        UCT_EFA_CHECK_LIMIT(tl_ep, "atomic opcode", opcode, \
                            UCT_ATOMIC_OP_SWAP); \
        return uct_efa_call_atomic(tl_ep, opcode, sizeof(value), value, 0, \
                                   result, remote_addr, rkey, comp); \
    } \
\
    ucs_status_t uct_efa_ep_atomic_cswap##_bits( \
            uct_ep_h tl_ep, uint##_bits##_t compare, uint##_bits##_t swap, \
            uint64_t remote_addr, uct_rkey_t rkey, uint##_bits##_t *result, \
            uct_completion_t *comp) \
    { \
        return uct_efa_call_atomic(tl_ep, UCT_ATOMIC_OP_CSWAP, sizeof(swap), \
                                   swap, compare, result, remote_addr, rkey, \
                                   comp); \
    }

UCT_EFA_DEFINE_ATOMICS(32)
UCT_EFA_DEFINE_ATOMICS(64)
