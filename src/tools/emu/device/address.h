/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Address handles. Each belongs to a PD, and serves only that PD's QPs. All that
 * a PD has for one GID share a number, as a receive names its sender by that.
 */

#ifndef EMU_ADDRESS_H_
#define EMU_ADDRESS_H_

#include "objects.h"


/**
 * @param [out] peer_p The device that it leads to; EMU_ANY for a foreign GID.
 *
 * @return Whether the PD has an AH of this number.
 */
bool emu_ah_resolve(int device, uint32_t pdn, uint16_t ah, int *peer_p);


/** @return The number of the PD's AH for @a peer, or EMU_NO_AH. */
uint16_t emu_ah_find(int device, uint32_t pdn, int peer);


/** With the last AH of its number, the requests that use it are flushed. */
void emu_ah_destroy(emu_object_t *object);

#endif
