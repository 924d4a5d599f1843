/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "harness.h"
#include "peer.h"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

namespace {

constexpr unsigned time_limit = 30; /* Seconds for one test */
constexpr int skip_status     = 77;

bool is_emulated;

/* EFA_EMU names the launcher, unless it is on the path */
const std::string launcher = "exec \"${EFA_EMU:-efa_emu}\" ";

int run_shell(const std::string &command, std::string &output)
{
    /* NOLINTNEXTLINE(cert-env33-c): the commands are the tests' own */
    FILE *pipe = popen((command + " 2>&1").c_str(), "r");
    int c;

    if (pipe == nullptr) {
        throw std::runtime_error("cannot run " + command);
    }

    while ((c = fgetc(pipe)) != EOF) {
        output += static_cast<char>(c);
    }

    int status = pclose(pipe);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

} // namespace

std::string emulated_self(const std::string &flags)
{
    return launcher + flags + " /proc/" + std::to_string(getpid()) + "/exe";
}

void run_emulated(void (*body)(), const std::string &flags, int status)
{
    if (is_emulated) {
        body();
        return;
    }

    auto *test = testing::UnitTest::GetInstance()->current_test_info();
    std::string output;
    int result = run_shell(emulated_self(flags) +
                                   " --emulated --gtest_filter=" +
                                   test->test_suite_name() + "." + test->name(),
                           output);

    if (result == skip_status) {
        GTEST_SKIP() << output;
    }

    bool has_passed = output.find("[  PASSED  ] 1 test.") != std::string::npos;
    EXPECT_TRUE(has_passed && (result == status))
            << "efa_emu " << flags << " ended with " << result << ":\n"
            << output;
}

std::string output_of(const std::string &command)
{
    std::string output;

    if (run_shell(command, output) != 0) {
        throw std::runtime_error(output);
    }

    return output;
}

std::string control(const std::string &words)
{
    return output_of(launcher + "--ctl " + words);
}

uint64_t counter(const std::string &name, const std::string &place)
{
    std::string lines = control("stats " + place);
    size_t start      = lines.find("\n" + name + "=");

    if (start != std::string::npos) {
        return std::stoull(lines.substr(start + name.size() + 2));
    }

    if (name.rfind("code_", 0) != 0) {
        throw std::runtime_error("no counter is called " + name);
    }

    return 0;
}

int main(int argc, char **argv) /* NOLINT(bugprone-exception-escape) */
{
    std::string mode = (argc > 1) ? argv[1] : "";

    is_emulated = mode == "--emulated";
    if (is_emulated || (mode == "--peer")) {
        alarm(time_limit);
    }

    if (mode == "--peer") {
        return peer::serve();
    }

    testing::InitGoogleTest(&argc, argv);
    int status = RUN_ALL_TESTS();
    if (is_emulated && (status == 0) &&
        (testing::UnitTest::GetInstance()->skipped_test_count() > 0)) {
        return skip_status;
    }

    return status;
}
