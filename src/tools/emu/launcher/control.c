/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "control.h"
#include "host.h"
#include "parse.h"
#include "stats.h"

#include "fabric/member.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const emu_place_t emu_everywhere = {EMU_ANY, EMU_ANY};

/* Every action has at most one argument before its place */
typedef struct {
    const char *name;
    const char *usage;
    int min_args;
    int max_args;
    bool (*run)(const char *arg, emu_place_t place);
} emu_action_t;

static bool emu_control_stats(const char *arg, emu_place_t place)
{
    (void)arg;
    emu_stats_print(stdout, "", place);
    return true;
}

static bool emu_control_is_whole_host(emu_place_t place)
{
    if (place.number != EMU_ANY) {
        emu_log("faults are set for a host, not for one of its devices");
    }

    return place.number == EMU_ANY;
}

static bool emu_control_faults(const char *arg, emu_place_t place)
{
    int64_t faults[EMU_FAULT_LAST];

    if (!emu_parse_faults(arg, faults) || !emu_control_is_whole_host(place)) {
        return false;
    }

    for (int i = 0; i < emu_fabric->num_hosts; ++i) {
        if (emu_fabric_is_at(emu_fabric->hosts[i].first_device, place)) {
            emu_host_set_faults(&emu_fabric->hosts[i], faults);
        }
    }

    return true;
}

static bool emu_control_fail_command(const char *arg, emu_place_t place)
{
    emu_command_fault_t fault;

    if (!emu_parse_command_fault(arg, &fault) ||
        !emu_control_is_whole_host(place)) {
        return false;
    }

    for (int i = 0; i < emu_fabric->num_hosts; ++i) {
        if (emu_fabric_is_at(emu_fabric->hosts[i].first_device, place)) {
            emu_host_set_command_fault(&emu_fabric->hosts[i], fault);
        }
    }

    return true;
}

/* The rules take effect together */
static bool emu_control_add_rules(const emu_rule_t *rules, int count)
{
    if (emu_fabric->num_rules + count > EMU_MAX_RULES) {
        emu_log("a fabric holds %d rules; 'heal' removes them", EMU_MAX_RULES);
        return false;
    }

    memcpy(&emu_fabric->rules[emu_fabric->num_rules], rules,
           count * sizeof(*rules));
    emu_fabric->num_rules += count;
    return true;
}

static bool emu_control_drop(const char *arg, emu_place_t place)
{
    emu_rule_t rule = {.to = place};

    return emu_parse_place(arg, &rule.from) && emu_control_add_rules(&rule, 1);
}

static bool emu_control_outage(const char *arg, emu_place_t place)
{
    const emu_rule_t rules[] = {{place, emu_everywhere},
                                {emu_everywhere, place}};

    (void)arg;
    return emu_control_add_rules(rules, EMU_ARRAY_SIZE(rules));
}

static bool emu_control_lose(const char *arg, emu_place_t place)
{
    (void)arg;
    for (int i = 0; i < emu_fabric->num_devices; ++i) {
        if (emu_fabric_is_at(i, place)) {
            emu_fabric->devices[i].is_lost = true;
            ++emu_fabric->devices[i].losses;
        }
    }

    return true;
}

static bool emu_control_flush(const char *arg, emu_place_t place)
{
    (void)arg;
    for (int i = 0; i < emu_fabric->num_devices; ++i) {
        emu_fabric->devices[i].flushes += emu_fabric_is_at(i, place);
    }

    return true;
}

static bool emu_control_heal(const char *arg, emu_place_t place)
{
    (void)arg;
    (void)place;
    emu_fabric->num_rules = 0;
    for (int i = 0; i < emu_fabric->num_devices; ++i) {
        emu_fabric->devices[i].is_lost = false;
    }

    return true;
}

static const emu_action_t emu_actions[] = {
        {"stats", " [PLACE]", 0, 1, emu_control_stats},
        {"faults", " LIST [PLACE]", 1, 2, emu_control_faults},
        {"fail-command", " [NAME:]N [PLACE]", 1, 2, emu_control_fail_command},
        {"drop", " PLACE PLACE", 2, 2, emu_control_drop},
        {"outage", " PLACE", 1, 1, emu_control_outage},
        {"lose", " PLACE", 1, 1, emu_control_lose},
        {"flush", " PLACE", 1, 1, emu_control_flush},
        {"heal", "", 0, 0, emu_control_heal}};

static const emu_action_t *emu_control_find(const char *name, int num_args)
{
    const emu_action_t *action;

    for (size_t i = 0; i < EMU_ARRAY_SIZE(emu_actions); ++i) {
        action = &emu_actions[i];
        if (strcmp(name, action->name) != 0) {
            continue;
        }

        if ((num_args < action->min_args) || (num_args > action->max_args)) {
            emu_log("usage: efa_emu --ctl %s%s", name, action->usage);
            return NULL;
        }

        return action;
    }

    emu_log("unknown action '%s'; see --help", name);
    return NULL;
}

static int
emu_control_run(const emu_action_t *action, char **args, int num_args)
{
    bool has_place    = (num_args > 0) && (num_args == action->max_args);
    emu_place_t place = emu_everywhere;
    int lock          = emu_hosts_lock();
    bool is_done;

    if (lock < 0) {
        return EMU_EXIT_FAILURE;
    }

    is_done = (!has_place || emu_parse_place(args[num_args - 1], &place)) &&
              action->run(args[0], place);
    close(lock);

    /* Processes that sleep must notice too */
    for (int id = 1; id <= emu_fabric->num_members; ++id) {
        emu_member_notify(id);
    }

    return is_done ? EXIT_SUCCESS : EMU_EXIT_USAGE;
}

int emu_control(char **words)
{
    const char *dir = getenv(EMU_ENV_FABRIC);
    int num_args    = 0;
    const emu_action_t *action;

    while (words[num_args + 1] != NULL) {
        ++num_args;
    }

    action = emu_control_find(words[0], num_args);
    if (action == NULL) {
        return EMU_EXIT_USAGE;
    }

    if (dir == NULL) {
        emu_log("--ctl needs a fabric: run it under efa_emu, or give it the "
                "job's " EMU_ENV_FABRIC);
        return EMU_EXIT_USAGE;
    }

    return emu_fabric_attach(dir) ?
                   emu_control_run(action, words + 1, num_args) :
                   EMU_EXIT_FAILURE;
}
