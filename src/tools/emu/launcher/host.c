/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "host.h"
#include "sysfs.h"

#include "fabric/tables.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

int emu_hosts_lock(void)
{
    int fd = emu_fabric_open(O_RDWR, "state");

    if ((fd >= 0) && (flock(fd, LOCK_EX) == 0)) {
        return fd;
    }

    emu_log("cannot lock the fabric in %s: %m", emu_fabric_dir());
    close(fd);
    return -1;
}

void emu_host_set_faults(emu_host_t *host, const int64_t faults[EMU_FAULT_LAST])
{
    /* No request must see new rates with the old limit, or the reverse */
    host->faults[EMU_FAULT_LIMIT] = 0;
    for (int i = 0; i < EMU_FAULT_LAST; ++i) {
        host->faults[i] = faults[i];
    }
}

void emu_host_set_command_fault(emu_host_t *host, emu_command_fault_t fault)
{
    host->commands_to_failure = 0;
    host->failing_command     = fault.command;
    host->commands_to_failure = fault.nth;
}

static bool emu_host_add_devices(const emu_host_t *host)
{
    bool is_done = true;
    int device, fd;

    for (int i = 0; is_done && (i < host->config.num_devices); ++i) {
        device                             = host->first_device + i;
        emu_fabric->devices[device].host   = (int)(host - emu_fabric->hosts);
        emu_fabric->devices[device].number = i;

        fd      = emu_fabric_open(O_RDWR | O_CREAT, EMU_DEVICE_FILE, device);
        is_done = (fd >= 0) && (ftruncate(fd, EMU_DEVICE_FILE_SIZE) == 0);
        close(fd);
    }

    return is_done;
}

static emu_host_t *emu_host_add(const char *name, const emu_config_t *config)
{
    emu_host_t *host;

    if ((emu_fabric->num_hosts == EMU_MAX_HOSTS) ||
        (emu_fabric->num_devices + config->num_devices > EMU_MAX_DEVICES)) {
        emu_log("no room for host '%s': a fabric holds %d hosts and %d devices",
                name, EMU_MAX_HOSTS, EMU_MAX_DEVICES);
        return NULL;
    }

    host               = &emu_fabric->hosts[emu_fabric->num_hosts];
    host->config       = *config;
    host->first_device = emu_fabric->num_devices;
    snprintf(host->name, sizeof(host->name), "%s", name);
    emu_host_set_faults(host, config->faults);
    emu_host_set_command_fault(host, config->command_fault);
    if (!emu_host_add_devices(host) || !emu_sysfs_create(host)) {
        emu_log("cannot create host '%s' in %s: %m; set TMPDIR to a directory "
                "with room",
                name, emu_fabric_dir());
        return NULL;
    }

    emu_fabric->num_devices += (int)config->num_devices;
    ++emu_fabric->num_hosts;
    return host;
}

emu_host_t *emu_host_join(const char *name, const emu_config_t *base,
                          const emu_options_t *options)
{
    int lock = emu_hosts_lock();
    emu_config_t config;
    emu_host_t *host;

    if (lock < 0) {
        return NULL;
    }

    host   = emu_fabric_find_host(name);
    config = (host == NULL) ? *base : host->config;
    emu_options_apply(options, &config);
    if (host == NULL) {
        host = emu_host_add(name, &config);
    } else if (memcmp(&config, &host->config, sizeof(config)) != 0) {
        emu_log("host '%s' exists with other options; repeat those, leave them "
                "out, or choose another name",
                name);
        host = NULL;
    }

    close(lock);
    return host;
}
