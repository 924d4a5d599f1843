/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "attempt.h"
#include "fault.h"

#include <algorithm>
#include <cstring>
#include <sstream>
#include <stdexcept>
#include <utility>

namespace surface {

namespace {

constexpr size_t LENGTH = 20 * KB;

constexpr const char *LOST = "the interface is lost, as";

/* A get copies the first half to the second */
alignas(4096) uint8_t memory[2 * LENGTH];

/* The message is left to UCS. Its classes leave it to the status in turn, and
 * the other two log a real failure, which their wrappers do not. */
bool may_be_silent()
{
    return (fault::function() == "ucs_class_malloc") ||
           (fault::function() == "ucs_sys_fcntl_modfl") ||
           (fault::function() == "uct_efa_mpool_init");
}

size_t pack(void *dest, void *)
{
    memcpy(dest, pattern(0), LENGTH);
    return LENGTH;
}

} // namespace


attempt::attempt()
{
    memset(memory, 0, sizeof(memory));
    memcpy(memory, pattern(1), LENGTH);
    for (side &each : m_sides) {
        REQUIRE_OK(ucs_async_context_create(UCS_ASYNC_MODE_THREAD_SPINLOCK,
                                            &each.async));
        REQUIRE_OK(uct_worker_create(each.async, UCS_THREAD_MODE_SINGLE,
                                     &each.worker));
    }
}

attempt::~attempt()
{
    close();
    for (side &each : m_sides) {
        uct_worker_destroy(each.worker);
        ucs_async_context_destroy(each.async);
    }
}

void attempt::step(const char *name, const std::function<ucs_status_t()> &call)
{
    unsigned before     = fault::count();
    ucs_status_t status = (fault::window(), call());

    /* UCX adds this to our message */
    logs::take({"query_md_resources"});

    /* A pool that cannot grow says so each time, and on any thread */
    std::string lines;
    bool is_told = may_be_silent();
    std::istringstream logged(logs::take_all());
    for (std::string line; std::getline(logged, line);) {
        if (contains(line, {"memory pool", "efa_"})) {
            is_told = true;
        } else {
            lines += line + "\n";
        }
    }

    size_t count    = std::count(lines.begin(), lines.end(), '\n');
    bool has_struck = (fault::count() > before);
    bool has_failed = UCS_STATUS_IS_ERR(status);

    is_link_lost |= contains(lines, {LOST});
    if (is_link_lost) {
        return;
    }

    if ((count > (has_struck ? 1 : 0)) || (has_failed && !has_struck) ||
        ((count == 0) ? (has_failed && !is_told) :
                        (lines.rfind("efa", 0) != 0))) {
        throw std::runtime_error(std::string(name) + " returned '" +
                                 ucs_status_string(status) + "' and logged " +
                                 std::to_string(count) + " lines:\n" + lines);
    }

    if (has_failed) {
        ++errors;
        step(name, call);
    }
}

bool attempt::drive_until(const condition &is_done)
{
    return progress_until([&] {
        for (const side &each : m_sides) {
            uct_worker_progress(each.worker);
        }

        is_link_lost |= (logs::take({LOST}) > 0);
        return is_link_lost || is_done();
    });
}

ucs_status_t attempt::find_domain()
{
    uct_md_resource_desc_t names[4];
    uct_component_attr_t attr = {};

    attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT |
                      UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
    attr.md_resources   = names;
    ucs_status_t status = uct_component_query(efa_component(), &attr);
    if ((status != UCS_OK) || (attr.md_resource_count == 0)) {
        return (status != UCS_OK) ? status : UCS_ERR_NO_DEVICE;
    }

    /* No fault may bring another link in place of the right one */
    m_domain_name = names[0].md_name;
    REQUIRE(m_domain_name.rfind(expected_link() + "/", 0) == 0);
    return UCS_OK;
}

ucs_status_t attempt::find_device()
{
    uct_tl_resource_desc_t *devices;
    unsigned count;

    /* UCX passes a transport's error on as an empty list */
    REQUIRE_OK(uct_md_query_tl_resources(m_md, &devices, &count));
    if (count > 0) {
        m_device = (expected_link() == "udp") ? "lo" : devices[0].dev_name;
    }

    uct_release_tl_resource_list(devices);
    return (count > 0) ? UCS_OK : UCS_ERR_NO_DEVICE;
}

void attempt::open_domain()
{
    uct_md_config_t *config;

    step("listing domains", [&] { return find_domain(); });
    REQUIRE_OK(uct_md_config_read(efa_component(), nullptr, nullptr, &config));
    std::shared_ptr<void> owner(config, uct_config_release);
    step("opening the domain", [&] {
        return uct_md_open(efa_component(), m_domain_name.c_str(), config,
                           &m_md);
    });
    step("listing devices", [&] { return find_device(); });
}

void attempt::register_memory()
{
    uint8_t packed[sizeof(region::packed_key)];

    step("registering", [&] {
        return uct_md_mem_reg(m_md, memory, sizeof(memory),
                              UCT_MD_MEM_ACCESS_ALL, &m_memh);
    });
    REQUIRE_OK(uct_md_mkey_pack(m_md, m_memh, packed));
    step("unpacking the key",
         [&] { return uct_rkey_unpack(efa_component(), packed, &m_rkey); });
}

void attempt::open_interface(side &self)
{
    uct_iface_params_t params = {};
    uct_iface_config_t *config;

    params.field_mask = UCT_IFACE_PARAM_FIELD_OPEN_MODE |
                        UCT_IFACE_PARAM_FIELD_DEVICE |
                        UCT_IFACE_PARAM_FIELD_ERR_HANDLER;
    params.open_mode            = UCT_IFACE_OPEN_MODE_DEVICE;
    params.mode.device.tl_name  = "efa";
    params.mode.device.dev_name = m_device.c_str();
    params.err_handler = [](void *, uct_ep_h, ucs_status_t) { return UCS_OK; };
    REQUIRE_OK(
            uct_md_iface_config_read(m_md, "efa", nullptr, nullptr, &config));
    std::shared_ptr<void> owner(config, uct_config_release);
    step("opening an interface", [&] {
        return uct_iface_open(m_md, self.worker, &params, config, &self.iface);
    });

    auto take = [](void *count, void *data, size_t length, unsigned) {
        *(unsigned *)count += (length == LENGTH) &&
                              (memcmp(data, pattern(0), length) == 0);
        return UCS_OK;
    };
    REQUIRE_OK(uct_iface_get_device_address(
            self.iface, (uct_device_addr_t *)self.addr.device));
    REQUIRE_OK(uct_iface_get_address(self.iface,
                                     (uct_iface_addr_t *)self.addr.iface));
    REQUIRE_OK(
            uct_iface_set_am_handler(self.iface, AM_ID, take, &m_received, 0));
    uct_iface_progress_enable(self.iface,
                              UCT_PROGRESS_SEND | UCT_PROGRESS_RECV);
}

ucs_status_t attempt::connect()
{
    uct_ep_params_t params = {};

    params.field_mask = UCT_EP_PARAM_FIELD_IFACE | UCT_EP_PARAM_FIELD_DEV_ADDR |
                        UCT_EP_PARAM_FIELD_IFACE_ADDR;
    params.iface      = m_sides[0].iface;
    params.dev_addr   = (const uct_device_addr_t *)m_sides[1].addr.device;
    params.iface_addr = (const uct_iface_addr_t *)m_sides[1].addr.iface;
    return uct_ep_create(&params, &m_ep);
}

void attempt::talk()
{
    uct_iov_t iov = {memory + LENGTH, LENGTH, m_memh, 0, 1};
    auto post     = [&](const std::function<ssize_t()> &call) {
        ssize_t result = UCS_OK;

        REQUIRE(drive_until(
                [&] { return (result = call()) != UCS_ERR_NO_RESOURCE; }));
        return (result < 0) ? (ucs_status_t)result : UCS_OK;
    };

    step("sending", [&] {
        return post(
                [&] { return uct_ep_am_bcopy(m_ep, AM_ID, pack, nullptr, 0); });
    });
    step("getting", [&] {
        return post([&] {
            return uct_ep_get_zcopy(m_ep, &iov, 1, (uintptr_t)memory,
                                    m_rkey.rkey, &m_got);
        });
    });
    step("waiting", [&] {
        return post([&] {
            ucs_status_t status = uct_ep_flush(m_ep, 0, nullptr);

            return ((status == UCS_INPROGRESS) || (m_received == 0)) ?
                           UCS_ERR_NO_RESOURCE :
                           status;
        });
    });

    REQUIRE(is_link_lost ||
            ((m_received == 1) && (m_got.calls == 1) &&
             (m_got.status == UCS_OK) &&
             (memcmp(memory + LENGTH, pattern(1), LENGTH) == 0)));
}

void attempt::disconnect()
{
    if (m_ep != nullptr) {
        uct_ep_destroy(std::exchange(m_ep, nullptr));
    }
}

void attempt::close()
{
    disconnect();
    for (side &each : m_sides) {
        if (each.iface != nullptr) {
            uct_iface_close(std::exchange(each.iface, nullptr));
        }
    }

    if (m_rkey.rkey != UCT_INVALID_RKEY) {
        uct_rkey_release(efa_component(), &m_rkey);
        m_rkey.rkey = UCT_INVALID_RKEY;
    }

    if (m_memh != nullptr) {
        uct_md_mem_dereg(m_md, std::exchange(m_memh, nullptr));
    }

    if (m_md != nullptr) {
        uct_md_close(std::exchange(m_md, nullptr));
    }
}

void attempt::run()
{
    open_domain();
    register_memory();
    for (side &each : m_sides) {
        open_interface(each);
    }

    step("connecting", [&] { return connect(); });
    if (!is_link_lost) {
        talk();
    }

    step("closing the first interface", [&] {
        disconnect();
        uct_iface_close(std::exchange(m_sides[0].iface, nullptr));
        return UCS_OK;
    });
    step("closing the rest", [&] {
        close();
        return UCS_OK;
    });
}

} // namespace surface
