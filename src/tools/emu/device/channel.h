/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Completion channels: pipes that carry the user handles of CQs */

#ifndef EMU_CHANNEL_H_
#define EMU_CHANNEL_H_

#include "objects.h"


/** @return Whether the event could be queued. */
bool emu_channel_signal(const emu_channel_t *channel, uint64_t user_handle);


/** Take back a CQ's unread events. @return How many there were. */
uint32_t emu_channel_purge(const emu_channel_t *channel, uint64_t user_handle);


/** The caller closes the program's own fd. */
void emu_channel_close(emu_channel_t *channel);

#endif
