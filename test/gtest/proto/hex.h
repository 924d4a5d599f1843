/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_HEX_H_
#define EFA_TEST_HEX_H_

#include "sim/packet.h"

/** Bytes from pairs of hex digits; spaces are for the reader. */
inline sim::packet from_hex(std::string text)
{
    sim::packet bytes;

    text.erase(std::remove(text.begin(), text.end(), ' '), text.end());
    bytes.reserve(text.size() / 2);
    for (size_t i = 0; i < text.size(); i += 2) {
        bytes.push_back(std::stoul(text.substr(i, 2), nullptr, 16));
    }

    return bytes;
}


inline std::string to_hex(const void *data, size_t length)
{
    std::string text;

    for (size_t i = 0; i < length; ++i) {
        uint8_t byte = static_cast<const uint8_t *>(data)[i];
        text += "0123456789abcdef"[byte >> 4];
        text += "0123456789abcdef"[byte & 15];
    }

    return text;
}

#endif
