/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PCI_H_
#define UCT_EFA_PCI_H_

/* What sysfs says of PCI devices. It recognises an EFA where verbs does not. */

#include <uct/efa/efa_def.h>

#include <sched.h>

BEGIN_C_DECLS

#define UCT_EFA_PCI_VENDOR_AMAZON 0x1d0f


typedef struct uct_efa_pci_position {
    char address[16]; /* As in 0000:4f:00.0; empty if it is not on the bus */
    cpu_set_t local_cpus; /* All of them, if that is not known */
} uct_efa_pci_position_t;


/** @param directory  Of a network or RDMA device, in sysfs. */
void uct_efa_pci_locate(const char *directory,
                        uct_efa_pci_position_t *position);


/** The number in a file of a device's directory, or 0. */
long uct_efa_pci_read_id(const char *directory, const char *file);


/**
 * Call when there is no EFA device to use. One on the bus is then an error.
 *
 * @param reason  Why such a device cannot be used.
 */
ucs_status_t uct_efa_pci_check_none(const char *reason, const char *remedy);

END_C_DECLS

#endif
