/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_mappings.h"
#include "efa_evict.h"

#include <ucm/api/ucm.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* PROCMAP_QUERY of Linux 6.11, which older headers lack */
#define UCT_EFA_MAPPING_QUERY    _IOWR('f', 17, uct_efa_mapping_t)
#define UCT_EFA_MAPPING_READABLE UCS_BIT(0)
#define UCT_EFA_MAPPING_WRITABLE UCS_BIT(1)

/* UCM makes the system call itself at priority 0 */
#define UCT_EFA_MAPPINGS_BEFORE (-1)
#define UCT_EFA_MAPPINGS_AFTER  1


typedef struct {
    uint64_t size;
    uint64_t wanted; /* UCT_EFA_MAPPING_*; the query fails without them */
    uint64_t address;
    uint64_t start;
    uint64_t end;
    uint64_t unused[3];
    uint64_t inode;
    uint64_t more_unused[4];
} uct_efa_mapping_t;


/* Has the kernel read a word of the page, or add 0 to it atomically. Where the
 * program would get a signal, that gives an error. */
static int uct_efa_mappings_touch(uint64_t address, int is_write)
{
    uint64_t word = ucs_align_down_pow2(address, sizeof(uint32_t));
    uint32_t idle = 0;
    long ret;

    ret = is_write ?
                  syscall(SYS_futex, &idle, FUTEX_WAKE_OP_PRIVATE, 0, 0ul, word,
                          FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 0)) :
                  syscall(SYS_futex, word, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0ul,
                          &idle, 0);
    return (ret >= 0) || (errno != EFAULT);
}

int uct_efa_mappings_can_read(const void *address)
{
    return uct_efa_mappings_touch((uintptr_t)address, 0);
}

static int uct_efa_mappings_touch_all(uct_efa_range_t range, int is_write)
{
    size_t page_size = ucs_get_page_size();
    uint64_t address;

    for (address = range.start; address < range.end;
         address = ucs_align_down_pow2(address, page_size) + page_size) {
        if (!uct_efa_mappings_touch(address, is_write)) {
            return 0;
        }
    }

    return 1;
}

/* Finds the mapping that has an address. Returns 0 if it lacks those rights. */
static int uct_efa_mappings_find(int fd, uint64_t address, uint64_t wanted,
                                 uct_efa_mapping_t *mapping)
{
    *mapping = (uct_efa_mapping_t){.size    = sizeof(*mapping),
                                   .wanted  = wanted,
                                   .address = address};
    return ioctl(fd, UCT_EFA_MAPPING_QUERY, mapping) == 0;
}

/* Costs a system call for each mapping, however many pages it has. Narrows the
 * window to the mappings of the access. */
static int uct_efa_mappings_query(int fd, uct_efa_probe_t *probe)
{
    uint64_t wanted  = probe->is_write ? UCT_EFA_MAPPING_WRITABLE :
                                         UCT_EFA_MAPPING_READABLE;
    uint64_t start   = probe->access.start;
    uint64_t address = start;
    uct_efa_mapping_t mapping;

    while (address < probe->access.end) {
        if (!uct_efa_mappings_find(fd, address, wanted, &mapping)) {
            return 0;
        }

        start   = ucs_min(start, mapping.start);
        address = ucs_min(mapping.end, probe->window.end);

        /* A mapping may reach beyond the end of its file */
        if ((mapping.inode != 0) && !uct_efa_mappings_touch(address - 1, 0)) {
            return 0;
        }
    }

    probe->window = uct_efa_range_overlap(probe->window,
                                          (uct_efa_range_t){start, address});
    return 1;
}

static int uct_efa_mappings_probe(void *arg, uct_efa_probe_t *probe)
{
    const uct_efa_mappings_t *mappings = arg;

    if ((mappings->fd >= 0) && uct_efa_mappings_query(mappings->fd, probe)) {
        return 1;
    }

    /* Without queries, each rendezvous would pay for every page that it reads */
    probe->window = probe->access;
    if ((mappings->fd < 0) && !probe->is_write && !probe->is_disturbed) {
        return uct_efa_mappings_touch(probe->access.start, 0) &&
               uct_efa_mappings_touch(probe->access.end - 1, 0);
    }

    return uct_efa_mappings_touch_all(probe->access, probe->is_write);
}

