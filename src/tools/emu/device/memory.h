/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Protection domains and registered memory */

#ifndef EMU_MEMORY_H_
#define EMU_MEMORY_H_

#include "objects.h"

#include <sys/uio.h>

/* Sets remote keys apart from local ones, so that a mix-up shows */
#define EMU_RKEY_TAG 0x5a000000U


/** @return The limit on locked memory in bytes; UINT64_MAX if there is none. */
uint64_t emu_memlock_limit(void);


void emu_mr_destroy(emu_object_t *mr);


/** @param key A local key that has been resolved. */
bool emu_mr_is_gpu(int device, uint32_t key);


/**
 * Check a buffer's local key, PD, range and rights, and translate it to an
 * address in its owner. For another process's, visit that first.
 *
 * @param access IBV_ACCESS_ flags that the region must have.
 */
bool emu_mr_resolve(int device, uint32_t pdn, emu_buffer_t buffer,
                    unsigned access, struct iovec *iov);

#endif
