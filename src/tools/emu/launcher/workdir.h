/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The fabric's directory, which goes away however the launcher ends */

#ifndef EMU_WORKDIR_H_
#define EMU_WORKDIR_H_


/** @return Its absolute path; NULL after an error, which is logged. */
const char *emu_workdir_create(void);


/** Remove it now, if there is one. */
void emu_workdir_remove(void);

#endif
