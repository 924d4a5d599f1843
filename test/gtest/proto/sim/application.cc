/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "application.h"

#include <array>
#include <cstring>
#include <stdexcept>
#include <utility>

namespace sim {

constexpr uint64_t PEER_TIMEOUT = 30 * SEC;

/* What docs/architecture.md promises. The engine is borrowed after 5 ms, and the
 * thread takes an async delay to find the lock taken, and another to try again. */
constexpr uint64_t ASYNC_DELAY  = MSEC;
constexpr unsigned BORROW_TURNS = 7;

/* A poll may leave timers for a busy link, and the link for waiting messages */
constexpr uint64_t TIMER_SLACK = 200 * USEC;
constexpr uint64_t READ_SLACK  = 100 * USEC;

/* After this many progress calls in a row, the thread must keep out */
constexpr unsigned POLLING = 20;

constexpr uint64_t KEY        = 1;
constexpr size_t LONGEST_POST = 6000;

/* Messages are cut from this, and gets read its start */
static const auto CONTENT = [] {
    std::array<uint8_t, LONGEST_POST + 256> bytes = {};
    random rng(0);

    std::generate(bytes.begin(), bytes.end(), [&] { return rng.next(); });
    return bytes;
}();

/* A message starts with a word that has its number and the length of the rest */
static uint64_t head_of(uint32_t number, size_t length)
{
    return (uint64_t(number) << 32) | length;
}


const uct_efa_core_ops_t application::OPS = {
        [](void *arg, uint8_t id, void *data, size_t length) {
            static_cast<application *>(arg)->receive(
                    id, static_cast<uint8_t *>(data), length);
        },
        [](void *arg, void *, ucs_status_t status) {
            auto *self = static_cast<application *>(arg);

            if ((self->m_awaited-- == 0) || (status != UCS_OK)) {
                self->fail("got a wrong completion");
            }

            self->called_back();
        },
        [](void *arg, uct_efa_unpack_func_t, void *, const void *data,
           size_t length) {
            auto *self = static_cast<application *>(arg);

            self->m_world.count("get answered");
            if (memcmp(data, CONTENT.data(), length) != 0) {
                self->fail("got wrong data");
            }
        },
        [](void *) {},
        [](void *owner, ucs_status_t) {
            static_cast<application *>(owner)->fail("lost a peer");
        }};


application::application(net &network, unsigned port, bool may_hold) :
    /* The link is never full, so only the engine can keep output waiting */
    device(network.open(port, {1472, UINT16_MAX})), m_world(network.home),
    m_rng(m_world.rng),
    m_kernel(m_world, device, m_rng.log_range(100, 100 * USEC)),
    m_may_hold(may_hold)
{
    uct_efa_region_t region      = {KEY,
                                    uintptr_t(CONTENT.data()),
                                    LONGEST_POST,
                                    UCT_EFA_RIGHT_GET,
                                    0,
                                    0,
                                    0};
    uct_efa_core_params_t params = {};

    uct_efa_regions_create(&m_regions);
    uct_efa_regions_add(m_regions, &region);
    params.ops  = &OPS;
    params.arg  = this;
    params.name = m_engine.name = "application";
    params.link = m_engine.link = &device;
    params.regions              = m_regions;
    params.id                   = port + 1;
    params.seed                 = m_rng.next();
    params.timeout              = PEER_TIMEOUT;
    params.credit_pool          = 4 << 20;
    m_context.mode              = UCS_ASYNC_MODE_THREAD_SPINLOCK;
    if ((uct_efa_core_create(&params, &m_engine.core) != UCS_OK) ||
        (uct_efa_engine_start(&m_engine, &m_context, may_hold) != UCS_OK)) {
        throw std::runtime_error("an engine cannot be started");
    }

    m_kernel.before_thread = [this] {
        SIM_TRACE(m_world, std::to_string(device.port) + " runs its thread");
        if (std::exchange(m_polls, 0) >= POLLING) {
            fail("was disturbed by the thread while it polled");
        }

        m_has_thread_run = true;
        check();
        if (m_engine.in_progress && device.has_events()) {
            m_world.count("events during a callback");
        } else if (uct_efa_hold_has_any(&m_engine.hold)) {
            m_world.count("held for the thread");
        }
    };
    m_kernel.after_thread = [this] {
        check();
        check_invariants();
    };
    m_kernel.on_signal = [this] {
        m_armed = 0;
        if (m_is_asleep) {
            m_world.count("woken");
            wake();
        }
    };
}

application::~application()
{
    uct_efa_engine_stop(&m_engine);
    uct_efa_core_destroy(m_engine.core);
    uct_efa_regions_destroy(m_regions);
}

void application::connect(application &to)
{
    endpoint &ep = m_endpoints.emplace_back(endpoint{&to, nullptr, {}, 0});

    if (uct_efa_chan_create(m_engine.core, to.device.port + 1,
                            &to.device.attr.addr, this, &ep.chan) != UCS_OK) {
        fail("cannot connect");
    }
}

void application::start(unsigned actions)
{
    m_actions = actions;
    m_world.after(m_rng.log_range(1, MSEC), [this] { act(); });
}

void application::act()
{
    m_polls = 0;
    if (m_actions == 0) {
        sleep(UCT_EVENT_RECV, UCT_EFA_NEVER);
        return;
    }

    --m_actions;
    switch (m_rng.below(7)) {
    case 0:
    case 1:
        burst(m_rng.percent(30) ? 1 : m_rng.log_range(2, 255),
              m_rng.log_range(10, 20 * USEC));
        break;
    case 2:
        m_dawdle_time = m_rng.percent(50) ? m_rng.log_range(USEC, 50 * MSEC) :
                                            0;
        [[fallthrough]];
    case 3:
        poll(m_rng.log_range(1, 127), m_rng.log_range(USEC, 100 * USEC));
        break;
    case 4:
        sleep(m_rng.pick<unsigned>({UCT_EVENT_RECV, UCT_EVENT_SEND_COMP}),
              m_rng.log_range(10 * USEC, 100 * MSEC));
        break;
    default:
        SIM_TRACE(m_world, std::to_string(device.port) + " goes away");
        m_world.after(m_rng.percent(3) ? (2 * PEER_TIMEOUT) :
                                         m_rng.log_range(30 * USEC, 200 * MSEC),
                      [this] { act(); });
    }
}

void application::burst(unsigned left, uint64_t gap)
{
    post();
    m_world.after(gap, [=] { (left > 1) ? burst(left - 1, gap) : act(); });
}

void application::poll(unsigned left, uint64_t gap)
{
    progress();
    m_polls = (m_armed != 0) ? 0 : (m_polls + 1);
    if (m_polls == (POLLING + (ASYNC_DELAY / gap))) {
        m_world.count("polled for longer than the delay");
    }

    m_world.after(gap, [=] { (left > 1) ? poll(left - 1, gap) : act(); });
}

/* If the time runs out, the program goes on with the descriptor still armed */
void application::sleep(unsigned events, uint64_t duration)
{
    SIM_TRACE(m_world, std::to_string(device.port) + " arms");
    check();
    m_armed = 0;
    if (uct_efa_engine_arm(&m_engine, events) != UCS_OK) {
        m_world.count("sleep refused");
        m_seen_retires = uct_efa_core_retire_count(m_engine.core);
        check();
        wake();
        return;
    }

    if (m_kernel.is_signalled) {
        fail("cannot sleep, as an old signal is left");
    }

    m_armed     = events;
    m_is_asleep = true;
    ++m_naps;
    check();
    if (duration != UCT_EFA_NEVER) {
        m_world.after(duration, [this, nap = m_naps] {
            if ((nap == m_naps) && std::exchange(m_is_asleep, false)) {
                act();
            }
        });
    }
}

void application::wake()
{
    m_is_asleep = false;
    m_world.after(m_rng.range(1, m_kernel.max_lag), [this] { poll(1, USEC); });
}

/* As uct_efa_ep_am_short() */
ucs_status_t application::send_message(endpoint &ep)
{
    size_t length = m_rng.log_range(0, m_rng.percent(90) ? 127 : LONGEST_POST);
    uint64_t head = head_of(ep.sent, length);
    size_t total  = sizeof(head) + length;
    const void *rest = &CONTENT[ep.sent % 256];
    auto fill        = [&](void *dest) {
        memcpy(mempcpy(dest, &head, sizeof(head)), rest, length);
    };
    void *dest = uct_efa_post_am_append(ep.chan, device.port, total);

    if (dest != nullptr) {
        m_world.count("appended");
        uct_efa_hold_append(&m_engine.hold);
        fill(dest);
        return UCS_OK;
    }

    bool is_held = admit(ep);
    if (!is_held && !uct_efa_hold_has_any(&m_engine.hold) &&
        uct_efa_chan_am_direct(ep.chan, device.port, head, rest, total,
                               m_world.now())) {
        uct_efa_engine_sent(&m_engine, m_world.now(), m_world.now());
        return UCS_OK;
    }

    ucs_status_t status = uct_efa_post_am_short(ep.chan, device.port, total,
                                                &dest);
    if (status == UCS_OK) {
        fill(dest);
    }

    return end_call(ep, is_held, status);
}

ucs_status_t application::send_get(endpoint &ep)
{
    uct_efa_remote_t remote = {uintptr_t(CONTENT.data()), KEY,
                               UCT_EFA_LINK_NO_KEY};
    bool is_held            = admit(ep);

    return end_call(ep, is_held,
                    uct_efa_post_get_bcopy(
                            ep.chan, &remote, m_rng.log_range(1, LONGEST_POST),
                            [](void *, const void *, size_t) {}, nullptr,
                            this));
}

/* As uct_efa_call_admit(). Returns whether to hold the operation. */
bool application::admit(endpoint &ep)
{
    bool is_held = m_engine.in_progress ||
                   uct_efa_hold_post(&m_engine.hold, &ep.share, m_world.now());

    uct_efa_chan_set_burst(ep.chan, is_held && !m_engine.in_progress);
    return is_held;
}

/* As uct_efa_call_end() */
ucs_status_t
application::end_call(endpoint &ep, bool is_held, ucs_status_t status)
{
    if (UCS_STATUS_IS_ERR(status)) {
        uct_efa_engine_push(&m_engine);
        return status;
    }

    /* A full batch leaves, and only what has just been posted may stay */
    if (is_held && uct_efa_chan_fills_batch(ep.chan)) {
        m_world.count("filled a batch");
        m_held_since = UCT_EFA_NEVER;
    }

    uct_efa_engine_posted(&m_engine, ep.chan, is_held, m_world.now());
    m_has_posted = true;
    return status;
}

/* What finds no room is not tried again */
void application::post()
{
    endpoint &ep =
            m_endpoints[m_rng.percent(80) ? 0 :
                                            m_rng.below(m_endpoints.size())];
    uint64_t packets = device.stats.tx_packets;
    bool is_lone     = !m_engine.in_progress &&
                   (m_world.now() > (m_posted_at + ASYNC_DELAY)) &&
                   (uct_efa_core_deadline(m_engine.core) == UCT_EFA_NEVER) &&
                   !uct_efa_core_has_operations(m_engine.core);

    SIM_TRACE(m_world, std::to_string(device.port) + " posts");
    check();
    uct_efa_lock(&m_engine);
    ucs_status_t status = m_rng.percent(5) ? send_get(ep) : send_message(ep);
    uct_efa_unlock(&m_engine);
    check();

    m_posted_at = m_world.now();
    ep.sent += (status == UCS_OK);
    m_awaited += (status == UCS_INPROGRESS);
    if (is_lone && (status == UCS_OK)) {
        m_world.count("lone message");
        if (device.stats.tx_packets == packets) {
            fail("kept a lone message back");
        }
    }

    if (!m_may_hold && !m_engine.in_progress &&
        uct_efa_core_has_output(m_engine.core)) {
        fail("held an operation with holding off");
    }
}

/* As uct_efa_iface_progress() */
void application::progress()
{
    SIM_TRACE(m_world, std::to_string(device.port) + " polls");
    check();
    m_has_thread_run = false;
    m_has_posted     = false;
    uct_efa_lock(&m_engine);
    uint64_t now   = uct_efa_engine_begin_progress(&m_engine);
    unsigned count = uct_efa_core_poll(m_engine.core, now, 128);
    while (uct_efa_core_dispatch(m_engine.core)) {
        ++count;
    }

    uct_efa_engine_end_progress(&m_engine, now, count);
    uct_efa_unlock(&m_engine);
    m_seen_retires = uct_efa_core_retire_count(m_engine.core);
    check();
    check_invariants();
}

void application::receive(unsigned from, const uint8_t *data, size_t length)
{
    uint32_t number = m_received[from]++;
    uint64_t head   = head_of(number, length - sizeof(head));

    if ((memcmp(data, &head, sizeof(head)) != 0) ||
        (memcmp(data + sizeof(head), &CONTENT[number % 256],
                length - sizeof(head)) != 0)) {
        fail("got a wrong message");
    }

    called_back();
}

void application::called_back()
{
    unsigned depth = uct_efa_lock_leave(&m_engine);

    if (m_rng.percent(3)) {
        m_world.count("posted in a callback");
        post();
    }

    /* The rest of the world goes on from within the callback */
    if (m_dawdle_time != 0) {
        uint64_t end = m_world.now() + m_dawdle_time;

        SIM_TRACE(m_world, std::to_string(device.port) + " dawdles");
        check();
        m_polls         = 0;
        m_dawdled_from  = m_world.now();
        m_dawdled_until = UCT_EFA_NEVER;
        m_world.after(std::exchange(m_dawdle_time, 0), [] {});
        while (m_world.step(end)) {
        }

        m_dawdled_until = m_world.now();
        check();
    }

    uct_efa_lock_enter(&m_engine, depth);
}

/* Comes before and after each run of the engine, so it sees how long all waits */
void application::check()
{
    uct_efa_core_t *core = m_engine.core;
    uint64_t now         = m_world.now();
    uint64_t deadline    = uct_efa_core_deadline(core);

    check_wait(m_held_since, 0, "held its output");
    check_wait(device.unread_since, READ_SLACK, "left its link unread");
    check_wait(m_due_since, TIMER_SLACK, "missed its core's deadline");
    if (!uct_efa_core_has_output(core)) {
        m_held_since = UCT_EFA_NEVER;
    }

    /* An idle engine has no timer. So the acknowledgements that a progress call makes
     * may wait for the end of that call, unless something else wakes the thread. */
    bool may_wait = m_engine.in_progress && !m_has_thread_run;
    if (uct_efa_core_has_output(core) && (!may_wait || m_has_posted)) {
        m_held_since = std::min(m_held_since, now);
    }

    if (may_wait) {
        return;
    }

    if (std::exchange(m_deadline, deadline) != deadline) {
        m_due_since = std::max(deadline, now);
    }

    if ((m_armed == 0) || m_engine.in_progress) {
        return;
    }

    if (uct_efa_core_has_input(core)) {
        fail("was not woken for a message or a completion");
    } else if ((m_armed & UCT_EVENT_SEND_COMP) &&
               (uct_efa_core_retire_count(core) != m_seen_retires)) {
        fail("was not woken for a send that had ended");
    }
}

void application::check_invariants()
{
    if (const char *broken = uct_efa_core_check(m_engine.core)) {
        fail(std::string("breaks an invariant: ") + broken);
    }
}

void application::check_wait(uint64_t since, uint64_t slack, const char *what)
{
    uint64_t now   = m_world.now();
    unsigned turns = (since <= m_dawdled_until) ? BORROW_TURNS : 1;

    /* Each long callback starts the wait anew */
    since = std::max(since, m_dawdled_from);
    if ((since < now) &&
        ((now - since) >
         (slack + (turns * (ASYNC_DELAY + m_kernel.max_lag))))) {
        fail(what + (" for " + std::to_string((now - since) / USEC) + " us"));
    }
}

void application::fail(const std::string &what)
{
    m_world.fail("application " + std::to_string(device.port) + " " + what);
}

void application::audit()
{
    check();
    for (const endpoint &ep : m_endpoints) {
        if (ep.to->m_received[device.port] != ep.sent) {
            fail("sent a message that never arrived");
        }
    }

    if ((m_awaited != 0) || uct_efa_core_has_operations(m_engine.core)) {
        fail("has operations that never ended");
    }
}

} // namespace sim
