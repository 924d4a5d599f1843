/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* efa_emu: runs a command on emulated EFA devices */

#include "child.h"
#include "control.h"
#include "environment.h"
#include "host.h"
#include "stats.h"
#include "workdir.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EMU_DEFAULT_HOST "host0"
#define EMU_FAILED       W_EXITCODE(EMU_EXIT_FAILURE, 0)

/* The streams have the names that UCX_EFA_STATS gives them */
static FILE *emu_open_stats(const char *name)
{
    int fd;

    if ((strcasecmp(name, "stdout") == 0) || (strcmp(name, "-") == 0)) {
        fd = STDOUT_FILENO;
    } else if (strcasecmp(name, "stderr") == 0) {
        fd = STDERR_FILENO;
    } else {
        return fopen(name, "we");
    }

    fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return (fd >= 0) ? fdopen(fd, "w") : NULL;
}

/* Run the command, then report on @a place. @return A wait status. */
static int emu_run(const emu_options_t *options, emu_place_t place)
{
    FILE *file = NULL;
    int status;

    /* Before the job, so that a wrong path does not waste it */
    if (options->stats_file != NULL) {
        file = emu_open_stats(options->stats_file);
        if (file == NULL) {
            emu_log("cannot write to %s: %m", options->stats_file);
            return EMU_FAILED;
        }
    }

    status = emu_child_run(options->command);
    if (options->wants_stats) {
        emu_stats_print(stderr, "efa_emu: ", place);
    }

    if (file != NULL) {
        emu_stats_print(file, "", place);
        if (fclose(file) != 0) {
            emu_log("cannot write to %s: %m", options->stats_file);
            return (status == 0) ? EMU_FAILED : status;
        }
    }

    return status;
}

static bool emu_enter_host(const char *name, const emu_config_t *base,
                           const emu_options_t *options, emu_place_t *place)
{
    const emu_host_t *host = emu_host_join(name, base, options);

    if ((host == NULL) || !emu_environment_set(host, options)) {
        return false;
    }

    *place = (emu_place_t){(int16_t)(host - emu_fabric->hosts), EMU_ANY};
    return true;
}

/* A new host is like the enclosing one, except for what the flags say */
static int emu_run_nested(const emu_options_t *options, const char *dir)
{
    const char *outer_name = getenv(EMU_ENV_HOST);
    const emu_host_t *outer;
    emu_place_t place;

    if (!emu_fabric_attach(dir)) {
        return EMU_FAILED;
    }

    outer = (outer_name == NULL) ? NULL : emu_fabric_find_host(outer_name);
    if (outer == NULL) {
        outer = &emu_fabric->hosts[0];
    }

    if (!emu_enter_host(options->host, &outer->config, options, &place)) {
        return EMU_FAILED;
    }

    if (!options->wants_stats && (options->stats_file == NULL)) {
        emu_child_exec(options->command);
    }

    return emu_run(options, place);
}

static int emu_run_fabric(const emu_options_t *options)
{
    const char *name      = (options->host == NULL) ? EMU_DEFAULT_HOST :
                                                      options->host;
    const char *dir       = emu_child_can_copy() ? emu_workdir_create() : NULL;
    emu_config_t defaults = emu_options_default_config();
    emu_place_t place;
    int status;

    if ((dir == NULL) || !emu_fabric_create(dir) ||
        !emu_enter_host(name, &defaults, options, &place)) {
        return EMU_FAILED;
    }

    place.host = EMU_ANY;
    status     = emu_run(options, place);
    if ((status == 0) &&
        ((emu_stats_sum(place, EMU_COUNTER_CQ_OVERFLOWS) > 0) ||
         (emu_stats_sum(place, EMU_COUNTER_BAD_ARMS) > 0))) {
        emu_log("the command succeeded, but misused a CQ in a way that would "
                "hang or crash it on the device");
        return EMU_FAILED;
    }

    return status;
}

int main(int argc, char **argv)
{
    const char *dir = getenv(EMU_ENV_FABRIC);
    emu_options_t options;
    bool is_nested;
    int status;

    if (!emu_options_parse(argc, argv, &options)) {
        return EMU_EXIT_USAGE;
    }

    if (options.wants_help) {
        emu_options_print_help();
        return EXIT_SUCCESS;
    }

    if (options.is_control) {
        return emu_control(options.command);
    }

    is_nested = (dir != NULL) && (options.host != NULL);
    if (!is_nested && !options.has_profile) {
        emu_log("no --profile given; choose from c5n, p4d, p5, hpc7g");
        return EMU_EXIT_USAGE;
    }

    emu_child_prepare();
    status = is_nested ? emu_run_nested(&options, dir) :
                         emu_run_fabric(&options);
    emu_workdir_remove();
    emu_child_exit_like(status);
}
