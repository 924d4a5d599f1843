/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * Members are the processes that have a device open, numbered from 1.
 *
 * A member's device thread holds a robust mutex for as long as it lives, so the
 * kernel tells us of exit, kill and exec alike, and a reused pid fools nobody.
 */

#ifndef EMU_MEMBER_H_
#define EMU_MEMBER_H_

#include "fabric.h"

#define EMU_NOBODY 0


static inline emu_member_t *emu_member(int id)
{
    return &emu_fabric->members[id - 1];
}


void emu_members_init(void);


/** Free all that dead members have left in the devices' tables. */
void emu_members_reap(void);


/**
 * Make the process a member until the calling thread leaves or ends.
 *
 * @return EMU_NOBODY if the fabric is full.
 */
int emu_member_join(void);


void emu_member_leave(int id);


/** Reaps the member if it is not. */
bool emu_member_is_alive(int id);


/** Wake the member's device thread. */
void emu_member_ring(int id);


/** Wake it only if it has asked to hear of new work. */
void emu_member_notify(int id);


/** Sleep for at most @a ns, unless the bell has rung since it read @a bell. */
void emu_member_sleep(int id, unsigned bell, uint64_t ns);


/**
 * Declare that @a id is about to use the objects and memory of @a owner, or
 * with EMU_NOBODY that it has finished. Look objects up only after this.
 */
void emu_member_visit(int id, int owner);


/**
 * Wait until the visits to @a id that are under way have ended. Nobody then
 * uses an object that was withdrawn before the call.
 */
void emu_member_see_off(int id);

#endif
