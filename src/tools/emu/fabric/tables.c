/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "tables.h"
#include "member.h"

#include <fcntl.h>
#include <unistd.h>

static emu_tables_t *_Atomic emu_mapped_tables[EMU_MAX_DEVICES];

emu_tables_t *emu_tables(int device)
{
    emu_tables_t *tables = emu_mapped_tables[device];
    int fd;

    if (tables != NULL) {
        return tables;
    }

    fd = emu_fabric_open(O_RDWR, EMU_DEVICE_FILE, device);
    if (fd < 0) {
        return NULL;
    }

    tables = emu_fabric_map(fd, 0, sizeof(*tables));
    close(fd);
    emu_mapped_tables[device] = tables;
    return tables;
}

static atomic_ushort *emu_tables_owners(emu_tables_t *tables, emu_kind_t kind)
{
    atomic_ushort *const owners[] = {[EMU_KIND_PD] = tables->pd_owners,
                                     [EMU_KIND_CQ] = tables->cq_owners,
                                     [EMU_KIND_QP] = tables->qp_owners,
                                     [EMU_KIND_AH] = tables->ah_owners,
                                     [EMU_KIND_MR] = tables->mr_owners};

    return owners[kind];
}

static int emu_tables_scan(int device, emu_kind_t kind, int member, int first)
{
    emu_tables_t *tables  = emu_tables(device);
    atomic_ushort *owners = emu_tables_owners(tables, kind);
    unsigned short nobody;

    for (int i = first; i < emu_device_config(device)->limits[kind]; ++i) {
        if (owners[i] != EMU_NOBODY) {
            continue;
        }

        /* The count rises first, so that the slot is found if this process dies
         * while it holds the slot. */
        emu_atomic_raise(&tables->num_used[kind], i + 1);
        nobody = EMU_NOBODY;
        if (atomic_compare_exchange_strong(&owners[i], &nobody, member)) {
            tables->first_free[kind] = i + 1;
            return i;
        }
    }

    return EMU_ANY;
}

int emu_tables_claim(int device, emu_kind_t kind, int member)
{
    int slot = EMU_ANY;

    /* Only registrations are so many, and so frequent, that the scan needs a
     * hint of where to start. */
    if (kind == EMU_KIND_MR) {
        slot = emu_tables_scan(device, kind, member,
                               emu_tables(device)->first_free[kind]);
    }

    if (slot == EMU_ANY) {
        emu_members_reap();
        slot = emu_tables_scan(device, kind, member, 0);
    }

    return slot;
}

void emu_tables_release(int device, emu_kind_t kind, int slot)
{
    emu_tables_t *tables = emu_tables(device);

    if (kind == EMU_KIND_QP) {
        tables->qps[slot].is_open = false;
        ++tables->qps[slot].generation;
    } else if (kind == EMU_KIND_AH) {
        tables->ah_routes[slot] = 0;
    } else if (kind == EMU_KIND_MR) {
        tables->mrs[slot].key = 0;
    }

    emu_tables_owners(tables, kind)[slot] = EMU_NOBODY;
    if (slot < tables->first_free[kind]) {
        tables->first_free[kind] = slot;
    }
}

int64_t emu_tables_count_pages(int device)
{
    emu_tables_t *tables = emu_tables(device);
    int64_t count        = 0;

    for (int i = 1; (tables != NULL) && (i <= emu_fabric->num_members); ++i) {
        count += tables->pages[i];
    }

    return count;
}

bool emu_tables_claim_pages(int device, int member, int64_t count)
{
    int64_t limit = emu_device_config(device)->limits[EMU_LIMIT_PAGES];

    /* Each member has a sum of its own, which stays right whenever it dies */
    emu_tables(device)->pages[member] += count;
    if (emu_tables_count_pages(device) > limit) {
        emu_members_reap();
        if (emu_tables_count_pages(device) > limit) {
            emu_tables_release_pages(device, member, count);
            return false;
        }
    }

    return true;
}

void emu_tables_release_pages(int device, int member, int64_t count)
{
    emu_tables(device)->pages[member] -= count;
}

static void emu_tables_reap_kind(int device, emu_kind_t kind, int member)
{
    emu_tables_t *tables = emu_tables(device);

    for (int i = 0; (tables != NULL) && (i < tables->num_used[kind]); ++i) {
        if (emu_tables_owners(tables, kind)[i] == member) {
            emu_tables_release(device, kind, i);
        }
    }
}

void emu_tables_reap(int member)
{
    for (int device = 0; device < emu_fabric->num_devices; ++device) {
        /* PDs last: their numbers must not be reused while others name them */
        for (int kind = EMU_KIND_LAST - 1; kind >= 0; --kind) {
            emu_tables_reap_kind(device, kind, member);
        }

        if (emu_tables(device) != NULL) {
            emu_tables(device)->pages[member] = 0;
        }
    }
}

int emu_tables_count(int device, emu_kind_t kind)
{
    emu_tables_t *tables = emu_tables(device);
    int count            = 0;

    for (int i = 0; (tables != NULL) && (i < tables->num_used[kind]); ++i) {
        count += emu_tables_owners(tables, kind)[i] != EMU_NOBODY;
    }

    return count;
}
