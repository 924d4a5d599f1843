/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "node.h"

#include <poll.h>

#include <chrono>
#include <cstring>
#include <stdexcept>
#include <string>

namespace {

void require(bool is_done, const std::string &what)
{
    if (!is_done) {
        throw std::runtime_error("cannot " + what + ": " + strerror(errno));
    }
}

ibv_context *open_device(int number)
{
    std::string name     = "rdmap" + std::to_string(number) + "s6";
    ibv_device **list    = ibv_get_device_list(nullptr);
    ibv_context *context = nullptr;

    require(list != nullptr, "list the devices");
    for (ibv_device **device = list; *device != nullptr; ++device) {
        if (name == ibv_get_device_name(*device)) {
            context = ibv_open_device(*device);
        }
    }

    ibv_free_device_list(list);
    require(context != nullptr, "open " + name);
    return context;
}

ibv_pd *add_thread_domain(ibv_pd *pd)
{
    ibv_td_init_attr td_attr         = {};
    ibv_parent_domain_init_attr attr = {};

    attr.pd = pd;
    attr.td = ibv_alloc_td(pd->context, &td_attr);
    require(attr.td != nullptr, "allocate a thread domain");
    pd = ibv_alloc_parent_domain(pd->context, &attr);
    require(pd != nullptr, "allocate a parent domain");
    return pd;
}

ibv_cq *create_single_threaded_cq(ibv_pd *parent, int depth)
{
    ibv_cq_init_attr_ex attr = {};

    attr.cqe           = depth;
    attr.comp_mask     = IBV_CQ_INIT_ATTR_MASK_FLAGS | IBV_CQ_INIT_ATTR_MASK_PD;
    attr.flags         = IBV_CREATE_CQ_ATTR_SINGLE_THREADED;
    attr.parent_domain = parent;
    return ibv_cq_ex_to_cq(ibv_create_cq_ex(parent->context, &attr));
}

bool is_readable(int fd, int timeout_ms)
{
    pollfd request = {fd, POLLIN, 0};

    return poll(&request, 1, timeout_ms) == 1;
}

} // namespace

node::node(const node_options &options) :
    options(options), memory(options.size),
    context(open_device(options.device)), pd(ibv_alloc_pd(context))
{
    require(pd != nullptr, "allocate a PD");
    if (options.is_lock_free) {
        pd = add_thread_domain(pd);
    }

    mr = ibv_reg_mr(pd, memory.data(), memory.size(),
                    IBV_ACCESS_LOCAL_WRITE |
                            ((caps() & CAN_READ) ? IBV_ACCESS_REMOTE_READ : 0) |
                            ((caps() & CAN_WRITE) ? IBV_ACCESS_REMOTE_WRITE :
                                                    0));
    require(mr != nullptr, "register memory");
    if (options.has_channel) {
        channel = ibv_create_comp_channel(context);
        require(channel != nullptr, "create a channel");
    }

    cq = options.is_lock_free ?
                 create_single_threaded_cq(pd, options.cq_depth) :
                 ibv_create_cq(context, options.cq_depth, nullptr, channel, 0);
    require(cq != nullptr, "create a CQ");
    qp = create_qp();
    require(qp != nullptr, "create a QP");
    if (options.is_started) {
        start(qp);
    }
}

node::~node()
{
    ibv_close_device(context);
}

uint32_t node::caps() const
{
    efadv_device_attr attr;

    require(efadv_query_device(context, &attr, sizeof(attr)) == 0, "query");
    return attr.device_caps;
}

address node::self() const
{
    address result = {{}, qp->qp_num, QKEY, mr->rkey, buffer(0, 0).addr};

    require(ibv_query_gid(context, 1, 0, &result.gid) == 0, "read the GID");
    return result;
}

ibv_ah *node::create_ah(const ibv_gid &gid) const
{
    ibv_ah_attr attr = {};

    attr.grh.dgid  = gid;
    attr.is_global = 1;
    attr.port_num  = 1;
    return ibv_create_ah(pd, &attr);
}

ibv_qp *node::create_qp() const
{
    efadv_qp_init_attr efa   = {};
    ibv_qp_init_attr_ex attr = {};

    attr.qp_type    = options.is_ud ? IBV_QPT_UD : IBV_QPT_DRIVER;
    attr.send_cq    = cq;
    attr.recv_cq    = cq;
    attr.cap        = {options.depth, options.depth, 2, 3, 32};
    attr.sq_sig_all = 1;
    attr.pd         = pd;
    attr.comp_mask  = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;

    attr.send_ops_flags = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM;
    if (options.is_ud) {
        return ibv_create_qp_ex(context, &attr);
    }

    if (caps() & CAN_READ) {
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_READ;
    }

    if (caps() & CAN_WRITE) {
        attr.send_ops_flags |= IBV_QP_EX_WITH_RDMA_WRITE |
                               IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
    }

    /* These follow the type; older headers call them reserved */
    auto *tail = reinterpret_cast<uint8_t *>(&efa) +
                 offsetof(efadv_qp_init_attr, driver_qp_type) +
                 sizeof(uint32_t);
    tail[0] = options.unsolicited;
    tail[2] = options.service_level;
    return efadv_create_qp_ex(context, &attr, &efa, sizeof(efa));
}

