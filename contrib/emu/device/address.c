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

#define EMU_ROUTE_PD_SHIFT  16
#define EMU_ROUTE_PEER_MASK 0xffffU

/* One word, so that senders can read it at any time */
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

int emu_cmd_create_ah(const emu_command_t *cmd)
{
    int device                           = cmd->context->device;
    struct ib_uverbs_create_ah_resp core = {0};
    struct efa_ibv_create_ah_resp efa    = {0};
    struct ib_uverbs_create_ah request;
    emu_object_t *pd, *ah;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    pd = emu_object_find(cmd->context, EMU_KIND_PD, request.pd_handle);
    if ((pd == NULL) || (request.attr.port_num != 1) ||
        !request.attr.is_global || (request.attr.grh.sgid_index != 0)) {
        return EINVAL;
    }

    ah = emu_object_create(cmd->context, EMU_KIND_AH, sizeof(*ah), pd);
    if (ah == NULL) {
        return ENOMEM;
    }

    emu_tables(device)->ah_routes[ah->slot] =
            emu_ah_route(pd->slot, emu_device_from_gid(request.attr.grh.dgid));
    core.ah_handle         = ah->handle;
    efa.efa_address_handle = ah->slot;
    emu_count(device, EMU_COUNTER_AHS_CREATED, 1);
    emu_command_reply(cmd, &core, sizeof(core), &efa, sizeof(efa));
    return 0;
}

int emu_cmd_destroy_ah(const emu_command_t *cmd)
{
    struct ib_uverbs_destroy_ah request;
    emu_object_t *ah;
    emu_qp_t *qp;

    emu_command_read(cmd, &request, sizeof(request), NULL, 0);
    ah = emu_object_find(cmd->context, EMU_KIND_AH, request.ah_handle);
    if (ah == NULL) {
        return EINVAL;
    }

    LIST_FOREACH(qp, &emu_process.qps, link) {
        if ((qp->super.pd == ah->pd) && !cmd->context->is_dead) {
            emu_send_flush(qp, ah->slot);
        }
    }

    emu_object_destroy(ah);
    return 0;
}
