/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_lock.h"

#include <linux/membarrier.h>
#include <sys/syscall.h>


ucs_async_context_t *uct_efa_lock_claimed;

/* Held for as long as uct_efa_lock_claimed is set */
static pthread_mutex_t uct_efa_lock_claim_mutex = PTHREAD_MUTEX_INITIALIZER;

/* Threads that wait for that mutex. A mutex is not fair, so on a busy link the
 * async thread has to make way for them. */
static unsigned uct_efa_lock_waiters;


void uct_efa_lock_wait(void)
{
    __atomic_add_fetch(&uct_efa_lock_waiters, 1, __ATOMIC_RELAXED);
    pthread_mutex_lock(&uct_efa_lock_claim_mutex);
    pthread_mutex_unlock(&uct_efa_lock_claim_mutex);
    __atomic_sub_fetch(&uct_efa_lock_waiters, 1, __ATOMIC_RELAXED);
}

int uct_efa_lock_claim(uct_efa_engine_t *engine)
{
    pthread_mutex_lock(&uct_efa_lock_claim_mutex);
    UCT_EFA_STORE(uct_efa_lock_claimed, engine->context);
    return UCT_EFA_LOAD(uct_efa_lock_waiters) == 0;
}

void uct_efa_lock_unclaim(void)
{
    __atomic_store_n(&uct_efa_lock_claimed, NULL, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&uct_efa_lock_claim_mutex);
}

/* The fence here spares the holder one in each call and callback */
int uct_efa_lock_is_holder_away(uct_efa_engine_t *engine)
{
    return (UCT_EFA_LOAD(engine->depth) == 0) &&
           (syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED,
                    0) == 0) &&
           (syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0) ==
            0) &&
           (__atomic_load_n(&engine->depth, __ATOMIC_ACQUIRE) == 0);
}

int uct_efa_lock_try(uct_efa_engine_t *engine)
{
    int is_free;

    if (!uct_efa_engine_has_thread(engine)) {
        UCS_ASYNC_BLOCK(engine->context);
    } else if (!uct_efa_async_try_block(engine->context)) {
        return 0;
    }

    is_free = (UCT_EFA_LOAD(engine->depth) == 0);
    if (is_free) {
        uct_efa_lock_enter(engine, 1);
    } else {
        UCS_ASYNC_UNBLOCK(engine->context);
    }

    return is_free;
}

int uct_efa_lock_try_borrow(uct_efa_engine_t *engine)
{
    if (pthread_mutex_trylock(&uct_efa_lock_claim_mutex) != 0) {
        return 0;
    }

    UCT_EFA_STORE(uct_efa_lock_claimed, engine->context);
    if (!uct_efa_lock_is_holder_away(engine)) {
        uct_efa_lock_unclaim();
        return 0;
    }

    return 1;
}
