/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "command.h"
#include "context.h"
#include "fault.h"
#include "process.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

typedef int (*emu_handler_func_t)(const emu_command_t *cmd);

#define EMU_COMMAND_HANDLER(_id, _name) \
    [IB_USER_VERBS_CMD_##_id] = emu_cmd_##_name,

static const emu_handler_func_t emu_handlers[] = {
        EMU_FOREACH_COMMAND(EMU_COMMAND_HANDLER)};

static void
emu_copy_in(const emu_command_t *cmd, size_t offset, void *data, size_t size)
{
    if (size == 0) {
        return;
    }

    memset(data, 0, size);
    if (offset < cmd->request_size) {
        memcpy(data, cmd->request + offset,
               MIN(size, cmd->request_size - offset));
    }
}

void emu_command_read(const emu_command_t *cmd, void *core, size_t core_size,
                      void *efa, size_t efa_size)
{
    emu_copy_in(cmd, 0, core, core_size);
    emu_copy_in(cmd, core_size, efa, efa_size);
}

static void emu_copy_out(const emu_command_t *cmd, size_t offset,
                         const void *data, size_t size)
{
    if ((size > 0) && (offset < cmd->reply_size)) {
        memcpy(cmd->reply + offset, data, MIN(size, cmd->reply_size - offset));
    }
}

void emu_command_reply(const emu_command_t *cmd, const void *core,
                       size_t core_size, const void *efa, size_t efa_size)
{
    size_t efa_offset = cmd->is_extended ? cmd->core_reply_size : core_size;

    emu_copy_out(cmd, 0, core, MIN(core_size, efa_offset));
    emu_copy_out(cmd, efa_offset, efa, efa_size);
}

/* Sizes are in words of 4 bytes, and a request starts with its reply's address
 * if it has one */
static bool
emu_command_parse_plain(emu_command_t *cmd, const struct ib_uverbs_cmd_hdr *hdr)
{
    uint64_t reply;

    emu_copy_in(cmd, 0, &reply, sizeof(reply));
    cmd->reply      = emu_pointer(reply);
    cmd->reply_size = hdr->out_words * sizeof(uint32_t);
    return hdr->in_words * sizeof(uint32_t) == sizeof(*hdr) + cmd->request_size;
}

/* Sizes are in words of 8 bytes, and a second header follows the first */
static bool emu_command_parse_extended(emu_command_t *cmd,
                                       const struct ib_uverbs_cmd_hdr *hdr)
{
    struct ib_uverbs_ex_cmd_hdr ex;

    if (cmd->request_size < sizeof(ex)) {
        return false;
    }

    emu_copy_in(cmd, 0, &ex, sizeof(ex));
    cmd->request += sizeof(ex);
    cmd->request_size -= sizeof(ex);
    cmd->reply           = emu_pointer(ex.response);
    cmd->core_reply_size = hdr->out_words * sizeof(uint64_t);
    cmd->reply_size      = cmd->core_reply_size +
                      (ex.provider_out_words * sizeof(uint64_t));
    return (hdr->in_words + ex.provider_in_words) * sizeof(uint64_t) ==
           cmd->request_size;
}

/* Linux lets a program clean up after its device has gone */
static bool emu_command_is_destruction(uint32_t id)
{
    return (id == IB_USER_VERBS_CMD_DESTROY_QP) ||
           (id == IB_USER_VERBS_CMD_DESTROY_CQ) ||
           (id == IB_USER_VERBS_CMD_DESTROY_AH) ||
           (id == IB_USER_VERBS_CMD_DEREG_MR) ||
           (id == IB_USER_VERBS_CMD_DEALLOC_PD);
}

static int emu_command_dispatch(const emu_command_t *cmd, uint32_t id)
{
    int device = cmd->context->device;

    if (emu_context_check_loss(cmd->context) &&
        !emu_command_is_destruction(id)) {
        return EIO;
    }

    if ((id >= EMU_ARRAY_SIZE(emu_handlers)) || (emu_handlers[id] == NULL) ||
        (cmd->is_extended && (id != IB_USER_VERBS_CMD_QUERY_DEVICE))) {
        return EOPNOTSUPP;
    }

    emu_count(device, EMU_COUNTER_COMMANDS, 1);
    return emu_fault_fails_command(device, id) ? ENOMEM : emu_handlers[id](cmd);
}

int emu_command_execute(const emu_command_t *cmd, uint32_t id)
{
    int ret;

    if (cmd->context->file.pid != getpid()) {
        return EACCES;
    }

    if (!emu_process_lock()) {
        return EDEADLK;
    }

    ret = emu_command_dispatch(cmd, id);
    emu_process_unlock();
    if ((ret != 0) && (id == IB_USER_VERBS_CMD_REG_MR)) {
        emu_count(cmd->context->device, EMU_COUNTER_MR_ERRORS, 1);
    }

    return ret;
}

int emu_command_run(emu_context_t *context, const void *buffer, size_t size)
{
    emu_command_t cmd = {.context = context};
    struct ib_uverbs_cmd_hdr hdr;

    if (size < sizeof(hdr)) {
        return EINVAL;
    }

    memcpy(&hdr, buffer, sizeof(hdr));
    cmd.request      = (const uint8_t *)buffer + sizeof(hdr);
    cmd.request_size = size - sizeof(hdr);
    cmd.is_extended  = (hdr.command & IB_USER_VERBS_CMD_FLAG_EXTENDED) != 0;
    if (!(cmd.is_extended ? emu_command_parse_extended(&cmd, &hdr) :
                            emu_command_parse_plain(&cmd, &hdr))) {
        return EINVAL;
    }

    if (cmd.reply_size > 0) {
        if (cmd.reply == NULL) {
            return EFAULT;
        }

        memset(cmd.reply, 0, cmd.reply_size);
    }

    return emu_command_execute(&cmd,
                               hdr.command & IB_USER_VERBS_CMD_COMMAND_MASK);
}
