/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Prints the type that UCP detects for GPU memory allocated before it started,
 * for some allocated after, and for host memory where that was. */

#include "gpu.h"

#include <ucp/api/ucp.h>

#include <sys/mman.h>

#define SIZE (1 << 20)


static void print_type(ucp_context_h context, void *memory)
{
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .address = memory,
                                   .length  = SIZE};
    ucp_mem_attr_t attr         = {.field_mask = UCP_MEM_ATTR_FIELD_MEM_TYPE};
    ucp_mem_h memh;

    if ((ucp_mem_map(context, &params, &memh) != UCS_OK) ||
        (ucp_mem_query(memh, &attr) != UCS_OK)) {
        exit(EXIT_FAILURE);
    }

    puts(ucs_memory_type_names[attr.mem_type]);
    ucp_mem_unmap(context, memh);
}

int main(void)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_RMA};
    ucp_context_h context;
    void *memory;

    gpu_use(1);
    memory = gpu_alloc(SIZE);
    if (ucp_init(&params, NULL, &context) != UCS_OK) {
        return EXIT_FAILURE;
    }

    print_type(context, memory);
    memory = gpu_alloc(SIZE);
    print_type(context, memory);
    gpu_free(memory);
    print_type(context,
               mmap(memory, SIZE, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    ucp_cleanup(context);
    return EXIT_SUCCESS;
}
