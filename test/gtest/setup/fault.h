/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_FAULT_H_
#define EFA_TEST_FAULT_H_

/* Makes a chosen call of the transport fail. The linker sends the transport's
 * calls through wrappers.cc; those that UCX and rdma-core make are not seen. */

#include <cstddef>
#include <set>
#include <string>

namespace fault {

struct plan {
    std::string function;
    unsigned number = 1; /* Of its call, from 1 */
    bool is_lasting =
            false; /* Later calls fail too, as under a real shortage */
};


void arm(const plan &wanted);

/** The function of the present plan. */
std::string function();

/** Calls that have failed since arm(). */
unsigned count();

/** The functions that have been called so far in a window. */
std::set<std::string> functions();

/** Bytes that the transport has mapped and not unmapped. */
size_t mapped_bytes();

/** For the wrappers: whether this call is to fail. */
bool strikes(const char *name);


/* Calls count, on any thread, only while one of these exists. A fault that has
 * begun ends with it. */
class window {
public:
    window();
    window(const window &) = delete;
    ~window();
};

} // namespace fault

#endif
