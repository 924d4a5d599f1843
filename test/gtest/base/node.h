/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_TEST_NODE_H_
#define EFA_TEST_NODE_H_

/* UCT's objects, as a user holds them. The link is the one that the environment
 * gives: that in UCX_EFA_LINKS, else SRD under efa_emu, else UDP on "lo". */

#include "support.h"

#include <uct/api/uct.h>
#include <uct/efa/efa_stats.h>

#include <deque>
#include <memory>

struct uct_efa_link;

namespace surface {

constexpr uint8_t AM_ID = 7;

enum op {
    AM_SHORT,
    AM_SHORT_IOV,
    AM_BCOPY,
    AM_ZCOPY,
    PUT_SHORT,
    PUT_BCOPY,
    PUT_ZCOPY,
    GET_BCOPY,
    GET_ZCOPY,
    ADD,      /* Of 1, to 64 bits */
    FETCH_ADD /* The same, and the old value goes to the local buffer */
};

constexpr op AM_OPS[]     = {AM_SHORT, AM_SHORT_IOV, AM_BCOPY, AM_ZCOPY};
constexpr op REMOTE_OPS[] = {PUT_SHORT, PUT_BCOPY, PUT_ZCOPY, GET_BCOPY,
                             GET_ZCOPY, ADD,       FETCH_ADD};

const char *name_of(op kind);

std::string expected_link();

uct_component_h efa_component();

/** Call for progress on the nodes that this thread has opened, if awake. */
unsigned progress();
bool progress_until(const condition &is_done);
void progress_for(double seconds);

/** Call for progress, and again for @a post, while that lacks resources. */
ucs_status_t retry(const std::function<ucs_status_t()> &post);

/** Flush this thread's nodes, and count the heap less their pools' free buffers. */
size_t heap_in_use();


struct local_span {
    const void *data;
    size_t length;
    uct_mem_h memh;
};


struct remote_spot {
    uint64_t address;
    uct_rkey_t rkey;
};


struct address {
    uint8_t device[64];
    uint8_t iface[64];
};


struct completion : uct_completion_t {
    completion();

    /** Note what the call that was given this completion has returned. */
    completion &posted(ucs_status_t result);

    ucs_status_t wait();

    unsigned calls = 0;
};


class domain {
public:
    domain();
    domain(const domain &) = delete;
    ~domain();

    uct_md_h md = nullptr;
    uct_md_attr_t attr;
    std::string device;
};


/* Zeroed and registered memory, between guard bytes that share its pages */
class region {
public:
    region(domain &owner, size_t size, unsigned rights = UCT_MD_MEM_ACCESS_ALL);
    region(const region &) = delete;
    ~region();

    region &fill(size_t number);
    bool has(size_t number) const;
    bool is_all(uint8_t value) const;
    bool has_guards() const;
    uint64_t word(size_t index = 0) const;

    local_span span() const;
    local_span span(size_t offset, size_t size) const;
    remote_spot spot(ptrdiff_t offset = 0) const;

    /* These keep the old remote key unpacked, for misuse */
    void deregister();
    void invalidate();
    void remap();

    uint8_t *data;
    const size_t length;
    uct_mem_h memh         = nullptr;
    uint8_t packed_key[64] = {};

private:
    void map(void *where);

    domain &m_domain;
    unsigned m_rights;
    std::vector<uct_rkey_bundle_t> m_keys;
};


struct node_options {
    ucs_async_mode_t async_mode   = UCS_ASYNC_MODE_THREAD_SPINLOCK;
    ucs_thread_mode_t thread_mode = UCS_THREAD_MODE_SINGLE;
    bool takes_errors             = true;
    std::shared_ptr<domain> shared_domain;
};


/* A worker with one interface. It owns the regions and completions that it
 * hands out, so that they outlast whatever a failed case leaves in flight. */
class node {
public:
    explicit node(const node_options &options = {});
    node(const node &) = delete;
    ~node();

    /** Whether a node can be opened with the present settings. */
    static bool can_open();

    void close();
    region &map(size_t length, unsigned rights = UCT_MD_MEM_ACCESS_ALL);
    completion &new_completion();
    ucs_status_t flush();
    bool wait_for_messages(size_t count);

    /** Arm the interface, and sleep on it unless it is busy. */
    void sleep_once(unsigned events = UCT_EVENT_RECV | UCT_EVENT_SEND_COMP);
    int event_fd() const;

    size_t max_length(op kind) const;
    bool may_use_rdma(op kind) const;
    uct_efa_stats_t stats() const;

    /** How many messages of a burst leave at once. */
    unsigned burst_start() const;
    uct_efa_link *link() const;
    std::string link_name() const;

    std::shared_ptr<domain> dom;
    ucs_async_context_t *async = nullptr;
    uct_worker_h worker        = nullptr;
    uct_iface_h iface          = nullptr;
    uct_iface_attr_t attr;
    address addr = {};

    /* It gets no progress call; the async thread still serves it */
    bool is_asleep = false;

    /* Messages go to the handler if there is one, and else to the inbox */
    std::function<void(const void *, size_t)> on_message;
    std::vector<std::string> inbox;

    std::function<void()> on_failure;
    std::vector<uct_ep_h> failed;

private:
    void open(const node_options &options);
    void release();

    std::deque<region> m_regions;
    std::deque<completion> m_completions;
};


/* While this lasts, not even the async thread serves the node: it is like a
 * stopped process. A device may still take its packets and serve RDMA. */
class freeze {
public:
    explicit freeze(node &target);
    freeze(const freeze &) = delete;
    ~freeze();

    void end();

private:
    node *m_node;
};


class endpoint {
public:
    endpoint(node &owner, const address &peer);
    endpoint(const endpoint &) = delete;
    ~endpoint();

    void destroy();

    /** One try. A length that a call returns becomes UCS_OK. */
    ucs_status_t try_post(op kind, local_span local, remote_spot remote = {},
                          uct_completion_t *comp = nullptr) const;
    completion &post(op kind, local_span local, remote_spot remote = {});

    /** Send message(number, length). */
    ucs_status_t try_send(size_t number, size_t length) const;
    void send(size_t number, size_t length) const;

    /** Send numbered messages until that is refused. Returns how many. */
    size_t saturate(size_t length) const;

    /** Call for progress until a flush has nothing left to wait for. */
    void drain() const;

    completion &flush(unsigned flags = 0);
    completion &check();

    uct_ep_h ep = nullptr;

private:
    node &m_owner;
};

} // namespace surface

#endif
