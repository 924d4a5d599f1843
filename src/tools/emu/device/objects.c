/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

#include "objects.h"
#include "process.h"

#include <stdlib.h>

static emu_object_t **emu_handles;
static uint32_t emu_num_handles;
static uint32_t emu_first_free_handle;

static bool emu_handles_grow(void)
{
    uint32_t count         = (emu_num_handles * 2) + 64;
    emu_object_t **handles = reallocarray(emu_handles, count, sizeof(void *));

    if (handles == NULL) {
        return false;
    }

    emu_handles = handles;
    while (emu_num_handles < count) {
        emu_handles[emu_num_handles++] = NULL;
    }

    return true;
}

static bool emu_handles_find_free(void)
{
    while ((emu_first_free_handle < emu_num_handles) &&
           (emu_handles[emu_first_free_handle] != NULL)) {
        ++emu_first_free_handle;
    }

    return (emu_first_free_handle < emu_num_handles) || emu_handles_grow();
}

static void emu_object_enter(emu_object_t *object)
{
    object->handle              = emu_first_free_handle;
    emu_handles[object->handle] = object;
    if (object->pd != NULL) {
        ++object->pd->num_users;
    }
}

void *emu_object_create(emu_context_t *context, emu_kind_t kind, size_t size,
                        emu_object_t *pd)
{
    emu_object_t *object = emu_handles_find_free() ? calloc(1, size) : NULL;

    if (object == NULL) {
        return NULL;
    }

    object->slot = emu_tables_claim(context->device, kind, emu_process.member);
    if (object->slot == EMU_ANY) {
        emu_count(context->device, EMU_COUNTER_LIMIT_REFUSALS, 1);
        free(object);
        return NULL;
    }

    object->kind    = kind;
    object->context = context;
    object->pd      = pd;
    emu_object_enter(object);
    return object;
}

void *emu_object_create_twin(const emu_object_t *original, size_t size)
{
    emu_object_t *object = emu_handles_find_free() ? calloc(1, size) : NULL;

    if (object != NULL) {
        *object = *original;
        emu_object_enter(object);
    }

    return object;
}

void emu_object_destroy(emu_object_t *object)
{
    emu_tables_release(object->context->device, object->kind, object->slot);
    emu_object_destroy_twin(object);
}

void emu_object_destroy_twin(emu_object_t *object)
{
    if (object->pd != NULL) {
        --object->pd->num_users;
    }

    emu_handles[object->handle] = NULL;
    if (object->handle < emu_first_free_handle) {
        emu_first_free_handle = object->handle;
    }

    free(object);
}

void *
emu_object_find(const emu_context_t *context, emu_kind_t kind, uint32_t handle)
{
    emu_object_t *object = (handle < emu_num_handles) ? emu_handles[handle] :
                                                        NULL;

    if ((object == NULL) || (object->kind != kind) ||
        ((context != NULL) && (object->context != context))) {
        return NULL;
    }

    return object;
}

uint32_t emu_objects_end(void)
{
    return emu_num_handles;
}

void emu_objects_forget(void)
{
    /* The parent's handles stay taken, so that the child's never equal them */
    for (uint32_t i = 0; i < emu_num_handles; ++i) {
        if (emu_handles[i] != NULL) {
            emu_handles[i]->kind = EMU_KIND_LAST;
        }
    }
}
