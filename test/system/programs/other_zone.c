/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* For LD_PRELOAD: refuses every address handle, as an EFA device does for a peer in
 * another availability zone. */

#include <infiniband/verbs.h>

#include <errno.h>

struct ibv_ah *ibv_create_ah(struct ibv_pd *pd, struct ibv_ah_attr *attr)
{
    errno = EINVAL;
    return NULL;
}
