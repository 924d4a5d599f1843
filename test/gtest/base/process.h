/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_PROCESS_H_
#define EFA_TEST_PROCESS_H_

#include "node.h"

#include <sys/types.h>

namespace surface {

/* A second process. UCX does not survive a fork, so this runs the binary anew,
 * and the current case in it as far as this constructor. That then runs the body
 * and ends the process. So a case has one of these at most, and starts with it. */
class process {
public:
    explicit process(const std::function<void(process &)> &body);
    process(const process &) = delete;
    ~process();

    /* Each side reads what the other writes */
    void write(const void *data, size_t length) const;
    void read(void *data, size_t length) const;

    /** In the child: sleep until the parent calls finish(). */
    void wait_for_parent() const;

    void stop() const;
    void resume() const;
    void kill();

    /** Wait for the end, and return the exit status; -1 for a signal. */
    int finish();
    std::string output() const;

private:
    void spawn();

    pid_t m_pid  = -1;
    int m_socket = -1;
    int m_output = -1;
};


/* A process with a node that never calls for progress, and a region of zeros */
class remote_node : public process {
public:
    static constexpr size_t LENGTH = MB;

    explicit remote_node(const std::string &port_range = "0");
    ~remote_node();

    address addr;
    remote_spot spot;

private:
    uct_rkey_bundle_t m_key;
};

} // namespace surface

#endif
