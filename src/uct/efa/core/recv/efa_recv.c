/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_recv.h"


void uct_efa_receiver_init(uct_efa_receiver_t *receiver,
                           const uct_efa_env_t *env)
{
    uct_efa_message_init(receiver);
    uct_efa_grant_init(receiver, env->params.credit_pool);
}

void uct_efa_recv_init(uct_efa_recv_t *recv, uct_efa_env_t *env,
                       uct_efa_receiver_t *receiver, uct_efa_task_t *task)
{
    recv->env      = env;
    recv->receiver = receiver;
    recv->task     = task;
}

void uct_efa_recv_restart(uct_efa_recv_t *recv, uint32_t epoch,
                          uint32_t first_psn)
{
    recv->epoch = epoch;
    uct_efa_window_reset(recv, first_psn);
    uct_efa_message_reset(recv);
    uct_efa_parts_reset(recv);
    uct_efa_grant_reset(recv);
    uct_efa_ack_policy_reset(recv);
}

void uct_efa_recv_stop(uct_efa_recv_t *recv)
{
    uct_efa_recv_restart(recv, recv->epoch, recv->window.next_psn);
    uct_efa_window_break(recv);
}

const char *uct_efa_recv_check(const uct_efa_recv_t *recv)
{
    const uct_efa_buf_t *message = recv->message;

    UCT_EFA_INVARIANT((recv->epoch != 0) || !uct_efa_window_has_gap(recv));
    UCT_EFA_INVARIANT((message == NULL) ||
                      (message->message.offset < message->length));
    UCT_EFA_INVARIANT(!recv->credit.is_borrower ||
                      (recv->credit.loan <= recv->receiver->credit.lent));
    UCT_EFA_INVARIANT(!(recv->ack.flags & UCT_EFA_ACK_NOW) ||
                      (recv->epoch != 0));
    UCT_EFA_INVARIANT(!(recv->ack.flags & UCT_EFA_ACK_DELAYED) ||
                      (recv->task->due <=
                       (recv->ack.due_at + UCT_EFA_TASK_MIN_INTERVAL)));
    return uct_efa_window_check(recv);
}
