/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "fault.h"
#include "process.h"

/* Long enough for several later requests to overtake */
#define EMU_MAX_REORDER_DELAY (100 * EMU_US)

/* SplitMix64 */
static uint64_t emu_random(uint64_t *state)
{
    uint64_t x = (*state += 0x9e3779b97f4a7c15ULL);

    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9ULL;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebULL;
    return x ^ (x >> 31);
}

uint64_t emu_fault_seed(const emu_object_t *object, unsigned generation)
{
    int device     = object->context->device;
    uint64_t state = emu_device_config(device)->seed;

    state = emu_random(&state) ^ ((uint64_t)generation << 32) ^
            ((uint64_t)device << 16) ^ (uint64_t)object->slot;
    return emu_random(&state);
}

static bool emu_fault_roll(int device, emu_fault_t fault, uint64_t *random)
{
    int64_t rate = emu_device_host(device)->faults[fault];

    return (rate > 0) &&
           ((int64_t)(emu_random(random) % EMU_RATE_ALWAYS) < rate);
}

/* Take one from a count that other processes take from too, stopping at 0.
 * @return The count before. */
static int64_t emu_count_down(_Atomic int64_t *count)
{
    int64_t before = *count;

    while ((before > 0) &&
           !atomic_compare_exchange_weak(count, &before, before - 1)) {
    }

    return before;
}

static uint32_t emu_fault_draw_delay(emu_qp_t *qp)
{
    if (!emu_fault_roll(qp->device, EMU_FAULT_REORDER, &qp->random)) {
        return 0;
    }

    return EMU_US + (emu_random(&qp->random) % EMU_MAX_REORDER_DELAY);
}

static bool emu_fault_applies(const emu_request_t *request, emu_fault_t fault)
{
    const emu_qp_t *qp = request->qp;

    if (!(emu_device_host(qp->device)->faults[EMU_FAULT_ONLY] &
          (1 << request->op))) {
        return false;
    }

    /* Only a request that consumes a receive can meet an RNR */
    return (fault != EMU_FAULT_RNR) || (request->op == EMU_OP_SEND) ||
           ((request->sqe.flags & EMU_SQE_HAS_IMM) &&
            !qp->entry->takes_unsolicited);
}

static emu_fault_t emu_fault_draw_failure(const emu_request_t *request)
{
    emu_qp_t *qp            = request->qp;
    _Atomic int64_t *faults = emu_device_host(qp->device)->faults;

    for (emu_fault_t fault = EMU_FAULT_RNR; fault <= EMU_FAULT_ERROR; ++fault) {
        if (!emu_fault_roll(qp->device, fault, &qp->random) ||
            !emu_fault_applies(request, fault)) {
            continue;
        }

        if ((emu_count_down(&faults[EMU_FAULT_SKIP]) > 0) ||
            (emu_count_down(&faults[EMU_FAULT_LIMIT]) == 0)) {
            break;
        }

        emu_count(qp->device, EMU_COUNTER_FAULT_RNR + (fault - EMU_FAULT_RNR),
                  1);
        return fault;
    }

    return EMU_FAULT_LAST;
}

static_assert(EMU_COUNTER_FAULT_ERROR - EMU_COUNTER_FAULT_RNR ==
                      EMU_FAULT_ERROR - EMU_FAULT_RNR,
              "failures and their counters are in the same order");

emu_fate_t emu_fault_draw_fate(const emu_request_t *request)
{
    emu_qp_t *qp = request->qp;
    emu_fate_t fate;

    fate.failure          = emu_fault_draw_failure(request);
    fate.transfer_delay   = emu_fault_draw_delay(qp);
    fate.arrival_delay    = emu_fault_draw_delay(qp);
    fate.completion_delay = emu_fault_draw_delay(qp);
    if (fate.transfer_delay + fate.arrival_delay + fate.completion_delay > 0) {
        emu_count(qp->device, EMU_COUNTER_FAULT_REORDER, 1);
    }

    return fate;
}

bool emu_fault_is_spurious(int device, uint64_t *random)
{
    if (!emu_fault_roll(device, EMU_FAULT_SPURIOUS, random)) {
        return false;
    }

    emu_count(device, EMU_COUNTER_FAULT_SPURIOUS, 1);
    return true;
}

bool emu_fault_fails_command(int device, uint32_t command)
{
    emu_host_t *host = emu_device_host(device);
    int64_t failing  = host->failing_command;

    if (((failing != EMU_ANY) && (failing != command)) ||
        (emu_count_down(&host->commands_to_failure) != 1)) {
        return false;
    }

    emu_count(device, EMU_COUNTER_FAULT_COMMAND, 1);
    return true;
}
