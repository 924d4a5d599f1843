/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_problem.h"

#include <stdarg.h>
#include <string.h>

static const char *info_severity_names[] =
        {[INFO_WARNING] = "warning", [INFO_ERROR] = "error"};


void info_problem_add(info_node_t *problems, const info_problem_t *problem)
{
    info_node_t *node;

    info_for_each(node, problems) {
        if ((strcmp(info_text(node, "device"), problem->device) == 0) &&
            (strcmp(info_text(node, "problem"), problem->what) == 0)) {
            return;
        }
    }

    node = info_add(problems, "", INFO_OBJECT);
    info_add_text(node, "severity", "%s",
                  info_severity_names[problem->severity]);
    if (problem->device[0] != '\0') {
        info_add_text(node, "device", "%s", problem->device);
    }

    info_add_text(node, "problem", "%s", problem->what);
    info_add_text(node, "remedy", "%s", problem->remedy);
}

void info_problem(info_node_t *problems, info_severity_t severity,
                  const char *remedy, const char *format, ...)
{
    info_problem_t problem = {.severity = severity};
    va_list args;

    va_start(args, format);
    vsnprintf(problem.what, sizeof(problem.what), format, args);
    va_end(args);
    INFO_COPY(problem.remedy, remedy);
    info_problem_add(problems, &problem);
}

void info_problem_init(info_problem_t *problem, info_severity_t severity,
                       const char *device, const char *what, const char *remedy)
{
    *problem = (info_problem_t){.severity = severity};
    INFO_COPY(problem->device, device);
    INFO_COPY(problem->what, what);
    INFO_COPY(problem->remedy,
              (*remedy != '\0') ? remedy :
                                  "look the message up in troubleshooting.md");
}

unsigned
info_problem_count(const info_node_t *problems, info_severity_t severity)
{
    const info_node_t *node;
    unsigned count = 0;

    info_for_each(node, problems) {
        count += (strcmp(info_text(node, "severity"),
                         info_severity_names[severity]) == 0);
    }

    return count;
}

void info_problem_print(FILE *out, const info_node_t *problems)
{
    const info_node_t *node;
    const char *device;

    info_for_each(node, problems) {
        device = info_text(node, "device");
        fprintf(out, "\n%s: %s%s%s\n  remedy: %s\n",
                info_text(node, "severity"), device,
                (*device != '\0') ? ": " : "", info_text(node, "problem"),
                info_text(node, "remedy"));
    }
}
