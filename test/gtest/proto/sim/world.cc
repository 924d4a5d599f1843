/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "world.h"

#include <common/test_seed.h>

#include <ucs/debug/log_def.h>

#include <cstdio>

namespace sim {

static world *current;

static ucs_log_func_rc_t take_log(const char *file, unsigned line,
                                  const char *function, ucs_log_level_t level,
                                  const ucs_log_component_config_t *config,
                                  const char *format, va_list args)
{
    char text[1024];

    vsnprintf(text, sizeof(text), format, args);
    SIM_TRACE(*current, text);
    if (level <= UCS_LOG_LEVEL_WARN) {
        current->warnings.emplace_back(text);
    }

    return UCS_LOG_FUNC_RC_STOP;
}

world::world(uint64_t seed) :
    rng(seed), is_tracing(efa_test::env_number("EFA_SIM_TRACE", 0) != 0)
{
    current = this;
    ucs_log_push_handler(take_log);
}

world::~world()
{
    ucs_log_pop_handler();
    current = nullptr;
}

void world::after(uint64_t delay, std::function<void()> action)
{
    m_agenda.emplace(m_now + delay, std::move(action));
}

bool world::step(uint64_t limit)
{
    if (!m_failure.empty() || m_agenda.empty()) {
        return false;
    }

    if (m_agenda.begin()->first > limit) {
        return false;
    }

    auto next = m_agenda.extract(m_agenda.begin());
    m_now     = next.key();
    next.mapped()();
    return true;
}

void world::fail(const std::string &what)
{
    SIM_TRACE(*this, "FAILED: " + what);
    if (m_failure.empty()) {
        m_failure = what;
    }
}

tally world::counts() const
{
    tally by_name;

    for (const auto &[what, times] : m_counts) {
        by_name[what] += times;
    }

    return by_name;
}

void world::trace(const std::string &what) const
{
    printf("%14.3f us  %s\n", double(m_now - SEC) / USEC, what.c_str());
    fflush(stdout);
}

} // namespace sim
