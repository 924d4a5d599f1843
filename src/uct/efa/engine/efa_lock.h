/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_LOCK_H_
#define UCT_EFA_LOCK_H_

/* The lock that guards an engine, which is its worker's lock.
 *
 * The worker's lock is also held during the user's callbacks, which may take any
 * time. So a second thread may borrow the engine while the lock's holder is outside
 * the transport's code. The holder sets engine->depth and then reads
 * uct_efa_lock_claimed; the borrower does the reverse; so one sees the other. */

#include "efa_engine_state.h"

BEGIN_C_DECLS

/* The worker on which a second thread is working, or is about to */
extern ucs_async_context_t *uct_efa_lock_claimed
        __attribute__((visibility("hidden")));


/**
 * Sleep until the claim ends. A rank is often bound to one core, which it shares
 * with the async thread, and spinning would keep that thread from running.
 */
void uct_efa_lock_wait(void);


/**
 * Announce that the async thread wants the engine, until uct_efa_lock_unclaim().
 *
 * @return 0 if the thread must make way for one that is waiting.
 */
int uct_efa_lock_claim(uct_efa_engine_t *engine);


void uct_efa_lock_unclaim(void);


/** After a claim: whether the engine may be used without the worker's lock. */
int uct_efa_lock_is_holder_away(uct_efa_engine_t *engine);


/**
 * As uct_efa_lock(), unless that would wait, or this thread was interrupted in the
 * transport's code.
 */
int uct_efa_lock_try(uct_efa_engine_t *engine);


/**
 * Use the engine without the lock, if its holder is in the user's code. The caller
 * must not call the user, and ends with uct_efa_lock_unclaim().
 */
int uct_efa_lock_try_borrow(uct_efa_engine_t *engine);


static UCS_F_ALWAYS_INLINE void uct_efa_lock_yield(uct_efa_engine_t *engine)
{
    if (ucs_unlikely(__atomic_load_n(&uct_efa_lock_claimed, __ATOMIC_ACQUIRE) ==
                     engine->context)) {
        uct_efa_lock_wait();
    }
}


/** Call the user's code next, during which the engine may be borrowed. */
static UCS_F_ALWAYS_INLINE unsigned uct_efa_lock_leave(uct_efa_engine_t *engine)
{
    unsigned depth = UCT_EFA_LOAD(engine->depth);

    __atomic_store_n(&engine->depth, 0, __ATOMIC_RELEASE);
    return depth;
}


/** Come back from the user's code. @a depth is from uct_efa_lock_leave(). */
static UCS_F_ALWAYS_INLINE void
uct_efa_lock_enter(uct_efa_engine_t *engine, unsigned depth)
{
    /* The borrower's membarrier() is the fence between this store and the load */
    UCT_EFA_STORE(engine->depth, depth);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    uct_efa_lock_yield(engine);
}


static UCS_F_ALWAYS_INLINE void uct_efa_lock(uct_efa_engine_t *engine)
{
    if (UCT_EFA_MUTANT(no_worker_lock)) {
        return;
    }

    uct_efa_lock_yield(engine);
    UCS_ASYNC_BLOCK(engine->context);
    uct_efa_lock_enter(engine, UCT_EFA_LOAD(engine->depth) + 1);
}


static UCS_F_ALWAYS_INLINE void uct_efa_unlock(uct_efa_engine_t *engine)
{
    if (UCT_EFA_MUTANT(no_worker_lock)) {
        return;
    }

    __atomic_store_n(&engine->depth, UCT_EFA_LOAD(engine->depth) - 1,
                     __ATOMIC_RELEASE);
    UCS_ASYNC_UNBLOCK(engine->context);
}

END_C_DECLS

#endif
