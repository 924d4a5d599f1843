/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "channel.h"
#include "command.h"
#include "files.h"
#include "process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* A duplicate would share O_NONBLOCK with the program's descriptor */
static int emu_channel_reopen(int fd)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    return open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

int emu_cmd_create_comp_channel(const emu_command_t *cmd)
{
    emu_channel_t *channel = malloc(sizeof(*channel));
    struct ib_uverbs_create_comp_channel_resp reply;
    int fds[2];

    if ((channel == NULL) || (pipe2(fds, O_CLOEXEC) != 0)) {
        goto err_free;
    }

    fcntl(fds[1], F_SETFL, O_NONBLOCK);
    channel->write_fd = fds[1];
    channel->purge_fd = emu_channel_reopen(fds[0]);
    if (channel->purge_fd < 0) {
        goto err_close_pipe;
    }

    if (!emu_file_add(&channel->file, EMU_FILE_CHANNEL, fds[0])) {
        goto err_close_reader;
    }

    reply.fd = fds[0];
    emu_command_reply(cmd, &reply, sizeof(reply), NULL, 0);
    return 0;

err_close_reader:
    close(channel->purge_fd);
err_close_pipe:
    close(fds[0]);
    close(fds[1]);
err_free:
    free(channel);
    return EMFILE;
}

bool emu_channel_signal(const emu_channel_t *channel, uint64_t user_handle)
{
    return write(channel->write_fd, &user_handle, sizeof(user_handle)) > 0;
}

uint32_t emu_channel_purge(const emu_channel_t *channel, uint64_t user_handle)
{
    uint32_t num_purged = 0;
    int num_bytes       = 0;
    uint64_t event;

    ioctl(channel->purge_fd, FIONREAD, &num_bytes);
    for (size_t n = num_bytes / sizeof(event);
         (n > 0) && (read(channel->purge_fd, &event, sizeof(event)) > 0); --n) {
        if (event == user_handle) {
            ++num_purged;
        } else {
            emu_channel_signal(channel, event);
        }
    }

    return num_purged;
}

void emu_channel_close(emu_channel_t *channel)
{
    emu_cq_t *cq;

    if (!emu_process_lock()) {
        return;
    }

    emu_file_remove(&channel->file);
    LIST_FOREACH(cq, &emu_process.cqs, link) {
        if (cq->channel == channel) {
            cq->channel = NULL;
        }
    }

    emu_process_unlock();
    close(channel->write_fd);
    close(channel->purge_fd);
    free(channel);
}
