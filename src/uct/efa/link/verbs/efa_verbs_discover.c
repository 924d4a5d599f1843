/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <uct/efa/efa_job.h>

#include <ucs/algorithm/crc.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <errno.h>

#define UCT_EFA_VERBS_WARNED_MAX 256


/* A name that is too long is replaced by its start and its checksum */
static void uct_efa_verbs_domain_name(struct ibv_device *device,
                                      uct_efa_domain_desc_t *desc)
{
    const char *name = ibv_get_device_name(device);

    if (strlen(name) < sizeof(desc->name)) {
        ucs_strncpy_zero(desc->name, name, sizeof(desc->name));
    } else {
        ucs_snprintf_zero(desc->name, sizeof(desc->name), "%.2s~%08x", name,
                          ucs_crc32(0, name, strlen(name)));
    }
}

/* Reads sysfs, so that it also recognises a device that cannot be opened */
static int uct_efa_verbs_is_efa(const struct ibv_device *device)
{
    return uct_efa_pci_read_id(device->ibdev_path, "device/vendor") ==
           UCT_EFA_PCI_VENDOR_AMAZON;
}

static void uct_efa_verbs_explain_open(const struct ibv_device *device,
                                       int error,
                                       uct_efa_verbs_problem_t *problem)
{
    ucs_snprintf_zero(problem->what, sizeof(problem->what),
                      "cannot open it: %s", strerror(error));
    if ((error == EACCES) || (error == EPERM) || (error == ENOENT)) {
        ucs_snprintf_zero(
                problem->remedy, sizeof(problem->remedy),
                "give this user, or container, access to /dev/infiniband/%s",
                device->dev_name);
    } else {
        ucs_strncpy_zero(
                problem->remedy,
                ((error == ENOMEM) || (error == EMFILE)) ?
                        "run fewer processes on it, and check 'ulimit -n'" :
                        "see 'dmesg' for the driver's report",
                sizeof(problem->remedy));
    }
}

/* Returns NULL if some port works */
static const uct_efa_verbs_problem_t *
uct_efa_verbs_check_ports(const uct_efa_verbs_kind_t *kind,
                          struct ibv_context *context)
{
    static const uct_efa_verbs_problem_t no_answer = {
            "it does not answer queries",
            "see 'dmesg' for the driver's report"};
    const uct_efa_verbs_problem_t *problem = &no_answer;
    struct ibv_device_attr attr;
    uct_efa_verbs_caps_t caps;
    uct_efa_verbs_port_t port;
    unsigned number;

    if ((ibv_query_device(context, &attr) != 0) ||
        (kind->query_caps(context, &attr, &caps) != 0)) {
        return problem;
    }

    for (number = 1; (number <= attr.phys_port_cnt) && (problem != NULL);
         ++number) {
        problem = uct_efa_verbs_port_query(context, &attr, number,
                                           UCT_EFA_IP_AUTO, kind->uses_path_mtu,
                                           &port);
    }

    return problem;
}

/* Leaves @a problem alone if the device is usable */
static void uct_efa_verbs_probe(const uct_efa_verbs_kind_t *kind,
                                struct ibv_device *device,
                                uct_efa_verbs_problem_t *problem)
{
    struct ibv_context *context = ibv_open_device(device);
    const uct_efa_verbs_problem_t *found;

    if (context == NULL) {
        uct_efa_verbs_explain_open(device, errno, problem);
        return;
    }

    found = uct_efa_verbs_check_ports(kind, context);
    if (found != NULL) {
        *problem = *found;
    }

    ibv_close_device(context);
}

/* UCX asks for the domains several times, and each device gets one warning */
static int uct_efa_verbs_is_first_warning(const char *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static uint32_t warned[UCT_EFA_VERBS_WARNED_MAX];
    static unsigned count;
    uint32_t id = ucs_crc32(0, name, strlen(name));
    unsigned i  = 0;
    int is_first;

    pthread_mutex_lock(&lock);
    while ((i < count) && (warned[i] != id)) {
        ++i;
    }

    is_first = (i == count);
    if (is_first && (count < UCT_EFA_VERBS_WARNED_MAX)) {
        warned[count++] = id;
    }

    pthread_mutex_unlock(&lock);
    return is_first;
}

