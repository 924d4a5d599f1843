/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_OWNER_H_
#define EFA_FUZZ_OWNER_H_

/* The application above the core: channels, operations and exposed memory.
 * Each buffer is freed as soon as the core may no longer touch it. */

#include "mock_link.h"

#include <uct/efa/core/efa_chan.h>

#define OWNER_ID      0x1111111111111111ul
#define OWNER_PEER_ID 0x2222222222222200ul /* Plus the port */
#define OWNER_REGIONS 3


void owner_open(mock_link_t *link, fuzz_input_t *input);


/** Destroy the core, after which no completion may be left uncalled. */
void owner_close(void);


uct_efa_core_t *owner_proto(void);


/** The region as peers know it, even after it was withdrawn */
const uct_efa_region_t *owner_region(unsigned index);


/** Do one thing that an application does. */
void owner_act(fuzz_input_t *input);


/** Poll, dispatch unless @a max_messages is 0, and transmit. */
void owner_drive(uint64_t now, unsigned max_messages);


unsigned owner_outstanding(void);

#endif
