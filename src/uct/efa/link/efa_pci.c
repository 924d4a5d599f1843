/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_pci.h"

#include <ucs/debug/log.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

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
