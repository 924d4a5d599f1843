/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "stats.h"
#include "parse.h"

#include "fabric/member.h"
#include "fabric/tables.h"

#include <inttypes.h>

typedef struct {
    int num_devices;
    uint64_t counters[EMU_COUNTER_LAST];
    uint64_t errors[EMU_NUM_CODES];
    uint64_t num_open[EMU_KIND_LAST];
    uint64_t num_pages;
} emu_stats_t;

static void emu_stats_add(emu_stats_t *stats, int device)
{
    ++stats->num_devices;
    stats->num_pages += emu_tables_count_pages(device);
    for (int i = 0; i < EMU_COUNTER_LAST; ++i) {
        stats->counters[i] += emu_fabric->devices[device].counters[i];
    }

    for (int i = 0; i < EMU_NUM_CODES; ++i) {
        stats->errors[i] += emu_fabric->devices[device].errors[i];
    }

    for (int i = 0; i < EMU_KIND_LAST; ++i) {
        stats->num_open[i] += emu_tables_count(device, i);
    }
}

static emu_stats_t emu_stats_gather(emu_place_t place)
{
    emu_stats_t stats = {0};

    for (int device = 0; device < emu_fabric->num_devices; ++device) {
        if (emu_fabric_is_at(device, place)) {
            emu_stats_add(&stats, device);
        }
    }

    return stats;
}

uint64_t emu_stats_sum(emu_place_t place, emu_counter_t counter)
{
    return emu_stats_gather(place).counters[counter];
}

static void emu_stats_write(FILE *stream, const char *prefix,
                            const emu_stats_t *stats, bool shows_zero)
{
    static const char *const names[] = {EMU_FOREACH_COUNTER(EMU_NAME_STRING)};

    for (int i = 0; i < EMU_COUNTER_LAST; ++i) {
        if (shows_zero || (stats->counters[i] > 0)) {
            fprintf(stream, "%s%s=%" PRIu64 "\n", prefix, names[i],
                    stats->counters[i]);
        }
    }

    for (int i = 0; i < EMU_KIND_LAST; ++i) {
        if (shows_zero || (stats->num_open[i] > 0)) {
            fprintf(stream, "%s%ss_open=%" PRIu64 "\n", prefix,
                    emu_limit_names[i], stats->num_open[i]);
        }
    }

    if (shows_zero || (stats->num_pages > 0)) {
        fprintf(stream, "%spages_open=%" PRIu64 "\n", prefix, stats->num_pages);
    }

    for (int i = 0; i < EMU_NUM_CODES; ++i) {
        if (stats->errors[i] > 0) {
            fprintf(stream, "%scode_%d=%" PRIu64 "\n", prefix, i,
                    stats->errors[i]);
        }
    }
}

static void emu_stats_print_device(FILE *stream, const char *prefix, int device)
{
    emu_stats_t stats = {0};
    char label[2 * EMU_MAX_NAME];

    snprintf(label, sizeof(label), "%s%s:%d.", prefix,
             emu_device_host(device)->name, emu_fabric->devices[device].number);
    emu_stats_add(&stats, device);
    emu_stats_write(stream, label, &stats, false);
}

void emu_stats_print(FILE *stream, const char *prefix, emu_place_t place)
{
    int host = (place.host == EMU_ANY) ? 0 : place.host;
    emu_stats_t total;

    emu_members_reap();
    total = emu_stats_gather(place);
    fprintf(stream, "%sseed=%" PRId64 "\n", prefix,
            emu_fabric->hosts[host].config.seed);
    emu_stats_write(stream, prefix, &total, true);
    if (total.num_devices == 1) {
        return;
    }

    for (int device = 0; device < emu_fabric->num_devices; ++device) {
        if (emu_fabric_is_at(device, place)) {
            emu_stats_print_device(stream, prefix, device);
        }
    }
}
