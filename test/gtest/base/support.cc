/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "support.h"

#include <common/test_seed.h>
#include <ucs/debug/log_def.h>

#include <algorithm>
#include <cstring>
#include <dirent.h>
#include <malloc.h>
#include <mutex>
#include <netinet/in.h>
#include <poll.h>
#include <stdexcept>
#include <thread>
#include <unistd.h>

/* A sanitizer replaces the allocator, and its statistics with it */
extern "C" size_t __sanitizer_get_current_allocated_bytes()
        __attribute__((weak));

namespace surface {

namespace {

std::mutex log_mutex;
std::vector<std::string> log_lines;

ucs_log_func_rc_t keep_line(const char *file, unsigned line,
                            const char *function, ucs_log_level_t level,
                            const ucs_log_component_config_t *config,
                            const char *format, va_list args)
{
    char text[2048];

    if ((level == UCS_LOG_LEVEL_FATAL) || (level > UCS_LOG_LEVEL_WARN)) {
        return UCS_LOG_FUNC_RC_CONTINUE;
    }

    vsnprintf(text, sizeof(text), format, args);
    std::lock_guard<std::mutex> lock(log_mutex);
    log_lines.emplace_back(text);
    return UCS_LOG_FUNC_RC_STOP;
}

double read_clock(clockid_t clock)
{
    timespec time;

    clock_gettime(clock, &time);
    return time.tv_sec + (time.tv_nsec * 1e-9);
}

std::vector<std::string> list_directory(const std::string &path)
{
    std::vector<std::string> names;
    DIR *dir = opendir(path.c_str());

    if (dir != nullptr) {
        while (const dirent *entry = readdir(dir)) {
            names.emplace_back(entry->d_name);
        }

        closedir(dir);
    }

    return names;
}

/* Returns the port that it could bind, or 0 */
unsigned try_port(unsigned port)
{
    sockaddr_in addr = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    socklen_t size   = sizeof(addr);
    int fd           = socket(AF_INET, SOCK_DGRAM, 0);
    bool is_bound    = (bind(fd, (sockaddr *)&addr, size) == 0) &&
                    (getsockname(fd, (sockaddr *)&addr, &size) == 0);

    close(fd);
    return is_bound ? ntohs(addr.sin_port) : 0;
}

std::vector<uint64_t> random_words(size_t count)
{
    std::vector<uint64_t> values(count);
    uint64_t state = efa_test::seed() | 1;

    for (uint64_t &value : values) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        value = state;
    }

    return values;
}

} // namespace


void require(bool is_true, const char *what, const char *file, int line)
{
    if (!is_true) {
        throw std::runtime_error(std::string(file) + ":" +
                                 std::to_string(line) + ": failed: " + what);
    }
}

void require_ok(ucs_status_t status, const char *what, const char *file,
                int line)
{
    if (status != UCS_OK) {
        require(false,
                (std::string(what) + ": " + ucs_status_string(status)).c_str(),
                file, line);
    }
}

double now()
{
    return read_clock(CLOCK_MONOTONIC);
}

