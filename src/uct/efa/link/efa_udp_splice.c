/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Sending a burst by lending pages to the kernel. For an ordinary send the kernel
 * allocates pages, often clears them, and copies. Here the link copies
 * into a ring of its own, and the kernel only refers to that. The user's memory is
 * never lent, as it must not be read once its operation has ended.
 *
 * Nothing tells when the kernel has let go. The ring is longer than what is in
 * flight, but a datagram can outstay that, as a duplicate in a queue on this host
 * does, and would then change. So each is sealed, and the receiver drops it; or it
 * has become a later datagram to the same peer whole, which is one more duplicate. */

#include "efa_udp.h"
#include "efa_udp_seal.h"

#include <ucm/api/ucm.h>
#include <ucs/arch/cpu.h>
#include <ucs/debug/log.h>
#include <ucs/sys/sock.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/utsname.h>
#include <unistd.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

/* A burst that starts at such a boundary fits the 16 pages of a pipe */
#define UCT_EFA_UDP_SPLICE_ALIGN 4096


/* Before Linux 6.5, pages take another path through UDP, which is untested */
static int uct_efa_udp_splice_is_supported(void)
{
    struct utsname name;

    return (uname(&name) == 0) && (strverscmp(name.release, "6.5") >= 0);
}

void uct_efa_udp_splice_init(uct_efa_udp_t *udp, ucs_ternary_auto_value_t mode)
{
    udp->pipe[0]     = -1;
    udp->pipe[1]     = -1;
    udp->splice_mode = uct_efa_udp_splice_is_supported() ? mode : UCS_NO;
}

void uct_efa_udp_splice_cleanup(uct_efa_udp_t *udp)
{
    ucs_close_fd(&udp->pipe[0]);
    ucs_close_fd(&udp->pipe[1]);
}

void uct_efa_udp_splice_give_up(uct_efa_udp_t *udp, int error)
{
    ucs_diag("efa %s: sending without splice(), which fails: %s", udp->dev.name,
             strerror(error));
    uct_efa_udp_splice_cleanup(udp);
    udp->splice_mode = UCS_NO;
}

/* The kernel keeps the pages that it still refers to. UCM is not told: its handler
 * waits for the lock of the regions, which a send may hold. */
void uct_efa_udp_splice_release(uct_efa_udp_slot_t *slot)
{
    if (slot->ring != NULL) {
        ucm_orig_munmap(slot->ring, UCT_EFA_UDP_RING_SIZE);
        slot->ring = NULL;
    }
}

