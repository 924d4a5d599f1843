/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_quirks.h"

#include <dlfcn.h>


/* Python and other hosts of plugins load MPI outside the global scope, so the
 * libraries are asked by name too */
static int uct_efa_quirks_mpi_has(const char *symbol)
{
    static const char *libraries[] = {NULL, "libmpi.so.12", "libmpich.so.12",
                                      "libmpi.so.40"};
    int is_found                   = 0;
    void *handle;
    size_t i;

    for (i = 0; i < ucs_static_array_size(libraries); ++i) {
        handle = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (handle != NULL) {
            is_found |= (dlsym(handle, symbol) != NULL);
            dlclose(handle);
        }
    }

    return is_found;
}

static int uct_efa_quirks_has_mpich(void)
{
    /* This is MPI_DUP_FN in MPICH's binary interface */
    return uct_efa_quirks_mpi_has("MPIR_Dup_fn");
}

static int uct_efa_quirks_has_open_mpi(void)
{
    return uct_efa_quirks_mpi_has("ompi_mpi_comm_world");
}

int uct_efa_quirk_puts_end_in_order(void)
{
    return uct_efa_quirks_has_mpich();
}

int uct_efa_quirk_one_peer_per_poll(void)
{
    return uct_efa_quirks_has_mpich();
}

int uct_efa_quirk_keys_reach_neighbours(void)
{
    return uct_efa_quirks_has_open_mpi();
}

int uct_efa_quirk_unpacks_stray_bytes(void)
{
    return uct_efa_quirks_has_open_mpi();
}
