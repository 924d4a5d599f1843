/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "test_limit.h"
#include "test_seed.h"

#include <gtest/gtest.h>

#include <chrono>
#include <cinttypes>
#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <unistd.h>

namespace {

/* Ends the run when a test hangs. It is a thread because UCS owns SIGALRM. */
class watchdog : public testing::EmptyTestEventListener {
public:
    explicit watchdog(uint64_t seconds) : m_limit(seconds)
    {
        restart("before the first test");
        if (seconds > 0) {
            m_thread = std::thread([this] { watch(); });
        }
    }

    ~watchdog() override
    {
        std::unique_lock<std::mutex> lock(m_mutex);

        m_is_done = true;
        m_wakeup.notify_one();
        lock.unlock();
        if (m_thread.joinable()) {
            m_thread.join();
        }
    }

    void restart(const std::string &note)
    {
        std::lock_guard<std::mutex> lock(m_mutex);

        m_deadline = std::chrono::system_clock::now() + m_limit;
        m_note     = note;
    }

    void OnTestStart(const testing::TestInfo &test) override
    {
        restart(std::string(test.test_suite_name()) + "." + test.name());
    }

private:
    void watch()
    {
        std::unique_lock<std::mutex> lock(m_mutex);

        while (!m_is_done) {
            auto deadline = m_deadline;
            if (std::chrono::system_clock::now() >= deadline) {
                printf("[  FAILED  ] not done in %ld s: %s\n",
                       (long)m_limit.count(), m_note.c_str());
                fflush(stdout);
                _exit(EXIT_FAILURE);
            }

            m_wakeup.wait_until(lock, deadline);
        }
    }

    const std::chrono::seconds m_limit;
    std::chrono::system_clock::time_point m_deadline;
    std::string m_note;
    bool m_is_done = false;
    std::mutex m_mutex;
    std::condition_variable m_wakeup;
    std::thread m_thread;
};

watchdog *the_watchdog;

} // namespace


uint64_t efa_test::env_number(const char *name, uint64_t fallback)
{
    const char *text = getenv(name);
    char *end;

    if (text == nullptr) {
        return fallback;
    }

    errno          = 0;
    uint64_t value = strtoull(text, &end, 10);
    if ((isdigit(*text) == 0) || (*end != '\0') || (errno != 0)) {
        fprintf(stderr, "%s must be a whole number, not '%s'\n", name, text);
        _exit(2);
    }

    return value;
}

uint64_t efa_test::seed()
{
    static const uint64_t value = env_number("EFA_TEST_SEED",
                                             std::random_device()());

    return value;
}

void efa_test::restart_time_limit(const std::string &note)
{
    the_watchdog->restart(note);
}

int main(int argc, char **argv)
{
    testing::InitGoogleTest(&argc, argv);
    if (!testing::GTEST_FLAG(list_tests)) {
        printf("EFA_TEST_SEED=%" PRIu64 "\n", efa_test::seed());
        fflush(stdout);
    }

    /* Googletest takes ownership */
    the_watchdog = new watchdog(efa_test::env_number("EFA_TEST_TIMEOUT", 120));
    testing::UnitTest::GetInstance()->listeners().Append(the_watchdog);
    return RUN_ALL_TESTS();
}
