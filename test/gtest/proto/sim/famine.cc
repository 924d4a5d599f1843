/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "famine.h"

#include <utility>

namespace sim {

famine::famine(ucs_mpool_t &pool) :
    m_pool(pool), m_quota(std::exchange(pool.data->quota, 0))
{
    void *object;

    while ((object = ucs_mpool_get(&m_pool)) != nullptr) {
        m_taken.push_back(object);
    }
}

famine::~famine()
{
    for (void *object : m_taken) {
        ucs_mpool_put(object);
    }

    m_pool.data->quota = m_quota;
}

} // namespace sim
