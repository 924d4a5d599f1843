/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "party.h"

#include <algorithm>

namespace surface {

party::party(ucs_thread_mode_t mode)
{
    ucp_params_t params               = {};
    ucp_worker_params_t worker_params = {};

    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features   = UCP_FEATURE_TAG | UCP_FEATURE_RMA | UCP_FEATURE_AMO64 |
                      UCP_FEATURE_WAKEUP;
    REQUIRE_OK(ucp_init(&params, nullptr, &context));

    worker_params.field_mask  = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
    worker_params.thread_mode = mode;
    REQUIRE_OK(ucp_worker_create(context, &worker_params, &worker));
}

party::~party()
{
    while (!m_eps.empty()) {
        ucs_status_ptr_t request = close(m_eps.back(), UCP_EP_CLOSE_FLAG_FORCE);

        drive_until({this}, [&] { return is_complete(request); });
        if (UCS_PTR_IS_PTR(request)) {
            ucp_request_free(request);
        }
    }

    ucp_worker_destroy(worker);
    ucp_cleanup(context);
}

std::string party::address() const
{
    ucp_address_t *packed;
    size_t length;

    REQUIRE_OK(ucp_worker_get_address(worker, &packed, &length));
    std::string bytes((const char *)packed, length);
    ucp_worker_release_address(worker, packed);
    return bytes;
}

ucp_ep_h party::connect(const std::string &peer_address)
{
    ucp_ep_params_t params = {};

    params.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
    params.address    = (const ucp_address_t *)peer_address.data();
    return connect(params);
}

ucp_ep_h party::connect(ucp_ep_params_t params)
{
    ucp_ep_h ep;

    params.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                         UCP_EP_PARAM_FIELD_ERR_HANDLER;
    params.err_mode        = UCP_ERR_HANDLING_MODE_PEER;
    params.err_handler.arg = this;
    params.err_handler.cb  = [](void *arg, ucp_ep_h, ucs_status_t status) {
        ((party *)arg)->errors.push_back(status);
    };
    REQUIRE_OK(ucp_ep_create(worker, &params, &ep));
    m_eps.push_back(ep);
    return ep;
}

ucs_status_ptr_t party::close(ucp_ep_h ep, unsigned flags)
{
    ucp_request_param_t params = {};

    m_eps.erase(std::find(m_eps.begin(), m_eps.end(), ep));
    params.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    params.flags        = flags;
    return ucp_ep_close_nbx(ep, &params);
}

ucs_status_ptr_t party::receive(ucp_tag_t tag, std::string &buffer) const
{
    ucp_request_param_t params = {};

    return ucp_tag_recv_nbx(worker, buffer.data(), buffer.size(), tag,
                            UINT64_MAX, &params);
}

ucs_status_ptr_t party::send(ucp_ep_h ep, ucp_tag_t tag, size_t length)
{
    ucp_request_param_t params = {};

    return ucp_tag_send_nbx(ep, pattern(tag), length, tag, &params);
}

bool drive_until(parties driven, const condition &is_done)
{
    return progress_until([&] {
        for (const party *each : driven) {
            ucp_worker_progress(each->worker);
        }

        return is_done();
    });
}

bool is_complete(ucs_status_ptr_t request)
{
    return !UCS_PTR_IS_PTR(request) ||
           (ucp_request_check_status(request) != UCS_INPROGRESS);
}

ucs_status_t finish(parties driven, ucs_status_ptr_t request)
{
    if (!UCS_PTR_IS_PTR(request)) {
        return UCS_PTR_STATUS(request);
    }

    REQUIRE(drive_until(driven, [&] { return is_complete(request); }));
    ucs_status_t status = ucp_request_check_status(request);
    ucp_request_free(request);
    return status;
}

} // namespace surface
