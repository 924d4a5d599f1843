/**
 * Copyright (C) The efa authors, 2026.
 *
 * See file LICENSE for terms.
 */

/*
 * The fabric: what all the processes under one launcher share. It is a
 * directory with this state in one file, a file for each device (tables.h) and
 * a sysfs tree for each host.
 *
 * No process ever waits for a lock in shared memory, because any of them may
 * be stopped or killed at any instruction.
 */

#ifndef EMU_FABRIC_H_
#define EMU_FABRIC_H_

#include "names.h"
#include "profile.h"
#include "shape.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/types.h>

#define EMU_ENV_FABRIC  "EFA_EMU_FABRIC"
#define EMU_ENV_HOST    "EFA_EMU_HOST"
#define EMU_ENV_MEMLOCK "EFA_EMU_MEMLOCK"

#define EMU_MAX_HOSTS        64
#define EMU_MAX_HOST_DEVICES 32
#define EMU_MAX_DEVICES      256
#define EMU_MAX_MEMBERS      1024
#define EMU_MAX_RULES        64
#define EMU_MAX_NAME         32
#define EMU_GID_SIZE         16
#define EMU_CACHE_LINE       64
#define EMU_CDEV_MAJOR       231
#define EMU_CDEV_FIRST_MINOR 192
#define EMU_ANY              (-1)
#define EMU_NUM_CODES        256

#define EMU_ARRAY_SIZE(_array)  (sizeof(_array) / sizeof((_array)[0]))
#define EMU_PRINTF(_fmt, _args) __attribute__((format(printf, _fmt, _args)))


/* Objects that a device has a limited number of */
typedef enum {
    EMU_KIND_PD,
    EMU_KIND_CQ,
    EMU_KIND_QP,
    EMU_KIND_AH,
    EMU_KIND_MR,
    EMU_KIND_LAST
} emu_kind_t;


/* The settings of --limits: one for each emu_kind_t, and then these */
enum {
    EMU_LIMIT_PAGES = EMU_KIND_LAST, /* In all of a device's regions */
    EMU_LIMIT_WRITE_PAGES,           /* In one region with remote write */
    EMU_LIMIT_LAST
};


/* The ways in which a device can register GPU memory, as bits */
enum {
    EMU_GPU_RDMA_DMABUF  = 1,
    EMU_GPU_RDMA_PEERMEM = 2
};


/* Fail the nth command of one type, or of EMU_ANY */
typedef struct {
    int64_t command;
    int64_t nth; /* 0: none */
} emu_command_fault_t;


/* A host as its launcher described it. No padding, so that memcmp works. */
typedef struct {
    int64_t profile;
    int64_t num_devices;
    int64_t num_gpus;
    int64_t gpu_rdma;
    int64_t topology;
    int64_t seed;
    int64_t timeout_ms;
    int64_t mtu; /* Bytes in the longest send */
    int64_t has_notifications;
    int64_t checks_qkey;
    int64_t has_low_latency;
    int64_t limits[EMU_LIMIT_LAST];
    int64_t faults[EMU_FAULT_LAST];
    emu_command_fault_t command_fault;
} emu_config_t;


typedef struct {
    char name[EMU_MAX_NAME];
    emu_config_t config;
    int first_device;
    /* These start from the configuration, and change while the job runs */
    _Atomic int64_t faults[EMU_FAULT_LAST];
    _Atomic int64_t failing_command;
    _Atomic int64_t commands_to_failure;
} emu_host_t;


typedef struct {
    int host;
    int number; /* Within its host */
    atomic_bool is_lost;
    atomic_uint losses;  /* A context dies when this changes */
    atomic_uint flushes; /* A QP fails when this changes */
    atomic_bool has_answered[EMU_MAX_DEVICES];
    _Atomic uint64_t counters[EMU_COUNTER_LAST];
    _Atomic uint64_t errors[EMU_NUM_CODES]; /* By completion code */
} emu_device_t;


/* A set of devices; either field may be EMU_ANY */
typedef struct {
    int16_t host;
    int16_t number;
} emu_place_t;


/* Packets that the network drops */
typedef struct {
    emu_place_t from;
    emu_place_t to;
} emu_rule_t;


/* A process that has a device open; see member.h */
typedef struct {
    _Alignas(EMU_CACHE_LINE) pthread_mutex_t life;
    _Atomic pid_t pid;
    atomic_uint bell;
    atomic_bool is_listening;
    _Alignas(EMU_CACHE_LINE) _Atomic uint64_t visit;
} emu_member_t;


typedef struct {
    uint64_t magic;
    pid_t launcher;
    ino_t pid_namespace;
    atomic_int num_hosts;
    atomic_int num_devices;
    atomic_int num_members; /* High-water mark */
    atomic_int num_rules;
    emu_rule_t rules[EMU_MAX_RULES];
    emu_host_t hosts[EMU_MAX_HOSTS];
    emu_member_t members[EMU_MAX_MEMBERS];
    emu_device_t devices[EMU_MAX_DEVICES];
} emu_fabric_t;


/* NULL until the process creates a fabric or attaches to one */
extern emu_fabric_t *emu_fabric;


/** Print one line on stderr. Keeps errno. */
void emu_log(const char *format, ...) EMU_PRINTF(1, 2);


/** Make a fabric in the empty directory @a dir. Logs why it could not. */
bool emu_fabric_create(const char *dir);


/** Map the fabric in @a dir. Logs why it could not. */
bool emu_fabric_attach(const char *dir);


const char *emu_fabric_dir(void);


/** open(2) a file in the fabric's directory. */
int emu_fabric_open(int flags, const char *format, ...) EMU_PRINTF(2, 3);


/** @return The shared mapping, or NULL. */
void *emu_fabric_map(int fd, size_t offset, size_t size);


/** @return NULL if there is no such host. */
emu_host_t *emu_fabric_find_host(const char *name);


bool emu_fabric_is_at(int device, emu_place_t place);


/** Whether a packet gets from one device to another just now. */
bool emu_fabric_has_path(int from, int to);


void emu_device_gid(int device, uint8_t gid[EMU_GID_SIZE]);


/** @return The device that has, or would have, this GID; else EMU_ANY. */
int emu_device_from_gid(const uint8_t gid[EMU_GID_SIZE]);


static inline emu_host_t *emu_device_host(int device)
{
    return &emu_fabric->hosts[emu_fabric->devices[device].host];
}

static inline const emu_config_t *emu_device_config(int device)
{
    return &emu_device_host(device)->config;
}

static inline const emu_profile_t *emu_device_profile(int device)
{
    return &emu_profiles[emu_device_config(device)->profile];
}

static inline void emu_count(int device, emu_counter_t counter, uint64_t n)
{
    atomic_fetch_add_explicit(&emu_fabric->devices[device].counters[counter], n,
                              memory_order_relaxed);
}

/** Raise a high-water mark that others may be raising too. */
static inline void emu_atomic_raise(atomic_int *mark, int value)
{
    int seen = *mark;

    while ((seen < value) &&
           !atomic_compare_exchange_weak(mark, &seen, value)) {
    }
}

#endif
