/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Usage: soak_junk ADDRESS PORT COUNT SEED
 *
 * Sends COUNT datagrams of junk to the hub of the run in the current directory,
 * every other one with the hub's token. It fails if the hub has no such port. */

#include "board.h"
#include "util.h"

#include <arpa/inet.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TOKEN_SIZE   8
#define MAX_SEGMENTS 64
#define MAX_BURST    32768

/* It waits while the hub's socket holds more, as the kernel would drop junk
 * that the transport is meant to see */
#define MAX_QUEUED  (96 * 1024ul)
#define CHECK_EVERY (32 * 1024ul)


static const card_t *hub;
static uint8_t token[TOKEN_SIZE];


/* In the hub's address, the token is followed by the port and no capabilities */
static void find_token(uint16_t port)
{
    uint16_t mark[2]     = {port, 0};
    const uint8_t *found = memmem(hub->address + TOKEN_SIZE,
                                  sizeof(hub->address) - TOKEN_SIZE, mark,
                                  sizeof(mark));

    CHECK(found != NULL);
    memcpy(token, found - TOKEN_SIZE, TOKEN_SIZE);
}

/* Bytes in the socket with that address, in the hub's network namespace */
static unsigned long queued_bytes(const struct sockaddr_in *addr)
{
    char path[64], local[32], line[256];
    const char *field = NULL;
    FILE *file;

    snprintf(path, sizeof(path), "/proc/%d/net/udp", hub->pid);
    snprintf(local, sizeof(local), ": %08X:%04X ", addr->sin_addr.s_addr,
             ntohs(addr->sin_port));
    file = fopen(path, "r");
    CHECK(file != NULL);
    while ((field == NULL) && (fgets(line, sizeof(line), file) != NULL)) {
        field = strstr(line, local);
    }

    fclose(file);
    CHECK(field != NULL);
    field += strlen(local) + strlen("00000000:0000 07 00000000:");
    return strtoul(field, NULL, 16);
}

static void
write_junk(uint8_t *data, size_t length, int has_token, uint64_t *random)
{
    uint8_t *packet = data + TOKEN_SIZE;

    pattern_fill(data, length, random_next(random));
    if (has_token) {
        memcpy(data, token, TOKEN_SIZE);
    }

    /* So that some hellos get past their version and length */
    if ((length >= (TOKEN_SIZE + 20)) && random_below(random, 2)) {
        memcpy(packet + 16, (uint8_t[]){1, 0, 88, 0}, 4);
    }
}

/* Returns how many it sent, all of one size, as the kernel's segments are */
static unsigned
send_burst(int fd, uint64_t sent, uint64_t *random, size_t *bytes)
{
    int length = TOKEN_SIZE + 1 +
                 random_size(random, random_below(random, 8) ? 8 : 12);
    unsigned count = random_below(random, 2) ? 1 : MAX_SEGMENTS;
    static uint8_t burst[MAX_BURST];
    unsigned i;

    if ((count * length) > MAX_BURST) {
        count = MAX_BURST / length;
    }

    for (i = 0; i < count; ++i) {
        write_junk(burst + (i * length), length, (sent + i) % 2, random);
    }

    /* A lone one without the token may be too short to hold it */
    if ((count == 1) && ((sent % 2) == 0) && random_below(random, 2)) {
        length = 1 + random_below(random, TOKEN_SIZE);
    }

    CHECK(setsockopt(fd, SOL_UDP, UDP_SEGMENT, &length, sizeof(length)) == 0);
    CHECK(send(fd, burst, count * length, 0) == (count * length));
    /* The kernel counts its own overhead too */
    *bytes += (count * length) + 1024;
    return count;
}

int main(int argc, char **argv)
{
    struct sockaddr_in addr = {.sin_family = AF_INET};
    int fd                  = socket(AF_INET, SOCK_DGRAM, 0);
    uint64_t count, random, sent = 0;
    size_t bytes;

    if ((argc != 5) || (inet_pton(AF_INET, argv[1], &addr.sin_addr) != 1)) {
        die("usage: soak_junk ADDRESS PORT COUNT SEED");
    }

    addr.sin_port = htons(parse_number(argv[2]));
    count         = parse_number(argv[3]);
    random        = parse_number(argv[4]);
    board_open();
    hub = &board->seats[0].cards[SIDE_HUB];
    find_token(ntohs(addr.sin_port));
    CHECK(connect(fd, (struct sockaddr *)&addr, sizeof(addr)) == 0);

    while (sent < count) {
        while (queued_bytes(&addr) > MAX_QUEUED) {
            usleep(200);
        }

        for (bytes = 0; (bytes < CHECK_EVERY) && (sent < count);) {
            sent += send_burst(fd, sent, &random, &bytes);
        }
    }

    printf("junk sent=%lu\n", sent);
    return EXIT_SUCCESS;
}
