/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* efa_emu --ctl: acts on a fabric while its job runs */

#ifndef EMU_CONTROL_H_
#define EMU_CONTROL_H_


/**
 * @param words The action and its arguments, ended by NULL.
 *
 * @return The exit status.
 */
int emu_control(char **words);

#endif
