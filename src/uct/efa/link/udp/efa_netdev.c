/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_netdev.h"

#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/sock.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>
#include <ucs/sys/uid.h>

#include <glob.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/route.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* Roughly what one core moves through the kernel. This is the speed assumed for
 * a virtual device, and for a NIC that does not tell its speed. */
#define UCT_EFA_NETDEV_MAX_MBITS 56000

/* The speed assumed for a device that has neither a speed nor hardware. It is
 * low so that a tunnel does not outrank a NIC. */
#define UCT_EFA_NETDEV_TUNNEL_MBITS 500

/* IFF_LOWER_UP: the device has a carrier. IFF_RUNNING follows up to a second
 * later. The kernel's header for this flag clashes with the C library's. */
#define UCT_EFA_NETDEV_IFF_LOWER_UP UCS_BIT(16)

/* The port for route lookups. Nothing is sent to it, so any port will do. */
#define UCT_EFA_NETDEV_PROBE_PORT 9


static const uint8_t *uct_efa_netdev_ip(const struct sockaddr *sockaddr)
{
    return ucs_sockaddr_get_inet_addr(sockaddr);
}

static size_t uct_efa_netdev_ip_size(const uct_efa_netdev_addr_t *addr)
{
    return (addr->flags & UCT_EFA_NETDEV_IPV6) ? sizeof(struct in6_addr) :
                                                 sizeof(struct in_addr);
}

void uct_efa_sockaddr_set(const uct_efa_netdev_addr_t *addr, uint16_t port,
                          uct_efa_sockaddr_t *sockaddr)
{
    memset(sockaddr, 0, sizeof(*sockaddr));
    if (addr->flags & UCT_EFA_NETDEV_IPV6) {
        sockaddr->v6.sin6_family = AF_INET6;
        sockaddr->v6.sin6_port   = htons(port);
        memcpy(&sockaddr->v6.sin6_addr, addr->ip, sizeof(struct in6_addr));
    } else {
        sockaddr->v4.sin_family = AF_INET;
        sockaddr->v4.sin_port   = htons(port);
        memcpy(&sockaddr->v4.sin_addr, addr->ip, sizeof(struct in_addr));
    }
}

static int uct_efa_netdev_is_usable(const struct ifaddrs *ifa, int family)
{
    const struct sockaddr *addr = ifa->ifa_addr;

    /* Every IPv6 link has the same link-local subnet, so such an address does
     * not tell which device leads to a peer */
    return (addr != NULL) && (addr->sa_family == family) &&
           (ifa->ifa_flags & IFF_UP) &&
           (ifa->ifa_flags & (IFF_RUNNING | UCT_EFA_NETDEV_IFF_LOWER_UP)) &&
           ((family == AF_INET) ||
            !IN6_IS_ADDR_LINKLOCAL(uct_efa_netdev_ip(addr)));
}

static const struct ifaddrs *
uct_efa_netdev_find(const struct ifaddrs *list, const char *name, int family)
{
    while ((list != NULL) && (!uct_efa_netdev_is_usable(list, family) ||
                              (strcmp(list->ifa_name, name) != 0))) {
        list = list->ifa_next;
    }

    return list;
}

/* Chooses the address by which peers will know the device */
static const struct ifaddrs *uct_efa_netdev_choose(const struct ifaddrs *list,
                                                   const char *name,
                                                   uct_efa_ip_version_t version)
{
    const struct ifaddrs *ifa = NULL;

    if (version != UCT_EFA_IP_V6) {
        ifa = uct_efa_netdev_find(list, name, AF_INET);
    }

    if ((ifa == NULL) && (version != UCT_EFA_IP_V4)) {
        ifa = uct_efa_netdev_find(list, name, AF_INET6);
    }

    return ifa;
}