static ucs_status_t
uct_efa_verbs_report(struct ibv_device **devices, int count,
                     const uct_efa_verbs_problem_t *problems, int has_usable)
{
    const char *name;
    int i;

    for (i = 0; i < count; ++i) {
        name = ibv_get_device_name(devices[i]);
        if (problems[i].what[0] == '\0') {
            continue;
        }

        if (!has_usable) {
            uct_efa_error(name, "the device is unusable: %s",
                          "%s. UCX_EFA_LINKS=udp does without it",
                          problems[i].what, problems[i].remedy);
            return UCS_ERR_IO_ERROR;
        }

        uct_efa_job_note_fault();
        if (uct_efa_verbs_is_first_warning(name)) {
            uct_efa_warn(name, "skipping the device: %s", "%s",
                         problems[i].what, problems[i].remedy);
        }
    }

    return UCS_OK;
}

/* A host whose kernel has no RDMA gives no list, and that is no error. A lack
 * of resources is an error, or else UDP would silently replace the device. */
static ucs_status_t
uct_efa_verbs_list(struct ibv_device ***devices_p, int *count_p)
{
    *devices_p = ibv_get_device_list(count_p);
    if ((*devices_p == NULL) &&
        ((errno == ENOMEM) || (errno == EMFILE) || (errno == ENFILE))) {
        uct_efa_error(NULL, "cannot list the RDMA devices: %m",
                      "check 'ulimit -n' and free memory");
        return UCS_ERR_IO_ERROR;
    }

    return UCS_OK;
}

ucs_status_t uct_efa_verbs_query_domains(const uct_efa_verbs_kind_t *kind,
                                         uct_efa_domain_desc_t **domains_p,
                                         unsigned *count_p)
{
    int i, count = 0;
    struct ibv_device **devices;
    uct_efa_verbs_problem_t *problems;
    uct_efa_domain_desc_t *domains;
    unsigned usable = 0;
    ucs_status_t status;

    status = uct_efa_verbs_list(&devices, &count);
    if (status != UCS_OK) {
        return status;
    }

    domains  = ucs_calloc(count + 1, sizeof(*domains), "efa_domains");
    problems = ucs_calloc(count + 1, sizeof(*problems), "efa_problems");
    if ((domains == NULL) || (problems == NULL)) {
        uct_efa_error(NULL, "out of memory for the list of domains", "");
        status = UCS_ERR_NO_MEMORY;
        goto out;
    }

    for (i = 0; i < count; ++i) {
        if (!kind->needs_efa || uct_efa_verbs_is_efa(devices[i])) {
            uct_efa_verbs_probe(kind, devices[i], &problems[i]);
            if (problems[i].what[0] == '\0') {
                uct_efa_verbs_domain_name(devices[i], &domains[usable++]);
            }
        }
    }

    status = uct_efa_verbs_report(devices, count, problems, usable > 0);
    if ((status == UCS_OK) && (usable == 0) && kind->needs_efa) {
        status = uct_efa_pci_check_none(
                "rdma-core does not list it",
                "load the efa and ib_uverbs kernel "
                "modules, install rdma-core's efa provider and give a "
                "container /dev/infiniband");
    }

    if (status == UCS_OK) {
        *domains_p = domains;
        *count_p   = usable;
        domains    = NULL;
    }

out:
    ucs_free(problems);
    ucs_free(domains);
    if (devices != NULL) {
        ibv_free_device_list(devices);
    }

    return status;
}

static struct ibv_device *
uct_efa_verbs_find_device(struct ibv_device **devices, const char *name)
{
    uct_efa_domain_desc_t desc;

    for (; (devices != NULL) && (*devices != NULL); ++devices) {
        uct_efa_verbs_domain_name(*devices, &desc);
        if (strcmp(desc.name, name) == 0) {
            return *devices;
        }
    }

    return NULL;
}

