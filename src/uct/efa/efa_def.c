/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_def.h"

#include <ucs/debug/log.h>

#include <errno.h>
#include <sys/random.h>


ucs_status_t uct_efa_entropy(void *buffer, size_t length)
{
    ssize_t ret;

    while (length > 0) {
        ret = getrandom(buffer, length, 0);
        if (ret >= 0) {
            buffer = UCS_PTR_BYTE_OFFSET(buffer, ret);
            length -= ret;
        } else if (errno != EINTR) {
            uct_efa_error(
                    NULL, "getrandom() failed: %m",
                    "keys need that system call, so allow it in the sandbox");
            return UCS_ERR_IO_ERROR;
        }
    }

    return UCS_OK;
}
