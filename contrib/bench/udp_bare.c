/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* What the kernel's UDP can do with no protocol on top: the benchmark's
 * yardstick. Both ends poll, as UCX does. Nothing is ever resent, so it suits
 * only a link without loss.
 *
 *   udp_bare pingpong|stream server|client LOCAL_IP PEER_IP SIZE COUNT MTU
 *
 * The client prints microseconds per message; for pingpong, half a round trip.
 */

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/udp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define BARE_PORT       13338
#define BARE_HEADERS    28 /* IPv4 and UDP */
#define BARE_MAX_BATCH  65507
#define BARE_MAX_SEGS   64
#define BARE_SOCKET_BUF (4 << 20)
#define BARE_SILENCE    5.0 /* Seconds without a packet before giving up */


typedef struct {
    int fd;
    struct sockaddr_in peer;
    size_t size;    /* Of one message */
    size_t count;   /* Of timed messages */
    size_t segment; /* Payload of one packet */
    size_t batch;   /* Payload of one system call */
    size_t window;  /* Bytes in flight that the receiver's socket can hold */
    char *buffer;   /* A message and a batch more */
} bare_t;


static void __attribute__((noreturn)) bare_die(const char *what)
{
    fprintf(stderr, "udp_bare: %s: %s\n", what, strerror(errno));
    exit(1);
}

static double bare_now(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + (now.tv_nsec * 1e-9);
}

static void bare_send(const bare_t *bare, const void *data, size_t length)
{
    if (sendto(bare->fd, data, length, 0, (const struct sockaddr *)&bare->peer,
               sizeof(bare->peer)) < 0) {
        bare_die("sendto");
    }
}

static size_t bare_receive(const bare_t *bare, void *data, size_t length)
{
    double deadline = 0;
    unsigned polls;
    ssize_t result;

    for (polls = 1; (result = recv(bare->fd, data, length, MSG_DONTWAIT)) < 0;
         ++polls) {
        if (errno != EAGAIN) {
            bare_die("recv");
        } else if ((polls % 4096) != 0) {
            continue;
        } else if (deadline == 0) {
            deadline = bare_now() + BARE_SILENCE;
        } else if (bare_now() > deadline) {
            errno = ETIMEDOUT;
            bare_die("a packet was lost");
        }
    }

    return result;
}

static void bare_ping(const bare_t *bare, size_t count)
{
    while (count-- > 0) {
        bare_send(bare, bare->buffer, bare->size);
        bare_receive(bare, bare->buffer, bare->size);
    }
}

static void bare_pong(const bare_t *bare, size_t count)
{
    while (count-- > 0) {
        bare_receive(bare, bare->buffer, bare->size);
        bare_send(bare, bare->buffer, bare->size);
    }
}

/* The receiver reports its total now and then, so that the sender never
 * overruns its socket and only delivered bytes are timed. */
static void bare_source(const bare_t *bare, size_t count)
{
    uint64_t total = (uint64_t)count * bare->size;
    uint64_t sent  = 0;
    uint64_t acked = 0;
    size_t offset, length;

    while (acked < total) {
        offset = sent % bare->size;
        length = bare->size - offset;
        if (length > bare->batch) {
            length = bare->batch;
        }

        if ((sent < total) && ((sent - acked) < bare->window)) {
            bare_send(bare, bare->buffer + offset, length);
            sent += length;
        } else {
            bare_receive(bare, &acked, sizeof(acked));
        }
    }
}

static void bare_sink(const bare_t *bare, size_t count)
{
    uint64_t total    = (uint64_t)count * bare->size;
    uint64_t received = 0;
    uint64_t acked    = 0;

    while (received < total) {
        received += bare_receive(bare, bare->buffer + (received % bare->size),
                                 BARE_MAX_BATCH);
        if ((received == total) || ((received - acked) >= (bare->window / 4))) {
            acked = received;
            bare_send(bare, &acked, sizeof(acked));
        }
    }
}

static void bare_set_option(const bare_t *bare, int level, int name, int value)
{
    if (setsockopt(bare->fd, level, name, &value, sizeof(value)) != 0) {
        bare_die("setsockopt");
    }
}

static void bare_enable_stream(bare_t *bare)
{
    size_t segments  = BARE_MAX_BATCH / bare->segment;
    socklen_t length = sizeof(int);
    int granted;

    bare_set_option(bare, SOL_UDP, UDP_SEGMENT, bare->segment);
    bare_set_option(bare, SOL_UDP, UDP_GRO, 1);
    bare_set_option(bare, SOL_SOCKET, SO_SNDBUF, BARE_SOCKET_BUF);
    bare_set_option(bare, SOL_SOCKET, SO_RCVBUF, BARE_SOCKET_BUF);
    if (getsockopt(bare->fd, SOL_SOCKET, SO_RCVBUF, &granted, &length) != 0) {
        bare_die("getsockopt");
    }

    /* The kernel charges a packet for more than its payload */
    bare->window = granted / 4;
    bare->batch  = bare->segment *
                  ((segments < BARE_MAX_SEGS) ? segments : BARE_MAX_SEGS);
}

static struct sockaddr_in bare_address(const char *text)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port   = htons(BARE_PORT)};

    if (inet_pton(AF_INET, text, &address.sin_addr) != 1) {
        errno = EINVAL;
        bare_die(text);
    }

    return address;
}

static size_t bare_number(const char *text, size_t min, size_t max)
{
    char *end;
    size_t value = strtoul(text, &end, 10);

    if ((*end != '\0') || (value < min) || (value > max)) {
        errno = ERANGE;
        bare_die(text);
    }

    return value;
}

static void bare_open(bare_t *bare, int stream, char **args)
{
    struct sockaddr_in local = bare_address(args[0]);

    bare->peer    = bare_address(args[1]);
    bare->segment = bare_number(args[4], 68, 65535) - BARE_HEADERS;
    bare->size    = bare_number(args[2], 1, stream ? INT32_MAX : bare->segment);
    bare->count   = bare_number(args[3], 1, INT32_MAX);
    bare->buffer  = malloc(bare->size + BARE_MAX_BATCH);
    if (bare->buffer == NULL) {
        bare_die("malloc");
    }

    /* Untouched pages would all be the one zero page, and stay in cache */
    memset(bare->buffer, 1, bare->size);

    bare->fd = socket(AF_INET, SOCK_DGRAM, 0);
    if ((bare->fd < 0) ||
        (bind(bare->fd, (struct sockaddr *)&local, sizeof(local)) != 0)) {
        bare_die("cannot open a socket");
    }

    if (stream) {
        bare_enable_stream(bare);
    }
}

int main(int argc, char **argv)
{
    void (*run)(const bare_t *, size_t);
    int stream, client;
    double start;
    bare_t bare;

    if (argc != 8) {
        fprintf(stderr,
                "Usage: udp_bare pingpong|stream server|client LOCAL_IP "
                "PEER_IP SIZE COUNT MTU\n");
        return 2;
    }

    stream = strcmp(argv[1], "stream") == 0;
    client = strcmp(argv[2], "client") == 0;
    bare_open(&bare, stream, argv + 3);
    if (client) {
        run = stream ? bare_source : bare_ping;
    } else {
        run = stream ? bare_sink : bare_pong;
    }

    run(&bare, (bare.count / 10) + 1); /* Warm up */
    start = bare_now();
    run(&bare, bare.count);
    if (client) {
        printf("%.4f\n",
               (bare_now() - start) * 1e6 / bare.count / (stream ? 1 : 2));
    }

    close(bare.fd);
    free(bare.buffer);
    return 0;
}
