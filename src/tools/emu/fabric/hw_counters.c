/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "hw_counters.h"

#include <string.h>

_Static_assert(EMU_COUNTER_LAST <= 64, "each counter has a bit in a word");

#define EMU_TERM(_id) (1ULL << EMU_COUNTER_##_id)

/* Those without terms count events that the emulator does not have */
const emu_hw_counter_t emu_hw_device_counters[] = {
        {"submitted_cmds", EMU_TERM(COMMANDS)},
        {"completed_cmds", EMU_TERM(COMMANDS)},
        {"cmds_err", EMU_TERM(LIMIT_REFUSALS) | EMU_TERM(PAGE_REFUSALS) |
                             EMU_TERM(WRITE_SIZE_REFUSALS) |
                             EMU_TERM(FAULT_COMMAND)},
        {"no_completion_cmds", 0},
        {"reg_mr_err", EMU_TERM(MR_ERRORS)},
        {NULL, 0}};

const emu_hw_counter_t emu_hw_port_counters[] = {
        {"tx_bytes",
         EMU_TERM(SEND_BYTES) | EMU_TERM(WRITE_BYTES) | EMU_TERM(READ_SERVED)},
        {"tx_pkts", EMU_TERM(SENDS) | EMU_TERM(READS) | EMU_TERM(WRITES)},
        {"rx_bytes",
         EMU_TERM(RECV_BYTES) | EMU_TERM(READ_BYTES) | EMU_TERM(WRITE_SERVED)},
        {"rx_pkts", EMU_TERM(RECVS) | EMU_TERM(READS)},
        {"rx_drops", 0},
        {"send_bytes", EMU_TERM(SEND_BYTES)},
        {"send_wrs", EMU_TERM(SENDS)},
        {"recv_bytes", EMU_TERM(RECV_BYTES)},
        {"recv_wrs", EMU_TERM(RECVS)},
        {"rdma_read_wrs", EMU_TERM(READS)},
        {"rdma_read_bytes", EMU_TERM(READ_BYTES)},
        {"rdma_read_resp_bytes", EMU_TERM(READ_SERVED)},
        {"rdma_write_wrs", EMU_TERM(WRITES)},
        {"rdma_write_bytes", EMU_TERM(WRITE_BYTES)},
        {"rdma_write_recv_bytes", EMU_TERM(WRITE_SERVED)},
        {"retrans_pkts", EMU_TERM(FAULT_SILENCE)},
        {"retrans_timeout_events", EMU_TERM(FAULT_SILENCE)},
        {"unresponsive_remote_events", EMU_TERM(UNANSWERED)},
        {"impaired_remote_conn_events", 0},
        {NULL, 0}};

static uint64_t
emu_hw_counter_terms(const emu_hw_counter_t *list, const char *name)
{
    while ((list->name != NULL) && (strcmp(list->name, name) != 0)) {
        ++list;
    }

    return list->terms;
}

uint64_t emu_hw_counter_read(int device, const char *name)
{
    uint64_t terms = emu_hw_counter_terms(emu_hw_device_counters, name) |
                     emu_hw_counter_terms(emu_hw_port_counters, name);
    uint64_t sum = 0;

    for (int i = 0; i < EMU_COUNTER_LAST; ++i) {
        if (terms & (1ULL << i)) {
            sum += emu_fabric->devices[device].counters[i];
        }
    }

    return sum;
}
