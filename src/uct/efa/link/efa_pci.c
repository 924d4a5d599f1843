/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pci.h"

#include <ucs/debug/log.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <fnmatch.h>
#include <glob.h>

/* EFA's PCI device ids, apart from the last digit */
#define UCT_EFA_PCI_FAMILY 0xefa0


long uct_efa_pci_read_id(const char *directory, const char *file)
{
    long id;

    return (ucs_read_file_number(&id, 1, "%s/%s", directory, file) == UCS_OK) ?
                   id :
                   0;
}

/* The file has a hexadecimal mask, with a comma after every eighth digit */
static void uct_efa_pci_read_cpus(const char *directory, cpu_set_t *cpus)
{
    static const char digits[] = "0123456789abcdef";
    unsigned bit, cpu = 0;
    char text[4096];
    const char *digit;
    ssize_t length;

    CPU_ZERO(cpus);
    length = ucs_read_file(text, sizeof(text), 1, "%s/local_cpus", directory);
    while (length-- > 0) {
        digit = memchr(digits, text[length], sizeof(digits) - 1);
        for (bit = 0; (digit != NULL) && (bit < 4); ++bit, ++cpu) {
            if ((digit - digits) & UCS_BIT(bit)) {
                CPU_SET(cpu, cpus);
            }
        }
    }
}

void uct_efa_pci_locate(const char *directory, uct_efa_pci_position_t *position)
{
    char link[PATH_MAX], path[PATH_MAX];
    char *slash;

    memset(position, 0, sizeof(*position));
    ucs_snprintf_zero(link, sizeof(link), "%s/device", directory);
    if (realpath(link, path) == NULL) {
        path[0] = '\0';
    }

    /* A virtio device, for one, lies beneath its PCI function */
    while ((slash = strrchr(path, '/')) != NULL) {
        if (fnmatch("????:??:??.?", slash + 1, 0) == 0) {
            ucs_strncpy_zero(position->address, slash + 1,
                             sizeof(position->address));
            uct_efa_pci_read_cpus(path, &position->local_cpus);
            break;
        }

        *slash = '\0';
    }

    if (CPU_COUNT(&position->local_cpus) == 0) {
        memset(&position->local_cpus, 0xff, sizeof(position->local_cpus));
    }
}

ucs_status_t uct_efa_pci_check_none(const char *reason, const char *remedy)
{
    const char *root    = secure_getenv("SYSFS_PATH"); /* As libibverbs does */
    ucs_status_t status = UCS_OK;
    char pattern[PATH_MAX];
    const char *path;
    glob_t found;
    size_t i;

    ucs_snprintf_zero(pattern, sizeof(pattern), "%s/bus/pci/devices/*",
                      (root != NULL) ? root : "/sys");
    if (glob(pattern, 0, NULL, &found) != 0) {
        return UCS_OK;
    }

    for (i = 0; (i < found.gl_pathc) && (status == UCS_OK); ++i) {
        path = found.gl_pathv[i];
        if ((uct_efa_pci_read_id(path, "vendor") ==
             UCT_EFA_PCI_VENDOR_AMAZON) &&
            ((uct_efa_pci_read_id(path, "device") & ~0xfL) ==
             UCT_EFA_PCI_FAMILY)) {
            uct_efa_error(NULL, "PCI device %s is an EFA, but %s",
                          "%s, or set UCX_EFA_LINKS=udp", ucs_basename(path),
                          reason, remedy);
            status = UCS_ERR_IO_ERROR;
        }
    }

    globfree(&found);
    return status;
}
