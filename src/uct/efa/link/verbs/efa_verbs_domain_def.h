/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_VERBS_DOMAIN_DEF_H_
#define UCT_EFA_VERBS_DOMAIN_DEF_H_

/* One RDMA device, as the SRD and UD links share it: discovery, ports, address
 * handles and registered memory. */

#include <uct/efa/compat/efa_rcache.h>
#include <uct/efa/link/efa_driver.h>
#include <uct/efa/link/efa_pci.h>

#include <ucs/datastruct/khash.h>
#include <ucs/datastruct/list.h>

#include <errno.h>
#include <infiniband/verbs.h>
#include <pthread.h>

BEGIN_C_DECLS

#define UCT_EFA_VERBS_TEXT_MAX 320


/* Kinds of network. Two ports reach each other only if they are on the same
 * kind. The values go on the wire. */
typedef enum {
    UCT_EFA_VERBS_NET_EFA = 1,
    UCT_EFA_VERBS_NET_INFINIBAND,
    UCT_EFA_VERBS_NET_ROCE_V1,
    UCT_EFA_VERBS_NET_ROCE_IPV4,
    UCT_EFA_VERBS_NET_ROCE_IPV6
} uct_efa_verbs_net_t;


/* The device address, as it goes on the wire */
typedef struct uct_efa_verbs_dev_addr {
    uint8_t gid[16];
    uint32_t part_id;
    uint16_t mtu;
    uint16_t lid;  /* InfiniBand only */
    uint16_t pkey; /* InfiniBand only; lacks the membership bit */
    uint8_t net;   /* uct_efa_verbs_net_t */
    uint8_t rdma;  /* The UCT_EFA_LINK_FLAG_RDMA_* that the device serves */
} UCS_S_PACKED uct_efa_verbs_dev_addr_t;

UCT_EFA_CHECK_SIZE(uct_efa_verbs_dev_addr_t, sizeof(uct_efa_link_dev_addr_t));


typedef struct uct_efa_verbs_port {
    uct_efa_verbs_dev_addr_t addr;
    uint8_t number;
    uint8_t gid_index;
    double bandwidth; /* Bytes per second */
} uct_efa_verbs_port_t;


/* Why a device or a port is unusable */
typedef struct uct_efa_verbs_problem {
    char what[UCT_EFA_VERBS_TEXT_MAX / 2];
    char remedy[UCT_EFA_VERBS_TEXT_MAX / 2];
} uct_efa_verbs_problem_t;


/* What a device offers to one kind of link */
typedef struct uct_efa_verbs_caps {
    unsigned rdma; /* UCT_EFA_LINK_FLAG_RDMA_* */
    unsigned max_send_wr;
    unsigned max_recv_wr;
    unsigned max_inline;
    size_t max_rdma;
    int has_rnr_retry;
} uct_efa_verbs_caps_t;


typedef struct uct_efa_verbs_ah_key {
    uint8_t gid[16];
    uint16_t lid;
    uint8_t port; /* The number of the local port */
    uint8_t gid_index;
    uint8_t is_global;
    uint8_t reserved;
} uct_efa_verbs_ah_key_t;


/* A remote device, shared by all the domain's peers on it */
typedef struct uct_efa_verbs_ah {
    uct_efa_verbs_ah_key_t key;
    unsigned refcount;
    unsigned holders;
    struct ibv_ah *handle; /* Exists while it has holders */
} uct_efa_verbs_ah_t;


KHASH_TYPE(uct_efa_verbs_ah, uct_efa_verbs_ah_t *, char)


typedef struct uct_efa_verbs_kind uct_efa_verbs_kind_t;


typedef struct uct_efa_verbs_domain {
    uct_efa_domain_t super;
    const uct_efa_verbs_kind_t *kind;
    ucs_list_link_t list; /* These four are for sharing it within a process */
    char given_name[UCT_EFA_DOMAIN_NAME_MAX];
    pid_t owner;
    unsigned refcount;
    uct_efa_pci_position_t pci;
    struct ibv_context *context;
    struct ibv_pd *pd;
    struct ibv_device_attr attr;
    uct_efa_verbs_caps_t caps;
    uct_efa_ip_version_t ip_version;
    int is_cached_above;
    int is_lost;              /* Set by the async thread, which has logged it */
    int lost_fd;              /* Readable once 'is_lost' is set */
    uct_efa_rcache_t *rcache; /* NULL if registrations are not cached */
    size_t lock_limit;        /* Bytes that the process may lock */
    pthread_mutex_t ah_lock;
    khash_t(uct_efa_verbs_ah) ahs;
    int ah_errno; /* The last one logged; 0 after a success */
} uct_efa_verbs_domain_t;


/* efa_verbs_discover.c */

ucs_status_t uct_efa_verbs_query_domains(const uct_efa_verbs_kind_t *kind,
                                         uct_efa_domain_desc_t **domains_p,
                                         unsigned *count_p);


