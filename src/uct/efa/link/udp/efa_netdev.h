/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_NETDEV_H_
#define UCT_EFA_NETDEV_H_

/* The host's IP devices, and which remote devices each of them can reach */

#include <uct/efa/link/efa_driver.h>

#include <net/if.h>
#include <netinet/in.h>

BEGIN_C_DECLS

enum {
    UCT_EFA_NETDEV_IPV6     = UCS_BIT(0),
    UCT_EFA_NETDEV_LOOPBACK = UCS_BIT(1),
    /* The device has a route beyond its own subnet, unlike docker0 */
    UCT_EFA_NETDEV_ROUTED = UCS_BIT(2)
};


/* What peers know of a device; this goes on the wire */
typedef struct uct_efa_netdev_addr {
    uint8_t flags;
    uint8_t prefix_length;
    uint16_t mtu;   /* Of the link, so without any header of IP, UDP or ours */
    uint8_t ip[16]; /* IPv4 takes the first four */
    uint64_t host;  /* Identifies the kernel and the network namespace */
} UCS_S_PACKED uct_efa_netdev_addr_t;

UCT_EFA_CHECK_SIZE(uct_efa_netdev_addr_t, sizeof(uct_efa_link_dev_addr_t));


typedef union uct_efa_sockaddr {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} uct_efa_sockaddr_t;


typedef struct uct_efa_netdev {
    char name[IFNAMSIZ];
    uct_efa_netdev_addr_t addr; /* With the device's own MTU */
    double bandwidth;           /* Bytes per second */
} uct_efa_netdev_t;


/** The devices that are up and have a usable address. */
ucs_status_t uct_efa_netdev_list(uct_efa_ip_version_t version,
                                 uct_efa_device_desc_t **devices_p,
                                 unsigned *count_p);


ucs_status_t uct_efa_netdev_query(const char *name,
                                  uct_efa_ip_version_t version,
                                  uct_efa_netdev_t *dev);


/** Returns NULL if @a dev can reach @a remote, and otherwise the reason. */
const char *uct_efa_netdev_check_reach(const uct_efa_netdev_t *dev,
                                       const uct_efa_netdev_addr_t *remote);


/** The IP MTU that the kernel knows for the path; 0 if it has no route. */
unsigned uct_efa_netdev_path_mtu(const uct_efa_netdev_t *dev,
                                 const uct_efa_sockaddr_t *remote);


void uct_efa_sockaddr_set(const uct_efa_netdev_addr_t *addr, uint16_t port,
                          uct_efa_sockaddr_t *sockaddr);


static UCS_F_ALWAYS_INLINE socklen_t
uct_efa_sockaddr_size(const uct_efa_sockaddr_t *sockaddr)
{
    return (sockaddr->any.sa_family == AF_INET) ? sizeof(sockaddr->v4) :
                                                  sizeof(sockaddr->v6);
}


/** The CPUs that are local to some NIC; all of them if the host has none. */
void uct_efa_netdev_local_cpus(cpu_set_t *cpus);

END_C_DECLS

#endif
