/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#ifndef EFA_SIM_ENGINE_H_
#define EFA_SIM_ENGINE_H_

/* The transport's engine, as engine.c compiles it for the simulator: under other
 * names, and with kernel.cc in place of the clock, the kernel and UCS's thread.
 * Include this last, as it redefines system calls. */

#include <uct/efa/compat/efa_compat.h>
#include <uct/efa/core/efa_chan.h>

#include <ucs/sys/sock.h>
#include <ucs/time/time.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

BEGIN_C_DECLS

uint64_t sim_now(void);
int sim_open(int kind);
int sim_epoll_ctl(int op, int fd);
void sim_timerfd_settime(int fd, const struct itimerspec *spec);
void sim_eventfd_set(int fd, int is_readable);
ucs_status_t sim_set_handler(int fd, ucs_async_event_cb_t handler, void *arg);

END_C_DECLS

enum {
    SIM_FD_EPOLL,
    SIM_FD_TIMER,
    SIM_FD_EVENT,
    SIM_FD_LINK,
    SIM_FD_KINDS
};

#define ucs_get_time()       sim_now()
#define ucs_time_sec_value() ((double)UCT_EFA_SEC)
#define epoll_create1(...)   sim_open(SIM_FD_EPOLL)
#define timerfd_create(...)  sim_open(SIM_FD_TIMER)
#define eventfd(...)         sim_open(SIM_FD_EVENT)
#define ucs_close_fd(_fd_p)  (*(_fd_p) = -1)
#define epoll_ctl(_set, _op, _fd, _event) \
    ((void)(_event), sim_epoll_ctl(_op, _fd))
#define timerfd_settime(_fd, _flags, _spec, _old) \
    sim_timerfd_settime(_fd, _spec)
#define eventfd_write(_fd, _value)    sim_eventfd_set(_fd, 1)
#define eventfd_read(_fd, _value_p)   (*(_value_p) = 0, sim_eventfd_set(_fd, 0))
#define ucs_async_remove_handler(...) ((void)0)
#define ucs_async_set_event_handler(_mode, _fd, _events, _func, _arg, _async) \
    sim_set_handler(_fd, _func, _arg)

/* One real thread plays all, so membarrier() has nothing to do, and the worker's
 * lock is a count */
#define syscall(_number, _command, _flags) ((void)(_command), 0)
#undef UCS_ASYNC_BLOCK
#undef UCS_ASYNC_UNBLOCK
#define UCS_ASYNC_BLOCK(_async)   (++(_async)->poll_block)
#define UCS_ASYNC_UNBLOCK(_async) (--(_async)->poll_block)
#define uct_efa_async_try_block(_async) \
    (((_async)->poll_block == 0) && UCS_ASYNC_BLOCK(_async))

/* The program has the transport's own engine too. The linker reports a name
 * that is missing here as defined twice. */
#define uct_efa_async_drained       sim_async_drained
#define uct_efa_async_hand_over     sim_async_hand_over
#define uct_efa_async_start         sim_async_start
#define uct_efa_async_stop          sim_async_stop
#define uct_efa_async_take_over     sim_async_take_over
#define uct_efa_drive_drain         sim_drive_drain
#define uct_efa_drive_transmit_now  sim_drive_transmit_now
#define uct_efa_engine_arm          sim_engine_arm
#define uct_efa_engine_posted       sim_engine_posted
#define uct_efa_engine_push         sim_engine_push
#define uct_efa_engine_start        sim_engine_start
#define uct_efa_lock_claim          sim_lock_claim
#define uct_efa_lock_claimed        sim_lock_claimed
#define uct_efa_lock_is_holder_away sim_lock_is_holder_away
#define uct_efa_lock_try            sim_lock_try
#define uct_efa_lock_try_borrow     sim_lock_try_borrow
#define uct_efa_lock_unclaim        sim_lock_unclaim
#define uct_efa_lock_wait           sim_lock_wait
#define uct_efa_wakeup_arm          sim_wakeup_arm
#define uct_efa_wakeup_clear_signal sim_wakeup_clear_signal
#define uct_efa_wakeup_disarm       sim_wakeup_disarm
#define uct_efa_wakeup_has_news     sim_wakeup_has_news
#define uct_efa_wakeup_is_due       sim_wakeup_is_due
#define uct_efa_wakeup_refused      sim_wakeup_refused
#define uct_efa_wakeup_signal       sim_wakeup_signal

#include <uct/efa/engine/efa_engine.h>

#endif
