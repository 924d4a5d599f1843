/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_INDEX_H_
#define UCT_EFA_INDEX_H_

/* A hash table that finds objects by a random number in them. It holds only a
 * pointer to that field, which halves what a peer costs in it. */

#include <ucs/datastruct/khash.h>
#include <ucs/sys/compiler_def.h>

#define UCT_EFA_INDEX_HASH(_key)          kh_int64_hash_func((uint64_t)(*(_key)))
#define UCT_EFA_INDEX_EQUAL(_key, _other) (*(_key) == *(_other))

#define UCT_EFA_INDEX_INIT(_name, _key_type) \
    KHASH_INIT(_name, const _key_type *, char, 0, UCT_EFA_INDEX_HASH, \
               UCT_EFA_INDEX_EQUAL)

/** The object of @a _type whose @a _member equals *_key, or NULL. */
#define UCT_EFA_INDEX_FIND(_name, _table, _key, _type, _member) \
    ({ \
        khiter_t _iter = kh_get(_name, _table, _key); \
        (_iter == kh_end(_table)) ? \
                NULL : \
                ucs_container_of(kh_key(_table, _iter), _type, _member); \
    })

#endif
