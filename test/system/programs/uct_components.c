/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

/* Lists UCX's components, as a program that does not load libucp sees them. */

#include <uct/api/uct.h>

#include <stdio.h>


int main(void)
{
    uct_component_attr_t attr = {.field_mask = UCT_COMPONENT_ATTR_FIELD_NAME};
    uct_component_h *components;
    unsigned count, i;

    if (uct_query_components(&components, &count) != UCS_OK) {
        return 1;
    }

    for (i = 0; i < count; ++i) {
        if (uct_component_query(components[i], &attr) != UCS_OK) {
            return 1;
        }

        printf("component %s\n", attr.name);
    }

    uct_release_component_list(components);
    return 0;
}
