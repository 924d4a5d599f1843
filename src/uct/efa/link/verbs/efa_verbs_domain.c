/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_verbs_def.h"

#include <ucs/async/async_fwd.h>
#include <ucs/debug/log.h>
#include <ucs/debug/memtrack_int.h>
#include <ucs/sys/string.h>
#include <ucs/sys/sys.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>


static pthread_mutex_t uct_efa_verbs_domains_lock = PTHREAD_MUTEX_INITIALIZER;
static UCS_LIST_HEAD(uct_efa_verbs_domains);


/* Returns why the device can no longer be used, or NULL */
static const char *uct_efa_verbs_read_event(uct_efa_verbs_domain_t *domain)
{
    struct ibv_async_event event;

    if (ibv_get_async_event(domain->context, &event) != 0) {
        return (errno == EIO) ? "it was removed" : NULL;
    }

    ibv_ack_async_event(&event);
    if ((event.event_type == IBV_EVENT_DEVICE_FATAL) ||
        (event.event_type == IBV_EVENT_CQ_ERR)) {
        return ibv_event_type_str(event.event_type);
    }

    /* An error of a QP also shows in its completions */
    uct_efa_diag(domain->super.name, "%s", "",
                 ibv_event_type_str(event.event_type));
    return NULL;
}

/* Runs in the async thread, so that a poll only has to read 'is_lost' */
static void
uct_efa_verbs_on_event(int fd, ucs_event_set_types_t events, void *arg)
{
    uct_efa_verbs_domain_t *domain = arg;
    const char *cause              = uct_efa_verbs_read_event(domain);

    if (cause == NULL) {
        return;
    }

    uct_efa_error(domain->super.name, "the device was lost (%s)",
                  "see 'dmesg' for the driver's report, and restart the job "
                  "once the device is back",
                  cause);
    __atomic_store_n(&domain->is_lost, 1, __ATOMIC_RELAXED);
    eventfd_write(domain->lost_fd, 1);
    /* The descriptor may stay readable for ever, so the handler removes itself.
     * That comes last, since closing the domain does not wait for a handler
     * that has been removed. */
    ucs_async_remove_handler(fd, 0);
}

static ucs_status_t uct_efa_verbs_watch(uct_efa_verbs_domain_t *domain)
{
    int fd = domain->context->async_fd;
    ucs_status_t status;

    domain->lost_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (domain->lost_fd < 0) {
        uct_efa_error(domain->super.name, "eventfd() failed: %m",
                      "check 'ulimit -n'");
        return UCS_ERR_IO_ERROR;
    }

    status = ucs_sys_fcntl_modfl(fd, O_NONBLOCK, 0);
    if (status == UCS_OK) {
        status = ucs_async_set_event_handler(UCS_ASYNC_MODE_THREAD, fd,
                                             UCS_EVENT_SET_EVREAD,
                                             uct_efa_verbs_on_event, domain,
                                             NULL);
    }

    if (status != UCS_OK) {
        uct_efa_error(domain->super.name,
                      "UCX's async thread cannot watch the device: %s",
                      "check 'ulimit -n' and 'ulimit -u'",
                      ucs_status_string(status));
        close(domain->lost_fd);
    }

    return status;
}

static ucs_status_t uct_efa_verbs_domain_init(uct_efa_verbs_domain_t *domain)
{
    ucs_status_t status;
    int error;

    error = ibv_query_device(domain->context, &domain->attr);
    if (error == 0) {
        error = domain->kind->query_caps(domain->context, &domain->attr,
                                         &domain->caps);
    }

    if (error != 0) {
        uct_efa_error(domain->super.name, "cannot query the device: %s",
                      "choose a memory domain that 'ucx_info -d' lists",
                      strerror(error));
        return UCS_ERR_IO_ERROR;
    }

    domain->pd = ibv_alloc_pd(domain->context);
    if (domain->pd == NULL) {
        return uct_efa_verbs_log_create_error(
                domain, "protection domains (PDs)", domain->attr.max_pd, errno,
                "each process takes one, so run fewer, or give each its own "
                "devices with UCX_NET_DEVICES");
    }

    status = uct_efa_verbs_watch(domain);
    if (status != UCS_OK) {
        ibv_dealloc_pd(domain->pd);
        return status;
    }

    uct_efa_pci_locate(domain->context->device->ibdev_path, &domain->pci);
    domain->super.local_cpus = domain->pci.local_cpus;
    domain->super.max_links = ucs_min(domain->attr.max_qp, domain->attr.max_cq);
    uct_efa_verbs_ahs_init(domain);
    uct_efa_verbs_mem_init(domain);
    return UCS_OK;
}

