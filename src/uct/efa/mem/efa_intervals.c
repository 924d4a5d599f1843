/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_intervals.h"


/* A parent outranks its children. The rank is the interval's own address, mixed so
 * well that the tree is balanced whatever the order of the ranges. */
static uint64_t uct_efa_interval_rank(const uct_efa_interval_t *interval)
{
    uint64_t rank = (uintptr_t)interval * 0x9e3779b97f4a7c15ul;

    return (rank ^ (rank >> 32)) * 0xd6e8feb86659fd93ul;
}

/* The child of @a parent under which @an interval belongs */
static int uct_efa_interval_side(const uct_efa_interval_t *parent,
                                 const uct_efa_interval_t *interval)
{
    return (interval->range.start != parent->range.start) ?
                   (interval->range.start > parent->range.start) :
                   ((uintptr_t)interval > (uintptr_t)parent);
}

static void uct_efa_interval_update(uct_efa_interval_t *interval)
{
    int side;

    interval->last_end = interval->range.end;
    for (side = 0; side < 2; ++side) {
        if (interval->child[side] != NULL) {
            interval->last_end = ucs_max(interval->last_end,
                                         interval->child[side]->last_end);
        }
    }
}

/* Put one of the root's children in its place */
static void uct_efa_intervals_rotate(uct_efa_interval_t **root_p, int side)
{
    uct_efa_interval_t *root  = *root_p;
    uct_efa_interval_t *child = root->child[side];

    root->child[side]   = child->child[!side];
    child->child[!side] = root;
    *root_p             = child;
    uct_efa_interval_update(root);
    uct_efa_interval_update(child);
}

void uct_efa_intervals_insert(uct_efa_interval_t **root_p,
                              uct_efa_interval_t *interval)
{
    uct_efa_interval_t *root = *root_p;
    int side;

    if (root == NULL) {
        *interval = (uct_efa_interval_t){interval->range,
                                         interval->range.end,
                                         {NULL, NULL}};
        *root_p   = interval;
        return;
    }

    side           = uct_efa_interval_side(root, interval);
    root->last_end = ucs_max(root->last_end, interval->range.end);
    uct_efa_intervals_insert(&root->child[side], interval);
    if (uct_efa_interval_rank(root->child[side]) >
        uct_efa_interval_rank(root)) {
        uct_efa_intervals_rotate(root_p, side);
    }
}

void uct_efa_intervals_remove(uct_efa_interval_t **root_p,
                              uct_efa_interval_t *interval)
{
    int side;

    if (*root_p != interval) {
        side = uct_efa_interval_side(*root_p, interval);
    } else if ((interval->child[0] == NULL) || (interval->child[1] == NULL)) {
        *root_p = interval->child[interval->child[0] == NULL];
        return;
    } else {
        /* The interval sinks towards its lesser child, and the other rises */
        side = uct_efa_interval_rank(interval->child[1]) <
               uct_efa_interval_rank(interval->child[0]);
        uct_efa_intervals_rotate(root_p, !side);
    }

    uct_efa_intervals_remove(&(*root_p)->child[side], interval);
    uct_efa_interval_update(*root_p);
}

size_t uct_efa_intervals_visit(uct_efa_interval_t *root, uct_efa_range_t range,
                               uct_efa_interval_visit_t visit, void *arg)
{
    size_t count = 0;

    for (; (root != NULL) && (root->last_end > range.start);
         root = root->child[1]) {
        count += uct_efa_intervals_visit(root->child[0], range, visit, arg);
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
