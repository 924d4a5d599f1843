/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The launcher's command line */

#ifndef EMU_OPTIONS_H_
#define EMU_OPTIONS_H_

#include "fabric/fabric.h"

/* The launcher's own exit statuses; the last three are those of env(1) */
#define EMU_EXIT_USAGE      2
#define EMU_EXIT_FAILURE    125
#define EMU_EXIT_CANNOT_RUN 126
#define EMU_EXIT_NOT_FOUND  127


typedef struct {
    int argc;
    char **argv;
    const char *host; /* NULL unless given */
    bool has_profile;
    bool has_memlock;
    int64_t memlock; /* Bytes; EMU_ANY if unlimited */
    bool wants_help;
    bool wants_stats;
    const char *stats_file;
    bool is_control;
    char **command; /* Or the words after --ctl */
} emu_options_t;


/** Read and check the whole command line. Logs one line if it is wrong. */
bool emu_options_parse(int argc, char **argv, emu_options_t *options);


/** A host's configuration before any flag. */
emu_config_t emu_options_default_config(void);


/** Change in @a config what the flags name, and nothing else. */
void emu_options_apply(const emu_options_t *options, emu_config_t *config);


void emu_options_print_help(void);

#endif
