/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* One QP with all that it needs, through plain libibverbs and libefa */

#ifndef EMU_TEST_NODE_H_
#define EMU_TEST_NODE_H_

#include <infiniband/efadv.h>

#include <cstdint>
#include <vector>

/* The device's completion codes, and none */
enum {
    NO_COMPLETION = -1,
    OK,
    FLUSHED,
    INTERNAL,
    UNSUPPORTED,
    BAD_AH,
    BAD_LKEY,
    BAD_LENGTH,
    BAD_RKEY,
    ABORTED,
    BAD_QPN,
    RNR,
    SHORT_RECEIVE,
    UNRESPONSIVE = 13,
    UNKNOWN_PEER,
    UNREACHABLE,
    FEATURE_MISMATCH = 18
};

/* Older headers lack these */
constexpr uint32_t CAN_READ  = 1 << 0;
constexpr uint32_t CAN_WRITE = 1 << 3;

constexpr uint32_t QKEY     = 0x1234;
constexpr uint32_t MAX_SEND = 8928;

struct node_options {
    int device        = 0;
    unsigned depth    = 256;
    int cq_depth      = 1024;
    int rnr_retry     = 0;
    size_t size       = 1 << 20;
    bool is_ud        = false;
    bool has_channel  = false;
    bool unsolicited  = false;
    bool is_started   = true;
    bool is_lock_free = false; /* A thread domain and a single-threaded CQ */
    uint8_t service_level = 0;
};

/* Node options, as in WITH(depth = 16) */
#define WITH(_setting) \
    [] { \
        node_options options; \
        options._setting; \
        return options; \
    }()

/* What a peer must know */
struct address {
    ibv_gid gid;
    uint32_t qpn;
    uint32_t qkey;
    uint32_t rkey;
    uint64_t memory;
};

/* Set-up errors are thrown. Everything goes when the context is closed. */
class node {
public:
    explicit node(const node_options &options = node_options());
    ~node();
    node(const node &)            = delete;
    node &operator=(const node &) = delete;

    uint32_t caps() const;
    address self() const;
    ibv_ah *create_ah(const ibv_gid &gid) const;
    ibv_qp *create_qp() const;
    void start(ibv_qp *new_qp) const;
    ibv_qp_state state() const;

    /* Direct the following requests there */
    void connect(const address &to);

    ibv_sge buffer(size_t offset, uint32_t length) const;
    void fill(uint8_t seed);

    /* A request's id is the address of its first buffer */
    int post_recv(std::vector<ibv_sge> buffers) const;
    int post_send(std::vector<ibv_sge> buffers, unsigned flags = 0) const;
    int post(ibv_wr_opcode opcode, ibv_sge local, size_t remote_offset = 0,
             uint32_t imm = 0) const;

    /* Returns the next completion's code, and leaves it in wc */
    int wait(int timeout_ms = 5000);

    /* Post and wait */
    int send(uint32_t length = 64);
    int run(ibv_wr_opcode opcode, ibv_sge local, size_t remote_offset = 0);

    /* Whether the channel, or the context, has an event to read */
    bool has_event(int timeout_ms) const;
    bool has_async_event(int timeout_ms) const;
    void take_event() const;

    node_options options;
    std::vector<uint8_t> memory;
    ibv_context *context      = nullptr;
    ibv_pd *pd                = nullptr;
    ibv_mr *mr                = nullptr;
    ibv_comp_channel *channel = nullptr;
    ibv_cq *cq                = nullptr;
    ibv_qp *qp                = nullptr;
    ibv_ah *ah                = nullptr;
    address remote            = {};
    ibv_wc wc                 = {};
};

/* Two nodes that hold each other's address */
struct node_pair {
    explicit node_pair(const node_options &of_a = node_options(),
                       const node_options &of_b = node_options());

    node a;
    node b;
};

/* Long enough for whatever is going to happen */
constexpr int QUIET_MS = 20;

#define EXPECT_ERRNO(_error, _creation) \
    do { \
        bool has_failed = (_creation) == nullptr; \
        int error       = errno; \
        EXPECT_EQ(_error, has_failed ? error : 0) << #_creation; \
    } while (0)

#endif