/* Marks the pages of a block that lie past its first @a kept bytes */
static void uct_efa_mappings_mark(const uct_efa_mappings_t *mappings,
                                  const void *block, size_t kept, size_t size,
                                  uct_efa_page_mark_t mark)
{
    size_t page_size      = ucs_get_page_size();
    uct_efa_range_t range = {ucs_align_down_pow2((uintptr_t)block, page_size) +
                                     ucs_align_up_pow2(kept, page_size),
                             ucs_align_up_pow2((uintptr_t)block + size,
                                               page_size)};

    if ((size > 0) && (range.start < range.end)) {
        uct_efa_regions_mark(mappings->regions, range, mark);
    }
}

/* UCM says "unmapped" for madvise(), MAP_FIXED and every mremap() too, and Open
 * MPI's hooks pass on nothing more exact. So that event only raises a doubt. */
static void
uct_efa_mappings_before(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    if (type == UCM_EVENT_VM_UNMAPPED) {
        if (!uct_efa_evict_is_reporting()) {
            uct_efa_mappings_mark(arg, event->vm_unmapped.address, 0,
                                  event->vm_unmapped.size,
                                  UCT_EFA_PAGE_DISTURBED);
        }
    } else if (((uintptr_t)event->munmap.address % ucs_get_page_size()) == 0) {
        uct_efa_mappings_mark(arg, event->munmap.address, 0, event->munmap.size,
                              UCT_EFA_PAGE_UNMAPPED);
    }
}

/* Another thread may have mapped and registered the old place by now. Its pages
 * are not marked as disturbed, so they are spared. */
static void
uct_efa_mappings_remapped(ucm_event_type_t type, ucm_event_t *event, void *arg)
{
    int is_moved = (event->mremap.result != event->mremap.address);

    if ((event->mremap.result != MAP_FAILED) &&
        !(event->mremap.flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED))) {
        uct_efa_mappings_mark(arg, event->mremap.address,
                              is_moved ? 0 : event->mremap.new_size,
                              event->mremap.old_size, UCT_EFA_PAGE_UNMAPPED);
    }
}

static int uct_efa_mappings_open(void)
{
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    uct_efa_mapping_t mapping;

    if ((fd >= 0) && !uct_efa_mappings_find(fd, (uintptr_t)&fd, 0, &mapping)) {
        close(fd);
        return -1;
    }

    return fd;
}

ucs_status_t
uct_efa_mappings_init(uct_efa_mappings_t *mappings, uct_efa_regions_t *regions)
{
    ucs_status_t status;

    mappings->regions = regions;
    mappings->fd      = uct_efa_mappings_open();
    uct_efa_regions_set_probe(regions, uct_efa_mappings_probe, mappings);

    /* Only the first asks for hooks, which would displace those of Open MPI.
     * Where there are no events, UCP cannot keep a key in its cache either. */
    status = ucm_set_event_handler(UCM_EVENT_VM_UNMAPPED,
                                   UCT_EFA_MAPPINGS_BEFORE,
                                   uct_efa_mappings_before, mappings);
    if (status == UCS_OK) {
        status = ucm_set_event_handler(UCM_EVENT_MUNMAP |
                                               UCM_EVENT_FLAG_NO_INSTALL,
                                       UCT_EFA_MAPPINGS_BEFORE,
                                       uct_efa_mappings_before, mappings);
    }

    if (status == UCS_OK) {
        status = ucm_set_event_handler(UCM_EVENT_MREMAP |
                                               UCM_EVENT_FLAG_NO_INSTALL,
                                       UCT_EFA_MAPPINGS_AFTER,
                                       uct_efa_mappings_remapped, mappings);
    }

    if (status == UCS_ERR_NO_MEMORY) {
        uct_efa_mappings_cleanup(mappings);
        return status;
    }

    return UCS_OK;
}

void uct_efa_mappings_cleanup(uct_efa_mappings_t *mappings)
{
    ucm_unset_event_handler(UCM_EVENT_VM_UNMAPPED | UCM_EVENT_MUNMAP,
                            uct_efa_mappings_before, mappings);
    ucm_unset_event_handler(UCM_EVENT_MREMAP, uct_efa_mappings_remapped,
                            mappings);
    if (mappings->fd >= 0) {
        close(mappings->fd);
    }
}
