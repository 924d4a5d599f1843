/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_INFO_NODE_H_
#define EFA_INFO_NODE_H_

/* Findings, as a tree that prints as JSON or as tables */

#include "info_util.h"

typedef enum {
    INFO_OBJECT,
    INFO_LIST,
    INFO_TEXT,
    INFO_NUMBER,
    INFO_BOOL,
    INFO_NULL
} info_type_t;


typedef struct info_node {
    info_type_t type;
    char *name;
    char *value; /* Without control characters; empty unless it is a scalar */
    struct info_node *first;
    struct info_node *last;
    struct info_node *next;
} info_node_t;


#define info_for_each(_child, _parent) \
    for ((_child) = (_parent)->first; (_child) != NULL; \
         (_child) = (_child)->next)


/** The node belongs to @a parent, or to the caller if that is NULL. */
info_node_t *info_add(info_node_t *parent, const char *name, info_type_t type);


void info_add_text(info_node_t *parent, const char *name, const char *format,
                   ...) UCS_F_PRINTF(3, 4);


void info_add_number(info_node_t *parent, const char *name, const char *format,
                     ...) UCS_F_PRINTF(3, 4);


void info_add_bool(info_node_t *parent, const char *name, int value);


/** Add a number or a truth value if @a word is one, and otherwise text. */
void info_add_word(info_node_t *parent, const char *name, const char *word);


/** Hand over a node that has no parent. */
void info_adopt(info_node_t *parent, info_node_t *node);


/** Add a copy of the member @a name of @a source, if there is one. */
void info_copy(info_node_t *parent, const info_node_t *source,
               const char *name);


void info_free(info_node_t *node);


/** A member that is missing is null, and reads as "", 0 and false. */
const info_node_t *info_get(const info_node_t *object, const char *name);


const char *info_text(const info_node_t *object, const char *name);


uint64_t info_count(const info_node_t *object, const char *name);


int info_is(const info_node_t *object, const char *name);


void info_print_json(FILE *out, const info_node_t *node);


/**
 * Print a list of objects, unless it is empty.
 *
 * @param columns  Names of their members, and then NULL.
 */
void info_print_table(FILE *out, const info_node_t *list,
                      const char *const *columns);

#endif
