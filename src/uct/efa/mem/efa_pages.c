/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pages.h"

#define UCT_EFA_PAGES_PER_GROUP 64

/* 4 TiB, whose marks take 512 MiB of address space */
#define UCT_EFA_PAGES_MAX UCS_BIT(30)


/* A range's way through the groups */
typedef struct {
    uct_efa_range_t left; /* In pages, from the region's first */
    uint64_t *group;
    uint64_t mask;
} uct_efa_pages_walk_t;


static uct_efa_range_t uct_efa_pages_touched(uct_efa_range_t range)
{
    return (range.start >= range.end) ?
                   (uct_efa_range_t){0, 0} :
                   (uct_efa_range_t){range.start / UCT_EFA_PAGE_SIZE,
                                     ((range.end - 1) / UCT_EFA_PAGE_SIZE) + 1};
}

size_t uct_efa_pages_size(uct_efa_range_t region)
{
    uct_efa_range_t numbers = uct_efa_pages_touched(region);
    uint64_t count          = numbers.end - numbers.start;

    return (count > UCT_EFA_PAGES_MAX) ?
                   0 :
                   (ucs_div_round_up(count, UCT_EFA_PAGES_PER_GROUP) *
                    sizeof(uct_efa_page_group_t));
}

void uct_efa_pages_init(uct_efa_pages_t *pages, uct_efa_range_t region,
                        void *storage)
{
    *pages = (uct_efa_pages_t){.groups = storage};
    if (uct_efa_pages_size(region) > 0) {
        pages->numbers = uct_efa_pages_touched(region);
    }
}

static UCS_F_ALWAYS_INLINE uct_efa_pages_walk_t
uct_efa_pages_walk(const uct_efa_pages_t *pages, uct_efa_range_t range)
{
    uct_efa_range_t part = uct_efa_range_overlap(pages->numbers,
                                                 uct_efa_pages_touched(range));
    uint64_t first       = pages->numbers.start;

    return (uct_efa_pages_walk_t){
            .left = {part.start - first, ucs_max(part.end, first) - first}};
}

/* Returns 0 at the end of the walk */
static UCS_F_ALWAYS_INLINE int
uct_efa_pages_next(const uct_efa_pages_t *pages, uct_efa_pages_walk_t *walk)
{
    uint64_t bit = walk->left.start % UCT_EFA_PAGES_PER_GROUP;
    uint64_t count;

    if (walk->left.start >= walk->left.end) {
        return 0;
    }

    count       = ucs_min(walk->left.end - walk->left.start,
                          UCT_EFA_PAGES_PER_GROUP - bit);
    walk->group = pages->groups[walk->left.start / UCT_EFA_PAGES_PER_GROUP];
    walk->mask  = (UINT64_MAX >> (UCT_EFA_PAGES_PER_GROUP - count)) << bit;
    walk->left.start += count;
    return 1;
}

static UCS_F_ALWAYS_INLINE uint64_t
uct_efa_pages_marked(const uct_efa_pages_walk_t *walk, uct_efa_page_mark_t mark)
{
    return __atomic_load_n(&walk->group[mark], __ATOMIC_RELAXED) & walk->mask;
}

void uct_efa_pages_mark(uct_efa_pages_t *pages, uct_efa_range_t range,
                        uct_efa_page_mark_t mark)
{
    uct_efa_pages_walk_t walk = uct_efa_pages_walk(pages, range);
    uint64_t bits;

    __atomic_fetch_or(&pages->used, UCS_BIT(mark), __ATOMIC_RELAXED);
    while (uct_efa_pages_next(pages, &walk)) {
        bits = (mark == UCT_EFA_PAGE_UNMAPPED) ?
                       uct_efa_pages_marked(&walk, UCT_EFA_PAGE_DISTURBED) :
                       walk.mask;
        if (uct_efa_pages_marked(&walk, mark) != bits) {
            __atomic_fetch_or(&walk.group[mark], bits, __ATOMIC_RELAXED);
        }
    }
}

void uct_efa_pages_unmark(uct_efa_pages_t *pages, uct_efa_range_t range,
                          uct_efa_page_mark_t mark)
{
    uct_efa_pages_walk_t walk = uct_efa_pages_walk(pages, range);

    if (uct_efa_pages_any(pages, range, mark)) {
        while (uct_efa_pages_next(pages, &walk)) {
            __atomic_fetch_and(&walk.group[mark], ~walk.mask, __ATOMIC_RELAXED);
        }
    }
}

int uct_efa_pages_all(const uct_efa_pages_t *pages, uct_efa_range_t range,
                      uct_efa_page_mark_t mark)
{
    uct_efa_pages_walk_t walk = uct_efa_pages_walk(pages, range);

    while (uct_efa_pages_next(pages, &walk)) {
        if (uct_efa_pages_marked(&walk, mark) != walk.mask) {
            return 0;
        }
    }

    return pages->numbers.end != 0;
}

int uct_efa_pages_find(const uct_efa_pages_t *pages, uct_efa_range_t range,
                       uct_efa_page_mark_t mark)
{
    uct_efa_pages_walk_t walk = uct_efa_pages_walk(pages, range);

    while (uct_efa_pages_next(pages, &walk)) {
        if (uct_efa_pages_marked(&walk, mark) != 0) {
            return 1;
        }
    }

    return 0;
}
