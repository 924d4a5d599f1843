/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_ABI_H_
#define UCT_EFA_ABI_H_

#ifdef __cplusplus
extern "C" {
#endif

typedef struct uct_efa_abi_mismatch {
    char what[4096]; /* Gives both versions */
    const char *remedy;
} uct_efa_abi_mismatch_t;


/**
 * Check that the UCX in this process lays out its internal structures as the
 * UCX that we were built for does. Call it before using anything of UCX's.
 *
 * It reaches UCX only through the dynamic loader, so it is safe in any version
 * and in code that links no UCX library.
 *
 * @return Nonzero if compatible. Otherwise 0, and @a mismatch says why.
 */
int uct_efa_abi_matches(uct_efa_abi_mismatch_t *mismatch);


/** As uct_efa_abi_matches(), but a mismatch goes to stderr, as one line. */
int uct_efa_abi_is_compatible(void);


/**
 * Say in one line on stderr why efa is not loaded, and on which host. This does
 * not use UCX's log, whose settings are among what may differ.
 */
void uct_efa_abi_refuse(const char *format, ...)
        __attribute__((format(printf, 1, 2)));

#ifdef __cplusplus
}
#endif

#endif
