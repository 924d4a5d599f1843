/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The plugin exports nothing, and in the wrong UCX may not even open, so the
 * loader has its own copy of the check. Naming the file in Makefile.am would
 * put this directory's objects in the plugin's build directory. */
#include <uct/efa/base/efa_abi.c> /* NOLINT(bugprone-suspicious-include) */
