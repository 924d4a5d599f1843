/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "window.h"

#include <cstring>

namespace sim {

bool window::contents::allows(const uint8_t *found) const
{
    if (memcmp(found, bytes.data(), bytes.size()) == 0) {
        return true;
    }

    for (size_t i = 0; i < bytes.size(); ++i) {
        if ((found[i] != bytes[i]) && !is_open[i]) {
            return false;
        }
    }

    return true;
}

window::window(net &network) :
    memory(network, SIZE), m_model{packet(content(0), content(0) + SIZE),
                                   packet(SIZE, false)}
{
    memcpy(memory.data(), content(0), SIZE);
}

window::contents window::read(size_t offset, size_t length) const
{
    auto part = [=](const packet &whole) {
        return packet(whole.data() + offset, whole.data() + offset + length);
    };

    return {part(m_model.bytes), part(m_model.is_open)};
}

void window::write(const operation &op, const uint8_t *bytes,
                   bool may_be_native)
{
    size_t start = *op.req.offset;
    size_t end   = start + op.req.length;

    memset(&m_model.is_open[start], bytes == nullptr, op.req.length);
    if (bytes != nullptr) {
        memcpy(&m_model.bytes[start], bytes, op.req.length);
    }

    if (!may_be_native) {
        return;
    }

    for (const operation *other : m_native_writes) {
        size_t low  = std::max(start, *other->req.offset);
        size_t high = std::min(end, *other->req.offset + other->req.length);

        if ((other->status == UCS_INPROGRESS) && (low < high)) {
            memset(&m_model.is_open[low], true, high - low);
        }
    }

    m_native_writes.push_back(&op);
}

bool window::is_right() const
{
    return m_model.allows(memory.data());
}

} // namespace sim
