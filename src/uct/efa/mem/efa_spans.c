/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_spans.h"


/* A parent outranks its children. The rank is the span's own address, mixed so
 * well that the tree is balanced whatever the order of the ranges. */
static uint64_t uct_efa_span_rank(const uct_efa_span_t *span)
{
    uint64_t rank = (uintptr_t)span * 0x9e3779b97f4a7c15ul;

    return (rank ^ (rank >> 32)) * 0xd6e8feb86659fd93ul;
}

/* The child of @a parent under which @a span belongs */
static int
uct_efa_span_side(const uct_efa_span_t *parent, const uct_efa_span_t *span)
{
    return (span->range.start != parent->range.start) ?
                   (span->range.start > parent->range.start) :
                   ((uintptr_t)span > (uintptr_t)parent);
}

static void uct_efa_span_update(uct_efa_span_t *span)
{
    int side;

    span->last_end = span->range.end;
    for (side = 0; side < 2; ++side) {
        if (span->child[side] != NULL) {
            span->last_end = ucs_max(span->last_end,
                                     span->child[side]->last_end);
        }
    }
}

/* Put one of the root's children in its place */
static void uct_efa_spans_rotate(uct_efa_span_t **root_p, int side)
{
    uct_efa_span_t *root  = *root_p;
    uct_efa_span_t *child = root->child[side];

    root->child[side]   = child->child[!side];
    child->child[!side] = root;
    *root_p             = child;
    uct_efa_span_update(root);
    uct_efa_span_update(child);
}

void uct_efa_spans_insert(uct_efa_span_t **root_p, uct_efa_span_t *span)
{
    uct_efa_span_t *root = *root_p;
    int side;

    if (root == NULL) {
        *span   = (uct_efa_span_t){span->range, span->range.end, {NULL, NULL}};
        *root_p = span;
        return;
    }

    side           = uct_efa_span_side(root, span);
    root->last_end = ucs_max(root->last_end, span->range.end);
    uct_efa_spans_insert(&root->child[side], span);
    if (uct_efa_span_rank(root->child[side]) > uct_efa_span_rank(root)) {
        uct_efa_spans_rotate(root_p, side);
    }
}

void uct_efa_spans_remove(uct_efa_span_t **root_p, uct_efa_span_t *span)
{
    int side;

    if (*root_p != span) {
        side = uct_efa_span_side(*root_p, span);
    } else if ((span->child[0] == NULL) || (span->child[1] == NULL)) {
        *root_p = span->child[span->child[0] == NULL];
        return;
    } else {
        /* The span sinks towards its lesser child, and the other rises */
        side = uct_efa_span_rank(span->child[1]) <
               uct_efa_span_rank(span->child[0]);
        uct_efa_spans_rotate(root_p, !side);
    }

    uct_efa_spans_remove(&(*root_p)->child[side], span);
    uct_efa_span_update(*root_p);
}

size_t uct_efa_spans_visit(uct_efa_span_t *root, uct_efa_range_t range,
                           uct_efa_span_visit_t visit, void *arg)
{
    size_t count = 0;

    for (; (root != NULL) && (root->last_end > range.start);
         root = root->child[1]) {
        count += uct_efa_spans_visit(root->child[0], range, visit, arg);
        if (root->range.start >= range.end) {
            break;
        }

        if (root->range.end > range.start) {
            visit(root, arg);
            ++count;
        }
    }

    return count;
}
