/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_DRIVER_H_
#define UCT_EFA_DRIVER_H_

/* Finding and opening links. A driver is one kind of link. It has domains, each
 * a set of devices that share registered memory. A domain may be used from
 * several threads at once. */

#include "efa_link.h"
#include "efa_pci.h"

#include <ucs/config/parser.h>

BEGIN_C_DECLS

/* The longest name of a domain that fits UCX's limit. A driver abbreviates
 * longer ones. */
#define UCT_EFA_DOMAIN_NAME_MAX 12
#define UCT_EFA_DEVICE_NAME_MAX 32


/* A driver's id is part of every device address, so the values are fixed */
typedef enum {
    UCT_EFA_DRIVER_SRD,
    UCT_EFA_DRIVER_UD,
    UCT_EFA_DRIVER_UDP,
    UCT_EFA_DRIVER_LAST
} uct_efa_driver_id_t;


/** As in UCX_EFA_LINKS. */
static inline const char *uct_efa_link_name(uct_efa_driver_id_t id)
{
    static const char *const names[UCT_EFA_DRIVER_LAST] = {"srd", "ud", "udp"};

    return names[id];
}


typedef enum {
    UCT_EFA_IP_AUTO,
    UCT_EFA_IP_V4,
    UCT_EFA_IP_V6,
    UCT_EFA_IP_LAST
} uct_efa_ip_version_t;


/* Settings, already checked against their ranges */
typedef struct uct_efa_domain_config {
    uct_efa_ip_version_t ip_version;
    int is_cached_above; /* The caller caches registrations itself */
} uct_efa_domain_config_t;


typedef struct uct_efa_link_config {
    ucs_range_spec_t port_range;
    size_t socket_buffer;
    unsigned long paths;
    unsigned long rx_queue_len; /* These three are in packets */
    unsigned long tx_queue_len;
    unsigned long peer_queue_len;
    int is_optional; /* The caller has other devices, so a full one is no error */
    int is_secondary; /* Most of its peers will get no packet */
} uct_efa_link_config_t;


typedef struct uct_efa_domain_desc {
    char name[UCT_EFA_DOMAIN_NAME_MAX];
} uct_efa_domain_desc_t;


typedef struct uct_efa_device_desc {
    char name[UCT_EFA_DEVICE_NAME_MAX];
    uct_efa_pci_position_t pci;
    /* Tells it from a device of the same name on another host; or 0 */
    uint32_t id;
    int is_loopback;
} uct_efa_device_desc_t;


/* A range of memory to register */
typedef struct uct_efa_mem {
    void *address;
    size_t length;
    int is_gpu;    /* The CPU cannot access it */
    int dmabuf_fd; /* Of GPU memory; -1 if there is none */
    size_t dmabuf_offset;
    ucs_log_level_t error_level;
} uct_efa_mem_t;


enum {
    UCT_EFA_MR_NO_LOCAL_WRITE  = UCS_BIT(0),
    UCT_EFA_MR_NO_REMOTE_WRITE = UCS_BIT(1),
    /* It lacks a right, or its keys, because of a limit of the device or process */
    UCT_EFA_MR_REFUSED = UCS_BIT(2),
    /* It would have its keys if other registrations made room */
    UCT_EFA_MR_CROWDED_OUT = UCS_BIT(3)
};


/* A range of memory that is registered with the device. Without keys, the CPU
 * copies it. */
typedef struct uct_efa_mr {
    void *handle;
    uint32_t lkey; /* Both are UCT_EFA_LINK_NO_KEY, or neither is */
    uint32_t rkey;
    unsigned flags; /* UCT_EFA_MR_* */
} uct_efa_mr_t;

#define UCT_EFA_MR_NONE \
    ((uct_efa_mr_t){NULL, UCT_EFA_LINK_NO_KEY, UCT_EFA_LINK_NO_KEY, 0})


typedef struct uct_efa_driver uct_efa_driver_t;


/* What a domain registers. One that takes GPU memory has reliable links with RDMA
 * read, which can reach themselves and whose MTU never shrinks. */
enum {
    UCT_EFA_DOMAIN_HOST        = UCS_BIT(0),
    UCT_EFA_DOMAIN_DMABUF      = UCS_BIT(1),
    UCT_EFA_DOMAIN_PEER_MEMORY = UCS_BIT(2), /* CUDA memory, by its address */
    UCT_EFA_DOMAIN_GPU = UCT_EFA_DOMAIN_DMABUF | UCT_EFA_DOMAIN_PEER_MEMORY
};


typedef struct uct_efa_domain {
    const uct_efa_driver_t *driver;
    const char *name;   /* For messages; set if it registers memory */
    unsigned registers; /* UCT_EFA_DOMAIN_*; 0 if its links have no RDMA */
    double reg_cost;    /* Seconds per call to mem_reg */
    unsigned max_links; /* For the whole host; 0 if there is no limit */
    cpu_set_t local_cpus;
} uct_efa_domain_t;


/* Every function logs its own errors. Callers release lists by ucs_free(). */
struct uct_efa_driver {
    uct_efa_driver_id_t id;

    /* Finding no device is not an error. Finding only unusable ones is. */
    ucs_status_t (*query_domains)(uct_efa_domain_desc_t **domains_p,
                                  unsigned *count_p);

    ucs_status_t (*domain_open)(const char *name,
                                const uct_efa_domain_config_t *config,
                                uct_efa_domain_t **domain_p);

    void (*domain_close)(uct_efa_domain_t *domain);

    ucs_status_t (*query_devices)(uct_efa_domain_t *domain,
                                  uct_efa_device_desc_t **devices_p,
                                  unsigned *count_p);

    /* Both are called only for a domain that registers memory. Host memory that
     * the device refuses gets fewer rights or no keys, and fails only if it is
     * not mapped. */
    ucs_status_t (*mem_reg)(uct_efa_domain_t *domain, const uct_efa_mem_t *mem,
                            uct_efa_mr_t *mr);

    /* If 'revoked' is NULL, a cache may keep the keys valid until the memory is
     * unmapped. Otherwise the driver invalidates the keys, and then calls
     * 'revoked'. */
    void (*mem_dereg)(uct_efa_domain_t *domain, const uct_efa_mr_t *mr,
                      void (*revoked)(void *arg), void *arg);

    /* Returns UCS_ERR_EXCEEDS_LIMIT if the device is full */
    ucs_status_t (*link_open)(uct_efa_domain_t *domain, const char *dev_name,
                              const uct_efa_link_config_t *config,
                              uct_efa_link_t **link_p);
};


extern const uct_efa_driver_t uct_efa_udp_driver;

/* These two exist only in a build with rdma-core */
extern const uct_efa_driver_t uct_efa_srd_driver;
extern const uct_efa_driver_t uct_efa_ud_driver;

END_C_DECLS

#endif
