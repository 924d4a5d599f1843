/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include <uct/efa/efa_def.h>

extern "C" {
#include <uct/efa/base/efa_component.h>
#include <uct/efa/base/efa_iface.h>
#include <uct/efa/core/efa_chan.h>
}

#include "node.h"

#include <algorithm>
#include <malloc.h>
#include <stdexcept>
#include <sys/mman.h>

namespace surface {

namespace {

constexpr size_t GUARD       = 256;
constexpr uint8_t GUARD_BYTE = 0xa5;

thread_local std::vector<node *> open_nodes;

bool is_filled(const uint8_t *data, size_t length, uint8_t value)
{
    return (data[0] == value) && (memcmp(data, data + 1, length - 1) == 0);
}

std::string first_domain_name()
{
    uct_component_attr_t attr = {};

    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT;
    REQUIRE_OK(uct_component_query(efa_component(), &attr));
    REQUIRE(attr.md_resource_count > 0);

    std::vector<uct_md_resource_desc_t> names(attr.md_resource_count);
    attr.field_mask   = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources = names.data();
    REQUIRE_OK(uct_component_query(efa_component(), &attr));
    return names[0].md_name;
}

std::string first_device_name(uct_md_h md)
{
    uct_tl_resource_desc_t *devices;
    unsigned count;

    REQUIRE_OK(uct_md_query_tl_resources(md, &devices, &count));
    std::string name = (count > 0) ? devices[0].dev_name : "";
    uct_release_tl_resource_list(devices);
    return name;
}

ucs_status_t take_message(void *arg, void *data, size_t length, unsigned flags)
{
    node *self = (node *)arg;

    if (self->on_message) {
        self->on_message(data, length);
    } else {
        self->inbox.emplace_back((const char *)data, length);
    }

    return UCS_OK;
}

ucs_status_t take_error(void *arg, uct_ep_h ep, ucs_status_t status)
{
    node *self = (node *)arg;

    /* A report without an error matches no endpoint, and so fails the case */
    self->failed.push_back(UCS_STATUS_IS_ERR(status) ? ep : nullptr);
    if (self->on_failure) {
        self->on_failure();
    }

    return UCS_OK;
}

size_t pack(void *dest, void *arg)
{
    const auto *local = (const local_span *)arg;

    memcpy(dest, local->data, local->length);
    return local->length;
}

void unpack(void *arg, const void *data, size_t length)
{
    memcpy(arg, data, length);
}

ucs_status_t status_of_length(ssize_t result, size_t length)
{
    REQUIRE((result < 0) || ((size_t)result == length));
    return (result < 0) ? (ucs_status_t)result : UCS_OK;
}

ucs_status_t am_short(uct_ep_h ep, const local_span &local)
{
    uint64_t header;

    REQUIRE(local.length >= sizeof(header));
    memcpy(&header, local.data, sizeof(header));
    return uct_ep_am_short(ep, AM_ID, header,
                           (const char *)local.data + sizeof(header),
                           local.length - sizeof(header));
}

size_t free_bytes(const uct_efa_pools_t &pools)
{
    size_t total = 0;

    for (const ucs_mpool_t &pool : pools.mp) {
        for (auto *chunk = pool.data->chunks; chunk != nullptr;
             chunk       = chunk->next) {
            total += malloc_usable_size(chunk);
        }
    }

    return total - pools.in_use;
}

} // namespace


const char *name_of(op kind)
{
    static const char *names[] = {"am_short",  "am_short_iov", "am_bcopy",
                                  "am_zcopy",  "put_short",    "put_bcopy",
                                  "put_zcopy", "get_bcopy",    "get_zcopy",
                                  "add",       "fetch_add"};

    return names[kind];
}

std::string expected_link()
{
    const char *links = getenv("UCX_EFA_LINKS");

    if ((links != nullptr) && (strcmp(links, "auto") != 0)) {
        return links;
    }

    return (getenv("EFA_EMU_FABRIC") != nullptr) ? "srd" : "udp";
}

uct_component_h efa_component()
{
    uct_component_h *list;
    unsigned count;

    REQUIRE_OK(uct_query_components(&list, &count));
    bool is_listed = (std::count(list, list + count, &uct_efa_component) == 1);
    uct_release_component_list(list);
    REQUIRE(is_listed);
    return &uct_efa_component;
}

unsigned progress()
{
    unsigned count = 0;

    for (node *each : open_nodes) {
        if (!each->is_asleep) {
            count += uct_worker_progress(each->worker);
        }
    }

    return count;
}

bool progress_until(const condition &is_done)
{
    for (double end = now() + PATIENCE; !is_done(); progress()) {
        if (now() > end) {
            return false;
        }
    }

    return true;
}

void progress_for(double seconds)
{
    for (double end = now() + seconds; now() < end;) {
        if (progress() == 0) {
            nap(100e-6);
        }
    }
}

ucs_status_t retry(const std::function<ucs_status_t()> &post)
{
    ucs_status_t status = UCS_ERR_NO_RESOURCE;

    REQUIRE(progress_until([&] {
        status = post();
        return status != UCS_ERR_NO_RESOURCE;
    }));
    return status;
}

size_t heap_in_use()
{
    std::deque<freeze> stopped;
    size_t spare = 0;

    /* How much is unacknowledged at any moment is a matter of timing */
    for (const node *each : open_nodes) {
        REQUIRE(progress_until([&] {
            return uct_iface_flush(each->iface, 0, nullptr) == UCS_OK;
        }));
    }

    for (node *each : open_nodes) {
        stopped.emplace_back(*each);
        spare += free_bytes(
                ((uct_efa_iface_t *)each->iface)->engine.core->conns.env.pools);
    }

    return heap_bytes() - spare;
}

completion::completion() :
    uct_completion_t{[](uct_completion_t *self) {
                         ++static_cast<completion *>(self)->calls;
                     },
                     1, UCS_OK}
{
}

completion &completion::posted(ucs_status_t result)
{
    if (result != UCS_INPROGRESS) {
        status = result;
        --count;
        ++calls;
    }

    return *this;
}

ucs_status_t completion::wait()
{
    REQUIRE(progress_until([this] { return calls > 0; }));
    return status;
}

domain::domain()
{
    std::string name = first_domain_name();
    uct_md_config_t *config;

    if (name.substr(0, name.find('/')) != expected_link()) {
        throw std::runtime_error("got domain " + name + ", not link " +
                                 expected_link() + "; set UCX_EFA_LINKS");
    }

    REQUIRE_OK(uct_md_config_read(efa_component(), nullptr, nullptr, &config));
    ucs_status_t opened = uct_md_open(efa_component(), name.c_str(), config,
                                      &md);
    uct_config_release(config);
    REQUIRE_OK(opened);
    REQUIRE_OK(uct_md_query(md, &attr));
    device = (expected_link() == "udp") ? "lo" : first_device_name(md);
}

domain::~domain()
{
    uct_md_close(md);
}

region::region(domain &owner, size_t size, unsigned rights) :
    data(nullptr), length(size), m_domain(owner), m_rights(rights)
{
    map(nullptr);
}

region::~region()
{
    if (memh != nullptr) {
        uct_md_mem_dereg(m_domain.md, memh);
    }

    for (const uct_rkey_bundle_t &key : m_keys) {
        uct_rkey_release(&uct_efa_component, &key);
    }

    munmap(data - GUARD, length + (2 * GUARD));
}

void region::map(void *where)
{
    void *start = mmap(where, length + (2 * GUARD), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uct_rkey_bundle_t key;

    REQUIRE(start != MAP_FAILED);
    data = (uint8_t *)start + GUARD;
    memset(data - GUARD, GUARD_BYTE, GUARD);
    memset(data + length, GUARD_BYTE, GUARD);

    REQUIRE(m_domain.attr.rkey_packed_size <= sizeof(packed_key));
    REQUIRE_OK(uct_md_mem_reg(m_domain.md, data, length, m_rights, &memh));
    REQUIRE_OK(uct_md_mkey_pack(m_domain.md, memh, packed_key));
    REQUIRE_OK(uct_rkey_unpack(&uct_efa_component, packed_key, &key));
    m_keys.push_back(key);
}

region &region::fill(size_t number)
{
    memcpy(data, pattern(number), length);
    return *this;
}

bool region::has(size_t number) const
{
    return (memcmp(data, pattern(number), length) == 0) && has_guards();
}

bool region::is_all(uint8_t value) const
{
    return is_filled(data, length, value) && has_guards();
}

bool region::has_guards() const
{
    return is_filled(data - GUARD, GUARD, GUARD_BYTE) &&
           is_filled(data + length, GUARD, GUARD_BYTE);
}

uint64_t region::word(size_t index) const
{
    return __atomic_load_n((const uint64_t *)data + index, __ATOMIC_SEQ_CST);
}

local_span region::span() const
{
    return span(0, length);
}

local_span region::span(size_t offset, size_t size) const
{
    return {data + offset, size, memh};
}

remote_spot region::spot(ptrdiff_t offset) const
{
    return {(uintptr_t)data + offset, m_keys.back().rkey};
}

void region::deregister()
{
    REQUIRE_OK(uct_md_mem_dereg(m_domain.md, memh));
    memh = nullptr;
}

void region::invalidate()
{
    uct_md_mem_dereg_params_t params = {};
    completion done;

    params.field_mask = UCT_MD_MEM_DEREG_FIELD_MEMH |
                        UCT_MD_MEM_DEREG_FIELD_FLAGS |
                        UCT_MD_MEM_DEREG_FIELD_COMPLETION;
    params.flags = UCT_MD_MEM_DEREG_FLAG_INVALIDATE;
    params.memh  = memh;
    params.comp  = &done;
    REQUIRE_OK(uct_md_mem_dereg_v2(m_domain.md, &params));
    memh = nullptr;
    REQUIRE_OK(done.wait());
    REQUIRE(done.calls == 1);
}

void region::remap()
{
    const uint8_t *before;
    size_t tries = 0;

    /* New pages at the same address, which another thread may take first */
    do {
        REQUIRE(++tries <= 10);
        before = data;
        deregister();
        REQUIRE(munmap(data - GUARD, length + (2 * GUARD)) == 0);
        map(data - GUARD);
    } while (data != before);
}

node::node(const node_options &options)
{
    try {
        open(options);
    } catch (...) {
        release();
        throw;
    }
}

node::~node()
{
    release();
}

bool node::can_open()
{
    try {
        node trial;
    } catch (const std::runtime_error &) {
        return false;
    }

    return true;
}

void node::open(const node_options &options)
{
    uct_iface_params_t params = {};
    uct_iface_config_t *config;

    dom = options.shared_domain ? options.shared_domain :
                                  std::make_shared<domain>();
    REQUIRE_OK(ucs_async_context_create(options.async_mode, &async));
    REQUIRE_OK(uct_worker_create(async, options.thread_mode, &worker));

    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                        UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG;
    params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name  = "efa";
    params.mode.device.dev_name = dom->device.c_str();
    params.err_handler          = options.takes_errors ? take_error : nullptr;
    params.err_handler_arg      = this;
    REQUIRE_OK(uct_md_iface_config_read(dom->md, "efa", nullptr, nullptr,
                                        &config));
    ucs_status_t opened = uct_iface_open(dom->md, worker, &params, config,
                                         &iface);
    uct_config_release(config);
    REQUIRE_OK(opened);
    REQUIRE(link_name() == expected_link());

    REQUIRE_OK(uct_iface_query(iface, &attr));
    REQUIRE(attr.device_addr_len <= sizeof(addr.device));
    REQUIRE(attr.iface_addr_len <= sizeof(addr.iface));
    REQUIRE_OK(uct_iface_get_device_address(iface,
                                            (uct_device_addr_t *)addr.device));
    REQUIRE_OK(uct_iface_get_address(iface, (uct_iface_addr_t *)addr.iface));
    REQUIRE_OK(uct_iface_set_am_handler(iface, AM_ID, take_message, this, 0));
    uct_iface_progress_enable(iface, UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
    open_nodes.push_back(this);
}

void node::release()
{
    open_nodes.erase(std::remove(open_nodes.begin(), open_nodes.end(), this),
                     open_nodes.end());
    if (iface != nullptr) {
        uct_iface_close(iface);
    }

    if (worker != nullptr) {
        uct_worker_destroy(worker);
    }

    if (async != nullptr) {
        ucs_async_context_destroy(async);
    }

    iface  = nullptr;
    worker = nullptr;
    async  = nullptr;
}

void node::close()
{
    release();
    for (const completion &each : m_completions) {
        REQUIRE((each.calls == 1) && (each.count == 0));
    }
}

region &node::map(size_t length, unsigned rights)
{
    return m_regions.emplace_back(*dom, length, rights);
}

completion &node::new_completion()
{
    return m_completions.emplace_back();
}

ucs_status_t node::flush()
{
    completion &done = new_completion();

    return done.posted(retry([&] { return uct_iface_flush(iface, 0, &done); }))
            .wait();
}

bool node::wait_for_messages(size_t count)
{
    return progress_until([&] { return inbox.size() >= count; }) &&
           (inbox.size() == count);
}

void node::sleep_once(unsigned events)
{
    ucs_status_t armed = uct_iface_event_arm(iface, events);

    if (armed != UCS_ERR_BUSY) {
        REQUIRE_OK(armed);
        REQUIRE(is_readable(event_fd(), PATIENCE));
    }
}

int node::event_fd() const
{
    int fd;

    REQUIRE_OK(uct_iface_event_fd_get(iface, &fd));
    return fd;
}

size_t node::max_length(op kind) const
{
    const size_t limits[] = {attr.cap.am.max_short,  attr.cap.am.max_short,
                             attr.cap.am.max_bcopy,  attr.cap.am.max_zcopy,
                             attr.cap.put.max_short, attr.cap.put.max_bcopy,
                             attr.cap.put.max_zcopy, attr.cap.get.max_bcopy,
                             attr.cap.get.max_zcopy, sizeof(uint64_t),
                             sizeof(uint64_t)};

    return limits[kind];
}

bool node::may_use_rdma(op kind) const
{
    unsigned flags = link()->attr.flags;

    return ((kind == PUT_ZCOPY) && (flags & UCT_EFA_LINK_FLAG_RDMA_WRITE)) ||
           ((kind == GET_ZCOPY) && (flags & UCT_EFA_LINK_FLAG_RDMA_READ));
}

uct_efa_stats_t node::stats() const
{
    uct_efa_lock(&((uct_efa_iface_t *)iface)->engine);
    uct_efa_stats_t copy = link()->stats;
    uct_efa_unlock(&((uct_efa_iface_t *)iface)->engine);
    return copy;
}

unsigned node::burst_start() const
{
    uct_efa_lock(&((uct_efa_iface_t *)iface)->engine);
    unsigned start = ((uct_efa_iface_t *)iface)->engine.hold.start;
    uct_efa_unlock(&((uct_efa_iface_t *)iface)->engine);
    return start;
}

uct_efa_link *node::link() const
{
    return ((uct_efa_iface_t *)iface)->engine.link;
}

std::string node::link_name() const
{
    return uct_efa_link_name(((uct_efa_iface_t *)iface)->driver_id);
}

freeze::freeze(node &target) : m_node(&target)
{
    uct_efa_lock(&((uct_efa_iface_t *)target.iface)->engine);
    target.is_asleep = true;
}

freeze::~freeze()
{
    end();
}

void freeze::end()
{
    if (m_node != nullptr) {
        m_node->is_asleep = false;
        uct_efa_unlock(&((uct_efa_iface_t *)m_node->iface)->engine);
        m_node = nullptr;
    }
}

endpoint::endpoint(node &owner, const address &peer) : m_owner(owner)
{
    uct_ep_params_t params = {};

    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface      = owner.iface;
    params.dev_addr   = (const uct_device_addr_t *)peer.device;
    params.iface_addr = (const uct_iface_addr_t *)peer.iface;
    REQUIRE_OK(uct_ep_create(&params, &ep));
}

endpoint::~endpoint()
{
    destroy();
}

void endpoint::destroy()
{
    if ((ep != nullptr) && (m_owner.iface != nullptr)) {
        uct_ep_destroy(ep);
    }

    ep = nullptr;
}

ucs_status_t endpoint::try_post(op kind, local_span local, remote_spot remote,
                                uct_completion_t *comp) const
{
    uct_iov_t iov = {(void *)local.data, local.length, local.memh, 0, 1};

    switch (kind) {
    case AM_SHORT:
        return am_short(ep, local);
    case AM_SHORT_IOV:
        return uct_ep_am_short_iov(ep, AM_ID, &iov, 1);
    case AM_BCOPY:
        return status_of_length(uct_ep_am_bcopy(ep, AM_ID, pack, &local, 0),
                                local.length);
    case AM_ZCOPY:
        return uct_ep_am_zcopy(ep, AM_ID, nullptr, 0, &iov, 1, 0, comp);
    case PUT_SHORT:
        return uct_ep_put_short(ep, local.data, local.length, remote.address,
                                remote.rkey);
    case PUT_BCOPY:
        return status_of_length(uct_ep_put_bcopy(ep, pack, &local,
                                                 remote.address, remote.rkey),
                                local.length);
    case PUT_ZCOPY:
        return uct_ep_put_zcopy(ep, &iov, 1, remote.address, remote.rkey, comp);
    case GET_BCOPY:
        return uct_ep_get_bcopy(ep, unpack, iov.buffer, local.length,
                                remote.address, remote.rkey, comp);
    case GET_ZCOPY:
        return uct_ep_get_zcopy(ep, &iov, 1, remote.address, remote.rkey, comp);
    case ADD:
        return uct_ep_atomic64_post(ep, UCT_ATOMIC_OP_ADD, 1, remote.address,
                                    remote.rkey);
    default:
        return uct_ep_atomic64_fetch(ep, UCT_ATOMIC_OP_ADD, 1,
                                     (uint64_t *)iov.buffer, remote.address,
                                     remote.rkey, comp);
    }
}

completion &endpoint::post(op kind, local_span local, remote_spot remote)
{
    completion &done = m_owner.new_completion();

    return done.posted(
            retry([&] { return try_post(kind, local, remote, &done); }));
}

ucs_status_t endpoint::try_send(size_t number, size_t length) const
{
    bool is_short = (length >= 8) && (length <= m_owner.attr.cap.am.max_short);

    return try_post(is_short ? AM_SHORT : AM_BCOPY,
                    {pattern(number), length, nullptr});
}

void endpoint::send(size_t number, size_t length) const
{
    ucs_status_t status = try_send(number, length);

    if (status == UCS_ERR_NO_RESOURCE) {
        status = retry([&] { return try_send(number, length); });
    }

    REQUIRE_OK(status);
}

size_t endpoint::saturate(size_t length) const
{
    size_t count = 0;
    size_t before;

    /* The first refusal may only mean that the link is full */
    do {
        before = count;
        while (try_send(count, length) == UCS_OK) {
            REQUIRE(++count < (256 * MB / length));
        }

        progress_for(0.01);
    } while (count > before);

    return count;
}

void endpoint::drain() const
{
    REQUIRE(progress_until(
            [&] { return uct_ep_flush(ep, 0, nullptr) == UCS_OK; }));
}

completion &endpoint::flush(unsigned flags)
{
    completion &done = m_owner.new_completion();

    return done.posted(retry([&] { return uct_ep_flush(ep, flags, &done); }));
}

completion &endpoint::check()
{
    completion &done = m_owner.new_completion();

    return done.posted(retry([&] { return uct_ep_check(ep, 0, &done); }));
}

} // namespace surface
