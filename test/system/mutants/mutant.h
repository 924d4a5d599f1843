/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_MUTANT_H_
#define EFA_TEST_MUTANT_H_

/* Included before all else, this has the variable EFA_MUTANT name the fault that
 * is switched on. */

#include <stdlib.h>
#include <string.h>

static const char *efa_test_mutant;

static void __attribute__((constructor)) efa_test_read_mutant(void)
{
    efa_test_mutant = getenv("EFA_MUTANT");
}

#define UCT_EFA_MUTANT(_name) \
    ((efa_test_mutant != NULL) && (strcmp(efa_test_mutant, #_name) == 0))

#endif
