/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TEXT_H_
#define UCT_EFA_TEXT_H_

/* Reading values as people type them. UCS's own readers ignore whatever follows
 * the part that they understand. ucx_efa_info shares these with the plugin,
 * which exports nothing. */

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Lists for uct_efa_text_is() */
#define UCT_EFA_TEXT_YES "y|yes|on|true|1|enable|enabled"
#define UCT_EFA_TEXT_NO  "n|no|off|false|0|disable|disabled|none"


typedef struct uct_efa_unit {
    const char *names; /* NULL ends a table */
    double scale;
} uct_efa_unit_t;


/* ucx.conf leaves a comment in the value. "run #1" has none. */
static inline int uct_efa_text_is_comment(const char *text)
{
    return isspace((unsigned char)text[0]) && (text[1] == '#') &&
           !isdigit((unsigned char)text[2]);
}

/**
 * Copy a value without the spaces, quotes and comment around it.
 *
 * @return Whether it fits.
 */
static inline int uct_efa_text_trim(const char *text, char *value, size_t max)
{
    const char *end;

    while (isspace((unsigned char)*text) && !uct_efa_text_is_comment(text)) {
        ++text;
    }

    end = ((*text == '"') || (*text == '\'')) ? strchr(text + 1, *text) : NULL;
    end = (end != NULL) ? end : text;
    while ((*end != '\0') && !uct_efa_text_is_comment(end)) {
        ++end;
    }

    while ((end > text) && isspace((unsigned char)end[-1])) {
        --end;
    }

    if (((end - text) >= 2) && ((*text == '"') || (*text == '\'')) &&
        (end[-1] == *text)) {
        ++text;
        --end;
    }

    return (size_t)snprintf(value, max, "%.*s", (int)(end - text), text) < max;
}

/** Whether @a value is one of @a words, which "|" separates, in either case. */
static inline int uct_efa_text_is(const char *value, const char *words)
{
    size_t length;

    do {
        length = strcspn(words, "|");
        if ((strlen(value) == length) &&
            (strncasecmp(value, words, length) == 0)) {
            return 1;
        }

        words += length;
    } while (*words++ != '\0');

    return 0;
}

/** Whether @a value is a finite number with one of @a units, and no more. */
static inline int uct_efa_text_quantity(const char *value,
                                        const uct_efa_unit_t *units,
                                        double *quantity_p)
{
    char *end;
    double number = strtod(value, &end);

    if ((end == value) || !__builtin_isfinite(number)) {
        return 0;
    }

    for (end += strspn(end, " \t"); units->names != NULL; ++units) {
        if (uct_efa_text_is(end, units->names)) {
            *quantity_p = number * units->scale;
            return 1;
        }
    }

    return 0;
}

/** Whether @a value is a time. A bare number is in seconds. */
static inline int uct_efa_text_seconds(const char *value, double *seconds_p)
{
    static const uct_efa_unit_t units[] = {
            {"ns|nsec", 1e-9},
            {"us|usec", 1e-6},
            {"ms|msec|msecs|millisecond|milliseconds", 1e-3},
            {"|s|sec|secs|second|seconds", 1},
            {"m|min|mins|minute|minutes", 60},
            {"h|hr|hrs|hour|hours", 3600},
            {"d|day|days", 86400},
            {NULL, 0}};

    return uct_efa_text_quantity(value, units, seconds_p);
}

#endif
