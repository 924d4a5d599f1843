/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Writing a tree of small files. A failure is kept for the caller's last look. */

#ifndef EMU_TREE_H_
#define EMU_TREE_H_

#include "fabric/fabric.h"

#define EMU_TREE_MAX_PATH 192


/* A directory of the tree */
typedef struct {
    int root_fd;
    int *error;                   /* The tree's first errno value */
    char path[EMU_TREE_MAX_PATH]; /* From the root, each name with a slash */
} emu_dir_t;


/** Like mkdir -p. */
emu_dir_t emu_dir_make(const emu_dir_t *parent, const char *format, ...)
        EMU_PRINTF(2, 3);


void emu_dir_write(const emu_dir_t *dir, const char *name, const char *format,
                   ...) EMU_PRINTF(3, 4);


/** Add a relative link, with the name that @a format gives. */
void emu_dir_link(const emu_dir_t *dir, const emu_dir_t *target,
                  const char *format, ...) EMU_PRINTF(3, 4);

#endif
