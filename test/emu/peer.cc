/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "peer.h"
#include "harness.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

namespace {

template <typename T> void put(int fd, const T &value)
{
    if (write(fd, &value, sizeof(value)) != sizeof(value)) {
        throw std::runtime_error("the other process has gone");
    }
}

template <typename T> T get(int fd)
{
    T value;

    if (read(fd, &value, sizeof(value)) != sizeof(value)) {
        throw std::runtime_error("the other process has gone");
    }

    return value;
}

int flood_from(node &self)
{
    pid_t pid = getpid();
    int code;

    memcpy(&self.memory[0], &pid, sizeof(pid));
    memcpy(&self.memory[MAX_SEND - sizeof(pid)], &pid, sizeof(pid));
    do {
        code = self.send(MAX_SEND);
    } while ((code == OK) || (code == RNR) || (code == NO_COMPLETION));

    return code;
}

int answer(node &self, char request)
{
    switch (request) {
    case 'r':
        return self.post_recv({self.buffer(0, MAX_SEND)});
    case 'w':
        return self.wait();
    case 's':
        return self.send();
    case 'f':
        return flood_from(self);
    default:
        return self.memory[0];
    }
}

} // namespace

peer::peer(node &local, const std::string &flags)
{
    std::string command = emulated_self(flags) + " --peer";
    int fds[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, fds) != 0) {
        throw std::runtime_error("cannot create sockets");
    }

    m_pid = fork();
    if (m_pid == 0) {
        dup2(fds[1], STDIN_FILENO);
        execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
        _exit(EXIT_FAILURE);
    }

    close(fds[1]);
    m_socket = fds[0];
    put(m_socket, local.self());
    local.connect(get<address>(m_socket));
}

peer::~peer()
{
    kill();
    close(m_socket);
}

int peer::serve()
{
    node self;

    self.fill(seed);
    self.connect(get<address>(STDIN_FILENO));
    put(STDIN_FILENO, self.self());
    for (char request; read(STDIN_FILENO, &request, 1) == 1;) {
        put(STDIN_FILENO, answer(self, request));
    }

    return EXIT_SUCCESS;
}

int peer::call(char request) const
{
    put(m_socket, request);
    return get<int>(m_socket);
}

void peer::post_recv() const
{
    EXPECT_EQ(0, call('r'));
}

int peer::wait() const
{
    return call('w');
}

int peer::send() const
{
    return call('s');
}

int peer::first_byte() const
{
    return call('b');
}

void peer::flood() const
{
    put(m_socket, 'f');
}

pid_t peer::pid() const
{
    return m_pid;
}

void peer::stop() const
{
    ::kill(m_pid, SIGSTOP);
    waitpid(m_pid, nullptr, WUNTRACED);
}

void peer::resume() const
{
    ::kill(m_pid, SIGCONT);
}

void peer::kill()
{
    if (m_pid > 0) {
        ::kill(m_pid, SIGKILL);
        waitpid(m_pid, nullptr, 0);
        m_pid = 0;
    }
}
