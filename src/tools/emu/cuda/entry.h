/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Exported functions that UCX can hook */

#ifndef EMU_CUDA_ENTRY_H_
#define EMU_CUDA_ENTRY_H_

#include "api.h"

/*
 * Begin the definition of such a function. UCX overwrites its first 13 bytes
 * with a jump, and gives up its cache of memory types unless it knows the
 * instructions there. On x86 it knows few, so the compiler may not choose them.
 */
#ifdef __x86_64__
#define EMU_CUDA_HOOKABLE(_name, ...) \
    __asm__(".pushsection .text\n" \
            ".globl " #_name "\n" \
            ".type " #_name ", @function\n" #_name ":\n" \
            "sub $128, %rsp\n" \
            "sub $128, %rsp\n" \
            "add $256, %rsp\n" \
            "jmp emu_" #_name "\n" \
            ".size " #_name ", . - " #_name "\n" \
            ".popsection"); \
    __attribute__((used)) CUresult emu_##_name(__VA_ARGS__)
#else
#define EMU_CUDA_HOOKABLE(_name, ...) CUresult _name(__VA_ARGS__)
#endif

#endif