ucs_status_t
uct_efa_verbs_open_device(const char *name, struct ibv_context **context_p)
{
    uct_efa_verbs_problem_t problem;
    struct ibv_device **devices, *device;
    ucs_status_t status;

    status = uct_efa_verbs_list(&devices, NULL);
    if (status != UCS_OK) {
        return status;
    }

    device = uct_efa_verbs_find_device(devices, name);
    if (device == NULL) {
        uct_efa_error(NULL, "there is no RDMA device '%s'",
                      "see what 'ibv_devinfo' lists", name);
        status = UCS_ERR_NO_DEVICE;
    } else if ((*context_p = ibv_open_device(device)) == NULL) {
        uct_efa_verbs_explain_open(device, errno, &problem);
        uct_efa_error(ibv_get_device_name(device), "%s", "%s", problem.what,
                      problem.remedy);
        status = UCS_ERR_IO_ERROR;
    }

    if (devices != NULL) {
        ibv_free_device_list(devices);
    }

    return status;
}

void uct_efa_verbs_port_name(const uct_efa_verbs_domain_t *domain,
                             unsigned number, char *name)
{
    ucs_snprintf_zero(name, UCT_EFA_DEVICE_NAME_MAX, "%.27s:%u",
                      domain->super.name, number);
}

ucs_status_t uct_efa_verbs_query_devices(uct_efa_domain_t *super,
                                         uct_efa_device_desc_t **devices_p,
                                         unsigned *count_p)
{
    uct_efa_verbs_domain_t *domain = (uct_efa_verbs_domain_t *)super;
    uct_efa_device_desc_t *devices;
    uct_efa_verbs_port_t port;
    unsigned number, count = 0;
    const uct_efa_verbs_problem_t *problem = NULL;
    char name[UCT_EFA_DEVICE_NAME_MAX];

    devices = ucs_calloc(domain->attr.phys_port_cnt + 1, sizeof(*devices),
                         "efa_devices");
    if (devices == NULL) {
        uct_efa_error(domain->super.name, "out of memory for the list of ports",
                      "");
        return UCS_ERR_NO_MEMORY;
    }

    for (number = 1; number <= domain->attr.phys_port_cnt; ++number) {
        problem = uct_efa_verbs_port_query(domain->context, &domain->attr,
                                           number, domain->ip_version,
                                           domain->kind->uses_path_mtu, &port);
        if (problem != NULL) {
            uct_efa_verbs_port_name(domain, number, name);
            uct_efa_diag(name, "skipping it: %s", "%s", problem->what,
                         problem->remedy);
        } else {
            uct_efa_verbs_port_name(domain, number, devices[count].name);
            devices[count].pci  = domain->pci;
            devices[count++].id = ucs_crc32(0, port.addr.gid,
                                            sizeof(port.addr.gid));
        }
    }

    /* A port worked when the domain was listed and none does now. UCX would
     * drop the domain without a word. */
    if ((count == 0) && (problem != NULL)) {
        uct_efa_warn(domain->super.name, "skipping the device: %s", "%s",
                     problem->what, problem->remedy);
        uct_efa_job_note_fault();
    }

    *devices_p = devices;
    *count_p   = count;
    return UCS_OK;
}

ucs_status_t
uct_efa_verbs_log_create_error(const uct_efa_verbs_domain_t *domain,
                               const char *objects, int limit, int error,
                               const char *remedy)
{
    if (uct_efa_verbs_is_limit(error)) {
        uct_efa_error(
                domain->super.name,
                "out of %s: the device has %d, for all processes on this host",
                "%s", objects, limit, remedy);
        return UCS_ERR_EXCEEDS_LIMIT;
    }

    uct_efa_error(domain->super.name, "the device cannot create %s: %s",
                  "see 'dmesg' for the driver's report", objects,
                  strerror(error));
    return UCS_ERR_IO_ERROR;
}
