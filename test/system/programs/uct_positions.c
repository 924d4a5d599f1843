/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Prints each device of efa: its name, its PCI address, and its memory domain's
 * local CPUs. */

#include <ucs/sys/topo/base/topo.h>
#include <uct/api/uct.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_DOMAINS 64


static void check(ucs_status_t status)
{
    if (status != UCS_OK) {
        puts(ucs_status_string(status));
        exit(1);
    }
}

static void print_domain(uct_component_h component, const char *name)
{
    char address[UCS_SYS_BDF_NAME_MAX];
    uct_tl_resource_desc_t *devices;
    uct_md_config_t *config;
    unsigned i, cpu, count;
    uct_md_attr_t attr;
    uct_md_h md;

    check(uct_md_config_read(component, NULL, NULL, &config));
    check(uct_md_open(component, name, config, &md));
    check(uct_md_query(md, &attr));
    check(uct_md_query_tl_resources(md, &devices, &count));
    for (i = 0; i < count; ++i) {
        printf("%s %s", devices[i].dev_name,
               ucs_topo_sys_device_bdf_name(devices[i].sys_device, address,
                                            sizeof(address)));
        for (cpu = 0; cpu < UCS_CPU_SETSIZE; ++cpu) {
            if (ucs_cpu_is_set(cpu, (ucs_cpu_set_t *)&attr.local_cpus)) {
                printf(" %u", cpu);
            }
        }

        putchar('\n');
    }

    uct_release_tl_resource_list(devices);
    uct_md_close(md);
    uct_config_release(config);
}

int main(void)
{
    uct_md_resource_desc_t domains[MAX_DOMAINS];
    uct_component_attr_t attr = {.md_resources = domains};
    uct_component_h *components;
    unsigned i, j, count;

    check(uct_query_components(&components, &count));
    for (i = 0; i < count; ++i) {
        attr.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME;
        check(uct_component_query(components[i], &attr));
        if (strcmp(attr.name, "efa") == 0) {
            attr.field_mask = UCT_COMPONENT_ATTR_FIELD_MD_RESOURCE_COUNT |
                              UCT_COMPONENT_ATTR_FIELD_MD_RESOURCES;
            check(uct_component_query(components[i], &attr));
            for (j = 0; j < attr.md_resource_count; ++j) {
                print_domain(components[i], domains[j].md_name);
            }
        }
    }

    uct_release_component_list(components);
    return 0;
}
