/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The values of flags. Each function logs one line if it returns false. */

#ifndef EMU_PARSE_H_
#define EMU_PARSE_H_

#include "fabric/fabric.h"

extern const char *const emu_limit_names[EMU_LIMIT_LAST];

/* Those of the real device */
extern const int64_t emu_max_limits[EMU_LIMIT_LAST];


/** @param what Names the value in the error. */
bool emu_parse_number(const char *what, const char *text, int64_t min,
                      int64_t max, int64_t *value_p);


/** Bytes, with an optional K, M or G; EMU_ANY for "unlimited". */
bool emu_parse_size(const char *what, const char *text, int64_t *value_p);


bool emu_parse_profile(const char *text, int64_t *profile_p);


bool emu_parse_gpu_rdma(const char *text, int64_t *ways_p);


bool emu_parse_topology(const char *text, int64_t *topology_p);


/** Sets every fault: those that are not named are off. */
bool emu_parse_faults(const char *text, int64_t faults[EMU_FAULT_LAST]);


/** Changes only the limits that are named. */
bool emu_parse_limits(const char *text, int64_t limits[EMU_LIMIT_LAST]);


bool emu_parse_command_fault(const char *text, emu_command_fault_t *fault);


bool emu_parse_host_name(const char *text);


/** "all", HOST or HOST:N, on the fabric that the process is attached to. */
bool emu_parse_place(const char *text, emu_place_t *place);

#endif
