/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "parse.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <rdma/ib_user_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EMU_MAX_ITEM 64

#define EMU_COMMAND_ID(_id, _name) IB_USER_VERBS_CMD_##_id,

/* Parses the value of one item in a list of name=value */
typedef bool (*emu_item_func_t)(int index, const char *text, int64_t *value_p);

const char *const emu_limit_names[EMU_LIMIT_LAST] = {"pd",         "cq",
                                                     "qp",         "ah",
                                                     "mr",         "pages",
                                                     "write_pages"};

const int64_t emu_max_limits[EMU_LIMIT_LAST] = {
        EMU_MAX_PDS, EMU_MAX_CQS,   EMU_MAX_QPS,        EMU_MAX_AHS,
        EMU_MAX_MRS, EMU_MAX_PAGES, EMU_MAX_WRITE_PAGES};

static const char *const emu_fault_names[EMU_FAULT_LAST] = {
        "reorder", "spurious", "rnr",   "lost", "unacked", "late",
        "error",   "code",     "delay", "only", "skip",    "limit"};

/* @return The index of @a text among @a names, or EMU_ANY after an error. */
static int emu_parse_choice(const char *what, const char *text,
                            const char *const *names, int count)
{
    char choices[512] = "";

    for (int i = 0; i < count; ++i) {
        if (strcmp(text, names[i]) == 0) {
            return i;
        }

        snprintf(choices + strlen(choices), sizeof(choices) - strlen(choices),
                 "%s%s", (i > 0) ? ", " : "", names[i]);
    }

    emu_log("unknown %s '%s'; choose from %s", what, text, choices);
    return EMU_ANY;
}

/* Copy what comes before @a separator. @return What follows it, or NULL. */
static const char *
emu_parse_split(const char *text, char separator, char head[EMU_MAX_ITEM])
{
    const char *end = strchrnul(text, separator);

    snprintf(head, EMU_MAX_ITEM, "%.*s", (int)(end - text), text);
    return (*end == '\0') ? NULL : (end + 1);
}

bool emu_parse_number(const char *what, const char *text, int64_t min,
                      int64_t max, int64_t *value_p)
{
    int64_t value;
    char *end;

    errno = 0;
    value = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || (*end != '\0') || (errno != 0) ||
        (value < min) || (value > max)) {
        emu_log("%s must be a number from %" PRId64 " to %" PRId64 ", not '%s'",
                what, min, max, text);
        return false;
    }

    *value_p = value;
    return true;
}

bool emu_parse_size(const char *what, const char *text, int64_t *value_p)
{
    static const char units[] = "KMG";
    const char *unit;
    int64_t value;
    int shift = 0;
    char *end;

    if (strcmp(text, "unlimited") == 0) {
        *value_p = EMU_ANY;
        return true;
    }

    errno = 0;
    value = strtoll(text, &end, 10);
    unit  = (*end == '\0') ? NULL : strchr(units, toupper((unsigned char)*end));
    if (unit != NULL) {
        shift = 10 * (int)(unit - units + 1);
        end += (strcasecmp(end + 1, "iB") == 0) ? 2 : 1;
    }

    if (!isdigit((unsigned char)*text) || (errno != 0) ||
        ((*end != '\0') && (strcasecmp(end, "B") != 0)) ||
        (value > (INT64_MAX >> shift))) {
        emu_log("%s must be a size such as 64K or 8M, or 'unlimited', not '%s'",
                what, text);
        return false;
    }

    *value_p = value << shift;
    return true;
}

bool emu_parse_profile(const char *text, int64_t *profile_p)
{
    const char *names[EMU_PROFILE_LAST];

    for (int i = 0; i < EMU_PROFILE_LAST; ++i) {
        names[i] = emu_profiles[i].name;
    }

    *profile_p = emu_parse_choice("profile", text, names, EMU_PROFILE_LAST);
    return *profile_p != EMU_ANY;
}

bool emu_parse_gpu_rdma(const char *text, int64_t *ways_p)
{
    static const char *const names[] = {[0]                    = "none",
                                        [EMU_GPU_RDMA_DMABUF]  = "dmabuf",
                                        [EMU_GPU_RDMA_PEERMEM] = "peermem",
                                        [EMU_GPU_RDMA_DMABUF |
                                                EMU_GPU_RDMA_PEERMEM] = "both"};

    *ways_p = emu_parse_choice("way to register GPU memory", text, names,
                               EMU_ARRAY_SIZE(names));
    return *ways_p != EMU_ANY;
}

bool emu_parse_topology(const char *text, int64_t *topology_p)
{
    static const char *const names[] = {[EMU_TOPOLOGY_FLAT]     = "flat",
                                        [EMU_TOPOLOGY_SWITCHED] = "switched"};

    *topology_p = emu_parse_choice("topology", text, names,
                                   EMU_ARRAY_SIZE(names));
    return *topology_p != EMU_ANY;
}

static bool emu_parse_list(const char *what, const char *text,
                           const char *const *names, int count,
                           emu_item_func_t parse_value, int64_t *values)
{
    char item[EMU_MAX_ITEM], name[EMU_MAX_ITEM];
    const char *value;
    int index;

    while (text != NULL) {
        text  = emu_parse_split(text, ',', item);
        value = emu_parse_split(item, '=', name);
        index = emu_parse_choice(what, name, names, count);
        if ((index == EMU_ANY) ||
            !parse_value(index, (value == NULL) ? "" : value, &values[index])) {
            return false;
        }
    }

    return true;
}

