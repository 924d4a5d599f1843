/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "cluster.h"

#include <cstring>

namespace sim {

operation::operation(channel &owner, const request &asked, uint32_t number) :
    chan(owner), req(asked), id(number), m_world(owner.from.home)
{
}

std::string operation::name() const
{
    static const char *const kinds[] = {
            "am_append", "am_short",  "am_bcopy",        "am_zcopy",
            "put_short", "put_bcopy", "put_zcopy",       "get_bcopy",
            "get_zcopy", "atomic",    "fetching atomic", "flush",
            "fence",     "check",     "cancel"};

    return "op" + std::to_string(id) + " (" +
           ((req.flaw != UCT_EFA_ACCESS_OK) ? "bad " : "") + kinds[req.kind] +
           " of " + std::to_string(req.length) + " B on " + chan.name() + ")";
}

void operation::fail(const std::string &what) const
{
    m_world.fail(name() + " " + what);
}

uct_efa_span_t operation::lend(const uint8_t *bytes, size_t length)
{
    buffer &lent = m_local.emplace_back(chan.from.network, length);

    if (bytes != nullptr) {
        memcpy(lent.data(), bytes, length);
    }

    if (req.is_registered &&
        (chan.from.network.link_flags & UCT_EFA_LINK_FLAG_COMPLETION)) {
        lent.register_with(chan.from.device, length, id);
    }

    /* Some parts of a message stay on the host */
    bool is_gpu = req.is_local_gpu && req.is_registered &&
                  ((req.kind == PUT_ZCOPY) || (req.kind == GET_ZCOPY) ||
                   ((req.kind == AM_ZCOPY) && ((id % 4) != m_local.size())));
    return {lent.data() + (is_gpu ? MEM_LINK_GPU : 0), uint32_t(length),
            lent.key, is_gpu, lent.key};
}

size_t operation::pack(void *dest, void *arg)
{
    auto *self = static_cast<operation *>(arg);

    memcpy(dest, content(self->id), self->req.length);
    return self->req.length;
}

void operation::unpack(void *arg, const void *data, size_t length)
{
    auto *self    = static_cast<operation *>(arg);
    buffer &local = self->m_local.front();

    if (local.is_retired() || !local.is_blank_from(0) ||
        (length != local.size)) {
        self->fail("was unpacked late, twice or with the wrong length");
    } else {
        memcpy(local.data(), data, length);
    }
}

ucs_status_t operation::post_put()
{
    size_t length;

    if (req.kind == PUT_BCOPY) {
        return uct_efa_post_put_bcopy(chan.handle, &remote,
                                      m_world.rng.pick<size_t>(
                                              {req.length, UCT_EFA_MAX_COPY}),
                                      pack, this, &length);
    }

    uct_efa_span_t iov = lend(content(id), req.length);
    return (req.kind == PUT_SHORT) ?
                   uct_efa_post_put_short(chan.handle, &remote, iov.buffer,
                                          iov.length) :
                   uct_efa_post_put_zcopy(chan.handle, &remote, &iov, comp());
}

ucs_status_t operation::post_get()
{
    uct_efa_span_t iov = lend(nullptr, req.length);

    return (req.kind == GET_ZCOPY) ?
                   uct_efa_post_get_zcopy(chan.handle, &remote, &iov, comp()) :
                   uct_efa_post_get_bcopy(chan.handle, &remote, req.length,
                                          unpack, this, comp());
}

ucs_status_t operation::post_atomic(uct_efa_atomic_op_t opcode, uint64_t value,
                                    uint64_t compare)
{
    bool fetches = req.kind == ATOMIC_FETCH;

    return uct_efa_post_atomic(chan.handle, &remote, opcode, req.length, value,
                               compare,
                               fetches ? lend(nullptr, req.length).buffer :
                                         nullptr,
                               fetches ? comp() : nullptr);
}

ucs_status_t operation::post()
{
    status = start();
    SIM_TRACE(m_world, "post " + name() + ": " + ucs_status_string(status));
    if (status == UCS_OK) {
        end(UCS_OK);
    }

    return status;
}

void operation::end(ucs_status_t result)
{
    status = result;
    on_end(result);
    for (buffer &lent : m_local) {
        if (!lent.retire()) {
            fail("ended while the link held its buffer");
        }
    }
}

void operation::complete(ucs_status_t result)
{
    SIM_TRACE(m_world, "complete " + name() + ": " + ucs_status_string(result));
    if (!awaits_completion()) {
        fail("had a completion too many");
        return;
    }

    end(result);
    if (result != UCS_OK) {
        chan.explain(*this);
    }

    chan.from.called_back();
}

bool operation::may_have_landed()
{
    return has_landed || look();
}

void operation::confirm()
{
    if (is_confirmed || is_cancelled) {
        return;
    }

    is_confirmed = true;
    if (!may_have_landed()) {
        fail("was reported done before it took effect");
    }

    if ((status == UCS_INPROGRESS) && !req.has_comp) {
        end((chan.handle != nullptr) ? UCS_OK : UCS_ERR_CANCELED);
    }

    on_confirm();
}

void operation::audit(bool is_required)
{
    if (awaits_completion() && chan.from.is_running()) {
        fail("never completed");
    }

    if (is_required && !may_have_landed()) {
        fail("never took effect");
    }

    for (const buffer &lent : m_local) {
        if (!lent.is_intact()) {
            fail("wrote outside its buffer, or after its completion");
        }
    }

    on_audit();
}

} // namespace sim
