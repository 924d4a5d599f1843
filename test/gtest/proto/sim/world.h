/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_WORLD_H_
#define EFA_SIM_WORLD_H_

#include "random.h"

#include <uct/efa/core/efa_chan.h>

#include <functional>
#include <map>
#include <string>
#include <unordered_map>
#include <vector>

namespace sim {

constexpr uint64_t USEC = UCT_EFA_USEC;
constexpr uint64_t MSEC = UCT_EFA_MSEC;
constexpr uint64_t SEC  = UCT_EFA_SEC;

using tally = std::map<std::string, uint64_t>;


/* Virtual time, chance, and the verdict of one simulation. It also takes what
 * the core logs, so only one may exist at a time. */
class world {
public:
    explicit world(uint64_t seed);
    world(const world &) = delete;
    ~world();

    uint64_t now() const
    {
        return m_now;
    }

    void after(uint64_t delay, std::function<void()> action);

    /** Run the next action, unless none is due by @a limit or a check failed. */
    bool step(uint64_t limit);

    /** Keep the first failure. An exception would have to cross the core. */
    void fail(const std::string &what);

    const std::string &failure() const
    {
        return m_failure;
    }

    /** Note that something, named by a literal, has happened. */
    void count(const char *what)
    {
        ++m_counts[what];
    }

    tally counts() const;

    void trace(const std::string &what) const;

    random rng;
    const bool is_tracing; /* EFA_SIM_TRACE=1 */
    std::vector<std::string> warnings;

private:
    uint64_t m_now = SEC;
    std::multimap<uint64_t, std::function<void()>> m_agenda;
    std::unordered_map<const char *, uint64_t> m_counts;
    std::string m_failure;
};

} // namespace sim

/* Does not build the text unless it is wanted */
#define SIM_TRACE(_world, _what) \
    do { \
        if ((_world).is_tracing) { \
            (_world).trace(_what); \
        } \
    } while (0)

#endif
