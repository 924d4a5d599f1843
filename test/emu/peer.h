/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* A node in another process, which makes no verbs call unless it is told to */

#ifndef EMU_TEST_PEER_H_
#define EMU_TEST_PEER_H_

#include "node.h"

#include <sys/types.h>

#include <string>

class peer {
public:
    /* What the peer's memory is filled with */
    static constexpr uint8_t seed = 7;

    /* Starts it with these launcher flags, and connects the two nodes */
    peer(node &local, const std::string &flags = "--host host0");
    ~peer();
    peer(const peer &)            = delete;
    peer &operator=(const peer &) = delete;

    void post_recv() const;
    int wait() const;
    int send() const;
    int first_byte() const;

    /* Has it send its pid, at both ends of each message, until a send fails */
    void flood() const;
    pid_t pid() const;

    /* Each returns once it has taken effect */
    void stop() const;
    void resume() const;
    void kill();

    /* The other process's main function */
    static int serve();

private:
    int call(char request) const;

    pid_t m_pid;
    int m_socket;
};

#endif
