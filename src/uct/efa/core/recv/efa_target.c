/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_target.h"

#include <ucs/arch/cpu.h>

#define UCT_EFA_TARGET_ATOMIC_FUNC(_bits) \
    static uint##_bits##_t uct_efa_target_atomic##_bits( \
            uint##_bits##_t *ptr, uct_efa_atomic_op_t opcode, \
            uint##_bits##_t value, uint##_bits##_t compare) \
    { \
        switch (opcode) { \
        case UCT_EFA_ATOMIC_ADD: \
            return __atomic_fetch_add(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_AND: \
            return __atomic_fetch_and(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_OR: \
            return __atomic_fetch_or(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_XOR: \
            return __atomic_fetch_xor(ptr, value, __ATOMIC_SEQ_CST); \
        case UCT_EFA_ATOMIC_SWAP: \
            return __atomic_exchange_n(ptr, value, __ATOMIC_SEQ_CST); \
        default: \
            return __sync_val_compare_and_swap(ptr, compare, value); \
        } \
    }

UCT_EFA_TARGET_ATOMIC_FUNC(32)
UCT_EFA_TARGET_ATOMIC_FUNC(64)


static uct_efa_access_t uct_efa_target_check(uct_efa_env_t *env,
                                             const uct_efa_rma_t *rma,
                                             unsigned right)
{
    uct_efa_access_t access = uct_efa_regions_check(env->params.regions,
                                                    rma->key, rma->address,
                                                    rma->length, right);

    if (ucs_unlikely(access != UCT_EFA_ACCESS_OK)) {
        UCT_EFA_COUNT(env, rx_refused);
    }

    return access;
}

static UCS_F_ALWAYS_INLINE uct_efa_access_t
uct_efa_target_copy(uct_efa_env_t *env, const uct_efa_rma_t *rma,
                    const void *data, uct_efa_span_dir_t dir)
{
    uct_efa_span_t span = uct_efa_regions_span(env->params.regions, rma->key,
                                               rma->address, rma->length);

    if (ucs_likely(uct_efa_env_copy(env, &span, 0, (void *)data, rma->length,
                                    dir))) {
        return UCT_EFA_ACCESS_OK;
    }

    UCT_EFA_COUNT(env, rx_refused);
    return UCT_EFA_ACCESS_GPU_COPY;
}

uct_efa_access_t uct_efa_target_put(uct_efa_recv_t *recv, const uint8_t *body,
                                    size_t length, int do_apply)
{
    const uct_efa_rma_t *first = (const uct_efa_rma_t *)body;
    const uct_efa_rma_t *end   = (const uct_efa_rma_t *)(body + length);
    uct_efa_access_t access    = UCT_EFA_ACCESS_OK;
    uct_efa_env_t *env         = recv->env;
    const uct_efa_rma_t *rec;

    uct_efa_regions_lock(env->params.regions);
    for (rec = first; (rec != end) && (access == UCT_EFA_ACCESS_OK);
         rec = uct_efa_rma_next(rec)) {
        access = uct_efa_target_check(env, rec, UCT_EFA_RIGHT_PUT);
    }

    if (ucs_likely(access == UCT_EFA_ACCESS_OK) && do_apply) {
        ++recv->receiver->write_count;
        for (rec = first; (rec != end) && (access == UCT_EFA_ACCESS_OK);
             rec = uct_efa_rma_next(rec)) {
            /* Another thread may take this put as word of those before it, and
             * arm64 would otherwise reorder their stores */
            ucs_memory_cpu_store_fence();
            access = uct_efa_target_copy(env, rec, rec + 1, UCT_EFA_SPAN_WRITE);
        }
    }

    uct_efa_regions_unlock(env->params.regions);
    return access;
}

uct_efa_access_t uct_efa_target_get(uct_efa_recv_t *recv,
                                    const uct_efa_rma_t *request, void *dest)
{
    uct_efa_env_t *env = recv->env;
    uct_efa_access_t access;

    uct_efa_regions_lock(env->params.regions);
    access = uct_efa_target_check(env, request, UCT_EFA_RIGHT_GET);
    if ((access == UCT_EFA_ACCESS_OK) && (dest != NULL)) {
        access = uct_efa_target_copy(env, request, dest, UCT_EFA_SPAN_READ);
    }

    uct_efa_regions_unlock(env->params.regions);
    ++recv->receiver->answer_count;
    return access;
}

uct_efa_access_t
uct_efa_target_atomic(uct_efa_recv_t *recv, uct_efa_atomic_op_t opcode,
                      const uct_efa_atomic_t *request, void *dest)
{
    void *ptr          = (void *)request->target.address;
    size_t size        = request->target.length;
    uct_efa_env_t *env = recv->env;
    uct_efa_access_t access;
    uint64_t old;

    ++recv->receiver->answer_count;
    if ((request->target.address % size) != 0) {
        UCT_EFA_COUNT(env, rx_refused);
        return UCT_EFA_ACCESS_BAD_ALIGNMENT;
    }

    uct_efa_regions_lock(env->params.regions);
    access = uct_efa_target_check(env, &request->target, UCT_EFA_RIGHT_ATOMIC);
    if (access == UCT_EFA_ACCESS_OK) {
        old = (size == sizeof(uint32_t)) ?
                      uct_efa_target_atomic32(ptr, opcode, request->value,
                                              request->compare) :
                      uct_efa_target_atomic64(ptr, opcode, request->value,
                                              request->compare);
        memcpy(dest, &old, sizeof(old));
        ++recv->receiver->write_count;
    }

    uct_efa_regions_unlock(env->params.regions);
    return access;
}
