/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* The CPU time to map and unmap a block, once other memory is registered.
 *
 *   scale_unmap REGIONS
 */

#include <ucp/api/ucp.h>

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define UNMAP_BLOCK  (1 << 20)
#define UNMAP_ROUNDS 5000


static void unmap_require(int is_true, const char *what)
{
    if (!is_true) {
        fprintf(stderr, "scale_unmap: %s\n", what);
        exit(1);
    }
}

static char *unmap_allocate(size_t length)
{
    char *block = mmap(NULL, length, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    unmap_require(block != MAP_FAILED, "no memory");
    return block;
}

static long unmap_cpu_nsec(void)
{
    struct timespec now;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (now.tv_sec * 1000000000) + now.tv_nsec;
}

/* Gaps keep a cache from joining the regions. Returns the size of a key. */
static size_t unmap_register(ucp_context_h context, size_t count)
{
    size_t page                 = getpagesize();
    char *arena                 = unmap_allocate(2 * count * page);
    ucp_mem_map_params_t params = {.length = page};
    ucp_mem_h memh              = NULL;
    size_t i, key_size;
    void *key;

    params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                        UCP_MEM_MAP_PARAM_FIELD_LENGTH;
    for (i = 0; i < count; ++i) {
        params.address = arena + (2 * i * page);
        unmap_require(ucp_mem_map(context, &params, &memh) == UCS_OK,
                      "cannot register");
    }

    unmap_require(ucp_rkey_pack(context, memh, &key, &key_size) == UCS_OK,
                  "cannot pack a key");
    ucp_rkey_buffer_release(key);
    return key_size;
}

int main(int argc, char **argv)
{
    ucp_params_t params = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                           .features   = UCP_FEATURE_RMA};
    long count          = (argc == 2) ? strtol(argv[1], NULL, 10) : 0;
    ucp_context_h context;
    size_t key_size;
    long start;
    int i;

    unmap_require(count > 0, "give the number of regions");
    unmap_require(ucp_init(&params, NULL, &context) == UCS_OK, "no context");
    key_size = unmap_register(context, count);

    start = unmap_cpu_nsec();
    for (i = 0; i < UNMAP_ROUNDS; ++i) {
        munmap(unmap_allocate(UNMAP_BLOCK), UNMAP_BLOCK);
    }

    printf("nsec=%ld key_bytes=%zu\n",
           (unmap_cpu_nsec() - start) / UNMAP_ROUNDS, key_size);
    return 0;
}
