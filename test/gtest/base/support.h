/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_SUPPORT_H_
#define EFA_TEST_SUPPORT_H_

/* What the cases need from the system. Helpers throw when they cannot go on,
 * which fails the case. */

#include <ucs/type/status.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <vector>

#define REQUIRE(_condition) \
    surface::require(_condition, #_condition, __FILE__, __LINE__)

#define REQUIRE_OK(_call) surface::require_ok(_call, #_call, __FILE__, __LINE__)

namespace surface {

constexpr size_t KB = 1024;
constexpr size_t MB = 1024 * KB;

/* Seconds after which something that should happen at once counts as hung */
constexpr double PATIENCE = 20;

using condition = std::function<bool()>;
using words     = std::initializer_list<const char *>;

void require(bool is_true, const char *what, const char *file, int line);
void require_ok(ucs_status_t status, const char *what, const char *file,
                int line);

/** Seconds, on a monotonic clock. */
double now();
double cpu_seconds();
void nap(double seconds);

/** Whether @a is_done came true in time, with no call into UCX. */
bool sleep_until(const condition &is_done);
bool is_readable(int fd, double seconds);

/** Run @a body on so many threads at once, and pass on what one throws. */
void in_threads(unsigned count, const std::function<void(unsigned)> &body);

size_t heap_bytes();
size_t open_descriptors();
size_t thread_count();

/** Whether heap_bytes() leaves out the blocks that the allocator has cached. */
bool is_heap_exact();

/** A UDP port on the loopback device that is free, as are the next few. */
unsigned free_ports(unsigned count = 1);

/** 8 MiB of random bytes, which differ for each number. */
const uint8_t *pattern(size_t number);
std::string message(size_t number, size_t length);

bool contains(const std::string &text, words wanted);
std::string read_file(const std::string &path);


/* An environment variable, for as long as this lasts */
class setting {
public:
    setting(const char *name, const std::string &value);
    setting(const setting &) = delete;
    ~setting();

private:
    const char *m_name;
    bool m_was_set;
    std::string m_old;
};


class temp_dir {
public:
    temp_dir();
    temp_dir(const temp_dir &) = delete;
    ~temp_dir();

    std::string path;
};


/** Sum of a counter over the lines that UCX_EFA_STATS has made. */
uint64_t sum_counter(const std::string &lines, const std::string &name);


/* Holds UCX's warnings and errors back, for the case to account for */
namespace logs {

void start();

/** These two return the lines that nobody has taken. */
std::string stop();
std::string take_all();

/** Take the lines that have all these words, and count them. */
unsigned take(words wanted);

} // namespace logs

} // namespace surface

#endif
