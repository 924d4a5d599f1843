/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_udp_seal.h"

#include <string.h>

#define UCT_EFA_SEAL_LANES   8
#define UCT_EFA_SEAL_VECTORS 4

/* The odd numbers nearest to 2^32 and 2^64 over the golden ratio */
#define UCT_EFA_SEAL_FACTOR      0x9e3779b9u
#define UCT_EFA_SEAL_WIDE_FACTOR 0x9e3779b97f4a7c15ul

/* A macro, as functions that take wide vectors differ by instruction set */
#define UCT_EFA_SEAL_MIX(_state, _words) \
    do { \
        (_state) = ((_state) ^ (_words)) * UCT_EFA_SEAL_FACTOR; \
        (_state) ^= (_state) >> 15; \
    } while (0)


typedef uint32_t uct_efa_seal_vector_t
        __attribute__((vector_size(UCT_EFA_SEAL_LANES * sizeof(uint32_t)),
                       aligned(1), may_alias));


typedef struct {
    uct_efa_seal_vector_t v[UCT_EFA_SEAL_VECTORS];
} __attribute__((may_alias)) uct_efa_seal_block_t;


static UCS_F_ALWAYS_INLINE void
uct_efa_seal_absorb(uct_efa_seal_block_t *state, const void *data)
{
    const uct_efa_seal_block_t *block = data;

    UCT_EFA_SEAL_MIX(state->v[0], block->v[0]);
    UCT_EFA_SEAL_MIX(state->v[1], block->v[1]);
    UCT_EFA_SEAL_MIX(state->v[2], block->v[2]);
    UCT_EFA_SEAL_MIX(state->v[3], block->v[3]);
}

static UCS_F_ALWAYS_INLINE uint32_t
uct_efa_seal_fold(uct_efa_seal_block_t *state, uint64_t sum)
{
    uint64_t words[UCT_EFA_SEAL_LANES / 2];
    uct_efa_seal_vector_t folded;
    unsigned i;

    folded = state->v[0];
    UCT_EFA_SEAL_MIX(folded, state->v[1]);
    UCT_EFA_SEAL_MIX(folded, state->v[2]);
    UCT_EFA_SEAL_MIX(folded, state->v[3]);
    memcpy(words, &folded, sizeof(words));
    for (i = 0; i < ucs_static_array_size(words); ++i) {
        sum = (sum ^ words[i]) * UCT_EFA_SEAL_WIDE_FACTOR;
        sum ^= sum >> 32;
    }

    return sum;
}

static UCS_F_ALWAYS_INLINE uint32_t uct_efa_seal_sum(const uint8_t *packet,
                                                     size_t length)
{
    const uct_efa_seal_vector_t lanes = {0, 1, 2, 3, 4, 5, 6, 7};
    uct_efa_seal_block_t state = {{lanes, lanes + 8, lanes + 16, lanes + 24}};
    uct_efa_seal_block_t padded;
    const uint8_t *last;

    if (ucs_unlikely(length < sizeof(padded))) {
        memset(&padded, 0, sizeof(padded));
        last = memcpy(&padded, packet, length);
    } else {
        for (last = packet + length - sizeof(padded); packet < last;
             packet += sizeof(padded)) {
            uct_efa_seal_absorb(&state, packet);
        }
    }

    uct_efa_seal_absorb(&state, last);
    return uct_efa_seal_fold(&state, length);
}

#ifdef __x86_64__
static __attribute__((target("avx2"))) uint32_t
uct_efa_seal_sum_avx2(const void *packet, size_t length)
{
    return uct_efa_seal_sum(packet, length);
}
#endif

uint32_t uct_efa_udp_checksum(const void *packet, size_t length)
{
#ifdef __x86_64__
    if (ucs_likely(__builtin_cpu_supports("avx2"))) {
        return uct_efa_seal_sum_avx2(packet, length);
    }
#endif

    return uct_efa_seal_sum(packet, length);
}
