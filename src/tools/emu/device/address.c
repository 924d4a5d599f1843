/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "address.h"
#include "command.h"
#include "process.h"
#include "send.h"

#include <errno.h>
#include <rdma/efa-abi.h>
#include <string.h>

#define EMU_ROUTE_PD_SHIFT  16
#define EMU_ROUTE_PEER_MASK 0xffffU

typedef struct {
    emu_object_t super;
    uint8_t gid[EMU_GID_SIZE];
} emu_ah_t;

/* A route is one word, so that senders can read it without a lock */
static uint32_t emu_ah_route(uint32_t pdn, int peer)
{
    return ((pdn + 1) << EMU_ROUTE_PD_SHIFT) | (uint32_t)(peer + 1);
}

bool emu_ah_resolve(int device, uint32_t pdn, uint16_t ah, int *peer_p)
{
    uint32_t route = (ah < EMU_MAX_AHS) ? emu_tables(device)->ah_routes[ah] : 0;

    *peer_p = (int)(route & EMU_ROUTE_PEER_MASK) - 1;
    return route == emu_ah_route(pdn, *peer_p);
}

uint16_t emu_ah_find(int device, uint32_t pdn, int peer)
{
    emu_tables_t *tables = emu_tables(device);
    uint32_t route       = emu_ah_route(pdn, peer);

    for (int ah = 0; ah < tables->num_used[EMU_KIND_AH]; ++ah) {
        if (tables->ah_routes[ah] == route) {
            return ah;
        }
    }

    return EMU_NO_AH;
}

/* @return An AH of this PD and GID, other than @a except, or NULL. */
static emu_ah_t *emu_ah_find_twin(const emu_object_t *pd, const uint8_t *gid,
                                  const emu_ah_t *except)
{
    emu_ah_t *ah;

    for (uint32_t handle = 0; handle < emu_objects_end(); ++handle) {
        ah = emu_object_find(pd->context, EMU_KIND_AH, handle);
        if ((ah != NULL) && (ah != except) && (ah->super.pd == pd) &&
            (memcmp(ah->gid, gid, sizeof(ah->gid)) == 0)) {
            return ah;
        }
    }

    return NULL;
}

int emu_cmd_create_ah(const emu_command_t *cmd)
{
    int device                           = cmd->context->device;
    struct ib_uverbs_create_ah_resp core = {0};
    struct efa_ibv_create_ah_resp efa    = {0};
    struct ib_uverbs_create_ah request;
    emu_ah_t *ah, *twin;
    emu_object_t *pd;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    pd = emu_object_find(cmd->context, EMU_KIND_PD, request.pd_handle);
    if ((pd == NULL) || (request.attr.port_num != 1) ||
        !request.attr.is_global || (request.attr.grh.sgid_index != 0)) {
        return EINVAL;
    }

    twin = emu_ah_find_twin(pd, request.attr.grh.dgid, NULL);
    ah   = (twin != NULL) ?
                   emu_object_create_twin(&twin->super, sizeof(*ah)) :
                   emu_object_create(cmd->context, EMU_KIND_AH, sizeof(*ah), pd);
    if (ah == NULL) {
        return ENOMEM;
    }

    memcpy(ah->gid, request.attr.grh.dgid, sizeof(ah->gid));
    emu_tables(device)->ah_routes[ah->super.slot] =
            emu_ah_route(pd->slot, emu_device_from_gid(ah->gid));
    core.ah_handle         = ah->super.handle;
    efa.efa_address_handle = ah->super.slot;
    emu_count(device, EMU_COUNTER_AHS_CREATED, 1);
    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
    return 0;
}

void emu_ah_destroy(emu_object_t *object)
{
    const emu_ah_t *ah = (const emu_ah_t *)object;
    emu_qp_t *qp;

    if (emu_ah_find_twin(object->pd, ah->gid, ah) != NULL) {
        emu_object_destroy_twin(object);
        return;
    }

    LIST_FOREACH(qp, &emu_process.qps, link) {
        if ((qp->super.pd == object->pd) && !object->context->is_dead) {
            emu_send_flush(qp, object->slot);
        }
    }

    emu_object_destroy(object);
}

int emu_cmd_destroy_ah(const emu_command_t *cmd)
{
    struct ib_uverbs_destroy_ah request;
    emu_object_t *ah;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    ah = emu_object_find(cmd->context, EMU_KIND_AH, request.ah_handle);
    if (ah == NULL) {
        return EINVAL;
    }

    emu_ah_destroy(ah);
    return 0;
}
