/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_ATTEMPT_H_
#define EFA_TEST_ATTEMPT_H_

#include <base/node.h>

namespace surface {

/* The transport's life, step by step, from the list of domains to the close of
 * the last object. A step that fails must say why, once, and then work when it
 * is tried again. Anything else throws. */
class attempt {
public:
    attempt();
    attempt(const attempt &) = delete;
    ~attempt();

    void run();

    /* Steps that returned an error */
    unsigned errors = 0;

    /* The device refused work, which ends its interface */
    bool is_link_lost = false;

private:
    struct side {
        ucs_async_context_t *async = nullptr;
        uct_worker_h worker        = nullptr;
        uct_iface_h iface          = nullptr;
        address addr               = {};
    };

    void step(const char *name, const std::function<ucs_status_t()> &call);
    bool drive_until(const condition &is_done);

    ucs_status_t find_domain();
    ucs_status_t find_device();
    void open_domain();
    void open_interface(side &self);
    void register_memory();
    ucs_status_t connect();
    void talk();
    void disconnect();
    void close();

    std::string m_domain_name, m_device;
    uct_md_h m_md            = nullptr;
    uct_mem_h m_memh         = nullptr;
    uct_rkey_bundle_t m_rkey = {UCT_INVALID_RKEY, nullptr, nullptr};
    side m_sides[2];
    uct_ep_h m_ep = nullptr;
    completion m_got;
    unsigned m_received = 0;
};

} // namespace surface

#endif
