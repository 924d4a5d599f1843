/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_PACKET_H_
#define EFA_SIM_PACKET_H_

#include "world.h"

namespace sim {

using packet = std::vector<uint8_t>;


inline uct_efa_hdr_t &header_of(packet &bytes)
{
    return *reinterpret_cast<uct_efa_hdr_t *>(bytes.data());
}


inline unsigned type_of(const packet &bytes)
{
    return bytes[0] & UCT_EFA_HDR_TYPE_MASK;
}


/** NULL if the packet has none. */
inline uct_efa_hello_t *hello_of(packet &bytes)
{
    return ((bytes[0] & UCT_EFA_HDR_HELLO) == 0) ?
                   nullptr :
                   reinterpret_cast<uct_efa_hello_t *>(&header_of(bytes) + 1);
}


/** The remote keys that a packet uses. */
std::vector<uint64_t> keys_of(const uct_efa_view_t &view);


std::string describe(packet &bytes);


/** Make from a good packet one that its receiver has to drop. */
packet spoil(packet bytes, random &rng);

} // namespace sim

#endif
