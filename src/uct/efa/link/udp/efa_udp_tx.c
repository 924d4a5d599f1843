/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_udp.h"

#include <ucs/debug/assert.h>
#include <ucs/debug/log.h>

#include <errno.h>
#include <netinet/udp.h>

/* Sends after which a peer is worth a connected socket */
#define UCT_EFA_UDP_HOT 128

/* An error may be left over from another peer, and then a new try succeeds */
#define UCT_EFA_UDP_TRIES 3


/* Packets laid out as the kernel takes them. A message is a run of packets of
 * one size, of which the last may be shorter. */
typedef struct {
    unsigned count;
    struct mmsghdr msgs[UCT_EFA_LINK_MAX_BATCH];
    uint8_t packets[UCT_EFA_LINK_MAX_BATCH]; /* In each message */
    uct_efa_udp_cmsg_t cmsgs[UCT_EFA_LINK_MAX_BATCH];
    struct iovec iov[2 * UCT_EFA_LINK_MAX_BATCH];
} uct_efa_udp_plan_t;


static unsigned uct_efa_udp_run(const uct_efa_link_pkt_t *pkts, unsigned count)
{
    size_t size = uct_efa_udp_size(pkts);
    unsigned n  = 1;

    count = ucs_min(count, UCT_EFA_UDP_MAX_SEGMENTS);
    while ((n < count) && (uct_efa_udp_size(&pkts[n]) <= size) &&
           (((n * size) + uct_efa_udp_size(&pkts[n])) <=
            UCT_EFA_UDP_MAX_BURST)) {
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
                                    uct_efa_udp_cmsg_t *room, uint16_t size)
{
    struct cmsghdr *cmsg = (struct cmsghdr *)room->data;

    memset(room, 0, sizeof(*room));
    cmsg->cmsg_level = SOL_UDP;
    cmsg->cmsg_type  = UDP_SEGMENT;
    cmsg->cmsg_len   = CMSG_LEN(sizeof(size));
    memcpy(CMSG_DATA(cmsg), &size, sizeof(size));
    msg->msg_control    = room;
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
    unsigned run;

    plan->count = 0;
    do {
        run  = use_gso ? uct_efa_udp_run(pkts, end - pkts) : 1;
        msg  = &plan->msgs[plan->count].msg_hdr;
        *msg = (struct msghdr){.msg_iov = iov};
        if (peer->slot < 0) {
            msg->msg_name    = &peer->addr;
            msg->msg_namelen = uct_efa_sockaddr_size(&peer->addr);
        }

        if (run > 1) {
            uct_efa_udp_set_segment(msg, &plan->cmsgs[plan->count],
                                    uct_efa_udp_size(pkts));
        }

        plan->packets[plan->count] = run;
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
        } while (--run > 0);

        if (is_staged) {
            *iov++ = (struct iovec){staged, cursor - staged};
        }

        msg->msg_iovlen = iov - msg->msg_iov;
        ++plan->count;
    } while (pkts < end);
}

/* One system call. Returns how many packets it sent, and 0 with errno set. */
static UCS_F_ALWAYS_INLINE unsigned
uct_efa_udp_try(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                const uct_efa_link_pkt_t *pkts, unsigned count, int use_gso)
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

/* Whether the packets are too large for what the kernel knows of the path */
static int uct_efa_udp_is_narrow(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                                 const uct_efa_link_pkt_t *pkt)
{
    unsigned ip_mtu = uct_efa_netdev_path_mtu(&udp->dev, &peer->addr);
    unsigned mtu    = uct_efa_udp_packet_mtu(udp, ip_mtu);

    if ((ip_mtu == 0) || ((pkt->header_length + pkt->data_length) <= mtu)) {
        return 0;
    }

    peer->super.mtu  = ucs_max(mtu, UCT_EFA_LINK_MIN_MTU);
    udp->narrow_peer = peer;
    return 1;
}

/* After a failed send. Returns how many packets were sent or given up for lost,
 * and 0 if the link is full. */
static UCS_F_NOINLINE unsigned
uct_efa_udp_recover(uct_efa_udp_t *udp, uct_efa_udp_peer_t *peer,
                    const uct_efa_link_pkt_t *pkts, unsigned count)
{
    unsigned run = udp->has_gso ? uct_efa_udp_run(pkts, count) : 1;
    int error    = errno;
    unsigned sent, tries;

    /* Only the main socket's errors are read, and say whom they concern */
    for (tries = 0; (tries < UCT_EFA_UDP_TRIES) && !uct_efa_udp_is_full(error);
         ++tries) {
        uct_efa_udp_disconnect(udp, peer);
        sent = uct_efa_udp_try(udp, peer, pkts, run, udp->has_gso);
        if (sent > 0) {
            return sent;
        }

        /* A firewall's refusal is this packet's own, and is a loss as any */
        error = errno;
        if (error == EPERM) {
            break;
        }
    }

    if (uct_efa_udp_is_full(error)) {
        return 0;
    }

    if (((error == EMSGSIZE) || (error == EINVAL) || (error == EIO)) &&
        !uct_efa_udp_is_narrow(udp, peer, pkts) && (run > 1) &&
        ((sent = uct_efa_udp_try(udp, peer, pkts, run, 0)) > 0)) {
        ucs_diag("efa %s: sending without UDP_SEGMENT, which fails: %s",
                 udp->dev.name, strerror(error));
        udp->has_gso = 0;
        return sent;
    }

    ucs_debug("efa %s: %u packets lost in sending: %s", udp->dev.name, run,
              strerror(error));
    udp->super.stats.tx_errors += run;
    return run;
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
    } else if (udp->may_connect && (++peer->heat == UCT_EFA_UDP_HOT)) {
        peer->heat = 0;
        uct_efa_udp_connect(udp, peer);
    }

    do {
        sent = uct_efa_udp_try(udp, peer, pkts + done, count - done,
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