/** Open the device of the domain @a name. Logs its error. */
ucs_status_t
uct_efa_verbs_open_device(const char *name, struct ibv_context **context_p);


/** Fill @a name, of UCT_EFA_DEVICE_NAME_MAX bytes, as in "rdmap0s6:1". */
void uct_efa_verbs_port_name(const uct_efa_verbs_domain_t *domain,
                             unsigned number, char *name);


ucs_status_t uct_efa_verbs_query_devices(uct_efa_domain_t *super,
                                         uct_efa_device_desc_t **devices_p,
                                         unsigned *count_p);


/** Log that the device could not create one of @a objects, such as "QPs". */
ucs_status_t
uct_efa_verbs_log_create_error(const uct_efa_verbs_domain_t *domain,
                               const char *objects, int limit, int error,
                               const char *remedy);


/* efa_verbs_port.c */

/**
 * Describe a port as it is now. The address gets the path's MTU if @a uses_mtu,
 * and else the largest message.
 *
 * @return NULL, or why the port is unusable.
 */
const uct_efa_verbs_problem_t *
uct_efa_verbs_port_query(struct ibv_context *context,
                         const struct ibv_device_attr *device, unsigned number,
                         uct_efa_ip_version_t ip_version, int uses_mtu,
                         uct_efa_verbs_port_t *port);


/** @return NULL, or why @a port cannot reach that address. */
const char *
uct_efa_verbs_port_check_reach(const uct_efa_verbs_port_t *port,
                               const uct_efa_verbs_dev_addr_t *addr);


/* efa_verbs_domain.c */

/** A device has few PDs, so all callers in a process get the same domain. */
ucs_status_t uct_efa_verbs_domain_open(const uct_efa_verbs_kind_t *kind,
                                       const char *name,
                                       const uct_efa_domain_config_t *config,
                                       uct_efa_domain_t **domain_p);


void uct_efa_verbs_domain_close(uct_efa_domain_t *super);


/** Whether an errno says that the device has no more of something. */
static inline int uct_efa_verbs_is_limit(int error)
{
    return (error == ENOMEM) || (error == ENOSPC);
}


static UCS_F_ALWAYS_INLINE int
uct_efa_verbs_is_lost(const uct_efa_verbs_domain_t *domain)
{
    return __atomic_load_n(&domain->is_lost, __ATOMIC_RELAXED);
}


/* efa_verbs_ah.c */

void uct_efa_verbs_ahs_init(uct_efa_verbs_domain_t *domain);


void uct_efa_verbs_ahs_cleanup(uct_efa_verbs_domain_t *domain);


/** @return NULL if memory is short. */
uct_efa_verbs_ah_t *uct_efa_verbs_ah_get(uct_efa_verbs_domain_t *domain,
                                         const uct_efa_verbs_port_t *port,
                                         const uct_efa_verbs_dev_addr_t *addr);


void uct_efa_verbs_ah_put(uct_efa_verbs_domain_t *domain,
                          uct_efa_verbs_ah_t *ah);


/**
 * Create the device's handle if this is its first holder. The handle lasts
 * until the last holder releases it. Returns an errno.
 */
int uct_efa_verbs_ah_hold(uct_efa_verbs_domain_t *domain,
                          uct_efa_verbs_ah_t *ah, struct ibv_ah **handle_p);


void uct_efa_verbs_ah_release(uct_efa_verbs_domain_t *domain,
                              uct_efa_verbs_ah_t *ah);


/**
 * Log why an AH could not be created, unless the last attempt failed in the
 * same way.
 */
ucs_status_t uct_efa_verbs_ah_log_error(uct_efa_verbs_domain_t *domain,
                                        const uct_efa_verbs_ah_t *ah,
                                        int error);


/* efa_verbs_mem.c */

void uct_efa_verbs_mem_init(uct_efa_verbs_domain_t *domain);


void uct_efa_verbs_mem_cleanup(uct_efa_verbs_domain_t *domain);


/**
 * ibv_reg_mr(). If memory is short, it drops idle cached registrations and
 * tries again.
 */
struct ibv_mr *uct_efa_verbs_mem_pin(uct_efa_verbs_domain_t *domain,
                                     void *address, size_t length,
                                     unsigned access);


/** Log why @a length bytes of @a what could not be registered. */
ucs_status_t uct_efa_verbs_mem_log_error(const uct_efa_verbs_domain_t *domain,
                                         ucs_log_level_t level,
                                         const char *what, size_t length,
                                         int error);


ucs_status_t uct_efa_verbs_mem_reg(uct_efa_domain_t *super,
                                   const uct_efa_mem_t *mem, uct_efa_mr_t *mr);


void uct_efa_verbs_mem_dereg(uct_efa_domain_t *super, const uct_efa_mr_t *mr,
                             void (*revoked)(void *arg), void *arg);

END_C_DECLS

#endif
