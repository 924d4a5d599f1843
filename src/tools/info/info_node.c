/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "info_node.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#define INFO_MAX_COLUMNS 16


/* Replaces control characters, as the text comes from other processes and
 * hosts, and goes to a terminal. */
static char *info_clean(char *text)
{
    char *cursor;

    for (cursor = info_need(text); *cursor != '\0'; ++cursor) {
        if (iscntrl((unsigned char)*cursor)) {
            *cursor = ' ';
        }
    }

    return text;
}

void info_adopt(info_node_t *parent, info_node_t *node)
{
    *((parent->last != NULL) ? &parent->last->next : &parent->first) = node;
    parent->last                                                     = node;
}

/* The new node owns @a value */
static info_node_t *info_add_value(info_node_t *parent, const char *name,
                                   info_type_t type, char *value)
{
    info_node_t *node = info_need(calloc(1, sizeof(*node)));

    node->type  = type;
    node->name  = info_clean(strdup(name));
    node->value = info_clean(value);
    if (parent != NULL) {
        info_adopt(parent, node);
    }

    return node;
}

info_node_t *info_add(info_node_t *parent, const char *name, info_type_t type)
{
    return info_add_value(parent, name, type, strdup(""));
}

static char *info_format(const char *format, va_list args)
{
    char *text;

    return (vasprintf(&text, format, args) < 0) ? NULL : text;
}

void info_add_text(info_node_t *parent, const char *name, const char *format,
                   ...)
{
    va_list args;

    va_start(args, format);
    info_add_value(parent, name, INFO_TEXT, info_format(format, args));
    va_end(args);
}

void info_add_number(info_node_t *parent, const char *name, const char *format,
                     ...)
{
    va_list args;

    va_start(args, format);
    info_add_value(parent, name, INFO_NUMBER, info_format(format, args));
    va_end(args);
}

void info_add_bool(info_node_t *parent, const char *name, int value)
{
    info_add_value(parent, name, INFO_BOOL, strdup(value ? "true" : "false"));
}

void info_add_word(info_node_t *parent, const char *name, const char *word)
{
    size_t digits    = strspn(word, "0123456789");
    info_type_t type = INFO_TEXT;

    if ((strcmp(word, "true") == 0) || (strcmp(word, "false") == 0)) {
        type = INFO_BOOL;
    } else if ((digits > 0) && (word[digits] == '\0') &&
               ((word[0] != '0') || (digits == 1))) {
        type = INFO_NUMBER;
    }

    info_add_value(parent, name, type, strdup(word));
}

void info_copy(info_node_t *parent, const info_node_t *source, const char *name)
{
    const info_node_t *node = info_get(source, name);

    if (node->type != INFO_NULL) {
        info_add_value(parent, name, node->type, strdup(node->value));
    }
}

void info_free(info_node_t *node)
{
    info_node_t *child;

    while ((child = node->first) != NULL) {
        node->first = child->next;
        info_free(child);
    }

    free(node->name);
    free(node->value);
    free(node);
}

const info_node_t *info_get(const info_node_t *object, const char *name)
{
    static const info_node_t missing = {INFO_NULL, .name = "", .value = ""};
    const info_node_t *node;

    info_for_each(node, object) {
        if (strcmp(node->name, name) == 0) {
            return node;
        }
    }

    return &missing;
}

const char *info_text(const info_node_t *object, const char *name)
{
    return info_get(object, name)->value;
}

uint64_t info_count(const info_node_t *object, const char *name)
{
    return strtoull(info_text(object, name), NULL, 10);
}

int info_is(const info_node_t *object, const char *name)
{
    return strcmp(info_text(object, name), "true") == 0;
}

/* The bytes of the character at @a text, or 0 if that is not UTF-8 */
static size_t info_character_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0x80, [3] = 0x800, [4] = 0x10000};
    size_t i, length;
    uint32_t code;

    if (*text < 0x80) {
        return 1;
    }

    length = (*text >= 0xf0) ? 4 : (*text >= 0xe0) ? 3 : 2;
    code   = *text & (0xffu >> length);
    for (i = 1; i < length; ++i) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }

        code = (code << 6) | (text[i] & 0x3f);
    }

    return ((*text >= 0xc0) && (code >= least[length]) && (code <= 0x10ffff) &&
            ((code < 0xd800) || (code > 0xdfff))) ?
                   length :
                   0;
}

/* JSON must be UTF-8, which names and settings need not be */
static void info_print_string(FILE *out, const char *text)
{
    size_t length;

    fputc('"', out);
    for (; *text != '\0'; text += ucs_max(length, 1)) {
        length = info_character_length((const unsigned char *)text);
        if (length == 0) {
            fputs("\\ufffd", out);
        } else if ((*text == '"') || (*text == '\\')) {
            fprintf(out, "\\%c", *text);
        } else {
            fwrite(text, 1, length, out);
        }
    }

    fputc('"', out);
}

static void info_print_value(FILE *out, const info_node_t *node, int indent)
{
    const char *brackets = (node->type == INFO_OBJECT) ? "{}" : "[]";
    const info_node_t *child;

    if (node->type == INFO_TEXT) {
        info_print_string(out, node->value);
        return;
    }

    if ((node->type != INFO_OBJECT) && (node->type != INFO_LIST)) {
        fputs((node->type == INFO_NULL) ? "null" : node->value, out);
        return;
    }

    fputc(brackets[0], out);
    info_for_each(child, node) {
        fprintf(out, "\n%*s", indent + 2, "");
        if (node->type == INFO_OBJECT) {
            info_print_string(out, child->name);
            fputs(": ", out);
        }

        info_print_value(out, child, indent + 2);
        if (child->next != NULL) {
            fputc(',', out);
        } else {
            fprintf(out, "\n%*s", indent, "");
        }
    }

    fputc(brackets[1], out);
}

void info_print_json(FILE *out, const info_node_t *node)
{
    info_print_value(out, node, 0);
    fputc('\n', out);
}

static const char *info_cell(const info_node_t *row, const char *column)
{
    const info_node_t *node = info_get(row, column);

    if (node->type == INFO_BOOL) {
        return info_is(row, column) ? "yes" : "no";
    }

    return (node->type == INFO_NULL) ? "-" : node->value;
}

/* Prints the heading if @a row is NULL */
static void info_print_row(FILE *out, const info_node_t *row,
                           const char *const *columns, const int *widths)
{
    const char *text;
    unsigned i;
    int length;

    for (i = 0; columns[i] != NULL; ++i) {
        text = (row != NULL) ? info_cell(row, columns[i]) : columns[i];
        for (length = 0; text[length] != '\0'; ++length) {
            fputc((row != NULL) ? text[length] : toupper(text[length]), out);
        }

        if (columns[i + 1] != NULL) {
            fprintf(out, "%*s", widths[i] + 2 - length, "");
        }
    }

    fputc('\n', out);
}

void info_print_table(FILE *out, const info_node_t *list,
                      const char *const *columns)
{
    int widths[INFO_MAX_COLUMNS] = {0};
    const info_node_t *row;
    unsigned i;

    if (list->first == NULL) {
        return;
    }

    for (i = 0; columns[i] != NULL; ++i) {
        widths[i] = strlen(columns[i]);
        info_for_each(row, list) {
            widths[i] = ucs_max(widths[i],
                                (int)strlen(info_cell(row, columns[i])));
        }
    }

    fputc('\n', out);
    info_print_row(out, NULL, columns, widths);
    info_for_each(row, list) {
        info_print_row(out, row, columns, widths);
    }
}
