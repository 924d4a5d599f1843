/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fault.h"

#include <mutex>

namespace fault {

namespace {

/* A lasting fault ends by itself, for those who wait until their work is done */
constexpr unsigned MOST_FAILURES = 12;

std::mutex mutex;
std::set<std::string> called;
plan current;
unsigned calls, failures;
bool is_open, is_over;

} // namespace


void arm(const plan &wanted)
{
    std::lock_guard<std::mutex> lock(mutex);

    current  = wanted;
    calls    = 0;
    failures = 0;
    is_over  = false;
}

std::string function()
{
    return current.function;
}

unsigned count()
{
    std::lock_guard<std::mutex> lock(mutex);

    return failures;
}

std::set<std::string> functions()
{
    std::lock_guard<std::mutex> lock(mutex);

    return called;
}

bool strikes(const char *name)
{
    std::lock_guard<std::mutex> lock(mutex);

    if (!is_open) {
        return false;
    }

    called.insert(name);
    if (is_over || (current.function != name) || (++calls < current.number)) {
        return false;
    }

    is_over = (++failures == (current.is_lasting ? MOST_FAILURES : 1));
    return true;
}

window::window()
{
    std::lock_guard<std::mutex> lock(mutex);

    is_open = true;
}

window::~window()
{
    std::lock_guard<std::mutex> lock(mutex);

    is_open = false;
    is_over = is_over || (failures > 0);
}

} // namespace fault
