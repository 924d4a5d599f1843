/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PAGES_H_
#define UCT_EFA_PAGES_H_

/* What is known of each page of a region. Any thread may call these at any
 * time, also from inside free(). Ranges are in bytes, and stand for every page
 * of the region that they touch. */

#include "efa_intervals.h"

BEGIN_C_DECLS

/* The system's pages are this large, or a multiple of it */
#define UCT_EFA_PAGE_SIZE 4096ul


typedef enum {
    UCT_EFA_PAGE_READABLE,
    UCT_EFA_PAGE_WRITABLE,
    UCT_EFA_PAGE_DISTURBED, /* Unmapped, or given other contents */
    UCT_EFA_PAGE_UNMAPPED,  /* For certain; it is then disturbed too */
    UCT_EFA_PAGE_MARK_LAST
} uct_efa_page_mark_t;


/* A bit for each of 64 pages, for each mark */
typedef uint64_t uct_efa_page_group_t[UCT_EFA_PAGE_MARK_LAST];


typedef struct uct_efa_pages {
    uct_efa_range_t numbers; /* Empty if the region is too large for marks */
    unsigned used;           /* Bits of the marks that were ever set */
    uct_efa_page_group_t *groups;
} uct_efa_pages_t;


/** Bytes of storage that the marks of such a region need. */
size_t uct_efa_pages_size(uct_efa_range_t region);


/** The caller has cleared @a storage, and goes on owning it. */
void uct_efa_pages_init(uct_efa_pages_t *pages, uct_efa_range_t region,
                        void *storage);


/** Only a page that is marked as disturbed takes the mark of being unmapped. */
void uct_efa_pages_mark(uct_efa_pages_t *pages, uct_efa_range_t range,
                        uct_efa_page_mark_t mark);


void uct_efa_pages_unmark(uct_efa_pages_t *pages, uct_efa_range_t range,
                          uct_efa_page_mark_t mark);


int uct_efa_pages_all(const uct_efa_pages_t *pages, uct_efa_range_t range,
                      uct_efa_page_mark_t mark);


int uct_efa_pages_find(const uct_efa_pages_t *pages, uct_efa_range_t range,
                       uct_efa_page_mark_t mark);


static UCS_F_ALWAYS_INLINE int uct_efa_pages_any(const uct_efa_pages_t *pages,
                                                 uct_efa_range_t range,
                                                 uct_efa_page_mark_t mark)
{
    return ucs_unlikely(__atomic_load_n(&pages->used, __ATOMIC_RELAXED) &
                        UCS_BIT(mark)) &&
           uct_efa_pages_find(pages, range, mark);
}

END_C_DECLS

#endif
