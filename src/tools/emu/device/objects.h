/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The verbs objects of this process. All of them are private to it and guarded
 * by emu_process_lock(); fabric/tables.h has what other processes see of them.
 */

#ifndef EMU_OBJECTS_H_
#define EMU_OBJECTS_H_

#include "layout.h"

#include <infiniband/verbs.h>
#include <sys/queue.h>


typedef enum {
    EMU_FILE_CONTEXT,
    EMU_FILE_CHANNEL
} emu_file_type_t;


/* A file descriptor that stands for one of the kernel's */
typedef struct {
    emu_file_type_t type;
    int fd;
    pid_t pid; /* A child inherits the fd, but may not use it */
    dev_t st_dev;
    ino_t st_ino;
} emu_file_t;


typedef struct emu_context {
    emu_file_t file;
    int device;
    unsigned losses; /* The device's, when it was opened */
    bool is_dead;    /* The loss has been reported */
    int async_fd;    /* Our end; -1 before GET_CONTEXT */
    LIST_ENTRY(emu_context) link;
} emu_context_t;


typedef struct {
    emu_file_t file;
    int write_fd;
    int purge_fd; /* A reader that never blocks */
} emu_channel_t;


/* A PD, and the start of an MR, an AH, a CQ or a QP */
typedef struct emu_object {
    emu_kind_t kind;
    emu_context_t *context;
    uint32_t handle;
    int slot; /* In the device's table: the QPN, AH number... */
    unsigned num_users;
    struct emu_object *pd;
} emu_object_t;


typedef struct emu_cq {
    emu_object_t super;
    emu_cq_area_t *area;
    uint64_t user_handle; /* The address of its ibv_cq */
    uint32_t depth;
    uint32_t entry_size;
    bool wants_gid;
    bool has_overflowed;
    bool is_read_directly; /* Consumption is hidden from us */
    uint64_t tails[EMU_MAX_SUB_CQS];
    uint64_t produced;
    uint64_t consumed;
    emu_channel_t *channel;
    bool is_armed;
    uint32_t num_events;
    uint64_t random;
    /* libefa's own functions; see hooks.h */
    int (*start_poll)(struct ibv_cq_ex *, struct ibv_poll_cq_attr *);
    int (*next_poll)(struct ibv_cq_ex *);
    LIST_ENTRY(emu_cq) link;
} emu_cq_t;


typedef TAILQ_HEAD(emu_request_list, emu_request) emu_request_list_t;


typedef struct emu_qp {
    emu_object_t super;
    int device;
    emu_qp_entry_t *entry;
    emu_qp_area_t *area;
    uint64_t user_handle; /* The address of its ibv_qp */
    emu_cq_t *send_cq;
    emu_cq_t *recv_cq;
    struct ibv_qp_cap cap;
    enum ibv_qp_state state;
    uint32_t sq_psn;
    uint8_t rnr_retry;
    unsigned flushes; /* The device's, when last looked at */
    uint64_t random;
    uint16_t sq_head;
    bool posts_through_verbs;
    emu_request_list_t requests;
    uint64_t requests_due;
    uint32_t held_arrivals; /* Oldest first */
    /* libefa's own function; see hooks.h */
    int (*wr_complete)(struct ibv_qp_ex *);
    LIST_ENTRY(emu_qp) link;
} emu_qp_t;


/**
 * Allocate a zeroed object of @a size bytes, with a handle and a slot.
 *
 * @return NULL if the device or the process has no room for it.
 */
void *emu_object_create(emu_context_t *context, emu_kind_t kind, size_t size,
                        emu_object_t *pd);


/** The same, but the new handle shares the slot of @a original. */
void *emu_object_create_twin(const emu_object_t *original, size_t size);


void emu_object_destroy(emu_object_t *object);


/** Destroy an object whose slot another one still has. */
void emu_object_destroy_twin(emu_object_t *object);


/** @return NULL unless the handle is such an object's. Any context if NULL. */
void *
emu_object_find(const emu_context_t *context, emu_kind_t kind, uint32_t handle);


/** @return A number above every handle in use. */
uint32_t emu_objects_end(void);


/** Drop all handles without touching the device: for a forked child. */
void emu_objects_forget(void);

#endif
