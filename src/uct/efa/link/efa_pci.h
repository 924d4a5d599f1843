/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_PCI_H_
#define UCT_EFA_PCI_H_

/* Recognises EFA devices by sysfs alone, which works where verbs does not */

#include <uct/efa/efa_def.h>

BEGIN_C_DECLS

#define UCT_EFA_PCI_VENDOR_AMAZON 0x1d0f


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
