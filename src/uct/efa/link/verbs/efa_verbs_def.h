/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_VERBS_DEF_H_
#define UCT_EFA_VERBS_DEF_H_

/* The links on verbs, SRD and UD. A link is one QP. Its CQ has room for every
 * request and every receive that the link owns, so it cannot overflow. */

#include "efa_verbs_domain_def.h"

#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

/* Completions read by one poll */
#define UCT_EFA_VERBS_POLL_MAX 64

/* Set in the wr_id of a receive */
#define UCT_EFA_VERBS_WR_RECV UCS_BIT(0)


/* The port address, as it goes on the wire */
typedef struct uct_efa_verbs_port_addr {
    uint32_t qpn;
    uint32_t qkey; /* Random, since QP numbers are reused */
    uint32_t reserved;
} UCS_S_PACKED uct_efa_verbs_port_addr_t;

UCT_EFA_CHECK_SIZE(uct_efa_verbs_port_addr_t, sizeof(uct_efa_link_port_addr_t));


/* A peer that still has requests outlives peer_destroy, and keeps its address
 * handle (AH) until they end. */
typedef struct uct_efa_verbs_peer {
    uct_efa_link_peer_t super;
    struct ibv_ah *handle; /* NULL while the peer holds no AH */
    uct_efa_verbs_ah_t *ah;
    ucs_list_link_t list; /* In the link's 'holders' */
    uint32_t qpn;
    uint32_t qkey;
    unsigned refcount; /* Its requests, and 1 until it is destroyed */
    int is_logged;     /* A request has failed, and the log says why */
} uct_efa_verbs_peer_t;


/* A place in the send queue */
typedef struct uct_efa_verbs_request {
    struct ibv_send_wr wr; /* Links the free ones, and those of a batch */
    struct ibv_sge sge[2];
    uct_efa_verbs_peer_t *peer; /* NULL if free */
    void *context;
    uint8_t *buffer; /* Registered; holds one packet */
    uint8_t is_rdma;
    uint8_t is_unposted; /* Never reached the device; a poll fails it */
} uct_efa_verbs_request_t;


/* A place in the receive queue */
typedef struct uct_efa_verbs_recv {
    struct ibv_recv_wr wr;
    struct ibv_sge sge;
} uct_efa_verbs_recv_t;


/* One registered mapping, which is divided into buffers */
typedef struct uct_efa_verbs_block {
    unsigned requests;
    unsigned recvs;
    unsigned messages; /* Buffers for get_buffer */
    size_t size;
    struct ibv_mr *mr; /* NULL if the block does not exist */
} uct_efa_verbs_block_t;


/* The registered memory of a link, and the descriptors that point into it. A
 * worker opens every device, but may use few. So a link starts with a small
 * block, and gets the rest of its buffers with its first send. */
typedef struct uct_efa_verbs_buffers {
    uct_efa_verbs_request_t *requests;
    uct_efa_verbs_recv_t *recvs;
    unsigned request_depth; /* These two are the lengths of the QP's queues */
    unsigned recv_depth;
    unsigned request_count; /* These two count those that have a buffer */
    unsigned recv_count;
    void *free_messages; /* Each starts with a pointer to the next */
    uct_efa_verbs_block_t first;
    uct_efa_verbs_block_t rest;
} uct_efa_verbs_buffers_t;


typedef struct uct_efa_verbs {
    uct_efa_link_t super;
    /* After a failure the link replaces 'send' and 'poll' here, so that the
     * usual functions need not check for one. */
    uct_efa_link_ops_t ops;
    uct_efa_verbs_domain_t *domain;
    struct ibv_cq *cq;
    struct ibv_cq_ex *cq_ex; /* The same CQ, if the kind polls it this way */
    struct ibv_qp *qp;       /* NULL once the link has failed */

    struct ibv_send_wr *free_requests;
    unsigned free_count;
    unsigned max_inline;

    struct ibv_recv_wr *used_recvs; /* Completed, and not posted again yet */
    uct_efa_verbs_recv_t *kept;     /* Completed too, but not in that list */
    unsigned retained_count;        /* Nor are these */
    unsigned used_count;
    unsigned repost_batch;
    unsigned recv_prefix;

    int is_failure_reported;
    ucs_list_link_t holders; /* Peers that hold an AH */
    int is_secondary;
    uint32_t qkey;
    struct ibv_comp_channel *channel; /* NULL without notifications */
    struct ibv_td *td; /* These two are NULL if the QP has locks */
    struct ibv_pd *parent_pd;
    uct_efa_link_ops_t failed_ops; /* Replace 'ops' when the link fails */
    uct_efa_verbs_buffers_t buffers;
    uct_efa_verbs_port_t port;
    char name[UCT_EFA_DEVICE_NAME_MAX];
    uct_efa_link_event_t events[UCT_EFA_VERBS_POLL_MAX];
    struct ibv_wc wcs[UCT_EFA_VERBS_POLL_MAX];
} uct_efa_verbs_t;


/* What an error completion means */
typedef struct uct_efa_verbs_error {
    uct_efa_link_result_t result;
    int is_local;       /* The error may have broken our QP */
    int is_fatal;       /* The error has broken our QP */
    const char *text;   /* The cause, for the log */
    const char *remedy; /* NULL if there is none */
} uct_efa_verbs_error_t;