static ucs_status_t uct_efa_netdev_get_all(struct ifaddrs **list_p)
{
    if (getifaddrs(list_p) != 0) {
        uct_efa_error(NULL, "getifaddrs() failed: %m",
                      "check 'ulimit -n', and that the sandbox allows netlink "
                      "sockets");
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

static void
uct_efa_netdev_describe(const struct ifaddrs *ifa, uct_efa_device_desc_t *desc)
{
    char path[PATH_MAX];

    ucs_strncpy_zero(desc->name, ifa->ifa_name, sizeof(desc->name));
    ucs_snprintf_zero(path, sizeof(path), "/sys/class/net/%s", desc->name);
    uct_efa_pci_locate(path, &desc->pci);
    desc->is_loopback = !!(ifa->ifa_flags & IFF_LOOPBACK);
}

void uct_efa_netdev_local_cpus(cpu_set_t *cpus)
{
    uct_efa_pci_position_t position;
    glob_t found;
    size_t i;

    CPU_ZERO(cpus);
    if (glob("/sys/class/net/*", 0, NULL, &found) == 0) {
        for (i = 0; i < found.gl_pathc; ++i) {
            uct_efa_pci_locate(found.gl_pathv[i], &position);
            if (position.address[0] != '\0') {
                CPU_OR(cpus, cpus, &position.local_cpus);
            }
        }

        globfree(&found);
    }

    if (CPU_COUNT(cpus) == 0) {
        memset(cpus, 0xff, sizeof(*cpus));
    }
}

ucs_status_t uct_efa_netdev_list(uct_efa_ip_version_t version,
                                 uct_efa_device_desc_t **devices_p,
                                 unsigned *count_p)
{
    uct_efa_device_desc_t *devices;
    struct ifaddrs *list, *ifa;
    ucs_status_t status;
    unsigned count = 1;

    status = uct_efa_netdev_get_all(&list);
    if (status != UCS_OK) {
        return status;
    }

    for (ifa = list; ifa != NULL; ifa = ifa->ifa_next) {
        ++count;
    }

    devices = ucs_calloc(count, sizeof(*devices), "efa_devices");
    if (devices == NULL) {
        uct_efa_error(NULL, "out of memory for the list of devices", "");
        freeifaddrs(list);
        return UCS_ERR_NO_MEMORY;
    }

    for (ifa = list, count = 0; ifa != NULL; ifa = ifa->ifa_next) {
        if (uct_efa_netdev_choose(list, ifa->ifa_name, version) == ifa) {
            uct_efa_netdev_describe(ifa, &devices[count++]);
        }
    }

    freeifaddrs(list);
    *devices_p = devices;
    *count_p   = count;
    return UCS_OK;
}

static int
uct_efa_netdev_in_subnet(const uct_efa_netdev_addr_t *subnet, const uint8_t *ip)
{
    unsigned bits = ucs_min(subnet->prefix_length,
                            8 * uct_efa_netdev_ip_size(subnet));

    return (memcmp(subnet->ip, ip, bits / 8) == 0) &&
           (((bits % 8) == 0) ||
            (((subnet->ip[bits / 8] ^ ip[bits / 8]) >> (8 - (bits % 8))) == 0));
}

/* The destination of a route, from the hexadecimal of the kernel's table */
static void uct_efa_netdev_parse_dest(const char *text, int is_v6, uint8_t *ip)
{
    char digits[3] = "";
    uint32_t word;
    size_t i;

    if (!is_v6) {
        word = strtoul(text, NULL, 16);
        memcpy(ip, &word, sizeof(word));
        return;
    }

    for (i = 0; (i < sizeof(struct in6_addr)) && (strlen(text) >= 2); ++i) {
        memcpy(digits, text, 2);
        ip[i] = strtoul(digits, NULL, 16);
        text += 2;
    }
}

/* Whether a line of the kernel's route table leads out of the device's
 * subnet */
static int uct_efa_netdev_leaves_subnet(const uct_efa_netdev_t *dev, char *line)
{
    int is_v6            = !!(dev->addr.flags & UCT_EFA_NETDEV_IPV6);
    struct in6_addr dest = IN6ADDR_ANY_INIT;
    char *state          = NULL;
    const char *fields[10];
    unsigned i;

    for (i = 0; i < ucs_static_array_size(fields); ++i, line = NULL) {
        fields[i] = strtok_r(line, " \t\n", &state);
        if (fields[i] == NULL) {
            return 0;
        }
    }

    if (strcmp(fields[is_v6 ? 9 : 0], dev->name) != 0) {
        return 0;
    }

    uct_efa_netdev_parse_dest(fields[is_v6 ? 0 : 1], is_v6, dest.s6_addr);
    if (is_v6 &&
        (IN6_IS_ADDR_LINKLOCAL(&dest) || IN6_IS_ADDR_MULTICAST(&dest))) {
        return 0;
    }

    /* A tunnel or a point-to-point link needs no gateway */
    return (strtoul(fields[is_v6 ? 8 : 3], NULL, 16) & RTF_GATEWAY) ||
           !uct_efa_netdev_in_subnet(&dev->addr, dest.s6_addr);
}

static int uct_efa_netdev_is_routed(const uct_efa_netdev_t *dev)
{
    FILE *table = fopen((dev->addr.flags & UCT_EFA_NETDEV_IPV6) ?
                                "/proc/thread-self/net/ipv6_route" :
                                "/proc/thread-self/net/route",
                        "re");
    int is_routed = 0;
    char line[256];

    if (table == NULL) {
        return 1;
    }

    while (!is_routed && (fgets(line, sizeof(line), table) != NULL)) {
        is_routed = uct_efa_netdev_leaves_subnet(dev, line);
    }

    fclose(table);
    return is_routed;
}

static uint64_t uct_efa_netdev_host(void)
{
    struct stat namespace;

    if (stat("/proc/thread-self/ns/net", &namespace) != 0) {
        namespace.st_ino = 0;
    }

    return ucs_get_system_id() ^ namespace.st_ino;
}

/* A container's veth says 10 Gbit/s whatever is behind it */
static int uct_efa_netdev_is_veth(const char *name)
{
    struct ethtool_drvinfo info = {.cmd = ETHTOOL_GDRVINFO};
    struct ifreq request        = {.ifr_data = (char *)&info};

    return (ucs_netif_ioctl(name, SIOCETHTOOL, &request) == UCS_OK) &&
           (strcmp(info.driver, "veth") == 0);
}

static double uct_efa_netdev_bandwidth(const uct_efa_netdev_t *dev)
{
    char path[PATH_MAX];
    long mbits;

    ucs_snprintf_zero(path, sizeof(path), "/sys/class/net/%s/device",
                      dev->name);
    if ((dev->addr.flags & UCT_EFA_NETDEV_LOOPBACK) ||
        uct_efa_netdev_is_veth(dev->name)) {
        mbits = UCT_EFA_NETDEV_MAX_MBITS;
    } else if ((ucs_read_file_number(&mbits, 1, "/sys/class/net/%s/speed",
                                     dev->name) != UCS_OK) ||
               (mbits <= 0)) {
        mbits = (access(path, F_OK) == 0) ? UCT_EFA_NETDEV_MAX_MBITS :
                                            UCT_EFA_NETDEV_TUNNEL_MBITS;
    }

    return (double)ucs_min(mbits, UCT_EFA_NETDEV_MAX_MBITS) * 1e6 / 8;
}

static void
uct_efa_netdev_set_addr(const struct ifaddrs *ifa, uct_efa_netdev_addr_t *addr)
{
    const uint8_t *mask = uct_efa_netdev_ip(ifa->ifa_netmask);
    size_t i;

    addr->flags =
            ((ifa->ifa_addr->sa_family == AF_INET6) ? UCT_EFA_NETDEV_IPV6 : 0) |
            ((ifa->ifa_flags & IFF_LOOPBACK) ? UCT_EFA_NETDEV_LOOPBACK : 0);
    addr->host = uct_efa_netdev_host();
    memcpy(addr->ip, uct_efa_netdev_ip(ifa->ifa_addr),
           uct_efa_netdev_ip_size(addr));
    for (i = 0; i < uct_efa_netdev_ip_size(addr); ++i) {
        addr->prefix_length += __builtin_popcount(mask[i]);
    }
}

ucs_status_t uct_efa_netdev_query(const char *name,
                                  uct_efa_ip_version_t version,
                                  uct_efa_netdev_t *dev)
{
    const struct ifaddrs *ifa;
    struct ifaddrs *list;
    ucs_status_t status;
    struct ifreq request;

    status = uct_efa_netdev_get_all(&list);
    if (status != UCS_OK) {
        return status;
    }

    memset(dev, 0, sizeof(*dev));
    ifa = uct_efa_netdev_choose(list, name, version);
    if (ifa != NULL) {
        uct_efa_netdev_set_addr(ifa, &dev->addr);
    }

    freeifaddrs(list);
    if (ifa == NULL) {
        uct_efa_error(name, "no such device is up with a usable IP address",
                      "choose one that 'ucx_info -d' lists");
        return UCS_ERR_NO_DEVICE;
    }

    status = ucs_netif_ioctl(name, SIOCGIFMTU, &request);
    if (status != UCS_OK) {
        uct_efa_error(name, "cannot read the MTU: %m", "check 'ulimit -n'");
        return status;
    }

    ucs_strncpy_zero(dev->name, name, sizeof(dev->name));
    dev->addr.mtu = ucs_min(request.ifr_mtu, UINT16_MAX);
    dev->addr.flags |= uct_efa_netdev_is_routed(dev) ? UCT_EFA_NETDEV_ROUTED :
                                                       0;
    dev->bandwidth = uct_efa_netdev_bandwidth(dev);
    return UCS_OK;
}

/* A socket that holds the kernel's route to @a remote, or -1 */
static int uct_efa_netdev_route(const uct_efa_sockaddr_t *source,
                                const uct_efa_sockaddr_t *remote)
{
    socklen_t size = uct_efa_sockaddr_size(remote);
    int fd = socket(remote->any.sa_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if ((fd >= 0) &&
        (((source != NULL) && (bind(fd, &source->any, size) != 0)) ||
         (connect(fd, &remote->any, size) != 0))) {
        close(fd);
        return -1;
    }

    return fd;
}

unsigned uct_efa_netdev_path_mtu(const uct_efa_netdev_t *dev,
                                 const uct_efa_sockaddr_t *remote)
{
    int is_v6      = (remote->any.sa_family == AF_INET6);
    int mtu        = 0;
    socklen_t size = sizeof(mtu);
    uct_efa_sockaddr_t source;
    int fd;

    uct_efa_sockaddr_set(&dev->addr, 0, &source);
    fd = uct_efa_netdev_route(&source, remote);
    if (fd < 0) {
        return 0;
    }

    if (getsockopt(fd, is_v6 ? SOL_IPV6 : SOL_IP, is_v6 ? IPV6_MTU : IP_MTU,
                   &mtu, &size) != 0) {
        mtu = 0;
    }

    close(fd);
    return mtu;
}

/* The local address from which the kernel would send to @a remote */
static int uct_efa_netdev_source_for(const uct_efa_netdev_addr_t *remote,
                                     uct_efa_sockaddr_t *source)
{
    socklen_t size = sizeof(*source);
    uct_efa_sockaddr_t dest;
    int fd, ret;

    uct_efa_sockaddr_set(remote, UCT_EFA_NETDEV_PROBE_PORT, &dest);
    fd = uct_efa_netdev_route(NULL, &dest);
    if (fd < 0) {
        return 0;
    }

    ret = getsockname(fd, &source->any, &size);
    close(fd);
    return ret == 0;
}

const char *uct_efa_netdev_check_reach(const uct_efa_netdev_t *dev,
                                       const uct_efa_netdev_addr_t *remote)
{
    const uct_efa_netdev_addr_t *local = &dev->addr;
    uint8_t difference                 = local->flags ^ remote->flags;
    uct_efa_sockaddr_t source;

    if (difference & UCT_EFA_NETDEV_IPV6) {
        return "one device uses IPv4 and the other IPv6; see "
               "UCX_EFA_IP_VERSION";
    }

    if ((difference & UCT_EFA_NETDEV_LOOPBACK) ||
        ((remote->flags & UCT_EFA_NETDEV_LOOPBACK) &&
         (remote->host != local->host))) {
        return "a loopback device reaches only itself";
    }

    if (remote->host == local->host) {
        return NULL;
    }

    if (!uct_efa_netdev_source_for(remote, &source)) {
        return "there is no route to the peer's address";
    }

    if (memcmp(uct_efa_netdev_ip(&source.any), remote->ip,
               uct_efa_netdev_ip_size(remote)) == 0) {
        return "the peer's address is also one of this host's";
    }

    if (uct_efa_netdev_in_subnet(local, remote->ip) &&
        uct_efa_netdev_in_subnet(remote, local->ip)) {
        return NULL;
    }

    if (!(remote->flags & UCT_EFA_NETDEV_ROUTED)) {
        return "the peer's device has no route out of its subnet";
    }

    return uct_efa_netdev_in_subnet(local, uct_efa_netdev_ip(&source.any)) ?
                   NULL :
                   "the route to the peer goes through another device";
}
