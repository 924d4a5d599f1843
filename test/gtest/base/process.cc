/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "process.h"

#include <common/test_seed.h>

#include <gtest/gtest.h>

#include <csignal>
#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

namespace surface {

namespace {

/* Holds the child's end of the socket */
const char *const CHILD_VARIABLE = "EFA_TEST_PARENT_FD";

constexpr size_t PORT_RANGE_SIZE = 16;

void serve(process &parent)
{
    char port_range[PORT_RANGE_SIZE];

    parent.read(port_range, sizeof(port_range));
    setting ports("UCX_EFA_PORT_RANGE", port_range);
    node self;
    region &memory = self.map(remote_node::LENGTH);
    uint64_t start = memory.spot().address;

    parent.write(&self.addr, sizeof(self.addr));
    parent.write(&start, sizeof(start));
    parent.write(memory.packed_key, sizeof(memory.packed_key));
    parent.wait_for_parent();
}

} // namespace


process::process(const std::function<void(process &)> &body)
{
    const char *parent_fd = getenv(CHILD_VARIABLE);
    int status            = EXIT_SUCCESS;

    if (parent_fd == nullptr) {
        spawn();
        return;
    }

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    m_socket = (int)strtol(parent_fd, nullptr, 10);
    logs::stop();
    try {
        body(*this);
    } catch (const std::exception &error) {
        fprintf(stderr, "In the child: %s\n", error.what());
        status = 99;
    }

    fflush(stdout);
    _exit(status);
}

process::~process()
{
    kill();
    close(m_socket);
    close(m_output);
}

void process::spawn()
{
    const auto *test   = testing::UnitTest::GetInstance()->current_test_info();
    std::string filter = std::string("--gtest_filter=") +
                         test->test_suite_name() + "." + test->name();
    const char *args[] = {"gtest", filter.c_str(), "--gtest_output=", nullptr};
    posix_spawn_file_actions_t actions;
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    m_socket = ends[0];
    m_output = memfd_create("output", MFD_CLOEXEC);
    fcntl(ends[1], F_SETFD, 0);

    setting child(CHILD_VARIABLE, std::to_string(ends[1]));
    setting seed("EFA_TEST_SEED", std::to_string(efa_test::seed()));
    setting shards("GTEST_TOTAL_SHARDS", "1");
    setting shard("GTEST_SHARD_INDEX", "0");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, m_output, STDOUT_FILENO);
    int error = posix_spawn(&m_pid, "/proc/self/exe", &actions, nullptr,
                            (char **)args, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    REQUIRE(error == 0);
}

void process::write(const void *data, size_t length) const
{
    REQUIRE(send(m_socket, data, length, MSG_NOSIGNAL) == (ssize_t)length);
}

void process::read(void *data, size_t length) const
{
    REQUIRE(is_readable(m_socket, PATIENCE));
    REQUIRE(recv(m_socket, data, length, MSG_WAITALL) == (ssize_t)length);
}

void process::wait_for_parent() const
{
    while (!is_readable(m_socket, PATIENCE)) {
    }
}

void process::stop() const
{
    int status = 0;

    REQUIRE((m_pid > 0) && (::kill(m_pid, SIGSTOP) == 0));
    REQUIRE((waitpid(m_pid, &status, WUNTRACED) == m_pid) &&
            WIFSTOPPED(status));
}

void process::resume() const
{
    REQUIRE((m_pid > 0) && (::kill(m_pid, SIGCONT) == 0));
}

void process::kill()
{
    if (m_pid > 0) {
        ::kill(m_pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(m_pid, nullptr, 0));
        m_pid = -1;
    }
}

int process::finish()
{
    int status = 0;

    REQUIRE(m_pid > 0);
    shutdown(m_socket, SHUT_WR);
    REQUIRE(sleep_until(
            [&] { return waitpid(m_pid, &status, WNOHANG) == m_pid; }));
    m_pid = -1;
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

std::string process::output() const
{
    return read_file("/proc/self/fd/" + std::to_string(m_output));
}

remote_node::remote_node(const std::string &port_range) :
    process(serve), addr(), spot(), m_key()
{
    uint8_t packed_key[sizeof(region::packed_key)];

    write((port_range + std::string(PORT_RANGE_SIZE, '\0')).data(),
          PORT_RANGE_SIZE);
    read(&addr, sizeof(addr));
    read(&spot.address, sizeof(spot.address));
    read(packed_key, sizeof(packed_key));
    REQUIRE_OK(uct_rkey_unpack(efa_component(), packed_key, &m_key));
    spot.rkey = m_key.rkey;
}

remote_node::~remote_node()
{
    uct_rkey_release(efa_component(), &m_key);
}

} // namespace surface
