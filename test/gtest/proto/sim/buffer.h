/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_BUFFER_H_
#define EFA_SIM_BUFFER_H_

#include "net.h"

namespace sim {

/* The longest operation */
constexpr size_t MAX_LENGTH = 2 << 20;


/** MAX_LENGTH bytes, different for each @a id, that no blank buffer holds. */
const uint8_t *content(uint32_t id);


/* An application's memory. It starts blank, between guards, and shows whether
 * it is read or written after it has been retired. */
class buffer {
public:
    buffer(net &network, size_t length);
    buffer(const buffer &) = delete;
    ~buffer();

    uint8_t *data() const
    {
        return m_block.get() + GUARD;
    }

    bool is_retired() const
    {
        return m_is_retired;
    }

    /** Let @a device use the first @a length bytes, through 'key'. */
    void register_with(const link &device, size_t length, uint32_t tag);

    bool holds(const void *bytes) const;

    /** Whether each byte is either that of @a bytes or blank. */
    bool holds_part_of(const void *bytes) const;

    bool is_blank_from(size_t offset) const;

    /** @return Whether the link was done with it. */
    bool retire();

    /** Whether the guards, and all of a retired buffer, are untouched. */
    bool is_intact() const;

    const size_t size;
    uint32_t key = UCT_EFA_LINK_NO_KEY;

private:
    static constexpr size_t GUARD = 16;

    net &m_net;
    std::unique_ptr<uint8_t[]> m_block;
    bool m_is_retired = false;
};

} // namespace sim

#endif
