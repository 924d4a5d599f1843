/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "board.h"
#include "util.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>


board_t *board;


void board_open(void)
{
    int fd = open("board", O_RDWR | O_CREAT, 0600);

    CHECK((fd >= 0) && (ftruncate(fd, sizeof(*board)) == 0));
    board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                 0);
    CHECK(board != MAP_FAILED);
    close(fd);
}
