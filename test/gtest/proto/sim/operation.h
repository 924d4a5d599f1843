/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_OPERATION_H_
#define EFA_SIM_OPERATION_H_

#include "buffer.h"

#include <optional>

namespace sim {

class channel;


enum op_kind {
    AM_APPEND, /* Becomes AM_SHORT if no packet is open */
    AM_SHORT,
    AM_BCOPY,
    AM_ZCOPY,
    PUT_SHORT,
    PUT_BCOPY,
    PUT_ZCOPY,
    GET_BCOPY,
    GET_ZCOPY,
    ATOMIC_POST,
    ATOMIC_FETCH,
    FLUSH,
    FENCE,
    CHECK,
    CANCEL
};


/* What the simulated application asks for */
struct request {
    op_kind kind;
    size_t length = 0;
    /* Why the target must refuse it */
    uct_efa_access_t flaw = UCT_EFA_ACCESS_OK;
    bool is_registered    = true; /* Its memory is known to the devices */
    bool has_comp         = true;
    /* Where in its channel's window; by default it has memory of its own */
    std::optional<size_t> offset = std::nullopt;
    /* Of an atomic in the window */
    uct_efa_atomic_op_t opcode = UCT_EFA_ATOMIC_ADD;
    /* These hold only for registered memory, and the first only for zero copy */
    bool is_local_gpu  = false;
    bool is_remote_gpu = false;
};


/* What the core gets as 'comp' */
class completion {
public:
    virtual ~completion()                      = default;
    virtual void complete(ucs_status_t result) = 0;
};


/* One operation, with its memory at both ends and the checks of its effect.
 * Outside a window no two share memory, so whatever is found there has one
 * possible source. */
class operation : public completion {
public:
    operation(channel &owner, const request &asked, uint32_t number);

    /** Hand it to the core, and return what the core returned. */
    ucs_status_t post();

    void complete(ucs_status_t result) override;

    /** A flush has said that it took effect. */
    void confirm();

    /** False only if it has certainly not taken its whole effect. */
    bool may_have_landed();

    /** Deregister the target's memory. */
    virtual void revoke()
    {
    }

    /** The checks for when all is over. */
    void audit(bool is_required);

    void fail(const std::string &what) const;

    bool is_message() const
    {
        return req.kind <= AM_ZCOPY;
    }

    bool is_get() const
    {
        return (req.kind == GET_BCOPY) || (req.kind == GET_ZCOPY);
    }

    bool awaits_completion() const
    {
        return req.has_comp && (status == UCS_INPROGRESS);
    }

    channel &chan;
    const request req;
    const uint32_t id;
    uct_efa_remote_t remote = {}; /* Of a put, a get or an atomic */
    size_t position         = 0;  /* In its channel */
    size_t fence            = 0;  /* Position of the last fence before it */
    ucs_status_t status     = UCS_ERR_NO_PROGRESS;
    bool has_landed         = false;
    bool is_confirmed       = false;
    bool is_cancelled       = false;
    bool is_forbidden       = false; /* Cancelled while a fence held it */

protected:
    virtual ucs_status_t start() = 0;

    /** Look whether the effect is there; see may_have_landed(). */
    virtual bool look()
    {
        return true;
    }

    /** Check the outcome, just before the local buffers are retired. */
    virtual void on_end(ucs_status_t result)
    {
    }

    virtual void on_confirm()
    {
    }

    virtual void on_audit()
    {
    }

    void *comp()
    {
        return req.has_comp ? static_cast<completion *>(this) : nullptr;
    }

    /** A local buffer for the core to read from, or if NULL to write to. */
    uct_efa_span_t lend(const uint8_t *bytes, size_t length);

    /** A uct_efa_pack_func_t for the operation's content. */
    static size_t pack(void *dest, void *arg);

    /* These hand an access to the core, in the way that its kind names */
    ucs_status_t post_put();
    ucs_status_t post_get();
    ucs_status_t
    post_atomic(uct_efa_atomic_op_t opcode, uint64_t value, uint64_t compare);

    world &m_world;
    std::list<buffer> m_local;

private:
    static void unpack(void *arg, const void *data, size_t length);

    void end(ucs_status_t result);
    std::string name() const;
};


std::unique_ptr<operation>
create_message(channel &owner, const request &asked, uint32_t id);

std::unique_ptr<operation>
create_access(channel &owner, const request &asked, uint32_t id);

std::unique_ptr<operation>
create_shared(channel &owner, const request &asked, uint32_t id);
std::unique_ptr<operation>
create_control(channel &owner, const request &asked, uint32_t id);

} // namespace sim

#endif