void node::start(ibv_qp *new_qp) const
{
    ibv_qp_attr attr = {};
    auto move        = [&](ibv_qp_state state, int mask) {
        attr.qp_state = state;
        require(ibv_modify_qp(new_qp, &attr, IBV_QP_STATE | mask) == 0,
                       "start the QP");
    };

    attr.port_num  = 1;
    attr.qkey      = QKEY;
    attr.rnr_retry = options.rnr_retry;
    move(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY);
    move(IBV_QPS_RTR, 0);
    move(IBV_QPS_RTS, IBV_QP_SQ_PSN | (options.is_ud ? 0 : IBV_QP_RNR_RETRY));
}

ibv_qp_state node::state() const
{
    ibv_qp_init_attr init;
    ibv_qp_attr attr;

    require(ibv_query_qp(qp, &attr, IBV_QP_STATE, &init) == 0, "query the QP");
    return attr.qp_state;
}

void node::connect(const address &to)
{
    remote = to;
    ah     = create_ah(to.gid);
    require(ah != nullptr, "create an AH");
}

ibv_sge node::buffer(size_t offset, uint32_t length) const
{
    return {reinterpret_cast<uintptr_t>(memory.data()) + offset, length,
            mr->lkey};
}

void node::fill(uint8_t seed)
{
    /* A prime period, so that a misplaced piece shows */
    for (size_t i = 0; i < memory.size(); ++i) {
        memory[i] = seed + (i % 251);
    }
}

int node::post_recv(std::vector<ibv_sge> buffers) const
{
    ibv_recv_wr wr = {buffers[0].addr, nullptr, buffers.data(),
                      static_cast<int>(buffers.size())};
    ibv_recv_wr *bad;

    return ibv_post_recv(qp, &wr, &bad);
}

int node::post_send(std::vector<ibv_sge> buffers, unsigned flags) const
{
    ibv_send_wr wr = {};
    ibv_send_wr *bad;

    wr.wr_id      = buffers[0].addr;
    wr.sg_list    = buffers.data();
    wr.num_sge    = static_cast<int>(buffers.size());
    wr.opcode     = IBV_WR_SEND;
    wr.send_flags = flags;
    wr.wr.ud      = {ah, remote.qpn, remote.qkey};
    return ibv_post_send(qp, &wr, &bad);
}

int node::post(ibv_wr_opcode opcode, ibv_sge local, size_t remote_offset,
               uint32_t imm) const
{
    ibv_qp_ex *ex   = ibv_qp_to_qp_ex(qp);
    uint64_t target = remote.memory + remote_offset;

    ibv_wr_start(ex);
    ex->wr_id    = local.addr;
    ex->wr_flags = 0;
    if (opcode == IBV_WR_RDMA_READ) {
        ibv_wr_rdma_read(ex, remote.rkey, target);
    } else if (opcode == IBV_WR_RDMA_WRITE) {
        ibv_wr_rdma_write(ex, remote.rkey, target);
    } else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM) {
        ibv_wr_rdma_write_imm(ex, remote.rkey, target, imm);
    } else if (opcode == IBV_WR_SEND_WITH_IMM) {
        ibv_wr_send_imm(ex, imm);
    } else {
        ibv_wr_send(ex);
    }

    ibv_wr_set_sge(ex, local.lkey, local.addr, local.length);
    ibv_wr_set_ud_addr(ex, ah, remote.qpn, remote.qkey);
    return ibv_wr_complete(ex);
}

int node::wait(int timeout_ms)
{
    using clock = std::chrono::steady_clock;
    auto end    = clock::now() + std::chrono::milliseconds(timeout_ms);

    for (bool is_last = false; !is_last;) {
        is_last   = clock::now() >= end;
        int count = ibv_poll_cq(cq, 1, &wc);

        require(count >= 0, "poll");
        if (count == 1) {
            return static_cast<int>(wc.vendor_err);
        }
    }

    return NO_COMPLETION;
}

int node::send(uint32_t length)
{
    return run(IBV_WR_SEND, buffer(0, length));
}

int node::run(ibv_wr_opcode opcode, ibv_sge local, size_t remote_offset)
{
    require(post(opcode, local, remote_offset) == 0, "post");
    return wait();
}

bool node::has_event(int timeout_ms) const
{
    return is_readable(channel->fd, timeout_ms);
}

bool node::has_async_event(int timeout_ms) const
{
    return is_readable(context->async_fd, timeout_ms);
}

void node::take_event() const
{
    ibv_cq *event_cq;
    void *cq_context;

    require((ibv_get_cq_event(channel, &event_cq, &cq_context) == 0) &&
                    (event_cq == cq),
            "read an event");
    ibv_ack_cq_events(cq, 1);
}

node_pair::node_pair(const node_options &of_a, const node_options &of_b) :
    a(of_a), b(of_b)
{
    a.connect(b.self());
    b.connect(a.self());
    a.fill(1);
}
