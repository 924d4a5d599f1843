/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_task.h"


void uct_efa_sched_init(uct_efa_sched_t *sched)
{
    ucs_list_head_init(&sched->ready);
    sched->timers   = NULL;
    sched->deadline = UCT_EFA_NEVER;
}

/* Join two heaps, either of which may be empty. Returns the root. */
static UCS_F_ALWAYS_INLINE uct_efa_task_t *
uct_efa_task_meld(uct_efa_task_t *a, uct_efa_task_t *b)
{
    uct_efa_task_t *root, *child;

    if ((a == NULL) || (b == NULL)) {
        return (a != NULL) ? a : b;
    }

    root        = (b->due < a->due) ? b : a;
    child       = (root == a) ? b : a;
    child->prev = root;
    child->next = root->child;
    if (child->next != NULL) {
        child->next->prev = child;
    }

    root->child = child;
    return root;
}

/* Join a row of siblings: first in pairs, and then from the last pair back */
static UCS_F_ALWAYS_INLINE uct_efa_task_t *
uct_efa_task_meld_row(uct_efa_task_t *row)
{
    uct_efa_task_t *pairs = NULL, *root = NULL;
    uct_efa_task_t *first, *second;

    while (row != NULL) {
        first       = row;
        second      = row->next;
        row         = (second != NULL) ? second->next : NULL;
        first       = uct_efa_task_meld(first, second);
        first->next = pairs;
        pairs       = first;
    }

    while (pairs != NULL) {
        first = pairs;
        pairs = pairs->next;
        root  = uct_efa_task_meld(root, first);
    }

    return root;
}

static void uct_efa_task_unlink(uct_efa_sched_t *sched, uct_efa_task_t *task)
{
    if (task == sched->timers) {
        sched->timers = NULL;
    } else {
        *((task->prev->child == task) ? &task->prev->child :
                                        &task->prev->next) = task->next;
        if (task->next != NULL) {
            task->next->prev = task->prev;
        }
    }

    sched->timers = uct_efa_task_meld(sched->timers,
                                      uct_efa_task_meld_row(task->child));
}

void uct_efa_task_set_timer(uct_efa_sched_t *sched, uct_efa_task_t *task,
                            uint64_t due)
{
    if ((task->due != 0) && (task->due != UCT_EFA_NEVER)) {
        uct_efa_task_unlink(sched, task);
    }

    task->due = ucs_max(due, 1);
    if (due != UCT_EFA_NEVER) {
        task->child   = NULL;
        sched->timers = uct_efa_task_meld(sched->timers, task);
    }

    sched->deadline = (sched->timers != NULL) ? sched->timers->due :
                                                UCT_EFA_NEVER;
}

uct_efa_task_t *uct_efa_sched_pop_timer(uct_efa_sched_t *sched)
{
    uct_efa_task_t *task = sched->timers;

    uct_efa_task_unlink(sched, task);
    task->due = 0;
    return task;
}
