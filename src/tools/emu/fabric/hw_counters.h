/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The counters that the EFA driver shows in sysfs, made from the emulator's */

#ifndef EMU_HW_COUNTERS_H_
#define EMU_HW_COUNTERS_H_

#include "fabric.h"

#define EMU_HW_COUNTERS_DIR "hw_counters"


typedef struct {
    const char *name; /* NULL ends a list */
    uint64_t terms;   /* A bit for each emu_counter_t that it is the sum of */
} emu_hw_counter_t;


extern const emu_hw_counter_t emu_hw_device_counters[];
extern const emu_hw_counter_t emu_hw_port_counters[];


/** @return 0 for a name that is in neither list. */
uint64_t emu_hw_counter_read(int device, const char *name);

#endif
