/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fixture.h"

#include <ucs/vfs/base/vfs_obj.h>

#include <algorithm>
#include <unistd.h>

namespace surface {

class base_stats : public quiet_test {
protected:
    /* Returns the sender's counters from just before it closed */
    static uct_efa_stats_t run_pair(const std::string &destination)
    {
        setting stats("UCX_EFA_STATS", destination);
        node a, b;
        endpoint ep(a, b.addr);

        exercise(a, ep, b);
        return a.stats();
    }

    static size_t count_lines(const std::string &text)
    {
        return std::count(text.begin(), text.end(), '\n');
    }

    /* A file of the node's interface, as ucx_vfs would show it */
    static std::string read_vfs(const node &self, const std::string &name)
    {
        ucs_string_buffer_t text;
        char dir[128];

        snprintf(dir, sizeof(dir), "/uct/worker/%p/iface/%p", self.worker,
                 self.iface);
        REQUIRE_OK(ucs_vfs_path_list_dir(
                dir, [](const char *, void *) {}, nullptr));
        ucs_string_buffer_init(&text);
        REQUIRE_OK(ucs_vfs_path_read_file((dir + ("/efa/" + name)).c_str(),
                                          &text));

        std::string result = ucs_string_buffer_cstr(&text);
        ucs_string_buffer_cleanup(&text);
        return result;
    }

    temp_dir dir;
};


TEST_F(base_stats, the_vfs_shows_counters_and_peers)
{
    node a, b;
    endpoint ep(a, b.addr);

    EXPECT_EQ("0\n", read_vfs(a, "counters/tx_packets"));
    exercise(a, ep, b);

    uint64_t before = a.stats().tx_packets;
    uint64_t shown  = std::stoull(read_vfs(a, "counters/tx_packets"));
    EXPECT_GT(before, 0u);
    EXPECT_GE(shown, before);
    EXPECT_LE(shown, a.stats().tx_packets);

    /* The file is empty if the machine stalls for seconds */
    EXPECT_TRUE(progress_until([&] {
        return contains(read_vfs(a, "peers"),
                        {"peer\tpeer='", "\ttroubled=false",
                         "end\tpeer_count=1\n"});
    }));
}

TEST_F(base_stats, each_interface_appends_one_line)
{
    std::string start     = "efa_stats pid=" + std::to_string(getpid());
    std::string link      = " link=" + expected_link() + " ";
    uct_efa_stats_t stats = run_pair(dir.path + "/log");
    std::string lines     = read_file(dir.path + "/log");

    EXPECT_EQ(2u, count_lines(lines));
    EXPECT_EQ(0u, lines.find(start + " device=")) << lines;
    EXPECT_TRUE(contains(lines, {link.c_str()})) << lines;
    EXPECT_GT(sum_counter(lines, "tx_packets"), stats.tx_packets);
    EXPECT_GT(sum_counter(lines, "rx_bytes"), 1000u);
    for (const char *name : {"drop_short", "drop_foreign", "drop_malformed",
                             "drop_version", "peer_failures"}) {
        EXPECT_EQ(0u, sum_counter(lines, name)) << name;
    }

    run_pair("file:" + dir.path + "/log");
    EXPECT_EQ(4u, count_lines(read_file(dir.path + "/log")));
}

TEST_F(base_stats, the_path_may_hold_host_and_process)
{
    char host[256] = "";

    REQUIRE(gethostname(host, sizeof(host) - 1) == 0);
    host[strcspn(host, ".")] = '\0';
    run_pair(dir.path + "/%h.%p");
    EXPECT_EQ(2u, count_lines(read_file(dir.path + "/" + host + "." +
                                        std::to_string(getpid()))));
}

TEST_F(base_stats, the_path_is_taken_as_it_was_meant)
{
    setting home("HOME", dir.path);
    const char *const cases[][2] = {{"~/a", "a"},
                                    {"file:~/b", "b"},
                                    {" ~/c \r", "c"},
                                    {"\"~/d e\"", "d e"},
                                    {"~/f # counters", "f"},
                                    {"~/run #1", "run #1"},
                                    {"'~/g # h'", "g # h"},
                                    {"~/1", "1"}};

    for (const auto &each : cases) {
        setting stats("UCX_EFA_STATS", each[0]);

        EXPECT_TRUE(node::can_open()) << each[0];
        EXPECT_EQ(1u, count_lines(read_file(dir.path + "/" + each[1])))
                << each[0];
    }
}

TEST_F(base_stats, go_to_a_standard_stream_or_nowhere)
{
    const std::vector<const char *> destinations[] = {
            {"", " ", "0", "n", "No", "off", "false", "none"},
            {"stdout", "STDOUT", "-"},
            {"stderr", "STDERR", "stderr\r", "1", "y", "yes", "true", "ON"}};

    for (int stream : {0, STDOUT_FILENO, STDERR_FILENO}) {
        for (const char *text : destinations[stream]) {
            setting stats("UCX_EFA_STATS", text);

            testing::internal::CaptureStdout();
            testing::internal::CaptureStderr();
            EXPECT_TRUE(node::can_open());
            std::string errors = testing::internal::GetCapturedStderr();
            std::string output = testing::internal::GetCapturedStdout();

            SCOPED_TRACE(text);
            EXPECT_EQ(stream == STDOUT_FILENO, contains(output, {"efa_stats"}));
            EXPECT_EQ(stream == STDERR_FILENO, contains(errors, {"efa_stats"}));
            EXPECT_NE(0, access(text, F_OK));
        }
    }
}

} // namespace surface
