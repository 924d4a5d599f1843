/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Operations between two interfaces of one transport, for callgrind to count on
 * an emulated device.
 *
 *   srd_count TRANSPORT DEVICE ROUNDS WORK[,WORK...] COMMAND...
 *
 * For each work it makes a callgrind dump of the sender's calls and one of the
 * receiver's, and prints a line. COMMAND runs before and after the sender's, to
 * print the device's counters.
 *
 * One thread drives both ends in a fixed order, on the clock of held_clock.h. */

#include "callgrind_requests.h"
#include "held_clock.h"
#include "uct_node.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_AM_ID     1
#define COUNT_BURST     64
#define COUNT_LARGE     65536
#define COUNT_RMA       (1 << 20)
#define COUNT_CALL_NSEC 200    /* The time that a call into UCT takes */
#define COUNT_GAP_NSEC  20000  /* Between rounds: about a round trip of SRD */
#define COUNT_MAX_CALLS 100000 /* In one wait, before it counts as a hang */


typedef struct {
    const char *name;
    void (*post)(void);
    unsigned divisor; /* Of the number of rounds */
} count_work_t;


/* Memory for puts and gets */
typedef struct {
    uct_iov_t local;
    void *remote;
    uct_mem_h remote_memh;
    uct_rkey_bundle_t rkey;
    uct_completion_t comp;
} count_rma_t;


extern size_t copied_bytes __attribute__((weak)); /* See copied_bytes.c */

static node_t sender, receiver;
static uct_ep_h ep, second_ep;
static count_rma_t rma;
static size_t bytes_sent, bytes_received;

static const node_t *counted;     /* Whose calls callgrind collects */
static unsigned long empty_calls; /* Its progress calls that found nothing */


static void count_toggle(const node_t *node)
{
    if (node == counted) {
        CALLGRIND_TOGGLE_COLLECT;
    }
}

static unsigned count_progress(const node_t *node)
{
    unsigned events;

    held_clock_advance(COUNT_CALL_NSEC);
    count_toggle(node);
    events = uct_iface_progress(node->iface);
    count_toggle(node);
    empty_calls += (node == counted) && (events == 0);
    return events;
}

/* Until all has arrived, and neither end has anything left to do */
static void count_settle(void)
{
    unsigned calls, events;

    for (calls = 0; calls < COUNT_MAX_CALLS; ++calls) {
        events = count_progress(&sender);
        events += count_progress(&receiver);
        if ((events == 0) && (calls > 0) && (bytes_received == bytes_sent) &&
            (rma.comp.count == 0)) {
            return;
        }
    }

    node_check(UCS_ERR_TIMED_OUT, "a message did not arrive");
}

static size_t count_pack(void *dest, void *arg)
{
    memset(dest, 1, *(size_t *)arg);
    return *(size_t *)arg;
}

static ucs_status_t
count_receive(void *arg, void *data, size_t length, unsigned flags)
{
    bytes_received += length;
    return UCS_OK;
}

static ssize_t count_try_send(size_t length)
{
    ssize_t result;

    held_clock_advance(COUNT_CALL_NSEC);
    count_toggle(&sender);
    if (length == sizeof(uint64_t)) {
        result = uct_ep_am_short(ep, COUNT_AM_ID, bytes_sent, "", 0);
    } else {
        result = uct_ep_am_bcopy(ep, COUNT_AM_ID, count_pack, &length, 0);
    }

    count_toggle(&sender);
    return result;
}

static void count_send(size_t length)
{
    unsigned tries = 0;
    ssize_t result;

    while (((result = count_try_send(length)) == UCS_ERR_NO_RESOURCE) &&
           (++tries < COUNT_MAX_CALLS)) {
        count_settle();
    }

    node_check((result < 0) ? (ucs_status_t)result : UCS_OK, "a send");
    bytes_sent += length;
}

static void count_post_nothing(void)
{
}

static void count_post_lone(void)
{
    count_send(sizeof(uint64_t));
}

static void count_post_shared(void)
{
    if (second_ep == NULL) {
        second_ep = node_connect(&sender, &receiver);
    }

    count_post_lone();
}

static void count_post_burst(void)
{
    unsigned i;

    for (i = 0; i < COUNT_BURST; ++i) {
        count_post_lone();
    }
}

static void count_post_large(void)
{
    size_t most = sender.attr.cap.am.max_bcopy;
    size_t left;

    for (left = COUNT_LARGE; left > most; left -= most) {
        count_send(most);
    }

    count_send(left);
}

static void count_rma_done(uct_completion_t *comp)
{
    node_check(comp->status, "a put or get");
}

static void *count_register(const node_t *node, uct_mem_h *memh_p)
{
    void *buffer = calloc(1, COUNT_RMA);

    node_check(uct_md_mem_reg(node->md, buffer, COUNT_RMA,
                              UCT_MD_MEM_ACCESS_RMA, memh_p),
               "uct_md_mem_reg");
    return buffer;
}

