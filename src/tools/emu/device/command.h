/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/* The uverbs commands that libibverbs writes to a device's descriptor */

#ifndef EMU_COMMAND_H_
#define EMU_COMMAND_H_

#include "objects.h"

#include <rdma/ib_user_verbs.h>


/*
 * A request and its reply each hold a structure of the RDMA core, and then one
 * of the EFA driver. Both grow from release to release, so handlers work on
 * copies: what the caller did not send reads as zero, and what it has no room
 * for is dropped.
 */
typedef struct {
    emu_context_t *context;
    const uint8_t *request;
    size_t request_size;
    uint8_t *reply;
    size_t reply_size;
    size_t core_reply_size; /* Known for extended commands only */
    bool is_extended;
    uint64_t buffer_id; /* Of the dma-buf that is being registered, or 0 */
} emu_command_t;


/** Copy the request's two structures out. The second may be empty. */
void emu_command_read(const emu_command_t *cmd, void *core, size_t core_size,
                      void *efa, size_t efa_size);


/** Fill in the reply's two structures. The second may be empty. */
void emu_command_reply(const emu_command_t *cmd, const void *core,
                       size_t core_size, const void *efa, size_t efa_size);


/** Run a command that has been parsed. @return 0 or an errno value. */
int emu_command_execute(const emu_command_t *cmd, uint32_t id);


/** Parse and run what was written. @return 0 or an errno value. */
int emu_command_run(emu_context_t *context, const void *buffer, size_t size);


/* The handlers run under the process's lock, and return 0 or an errno value */
#define EMU_COMMAND_DECLARE(_id, _name) \
    int emu_cmd_##_name(const emu_command_t *cmd);

EMU_FOREACH_COMMAND(EMU_COMMAND_DECLARE)

#endif
