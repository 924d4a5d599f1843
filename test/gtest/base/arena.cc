/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "arena.h"

#include <algorithm>
#include <cerrno>

namespace surface {

namespace {

/* The kernel fills the highest gap first, so holes far below stay empty */
void *remote_place(size_t length)
{
    static uintptr_t place = ((uintptr_t)&errno - (64ul << 30)) & ~(PAGE - 1);

    place -= length + PAGE;
    return (void *)place;
}

} // namespace


arena::arena(size_t pages, int fd) :
    length(pages * PAGE),
    data((uint8_t *)mmap(remote_place(length), length, PROT_READ | PROT_WRITE,
                         (fd < 0) ? (MAP_PRIVATE | MAP_ANONYMOUS) : MAP_SHARED,
                         fd, 0)),
    m_is_owned(pages, true)
{
    REQUIRE(data != MAP_FAILED);
}

arena::~arena()
{
    auto begin = m_is_owned.begin(), end = m_is_owned.end();

    for (auto run = std::find(begin, end, true); run != end;) {
        auto hole = std::find(run, end, false);

        munmap(page(run - begin), (hole - run) * PAGE);
        run = std::find(hole, end, true);
    }
}

uint8_t *arena::page(size_t index) const
{
    return data + (index * PAGE);
}

void arena::protect(size_t first, size_t count, int rights) const
{
    REQUIRE(mprotect(page(first), count * PAGE, rights) == 0);
}

void arena::unmap(size_t first, size_t count)
{
    REQUIRE(munmap(page(first), count * PAGE) == 0);
    disown(first, count);
}

void arena::disown(size_t first, size_t count)
{
    std::fill_n(m_is_owned.begin() + first, count, false);
}

bool arena::refill(size_t index)
{
    void *got = mmap(page(index), PAGE, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    m_is_owned[index] = (got == page(index));
    if (!m_is_owned[index]) {
        munmap(got, PAGE);
    }

    return m_is_owned[index];
}

} // namespace surface