static bool emu_parse_rate(const char *what, const char *text, int64_t *rate_p)
{
    char *end;
    double percent = strtod(text, &end);

    if (!isdigit((unsigned char)*text) || (*end != '\0') || (percent > 100)) {
        emu_log("%s must be a percentage from 0 to 100, not '%s'", what, text);
        return false;
    }

    *rate_p = (int64_t)(percent * EMU_RATE_ALWAYS / 100);
    return true;
}

static bool emu_parse_ops(const char *text, int64_t *ops_p)
{
    static const char *const names[] = {"send", "read", "write", "rdma"};
    int op = emu_parse_choice("operation", text, names, EMU_ARRAY_SIZE(names));

    if (op == EMU_ANY) {
        return false;
    }

    *ops_p = (op < EMU_OP_LAST) ? (1 << op) :
                                  ((1 << EMU_OP_READ) | (1 << EMU_OP_WRITE));
    return true;
}

static bool emu_parse_fault(int fault, const char *text, int64_t *value_p)
{
    const char *name = emu_fault_names[fault];

    switch (fault) {
    case EMU_FAULT_CODE:
        return emu_parse_number(name, text, 1, EMU_NUM_CODES - 1, value_p);
    case EMU_FAULT_ONLY:
        return emu_parse_ops(text, value_p);
    case EMU_FAULT_DELAY:
        return emu_parse_number("delay, in milliseconds,", text, 0, INT32_MAX,
                                value_p);
    case EMU_FAULT_SKIP:
    case EMU_FAULT_LIMIT:
        return emu_parse_number(name, text, 0, INT32_MAX, value_p);
    default:
        return emu_parse_rate(name, text, value_p);
    }
}

bool emu_parse_faults(const char *text, int64_t faults[EMU_FAULT_LAST])
{
    memset(faults, 0, EMU_FAULT_LAST * sizeof(*faults));
    faults[EMU_FAULT_DELAY] = 2;
    faults[EMU_FAULT_ONLY]  = (1 << EMU_OP_LAST) - 1;
    faults[EMU_FAULT_LIMIT] = EMU_ANY;
    if ((*text == '\0') || (strcmp(text, "none") == 0)) {
        return true;
    }

    if (!emu_parse_list("fault", text, emu_fault_names, EMU_FAULT_LAST,
                        emu_parse_fault, faults)) {
        return false;
    }

    if ((faults[EMU_FAULT_ERROR] > 0) && (faults[EMU_FAULT_CODE] == 0)) {
        emu_log("the fault 'error' needs a completion code, as in "
                "error=1,code=7");
        return false;
    }

    return true;
}

static bool emu_parse_limit(int limit, const char *text, int64_t *value_p)
{
    /* libefa sizes a table by the number of QPs, and it cannot be empty */
    return emu_parse_number(emu_limit_names[limit], text, limit == EMU_KIND_QP,
                            emu_max_limits[limit], value_p);
}

bool emu_parse_limits(const char *text, int64_t limits[EMU_LIMIT_LAST])
{
    return emu_parse_list("limit", text, emu_limit_names, EMU_LIMIT_LAST,
                          emu_parse_limit, limits);
}

bool emu_parse_command_fault(const char *text, emu_command_fault_t *fault)
{
    static const char *const names[] = {EMU_FOREACH_COMMAND(EMU_NAME_STRING)};
    static const int ids[]           = {EMU_FOREACH_COMMAND(EMU_COMMAND_ID)};
    char name[EMU_MAX_ITEM];
    const char *nth = emu_parse_split(text, ':', name);
    int index;

    fault->command = EMU_ANY;
    if (nth != NULL) {
        index = emu_parse_choice("command", name, names, EMU_ARRAY_SIZE(names));
        if (index == EMU_ANY) {
            return false;
        }

        fault->command = ids[index];
    }

    return emu_parse_number("the command to fail", (nth == NULL) ? text : nth,
                            1, INT32_MAX, &fault->nth);
}

bool emu_parse_host_name(const char *text)
{
    size_t length = 0;

    while (isalnum((unsigned char)text[length]) || (text[length] == '-') ||
           (text[length] == '_')) {
        ++length;
    }

    if ((length == 0) || (length >= EMU_MAX_NAME) || (text[length] != '\0') ||
        (strcmp(text, "all") == 0)) {
        emu_log("'%s' cannot name a host; use 1 to %d letters, digits, - and "
                "_, other than 'all'",
                text, EMU_MAX_NAME - 1);
        return false;
    }

    return true;
}

bool emu_parse_place(const char *text, emu_place_t *place)
{
    char name[EMU_MAX_ITEM];
    const char *device     = emu_parse_split(text, ':', name);
    const emu_host_t *host = emu_fabric_find_host(name);
    int64_t number         = EMU_ANY;

    if (strcmp(text, "all") == 0) {
        *place = (emu_place_t){EMU_ANY, EMU_ANY};
        return true;
    }

    if (host == NULL) {
        emu_log("the fabric has no host '%s'; --host adds one", name);
        return false;
    }

    if ((device != NULL) &&
        !emu_parse_number("the device", device, 0, host->config.num_devices - 1,
                          &number)) {
        return false;
    }

    *place = (emu_place_t){(int16_t)(host - emu_fabric->hosts),
                           (int16_t)number};
    return true;
}
