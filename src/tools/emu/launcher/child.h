/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Running the command so that the launcher is not noticed */

#ifndef EMU_CHILD_H_
#define EMU_CHILD_H_

#include <stdbool.h>


/** Hold signals back until there is a command to give them to. Call first. */
void emu_child_prepare(void);


/** Whether this system lets our children copy each other's memory. Logs. */
bool emu_child_can_copy(void);


/** Become the command. */
_Noreturn void emu_child_exec(char **command);


/** Run the command and pass signals on to it. @return Its wait status. */
int emu_child_run(char **command);


/** End in the way that a wait status describes. */
_Noreturn void emu_child_exit_like(int status);

#endif
