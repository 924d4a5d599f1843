/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_PARTY_H_
#define EFA_TEST_PARTY_H_

#include <base/node.h>

#include <ucp/api/ucp.h>

namespace surface {

/* A UCP context with one worker. It closes the endpoints that a case leaves. */
class party {
public:
    explicit party(ucs_thread_mode_t mode = UCS_THREAD_MODE_SINGLE);
    party(const party &) = delete;
    ~party();

    std::string address() const;

    /** All endpoints are in peer error mode. */
    ucp_ep_h connect(const std::string &peer_address);
    ucp_ep_h connect(ucp_ep_params_t params);
    ucs_status_ptr_t close(ucp_ep_h ep, unsigned flags);

    ucs_status_ptr_t receive(ucp_tag_t tag, std::string &buffer) const;

    /** Send message(tag, length). */
    static ucs_status_ptr_t send(ucp_ep_h ep, ucp_tag_t tag, size_t length);

    ucp_context_h context = nullptr;
    ucp_worker_h worker   = nullptr;
    std::vector<ucs_status_t> errors;

private:
    std::vector<ucp_ep_h> m_eps;
};


using parties = std::initializer_list<const party *>;

bool drive_until(parties driven, const condition &is_done);

bool is_complete(ucs_status_ptr_t request);

/** Call for progress until the request is complete, and release it. */
ucs_status_t finish(parties driven, ucs_status_ptr_t request);

} // namespace surface

#endif
