/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_RANDOM_H_
#define EFA_SIM_RANDOM_H_

#include <algorithm>
#include <cstdint>
#include <initializer_list>

namespace sim {

/* The distributions of <random> differ between libraries, and a seed must give
 * the same schedule everywhere. */
class random {
public:
    explicit random(uint64_t seed) : m_state(seed)
    {
    }

    /* SplitMix64 */
    uint64_t next()
    {
        uint64_t bits = (m_state += 0x9e3779b97f4a7c15);

        bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
        return bits ^ (bits >> 31);
    }

    uint64_t below(uint64_t limit)
    {
        return next() % limit;
    }

    /* Both ends are included */
    uint64_t range(uint64_t low, uint64_t high)
    {
        return low + below(high - low + 1);
    }

    /* As range(), but every order of magnitude is as likely */
    uint64_t log_range(uint64_t low, uint64_t high)
    {
        unsigned bits = range(width(low), width(high));

        return range(std::max(low, (1ul << bits) / 2),
                     std::min(high, (1ul << bits) - 1));
    }

    bool percent(unsigned chance)
    {
        return (chance > 0) && (below(100) < chance);
    }

    template <typename T> T pick(std::initializer_list<T> choices)
    {
        return choices.begin()[below(choices.size())];
    }

private:
    static unsigned width(uint64_t value)
    {
        return (value == 0) ? 0 : (64 - __builtin_clzl(value));
    }

    uint64_t m_state;
};

} // namespace sim

#endif