static ucs_status_t
uct_efa_verbs_domain_create(const uct_efa_verbs_kind_t *kind, const char *name,
                            const uct_efa_domain_config_t *config,
                            uct_efa_domain_t **domain_p)
{
    uct_efa_verbs_domain_t *domain;
    ucs_status_t status;

    domain = ucs_calloc(1, sizeof(*domain), "efa_domain");
    if (domain == NULL) {
        uct_efa_error(NULL, "out of memory for domain %s", "", name);
        return UCS_ERR_NO_MEMORY;
    }

    status = uct_efa_verbs_open_device(name, &domain->context);
    if (status != UCS_OK) {
        goto err_free;
    }

    domain->super.driver    = kind->driver;
    domain->kind            = kind;
    domain->super.name      = ibv_get_device_name(domain->context->device);
    domain->ip_version      = config->ip_version;
    domain->is_cached_above = config->is_cached_above;
    status                  = uct_efa_verbs_domain_init(domain);
    if (status != UCS_OK) {
        goto err_close;
    }

    domain->owner    = getpid();
    domain->refcount = 1;
    ucs_strncpy_zero(domain->given_name, name, sizeof(domain->given_name));
    ucs_list_add_tail(&uct_efa_verbs_domains, &domain->list);
    *domain_p = &domain->super;
    return UCS_OK;

err_close:
    ibv_close_device(domain->context);
err_free:
    ucs_free(domain);
    return status;
}

/* A child of fork() cannot use its parent's, and a lost device may be back */
static uct_efa_verbs_domain_t *
uct_efa_verbs_domain_find(const uct_efa_verbs_kind_t *kind, const char *name,
                          const uct_efa_domain_config_t *config)
{
    uct_efa_verbs_domain_t *domain;

    ucs_list_for_each(domain, &uct_efa_verbs_domains, list) {
        if ((domain->kind == kind) && (strcmp(domain->given_name, name) == 0) &&
            (domain->ip_version == config->ip_version) &&
            (domain->owner == getpid()) && !uct_efa_verbs_is_lost(domain)) {
            return domain;
        }
    }

    return NULL;
}

ucs_status_t uct_efa_verbs_domain_open(const uct_efa_verbs_kind_t *kind,
                                       const char *name,
                                       const uct_efa_domain_config_t *config,
                                       uct_efa_domain_t **domain_p)
{
    ucs_status_t status = UCS_OK;
    uct_efa_verbs_domain_t *domain;

    pthread_mutex_lock(&uct_efa_verbs_domains_lock);
    domain = uct_efa_verbs_domain_find(kind, name, config);
    if (domain != NULL) {
        ++domain->refcount;
        *domain_p = &domain->super;
    } else {
        status = uct_efa_verbs_domain_create(kind, name, config, domain_p);
    }

    pthread_mutex_unlock(&uct_efa_verbs_domains_lock);
    return status;
}

void uct_efa_verbs_domain_close(uct_efa_domain_t *super)
{
    uct_efa_verbs_domain_t *domain = (uct_efa_verbs_domain_t *)super;
    int is_last;

    pthread_mutex_lock(&uct_efa_verbs_domains_lock);
    is_last = (--domain->refcount == 0);
    if (is_last) {
        ucs_list_del(&domain->list);
    }

    pthread_mutex_unlock(&uct_efa_verbs_domains_lock);
    if (!is_last) {
        return;
    }

    ucs_async_remove_handler(domain->context->async_fd, 1);
    uct_efa_verbs_mem_cleanup(domain);
    uct_efa_verbs_ahs_cleanup(domain);
    close(domain->lost_fd);
    ibv_dealloc_pd(domain->pd);
    ibv_close_device(domain->context);
    ucs_free(domain);
}
