/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Runs each test in a process of its own, under a launcher of its own */

#ifndef EMU_TEST_HARNESS_H_
#define EMU_TEST_HARNESS_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

/* A test whose launcher gets _flags, and must exit with _status */
#define EMU_TEST_EXITING(_suite, _name, _flags, _status) \
    static void _suite##_##_name(); \
    TEST(_suite, _name) \
    { \
        run_emulated(_suite##_##_name, _flags, _status); \
    } \
    static void _suite##_##_name()

#define EMU_TEST(_suite, _name, _flags) \
    EMU_TEST_EXITING(_suite, _name, _flags, 0)

void run_emulated(void (*body)(), const std::string &flags, int status);

/* A shell command that runs this program under the launcher */
std::string emulated_self(const std::string &flags);

/* Runs a shell command and returns what it printed; throws if it fails */
std::string output_of(const std::string &command);

/* Runs "efa_emu --ctl", and returns what it printed */
std::string control(const std::string &words);

/* A code that never occurred counts as 0; any other unknown name throws */
uint64_t counter(const std::string &name, const std::string &place = "all");

#endif