double cpu_seconds()
{
    return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

void nap(double seconds)
{
    std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

bool sleep_until(const condition &is_done)
{
    for (double end = now() + PATIENCE; !is_done(); nap(200e-6)) {
        if (now() > end) {
            return false;
        }
    }

    return true;
}

bool is_readable(int fd, double seconds)
{
    pollfd event = {fd, POLLIN, 0};

    return TEMP_FAILURE_RETRY(poll(&event, 1, (int)(seconds * 1000))) == 1;
}

void in_threads(unsigned count, const std::function<void(unsigned)> &body)
{
    std::vector<std::exception_ptr> errors(count);
    std::vector<std::thread> threads(count);

    for (unsigned i = 0; i < count; ++i) {
        threads[i] = std::thread([&, i] {
            try {
                body(i);
            } catch (...) {
                errors[i] = std::current_exception();
            }
        });
    }

    for (std::thread &thread : threads) {
        thread.join();
    }

    for (const std::exception_ptr &error : errors) {
        if (error) {
            std::rethrow_exception(error);
        }
    }
}

bool is_heap_exact()
{
    return __sanitizer_get_current_allocated_bytes != nullptr;
}

size_t heap_bytes()
{
    if (is_heap_exact()) {
        return __sanitizer_get_current_allocated_bytes();
    }

    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

size_t open_descriptors()
{
    return list_directory("/proc/self/fd").size();
}

size_t thread_count()
{
    return list_directory("/proc/self/task").size();
}

unsigned free_ports(unsigned count)
{
    for (unsigned round = 0; round < 100; ++round) {
        unsigned first = try_port(0);
        unsigned found = 0;

        while ((found < count) && (try_port(first + found) == first + found)) {
            ++found;
        }

        if ((first != 0) && (found == count)) {
            return first;
        }
    }

    throw std::runtime_error("there are no free ports");
}

const uint8_t *pattern(size_t number)
{
    static const std::vector<uint64_t> pool = random_words(9 * MB / 8);

    return (const uint8_t *)pool.data() + ((number * 61) % 1048573);
}

std::string message(size_t number, size_t length)
{
    return {(const char *)pattern(number), length};
}

bool contains(const std::string &text, words wanted)
{
    return std::all_of(wanted.begin(), wanted.end(), [&](const char *word) {
        return text.find(word) != std::string::npos;
    });
}

std::string read_file(const std::string &path)
{
    FILE *file = fopen(path.c_str(), "re");
    std::string text;
    char block[4096];

    if (file != nullptr) {
        while (size_t length = fread(block, 1, sizeof(block), file)) {
            text.append(block, length);
        }

        fclose(file);
    }

    return text;
}

setting::setting(const char *name, const std::string &value) : m_name(name)
{
    const char *old = getenv(name);

    m_was_set = (old != nullptr);
    m_old     = m_was_set ? old : "";
    setenv(name, value.c_str(), 1);
}

setting::~setting()
{
    if (m_was_set) {
        setenv(m_name, m_old.c_str(), 1);
    } else {
        unsetenv(m_name);
    }
}

temp_dir::temp_dir()
{
    const char *parent = getenv("TMPDIR");

    path = std::string((parent != nullptr) ? parent : "/tmp") + "/efa.XXXXXX";
    REQUIRE(mkdtemp(path.data()) != nullptr);
}

temp_dir::~temp_dir()
{
    for (const std::string &name : list_directory(path)) {
        unlink((path + "/" + name).c_str());
    }

    rmdir(path.c_str());
}

uint64_t sum_counter(const std::string &lines, const std::string &name)
{
    std::string field = " " + name + "=";
    size_t at         = lines.find(field);
    uint64_t sum      = 0;

    REQUIRE(at != std::string::npos);
    for (; at != std::string::npos; at = lines.find(field, at + 1)) {
        sum += strtoull(&lines[at + field.size()], nullptr, 10);
    }

    return sum;
}

void logs::start()
{
    ucs_log_push_handler(keep_line);
}

std::string logs::stop()
{
    ucs_log_pop_handler();
    return take_all();
}

std::string logs::take_all()
{
    std::lock_guard<std::mutex> lock(log_mutex);
    std::string text;

    for (const std::string &line : log_lines) {
        text += line + "\n";
    }

    log_lines.clear();
    return text;
}

unsigned logs::take(words wanted)
{
    std::lock_guard<std::mutex> lock(log_mutex);
    auto rest      = std::remove_if(log_lines.begin(), log_lines.end(),
                                    [&](const std::string &line) {
                                   return contains(line, wanted);
                               });
    unsigned count = log_lines.end() - rest;

    log_lines.erase(rest, log_lines.end());
    return count;
}

} // namespace surface
