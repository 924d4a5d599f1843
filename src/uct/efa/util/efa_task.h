/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#ifndef UCT_EFA_TASK_H_
#define UCT_EFA_TASK_H_

/* Scheduling for connections. A task is ready while it may have something to send,
 * and has at most one timer. Nothing here allocates memory. */

#include <uct/efa/efa_def.h>

#include <ucs/datastruct/list.h>

BEGIN_C_DECLS

/* The least time from one run of a task's timer to the next, in nanoseconds */
#define UCT_EFA_TASK_MIN_INTERVAL 200


typedef struct uct_efa_task {
    ucs_list_link_t ready;
    int is_ready;
    uint64_t due; /* UCT_EFA_NEVER if it has no timer; 0 while the timer runs */
    /* The timers form a pairing heap. A first child's 'prev' is its parent. */
    struct uct_efa_task *child, *next, *prev;
} uct_efa_task_t;


typedef struct uct_efa_sched {
    ucs_list_link_t ready;
    uct_efa_task_t *timers; /* The root, which is due first */
    uint64_t deadline;      /* When the root is due, or UCT_EFA_NEVER */
} uct_efa_sched_t;


void uct_efa_sched_init(uct_efa_sched_t *sched);


/** Move the task's timer to @a due, which may be UCT_EFA_NEVER. */
void uct_efa_task_set_timer(uct_efa_sched_t *sched, uct_efa_task_t *task,
                            uint64_t due);


/**
 * Take the timer that is due first, and return its task. uct_efa_task_arm() has no
 * effect on that task until the caller has called uct_efa_task_set_timer().
 */
uct_efa_task_t *uct_efa_sched_pop_timer(uct_efa_sched_t *sched);


static UCS_F_ALWAYS_INLINE void uct_efa_task_init(uct_efa_task_t *task)
{
    task->is_ready = 0;
    task->due      = UCT_EFA_NEVER;
}


/** Put the task on the ready list, unless it is there. */
static UCS_F_ALWAYS_INLINE void
uct_efa_task_wake(uct_efa_sched_t *sched, uct_efa_task_t *task)
{
    if (!task->is_ready) {
        task->is_ready = 1;
        ucs_list_add_tail(&sched->ready, &task->ready);
    }
}


static UCS_F_ALWAYS_INLINE void uct_efa_task_sleep(uct_efa_task_t *task)
{
    if (task->is_ready) {
        task->is_ready = 0;
        ucs_list_del(&task->ready);
    }
}


/** Have the task's timer fire at @a when, or earlier. */
static UCS_F_ALWAYS_INLINE void
uct_efa_task_arm(uct_efa_sched_t *sched, uct_efa_task_t *task, uint64_t when)
{
    if (ucs_unlikely(when < task->due)) {
        uct_efa_task_set_timer(sched, task, when);
    }
}

END_C_DECLS

#endif
