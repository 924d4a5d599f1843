/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_INTERVALS_H_
#define UCT_EFA_INTERVALS_H_

/* A set of ranges that may overlap, which UCS's page table cannot hold. It is a
 * treap that allocates nothing, and the caller does the locking. */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

typedef struct uct_efa_range {
    uint64_t start;
    uint64_t end; /* The first that is outside */
} uct_efa_range_t;


typedef struct uct_efa_interval {
    uct_efa_range_t range; /* The only field that the caller sets */
    uint64_t last_end;     /* The greatest in its subtree */
    struct uct_efa_interval *child[2];
} uct_efa_interval_t;


typedef void (*uct_efa_interval_visit_t)(uct_efa_interval_t *interval,
                                         void *arg);


/** The root of an empty set is NULL. */
void uct_efa_intervals_insert(uct_efa_interval_t **root_p,
                              uct_efa_interval_t *interval);


void uct_efa_intervals_remove(uct_efa_interval_t **root_p,
                              uct_efa_interval_t *interval);


/** Call @a visit for each interval that overlaps @a range, and count them. */
size_t uct_efa_intervals_visit(uct_efa_interval_t *root, uct_efa_range_t range,
                               uct_efa_interval_visit_t visit, void *arg);


/** The result's end is not above its start if the two share nothing. */
static UCS_F_ALWAYS_INLINE uct_efa_range_t
uct_efa_range_overlap(uct_efa_range_t a, uct_efa_range_t b)
{
    uct_efa_range_t overlap = {ucs_max(a.start, b.start),
                               ucs_min(a.end, b.end)};

    return overlap;
}

END_C_DECLS

#endif
