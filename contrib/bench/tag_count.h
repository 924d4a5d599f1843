/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef BENCH_TAG_COUNT_H_
#define BENCH_TAG_COUNT_H_

/* What tag_count.c needs of a library: tag_ucp.c has it for UCP, and tag_fabric.c
 * for libfabric. An error ends the program. */

#include <stddef.h>

#define TAG_VALUE 7

typedef struct tag_end tag_end_t;


/** Open one end. It sends the first @a size bytes of @a buffers, and receives the
 *  next as many. */
tag_end_t *tag_open(char *buffers, size_t size);


void tag_connect(tag_end_t *end, tag_end_t *peer);


void tag_recv(tag_end_t *end);


void tag_send(tag_end_t *end);


/** Make one progress call. @return The sends and receives that are unfinished. */
unsigned tag_progress(tag_end_t *end);


void tag_close(tag_end_t *end);

#endif
