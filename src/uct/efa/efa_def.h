/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DEF_H_
#define UCT_EFA_DEF_H_

/* What all modules share. UCX's configuration changes the layout of its
 * structures, so it comes before any other header. */
#include <config.h>

#include "efa_problem.h"

#include <ucs/datastruct/mpool.h>
#include <ucs/sys/compiler.h>
#include <ucs/sys/math.h>
#if __has_include(<ucs/sys/ptr_arith.h>)
#include <ucs/sys/ptr_arith.h>
#endif
#include <ucs/type/status.h>

#include <stddef.h>
#include <stdint.h>

BEGIN_C_DECLS

/* Times are in nanoseconds */
#define UCT_EFA_USEC  1000ul
#define UCT_EFA_MSEC  1000000ul
#define UCT_EFA_SEC   1000000000ul
#define UCT_EFA_NEVER UINT64_MAX


#ifdef __cplusplus
#define UCT_EFA_CHECK_SIZE(_type, _size) \
    static_assert(sizeof(_type) == (_size), #_type " changed size")
#else
#define UCT_EFA_CHECK_SIZE(_type, _size) \
    _Static_assert(sizeof(_type) == (_size), #_type " changed size")
#endif


/* A fault that the tests can switch on, to show that they would find it. In the
 * plugin this is the constant 0. See test/system/mutants. */
#ifndef UCT_EFA_MUTANT
#define UCT_EFA_MUTANT(_name) 0
#endif


/**
 * Create an unlimited pool of cache-aligned objects on the heap. This is
 * ucs_mpool_init(), whose arguments differ between UCX releases, so
 * compat/efa_compat.c defines it.
 */
ucs_status_t uct_efa_mpool_init(ucs_mpool_t *mp, size_t elem_size,
                                unsigned elems_per_chunk, const char *name);


/** Fill a buffer with bytes that nobody can guess. Logs its error. */
ucs_status_t uct_efa_entropy(void *buffer, size_t length);

END_C_DECLS

#endif
