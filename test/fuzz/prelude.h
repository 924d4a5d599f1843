/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_FUZZ_PRELUDE_H_
#define EFA_FUZZ_PRELUDE_H_

/* Is read before each source of a fuzzer. UCS finds a member's offset through a
 * null pointer, which clang's UBSan would report in all who use it. */

#include <config.h>

#include <ucs/sys/compiler_def.h>

#undef ucs_offsetof
#define ucs_offsetof(_type, _member) __builtin_offsetof(_type, _member)

#endif
