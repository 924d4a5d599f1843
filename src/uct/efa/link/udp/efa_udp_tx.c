/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_udp_def.h"

#include <ucs/debug/assert.h>
#include <ucs/debug/log.h>

#include <errno.h>
#include <netinet/udp.h>

/* The number of sends after which a peer asks for a connected socket */
#define UCT_EFA_UDP_CONNECT_AFTER 128

/* A send may fail with an error that an earlier send to another peer has left
 * on the socket, so the link tries this many times. */
#define UCT_EFA_UDP_TRIES 3


/* Packets laid out as the kernel takes them. Each message is one GSO send:
 * packets of one size, of which the last may be shorter. */
typedef struct {
    unsigned count;
    struct mmsghdr msgs[UCT_EFA_LINK_MAX_BATCH];
    uint8_t packets[UCT_EFA_LINK_MAX_BATCH]; /* In each message */
    uct_efa_udp_cmsg_t cmsgs[UCT_EFA_LINK_MAX_BATCH];
    struct iovec iov[2 * UCT_EFA_LINK_MAX_BATCH];
} uct_efa_udp_plan_t;


/* How many packets, from the first on, fit one GSO send */
static unsigned
uct_efa_udp_gso_count(const uct_efa_link_pkt_t *pkts, unsigned count)
{
    size_t size = uct_efa_udp_size(pkts);
    unsigned n  = 1;

    count = ucs_min(count, UCT_EFA_UDP_MAX_SEGMENTS);
    while ((n < count) && (uct_efa_udp_size(&pkts[n]) <= size) &&
           (((n * size) + uct_efa_udp_size(&pkts[n])) <=
            UCT_EFA_UDP_MAX_GSO_BYTES)) {
        if (uct_efa_udp_size(&pkts[n++]) < size) {
            break;
        }
    }

    return n;
}

static UCS_F_ALWAYS_INLINE uint8_t *
uct_efa_udp_stage(const uct_efa_udp_peer_t *peer, const uct_efa_link_pkt_t *pkt,
                  uint8_t *dest)
{
    ucs_assert((sizeof(peer->token) + pkt->header_length) <= UCS_KBYTE);

    dest = mempcpy(dest, &peer->token, sizeof(peer->token));
    dest = mempcpy(dest, pkt->header, pkt->header_length);
    if ((pkt->data_length > 0) && (pkt->data_length <= UCT_EFA_UDP_COPY_MAX)) {
        dest = mempcpy(dest, pkt->data, pkt->data_length);
    }

    return dest;
}

static void uct_efa_udp_set_segment(struct msghdr *msg,
                                    uct_efa_udp_cmsg_t *control, uint16_t size)
{
    struct cmsghdr *cmsg = (struct cmsghdr *)control->data;

    memset(control, 0, sizeof(*control));
    cmsg->cmsg_level = SOL_UDP;
    cmsg->cmsg_type  = UDP_SEGMENT;
    cmsg->cmsg_len   = CMSG_LEN(sizeof(size));
    memcpy(CMSG_DATA(cmsg), &size, sizeof(size));
    msg->msg_control    = control;
    msg->msg_controllen = CMSG_SPACE(sizeof(size));
}

static UCS_F_ALWAYS_INLINE void
uct_efa_udp_plan(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                 const uct_efa_link_pkt_t *pkts, unsigned count, int use_gso,
                 uct_efa_udp_plan_t *plan)
{
    const uct_efa_link_pkt_t *end = pkts + count;
    uint8_t *cursor               = udp->tx_buffer;
    struct iovec *iov             = plan->iov;
    struct msghdr *msg;
    uint8_t *staged;
    int is_staged;
    unsigned segments;

    plan->count = 0;
    do {
        segments = use_gso ? uct_efa_udp_gso_count(pkts, end - pkts) : 1;
        msg      = &plan->msgs[plan->count].msg_hdr;
        *msg     = (struct msghdr){.msg_iov = iov};
        if (peer->slot < 0) {
            msg->msg_name    = &peer->addr;
            msg->msg_namelen = uct_efa_sockaddr_size(&peer->addr);
        }

        if (segments > 1) {
            uct_efa_udp_set_segment(msg, &plan->cmsgs[plan->count],
                                    uct_efa_udp_size(pkts));
        }

        plan->packets[plan->count] = segments;
        staged                     = cursor;
        do {
            cursor    = uct_efa_udp_stage(peer, pkts, cursor);
            is_staged = (pkts->data_length <= UCT_EFA_UDP_COPY_MAX);
            if (!is_staged) {
                *iov++ = (struct iovec){staged, cursor - staged};
                *iov++ = (struct iovec){(void *)pkts->data, pkts->data_length};
                staged = cursor;
            }

            ++pkts;
        } while (--segments > 0);

        if (is_staged) {
            *iov++ = (struct iovec){staged, cursor - staged};
        }

        msg->msg_iovlen = iov - msg->msg_iov;
        ++plan->count;
    } while (pkts < end);
}

