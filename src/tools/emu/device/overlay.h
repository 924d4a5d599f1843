/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * UCS reads the topology from /sys and takes no other root, so parts of the
 * host's tree are shown there. What that tree lacks is still the machine's.
 */

#ifndef EMU_OVERLAY_H_
#define EMU_OVERLAY_H_

#define EMU_OVERLAY_MAX_PATH 512


/** @return @a buffer if the host's tree has that path of /sys; else @a path. */
const char *
emu_overlay_map(const char *path, char buffer[EMU_OVERLAY_MAX_PATH]);


/** Turn a path within the host's tree back into one of /sys, in place. */
void emu_overlay_unmap(char *path);


/** @return A file with a hardware counter's value now; -1 for any other path. */
int emu_overlay_open_counter(const char *path);

#endif