int uct_efa_udp_splice_prepare(uct_efa_udp_t *udp, uct_efa_udp_slot_t *slot)
{
    void *ring;

    if ((udp->pipe[0] < 0) && (pipe2(udp->pipe, O_NONBLOCK | O_CLOEXEC) != 0)) {
        goto err;
    }

    if (slot->ring != NULL) {
        return 1;
    }

    ring = mmap(NULL, UCT_EFA_UDP_RING_SIZE, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (ring == MAP_FAILED) {
        goto err;
    }

    /* Touched now, so that the faults do not count against splicing */
    madvise(ring, UCT_EFA_UDP_RING_SIZE, MADV_HUGEPAGE);
    slot->ring        = memset(ring, 0, UCT_EFA_UDP_RING_SIZE);
    slot->ring_offset = 0;
    return 1;

err:
    uct_efa_udp_splice_give_up(udp, errno);
    return 0;
}

/* Past the caches where that is possible. The last reader of these lines was
 * another core or a device, and taking them back from it is what costs most. */
static void uct_efa_udp_splice_store(void *dest, const void *src, size_t length)
{
#ifdef __SSE2__
    size_t i;

    length = ucs_align_up_pow2(length, UCS_SYS_CACHE_LINE_SIZE);
    for (i = 0; i < (length / sizeof(__m128i)); i += 2) {
        _mm_stream_si128((__m128i *)dest + i, ((const __m128i *)src)[i]);
        _mm_stream_si128((__m128i *)dest + i + 1,
                         ((const __m128i *)src)[i + 1]);
    }

    _mm_sfence();
#else
    memcpy(dest, src, length);
#endif
}

/* Returns where in the ring the burst is */
static struct iovec
uct_efa_udp_splice_stage(uct_efa_udp_t *udp, uct_efa_udp_slot_t *slot,
                         const uct_efa_link_pkt_t *pkts, unsigned count)
{
    uint8_t *dest = udp->tx_buffer;
    uct_efa_udp_token_t seal;
    struct iovec burst;
    size_t length;
    unsigned i;

    for (i = 0; i < count; ++i) {
        dest = mempcpy(dest + sizeof(seal), pkts[i].header,
                       pkts[i].header_length);
        if (pkts[i].data_length > 0) {
            dest = mempcpy(dest, pkts[i].data, pkts[i].data_length);
        }
    }

    /* From the copy, as the region behind a get may be changing */
    for (i = 0, dest = udp->tx_buffer; i < count; ++i) {
        length = pkts[i].header_length + pkts[i].data_length;
        seal = uct_efa_udp_seal(slot->peer->token, dest + sizeof(seal), length);
        memcpy(dest, &seal, sizeof(seal));
        dest += sizeof(seal) + length;
    }

    length = dest - udp->tx_buffer;
    if ((slot->ring_offset + length) > UCT_EFA_UDP_RING_SIZE) {
        slot->ring_offset = 0;
    }

    burst = (struct iovec){slot->ring + slot->ring_offset, length};
    uct_efa_udp_splice_store(burst.iov_base, udp->tx_buffer, length);
    return burst;
}

static int
uct_efa_udp_splice_fill_pipe(uct_efa_udp_t *udp, const struct iovec *burst)
{
    ssize_t ret = vmsplice(udp->pipe[1], burst, 1, SPLICE_F_NONBLOCK);

    if (ucs_likely(ret == (ssize_t)burst->iov_len)) {
        return 1;
    }

    /* A user with very many pipes gets small ones */
    uct_efa_udp_splice_give_up(udp, (ret < 0) ? errno : EFBIG);
    return 0;
}

/* After splice() has failed with @a error, and left the burst in the pipe */
static int uct_efa_udp_splice_failed(uct_efa_udp_t *udp,
                                     uct_efa_udp_slot_t *slot, int error)
{
    /* A firewall refuses as a sandbox does, but not a call with nothing to move */
    if ((error == ENOSYS) || (error == EOPNOTSUPP) ||
        (((error == EPERM) || (error == EACCES)) &&
         (splice(udp->pipe[0], NULL, slot->fd, NULL, 0, 0) < 0))) {
        uct_efa_udp_splice_give_up(udp, error);
        return EOPNOTSUPP;
    }

    uct_efa_udp_splice_cleanup(udp);
    return error;
}

int uct_efa_udp_splice(uct_efa_udp_t *udp, uct_efa_udp_slot_t *slot,
                       const uct_efa_link_pkt_t *pkts, unsigned count)
{
    struct iovec burst = uct_efa_udp_splice_stage(udp, slot, pkts, count);
    ssize_t ret;

    if (!uct_efa_udp_slot_set_segment(slot, uct_efa_udp_size(pkts)) ||
        !uct_efa_udp_splice_fill_pipe(udp, &burst)) {
        return EOPNOTSUPP;
    }

    ret = splice(udp->pipe[0], NULL, slot->fd, NULL, burst.iov_len,
                 SPLICE_F_NONBLOCK);
    if (ucs_likely(ret == (ssize_t)burst.iov_len)) {
        slot->ring_offset += ucs_align_up_pow2(ret, UCT_EFA_UDP_SPLICE_ALIGN);
        udp->super.stats.tx_spliced += count;
        return 0;
    }

    if (ret < 0) {
        return uct_efa_udp_splice_failed(udp, slot, errno);
    }

    /* The socket would put the next datagram behind what it has kept */
    uct_efa_udp_disconnect(udp, slot->peer);
    uct_efa_udp_splice_give_up(udp, EFBIG);
    return EOPNOTSUPP;
}
