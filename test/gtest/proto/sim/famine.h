/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_FAMINE_H_
#define EFA_SIM_FAMINE_H_

#include "world.h"

namespace sim {

/* While this lasts a memory pool cannot grow, and has only what is freed to it */
class famine {
public:
    explicit famine(ucs_mpool_t &pool);
    famine(const famine &) = delete;
    ~famine();

private:
    ucs_mpool_t &m_pool;
    unsigned m_quota;
    std::vector<void *> m_taken;
};

} // namespace sim

#endif