static void count_rma_open(void)
{
    uint64_t packed[32];

    rma.local        = (uct_iov_t){.length = COUNT_RMA, .count = 1};
    rma.local.buffer = count_register(&sender, &rma.local.memh);
    rma.remote       = count_register(&receiver, &rma.remote_memh);
    node_check(uct_md_mkey_pack(receiver.md, rma.remote_memh, packed),
               "uct_md_mkey_pack");
    node_check(uct_rkey_unpack(sender.component, packed, &rma.rkey),
               "uct_rkey_unpack");
}

static void count_rma_close(void)
{
    uct_rkey_release(sender.component, &rma.rkey);
    uct_md_mem_dereg(sender.md, rma.local.memh);
    uct_md_mem_dereg(receiver.md, rma.remote_memh);
    free(rma.local.buffer);
    free(rma.remote);
}

static void count_post_rma(uct_ep_put_zcopy_func_t post)
{
    ucs_status_t status;

    rma.comp = (uct_completion_t){count_rma_done, 1, UCS_OK};
    held_clock_advance(COUNT_CALL_NSEC);
    count_toggle(&sender);
    status = post(ep, &rma.local, 1, (uintptr_t)rma.remote, rma.rkey.rkey,
                  &rma.comp);
    count_toggle(&sender);
    node_check(status, "posting a put or get");
}

static void count_post_put(void)
{
    count_post_rma(sender.iface->ops.ep_put_zcopy);
}

static void count_post_get(void)
{
    count_post_rma(sender.iface->ops.ep_get_zcopy);
}

static size_t count_copied(void)
{
    return (&copied_bytes != NULL) ? copied_bytes : 0;
}

static void count_repeat(const count_work_t *work, unsigned rounds)
{
    while (rounds-- > 0) {
        work->post();
        count_settle();
        if (work->post != count_post_nothing) {
            held_clock_advance(COUNT_GAP_NSEC);
        }
    }
}

static void count_side(const count_work_t *work, unsigned rounds,
                       const node_t *node, const char *side)
{
    size_t copied = count_copied();
    char name[64];

    counted     = node;
    empty_calls = 0;
    count_repeat(work, rounds);
    counted = NULL;

    snprintf(name, sizeof(name), "%s.%s", work->name, side);
    CALLGRIND_DUMP_STATS_AT(name);
    printf("dump %s rounds=%u empty_calls=%lu copied=%zu\n", name, rounds,
           empty_calls, count_copied() - copied);
}

static void count_work(const char *name, unsigned rounds, char **command)
{
    static const count_work_t works[] = {
            {"lone", count_post_lone, 1},     {"idle", count_post_nothing, 1},
            {"burst", count_post_burst, 16},  {"large", count_post_large, 16},
            {"put", count_post_put, 16},      {"get", count_post_get, 16},
            {"shared", count_post_shared, 1}, {NULL}};
    const count_work_t *work = works;

    while ((work->name != NULL) && (strcmp(work->name, name) != 0)) {
        ++work;
    }

    if (work->name == NULL) {
        node_check(UCS_ERR_NO_ELEM, name);
        return;
    }

    rounds /= work->divisor;
    count_repeat(work, rounds); /* Warm up */
    held_clock_run(command);
    count_side(work, rounds, &sender, "sender");
    held_clock_run(command);
    count_side(work, rounds, &receiver, "receiver");
}

int main(int argc, char **argv)
{
    unsigned rounds = (argc > 5) ? strtoul(argv[3], NULL, 10) : 0;
    const char *name;

    if (rounds < 16) {
        fprintf(stderr, "Usage: srd_count TRANSPORT DEVICE ROUNDS "
                        "WORK[,WORK...] COMMAND...\n"
                        "ROUNDS is at least 16\n");
        return 2;
    }

    node_init(&sender, argv[1], argv[2]);
    node_init(&receiver, argv[1], argv[2]);
    node_open(&sender);
    node_open(&receiver);
    node_check(uct_iface_set_am_handler(receiver.iface, COUNT_AM_ID,
                                        count_receive, NULL, 0),
               "uct_iface_set_am_handler");
    ep = node_connect(&sender, &receiver);
    count_rma_open();

    held_clock_hold();
    CALLGRIND_START_INSTRUMENTATION;
    while ((name = strsep(&argv[4], ",")) != NULL) {
        count_work(name, rounds, argv + 5);
    }

    CALLGRIND_STOP_INSTRUMENTATION;
    held_clock_release();
    count_settle(); /* Sets the timers, so that each answers as the other closes */
    if (second_ep != NULL) {
        uct_ep_destroy(second_ep);
    }

    uct_ep_destroy(ep);
    count_rma_close();
    node_close(&sender);
    node_close(&receiver);
    return 0;
}