/* All that differs between SRD and UD */
struct uct_efa_verbs_kind {
    const uct_efa_driver_t *driver;
    int needs_efa;
    int uses_path_mtu;
    unsigned link_flags;
    unsigned recv_prefix; /* Bytes that the device puts before a packet */
    int has_cq_ex;        /* All its devices have the cheaper way to poll */

    /* Returns an errno */
    int (*query_caps)(struct ibv_context *context,
                      const struct ibv_device_attr *device,
                      uct_efa_verbs_caps_t *caps);

    /* Updates attr->cap. Returns NULL with errno set. */
    struct ibv_qp *(*create_qp)(const uct_efa_verbs_domain_t *domain,
                                struct ibv_qp_init_attr_ex *attr);

    uct_efa_verbs_error_t (*explain)(const struct ibv_wc *wc);
};


/* efa_verbs.c */

ucs_status_t uct_efa_verbs_open(uct_efa_domain_t *domain, const char *dev_name,
                                const uct_efa_link_config_t *config,
                                uct_efa_link_t **link_p);


/* efa_verbs_stop.c */

void uct_efa_verbs_stop_qp(uct_efa_verbs_t *verbs);


/**
 * Stop using the device, and have the next polls report that and end every
 * request. Logs the reason, unless the loss of the device explains it.
 */
void uct_efa_verbs_fail(uct_efa_verbs_t *verbs, const char *format, ...)
        UCS_F_PRINTF(2, 3);


/* efa_verbs_peer.c */

int uct_efa_verbs_is_reachable(uct_efa_link_t *link,
                               const uct_efa_link_dev_addr_t *addr,
                               const char **reason_p);


ucs_status_t
uct_efa_verbs_peer_create(uct_efa_link_t *link, const uct_efa_link_addr_t *addr,
                          void *owner, uct_efa_link_peer_t **peer_p);


/**
 * Get the peer an AH, if need be by taking those of peers that have no
 * endpoint. Logs its error, except for UCS_ERR_NO_RESOURCE, which means that an
 * AH will be free soon.
 */
ucs_status_t
uct_efa_verbs_peer_hold_ah(uct_efa_verbs_t *verbs, uct_efa_verbs_peer_t *peer);


void uct_efa_verbs_peer_destroy(uct_efa_link_t *link,
                                uct_efa_link_peer_t *peer);


void uct_efa_verbs_peer_free(uct_efa_verbs_t *verbs,
                             uct_efa_verbs_peer_t *peer);


void uct_efa_verbs_peer_name(const uct_efa_link_peer_t *peer, char *name,
                             size_t max);


/* efa_verbs_buffers.c */

/** Makes fewer buffers if locked memory is short. Logs its error. */
ucs_status_t uct_efa_verbs_buffers_init(uct_efa_verbs_t *verbs,
                                        const uct_efa_link_config_t *config);


/** Add as many of the remaining buffers as locked memory allows. */
void uct_efa_verbs_buffers_grow(uct_efa_verbs_t *verbs);


void *uct_efa_verbs_get_buffer(uct_efa_link_t *link, uint32_t *lkey_p);


void uct_efa_verbs_put_buffer(uct_efa_link_t *link, void *buffer);


void uct_efa_verbs_buffers_cleanup(uct_efa_verbs_t *verbs);


/* efa_verbs_tx.c */

unsigned uct_efa_verbs_send(uct_efa_link_t *link, uct_efa_link_peer_t *peer,
                            const uct_efa_link_pkt_t *pkts, unsigned count);


int uct_efa_verbs_rdma(uct_efa_link_t *link, uct_efa_link_peer_t *peer,
                       const uct_efa_link_rdma_t *rdma);


/** Takes the packets without posting them, for a later poll to fail. */
unsigned
uct_efa_verbs_send_failing(uct_efa_link_t *link, uct_efa_link_peer_t *peer,
                           const uct_efa_link_pkt_t *pkts, unsigned count);


/* efa_verbs_poll.c */

/** Post every receive that is not posted. Returns an errno. */
int uct_efa_verbs_repost(uct_efa_verbs_t *verbs);


unsigned
uct_efa_verbs_poll(uct_efa_link_t *link, const uct_efa_link_event_t **events_p);


/** The same, for a link that has 'cq_ex'. */
unsigned uct_efa_verbs_poll_ex(uct_efa_link_t *link,
                               const uct_efa_link_event_t **events_p);


/** Replaces the usual poll while there are requests to fail. */
unsigned uct_efa_verbs_poll_failing(uct_efa_link_t *link,
                                    const uct_efa_link_event_t **events_p);


void uct_efa_verbs_keep(uct_efa_link_t *link, const void *data);


void *uct_efa_verbs_retain(uct_efa_link_t *link, const void *data);


void uct_efa_verbs_release(uct_efa_link_t *link, void *handle);


void uct_efa_verbs_arm(uct_efa_link_t *link);


static UCS_F_ALWAYS_INLINE void
uct_efa_verbs_peer_put(uct_efa_verbs_t *verbs, uct_efa_verbs_peer_t *peer)
{
    if (ucs_unlikely(--peer->refcount == 0)) {
        uct_efa_verbs_peer_free(verbs, peer);
    }
}

END_C_DECLS

#endif