/* Makes one system call. Returns how many packets it sent, or 0 with errno
 * set. */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_udp_send_once(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                      const uct_efa_link_pkt_t *pkts, unsigned count,
                      int use_gso)
{
    const struct msghdr *msg;
    uct_efa_udp_plan_t plan;
    unsigned sent = 0;
    unsigned i;
    int fd, ret;

    fd = (peer->slot < 0) ? udp->fd : udp->slots[peer->slot].fd;
    uct_efa_udp_plan(udp, peer, pkts, count, use_gso, &plan);
    msg = &plan.msgs[0].msg_hdr;
    if (plan.count > 1) {
        ret = sendmmsg(fd, plan.msgs, plan.count, 0);
    } else if ((count > 1) || (msg->msg_iovlen > 1)) {
        ret = (sendmsg(fd, msg, 0) >= 0);
    } else {
        ret = (sendto(fd, msg->msg_iov->iov_base, msg->msg_iov->iov_len, 0,
                      (struct sockaddr *)msg->msg_name, msg->msg_namelen) >= 0);
    }

    for (i = 0; (i < plan.count) && ((int)i < ret); ++i) {
        sent += plan.packets[i];
    }

    return sent;
}

static int uct_efa_udp_is_full(int error)
{
    return (error == EAGAIN) || (error == ENOBUFS) || (error == ENOMEM);
}

/* If the packet exceeds the path MTU that the kernel knows, reduces the peer's
 * MTU, has the next poll report that, and returns 1. */
static int uct_efa_udp_reduce_pmtu(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                                   const uct_efa_link_pkt_t *pkt)
{
    unsigned ip_mtu = uct_efa_netdev_path_mtu(&udp->dev, &peer->addr);
    unsigned mtu    = uct_efa_udp_packet_mtu(udp, ip_mtu);

    if ((ip_mtu == 0) || ((pkt->header_length + pkt->data_length) <= mtu)) {
        return 0;
    }

    peer->super.mtu = ucs_max(mtu, UCT_EFA_LINK_MIN_MTU);
    udp->pmtu_peer  = peer;
    return 1;
}

/* Handles a failed send. Returns how many packets were sent or counted as lost,
 * or 0 if the link is full. */
static UCS_F_NOINLINE unsigned
uct_efa_udp_recover(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                    const uct_efa_link_pkt_t *pkts, unsigned count)
{
    unsigned segments = udp->has_gso ? uct_efa_udp_gso_count(pkts, count) : 1;
    int error         = errno;
    unsigned sent, tries;

    /* Retries use the main socket, because only its error queue is read, and
     * only that queue tells which peer an error concerns. */
    for (tries = 0; (tries < UCT_EFA_UDP_TRIES) && !uct_efa_udp_is_full(error);
         ++tries) {
        uct_efa_udp_disconnect(udp, peer);
        sent = uct_efa_udp_send_once(udp, peer, pkts, segments, udp->has_gso);
        if (sent > 0) {
            return sent;
        }

        /* EPERM means that a local firewall dropped this very packet, which
         * counts as an ordinary loss. */
        error = errno;
        if (error == EPERM) {
            break;
        }
    }

    if (uct_efa_udp_is_full(error)) {
        return 0;
    }

    if (((error == EMSGSIZE) || (error == EINVAL) || (error == EIO)) &&
        !uct_efa_udp_reduce_pmtu(udp, peer, pkts) && (segments > 1) &&
        ((sent = uct_efa_udp_send_once(udp, peer, pkts, segments, 0)) > 0)) {
        uct_efa_diag(udp->dev.name,
                     "sending without UDP_SEGMENT, which fails: %s", "",
                     strerror(error));
        udp->has_gso = 0;
        return sent;
    }

    ucs_debug("efa %s: %u packets lost in sending: %s", udp->dev.name, segments,
              strerror(error));
    udp->super.stats.tx_errors += segments;
    return segments;
}

unsigned uct_efa_udp_send(uct_efa_link_t *link, uct_efa_link_peer_t *link_peer,
                          const uct_efa_link_pkt_t *pkts, unsigned count)
{
    uct_efa_udp_peer_t *peer = ucs_derived_of(link_peer, uct_efa_udp_peer_t);
    uct_efa_udp_t *udp       = ucs_derived_of(link, uct_efa_udp_t);
    unsigned done            = 0;
    unsigned sent;

    udp->empty_polls = 0;
    if (peer->slot >= 0) {
        udp->slots[peer->slot].is_used = 1;
    } else if (udp->may_connect &&
               (++peer->send_count == UCT_EFA_UDP_CONNECT_AFTER)) {
        peer->send_count = 0;
        uct_efa_udp_connect(udp, peer);
    }

    do {
        sent = uct_efa_udp_send_once(udp, peer, pkts + done, count - done,
                                     udp->has_gso);
        if (ucs_unlikely(sent < (count - done))) {
            uct_efa_udp_note_error(udp);
        }

        if (ucs_unlikely(sent == 0)) {
            sent = uct_efa_udp_recover(udp, peer, pkts + done, count - done);
        }

        done += sent;
    } while ((sent > 0) && (done < count));

    return done;
}
