/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_UDP_SEAL_H_
#define UCT_EFA_UDP_SEAL_H_

/* A sealed datagram starts with a mix of the token and a checksum of its packet.
 * docs/protocol.md defines both, and released peers depend on them. */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

uint32_t uct_efa_udp_checksum(const void *packet, size_t length);


/** Whether a datagram that starts with @a prefix claims to be sealed for us. */
static UCS_F_ALWAYS_INLINE int
uct_efa_udp_is_sealed(uint64_t token, uint64_t prefix)
{
    return (uint32_t)(token ^ prefix) == UINT32_MAX;
}


/** What stands in front of the packet, in place of the token. */
static UCS_F_ALWAYS_INLINE uint64_t uct_efa_udp_seal(uint64_t token,
                                                     const void *packet,
                                                     size_t length)
{
    return token ^ UINT32_MAX ^
           ((uint64_t)uct_efa_udp_checksum(packet, length) << 32);
}

END_C_DECLS

#endif
