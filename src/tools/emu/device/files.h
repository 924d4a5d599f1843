/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Which of the process's file descriptors are ours */

#ifndef EMU_FILES_H_
#define EMU_FILES_H_

#include "objects.h"


/** Start to answer for @a fd. @return false, with errno set, if we cannot. */
bool emu_file_add(emu_file_t *file, emu_file_type_t type, int fd);


void emu_file_remove(emu_file_t *file);


/**
 * Takes no lock and keeps errno, because every write and close comes here.
 *
 * @return NULL unless @a fd is ours and of this type.
 */
void *emu_file_find(int fd, emu_file_type_t type);

#endif
