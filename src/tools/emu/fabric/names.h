/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Counters, faults and commands, with the names that users know them by */

#ifndef EMU_NAMES_H_
#define EMU_NAMES_H_

#define EMU_FOREACH_COUNTER(_macro) \
    _macro(COMMANDS, commands) \
    _macro(QPS_CREATED, qps_created) \
    _macro(LOW_LATENCY_QPS, low_latency_qps) \
    _macro(AHS_CREATED, ahs_created) \
    _macro(MRS_CREATED, mrs_created) \
    _macro(DMABUF_MRS, dmabuf_mrs) \
    _macro(PEERMEM_MRS, peermem_mrs) \
    _macro(DOORBELLS, doorbells) \
    _macro(RECV_DOORBELLS, recv_doorbells) \
    _macro(SENDS, sends) \
    _macro(INLINE_SENDS, inline_sends) \
    _macro(SEND_BYTES, send_bytes) \
    _macro(RECVS, recvs) \
    _macro(RECV_BYTES, recv_bytes) \
    _macro(READS, rdma_reads) \
    _macro(READ_BYTES, rdma_read_bytes) \
    _macro(WRITES, rdma_writes) \
    _macro(WRITE_BYTES, rdma_write_bytes) \
    _macro(READ_SERVED, served_read_bytes) \
    _macro(WRITE_SERVED, served_write_bytes) \
    _macro(GPU_RDMA_BYTES, gpu_rdma_bytes) \
    _macro(GPU_COPY_BYTES, gpu_copy_bytes) \
    _macro(RNR_NAKS, rnr_naks) \
    _macro(UD_DROPS, ud_drops) \
    _macro(ERRORS, errors) \
    _macro(UNANSWERED, unanswered) \
    _macro(MR_ERRORS, mr_errors) \
    _macro(CQ_ARMS, cq_arms) \
    _macro(CQ_EVENTS, cq_events) \
    _macro(CQ_OVERFLOWS, cq_overflows) \
    _macro(BAD_ARMS, bad_arms) \
    _macro(LIMIT_REFUSALS, limit_refusals) \
    _macro(MEMLOCK_REFUSALS, memlock_refusals) \
    _macro(PAGE_REFUSALS, page_refusals) \
    _macro(WRITE_SIZE_REFUSALS, write_size_refusals) \
    _macro(FAULT_REORDER, fault_reorder) \
    _macro(FAULT_RNR, fault_rnr) \
    _macro(FAULT_LOST, fault_lost) \
    _macro(FAULT_UNACKED, fault_unacked) \
    _macro(FAULT_LATE, fault_late) \
    _macro(FAULT_ERROR, fault_error) \
    _macro(FAULT_SPURIOUS, fault_spurious) \
    _macro(FAULT_SILENCE, fault_silence) \
    _macro(FAULT_DEVICE_LOSS, fault_device_loss) \
    _macro(FAULT_FLUSH, fault_flush) \
    _macro(FAULT_COMMAND, fault_command)

/* The first word completes IB_USER_VERBS_CMD_ */
#define EMU_FOREACH_COMMAND(_macro) \
    _macro(GET_CONTEXT, get_context) \
    _macro(QUERY_DEVICE, query_device) \
    _macro(QUERY_PORT, query_port) \
    _macro(ALLOC_PD, alloc_pd) \
    _macro(DEALLOC_PD, dealloc_pd) \
    _macro(REG_MR, reg_mr) \
    _macro(DEREG_MR, dereg_mr) \
    _macro(CREATE_AH, create_ah) \
    _macro(DESTROY_AH, destroy_ah) \
    _macro(CREATE_COMP_CHANNEL, create_comp_channel) \
    _macro(CREATE_CQ, create_cq) \
    _macro(DESTROY_CQ, destroy_cq) \
    _macro(CREATE_QP, create_qp) \
    _macro(MODIFY_QP, modify_qp) \
    _macro(QUERY_QP, query_qp) \
    _macro(DESTROY_QP, destroy_qp)

#define EMU_COUNTER_ID(_id, _name)  EMU_COUNTER_##_id,
#define EMU_NAME_STRING(_id, _name) #_name,


typedef enum {
    EMU_FOREACH_COUNTER(EMU_COUNTER_ID) EMU_COUNTER_LAST
} emu_counter_t;


/* The settings of --faults */
typedef enum {
    /* Rates, out of EMU_RATE_ALWAYS */
    EMU_FAULT_REORDER,
    EMU_FAULT_SPURIOUS,
    EMU_FAULT_RNR,
    EMU_FAULT_LOST,
    EMU_FAULT_UNACKED,
    EMU_FAULT_LATE,
    EMU_FAULT_ERROR,
    /* What shapes them */
    EMU_FAULT_CODE,  /* Completion code of EMU_FAULT_ERROR */
    EMU_FAULT_DELAY, /* Of EMU_FAULT_LATE, in milliseconds */
    EMU_FAULT_ONLY,  /* A bit for each emu_op_t that may fail */
    EMU_FAULT_SKIP,  /* Failures still to be passed over */
    EMU_FAULT_LIMIT, /* Failures still to be injected; negative: no end */
    EMU_FAULT_LAST
} emu_fault_t;

#define EMU_RATE_ALWAYS 1000000


/* As the rings encode them */
typedef enum {
    EMU_OP_SEND,
    EMU_OP_READ,
    EMU_OP_WRITE,
    EMU_OP_LAST
} emu_op_t;

#endif
