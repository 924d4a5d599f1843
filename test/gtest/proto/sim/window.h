/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_WINDOW_H_
#define EFA_SIM_WINDOW_H_

#include "operation.h"

namespace sim {

/* Memory at a target that the accesses of one channel share, with a model of it.
 * The model applies each access as it is posted, which is the promised order. */
class window {
public:
    static constexpr size_t SIZE = 96 << 10;

    /* What some bytes should hold. Native writes that overlap leave it open. */
    struct contents {
        packet bytes;
        packet is_open;

        bool allows(const uint8_t *found) const;
    };

    explicit window(net &network);

    contents read(size_t offset, size_t length) const;

    /** Apply a put or an atomic. NULL @a bytes stand for an unknown value. */
    void write(const operation &op, const uint8_t *bytes, bool may_be_native);

    /** Whether the memory is as the model says. */
    bool is_right() const;

    buffer memory;

private:
    contents m_model;
    std::vector<const operation *> m_native_writes;
};

} // namespace sim

#endif
