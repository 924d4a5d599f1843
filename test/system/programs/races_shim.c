/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* Shows ThreadSanitizer two things that a stock UCX hides from it. The linker's
 * --wrap sends the calls here. */

#include <ucs/async/async_fwd.h>

#include <sanitizer/tsan_interface.h>
#include <sys/mman.h>

#define MAX_FD 1024

static ucs_async_event_cb_t handlers[MAX_FD];

__typeof__(ucs_async_set_event_handler) __real_ucs_async_set_event_handler;
__typeof__(ucs_async_remove_handler) __real_ucs_async_remove_handler;
__typeof__(mmap) __interceptor_mmap;


static void call_handler(int fd, ucs_event_set_types_t events, void *arg)
{
    handlers[fd](fd, events, arg);
    __tsan_release(&handlers[fd]);
}

ucs_status_t __wrap_ucs_async_set_event_handler(ucs_async_mode_t mode, int fd,
                                                ucs_event_set_types_t events,
                                                ucs_async_event_cb_t handler,
                                                void *arg,
                                                ucs_async_context_t *async)
{
    if (fd >= MAX_FD) {
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    handlers[fd] = handler;
    return __real_ucs_async_set_event_handler(mode, fd, events, call_handler,
                                              arg, async);
}

/* UCS waits for a call that is under way, with atomics */
ucs_status_t __wrap_ucs_async_remove_handler(int id, int is_sync)
{
    ucs_status_t status = __real_ucs_async_remove_handler(id, is_sync);

    if (is_sync && (status == UCS_OK) && (id < MAX_FD)) {
        __tsan_acquire(&handlers[id]);
    }

    return status;
}

/* UCM's hook goes around the sanitizer, which must learn that memory is new */
void *__wrap_mmap(void *address, size_t size, int prot, int flags, int fd,
                  off_t offset)
{
    return __interceptor_mmap(address, size, prot, flags, fd, offset);
}
