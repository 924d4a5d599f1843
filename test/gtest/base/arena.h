/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_ARENA_H_
#define EFA_TEST_ARENA_H_

#include "support.h"

#include <sys/mman.h>
#include <unistd.h>

namespace surface {

inline const size_t PAGE = getpagesize();


/* Pages that a case may give back or protect one by one. They lie away from
 * other mappings, and at the end it unmaps only what it still has. */
class arena {
public:
    /** Private zeros, or else the file's shared pages. */
    explicit arena(size_t pages, int fd = -1);
    arena(const arena &) = delete;
    ~arena();

    uint8_t *page(size_t index) const;
    void protect(size_t first, size_t count, int rights) const;
    void unmap(size_t first, size_t count = 1);

    /** Note that the case has unmapped them in its own way. */
    void disown(size_t first, size_t count);

    /** Map a hole anew. Fails if another thread has taken it. */
    bool refill(size_t index);

    const size_t length;
    uint8_t *const data;

private:
    std::vector<bool> m_is_owned;
};

} // namespace surface

#endif
