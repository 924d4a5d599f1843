/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef TEST_CHECK_H_
#define TEST_CHECK_H_

#include <stdio.h>
#include <stdlib.h>

/* Ends the program with status 1 unless the condition holds */
#define CHECK(_condition) \
    do { \
        if (!(_condition)) { \
            fprintf(stderr, "line %d: not so: %s\n", __LINE__, #_condition); \
            exit(1); \
        } \
    } while (0)

#endif
