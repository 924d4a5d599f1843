/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_CHANNEL_H_
#define EFA_SIM_CHANNEL_H_

#include "host.h"
#include "window.h"

#include <deque>

namespace sim {

/* A channel of the core, with the record of what was posted on it, against
 * which order, fences, flushes and failures are checked. */
class channel {
public:
    /** @param id  Of its messages; no other channel to @a target has it. */
    channel(host &source, host &target, uint8_t id);

    /** @return NULL if the core took nothing. */
    operation *post(request req);

    /** Post now, or when the core has room, behind others of its kind. */
    void enqueue(const request &req);

    void destroy();

    /** The window for the next access that has an offset. */
    window &shared();

    bool is_usable() const
    {
        return (handle != nullptr) && from.is_running() && !has_failed;
    }

    /* What the core reports */
    void receive(const void *data, size_t length);
    void resume();
    void fail(ucs_status_t status);

    /* What operations report */
    void starts(const operation &op);
    void explain(const operation &op);
    void confirm(size_t end);
    void expect_completed(size_t end);
    void expect_cancel();
    void note_fence();

    /** Whether something has happened for which the channel may fail. */
    bool has_cause() const;

    /** The checks for when all is over. */
    void audit();

    std::string name() const;

    host &from;
    host &to;
    const uint8_t am_id;
    uct_efa_chan_t *handle = nullptr;
    std::vector<operation *> ops;
    size_t received             = 0;
    bool may_be_refused         = false;
    bool was_cut_off            = false; /* For long enough to time out */
    bool has_failed             = false;
    ucs_status_t failure_status = UCS_OK;
    uct_efa_failure_t failure   = {};

private:
    bool is_ambiguous(size_t length) const;
    bool may_skip(const operation &op) const;
    bool is_required(const operation &op) const;
    size_t settled();
    void rejected(ucs_status_t status);
    void drain();

    world &m_world;
    std::deque<operation *> m_expected; /* Messages that may yet arrive */
    std::deque<request> m_backlog;
    std::list<window> m_windows; /* A cancel leaves the last one undefined */
    bool m_has_window   = false;
    size_t m_fence      = 0;
    size_t m_settled    = 0;
    size_t m_confirmed  = 0;
    size_t m_completed  = 0;
    bool m_is_waiting   = false;
    bool m_lacks_memory = false; /* The last post was refused for that */
    bool m_must_fail    = false;
};

} // namespace sim

#endif
