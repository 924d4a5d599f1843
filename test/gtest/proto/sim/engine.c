/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "engine.h"

/* NOLINTBEGIN(bugprone-suspicious-include) */
#include <uct/efa/engine/efa_async.c>
#include <uct/efa/engine/efa_drive.c>
#include <uct/efa/engine/efa_engine.c>
#include <uct/efa/engine/efa_lock.c>
#include <uct/efa/engine/efa_wakeup.c>
/* NOLINTEND(bugprone-suspicious-include) */
