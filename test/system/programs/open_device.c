/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Opens and closes the first verbs device. */

#include <infiniband/verbs.h>

int main(void)
{
    struct ibv_device **list = ibv_get_device_list(NULL);
    int status               = ibv_close_device(ibv_open_device(list[0]));

    ibv_free_device_list(list);
    return status;
}
