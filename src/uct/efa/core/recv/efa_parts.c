/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "efa_parts.h"

#include <string.h>


uct_efa_buf_t *
uct_efa_parts_receive(uct_efa_recv_t *recv, const uct_efa_view_t *view)
{
    const uct_efa_part_t *part = (const uct_efa_part_t *)view->body;
    uct_efa_buf_t *buf         = recv->parts;

    /* The other parts of a needless resend may never come */
    if (uct_efa_window_has(recv, view->hdr->psn)) {
        uct_efa_ack_policy_duplicate(recv);
        return NULL;
    }

    /* One packet at a time is enough: there are few, and each is resent. The
     * earliest stays, or parts that arrive mixed would never make a whole. */
    if ((buf != NULL) && (uct_efa_psn_diff(view->hdr->psn, buf->psn) > 0)) {
        UCT_EFA_COUNT(recv->env, drop_overrun);
        return NULL;
    }

    if ((buf == NULL) || (buf->psn != view->hdr->psn) ||
        (buf->length != part->total) || (buf->parts.stride != part->stride)) {
        uct_efa_parts_reset(recv);
        buf = uct_efa_buf_alloc(recv, UCT_EFA_PKT_PART, 0, part->total);
        if (buf == NULL) {
            return NULL;
        }

        buf->psn           = view->hdr->psn;
        buf->parts.arrived = 0;
        buf->parts.stride  = part->stride;
        recv->parts        = buf;
    }

    memcpy(buf->data + ((size_t)part->index * part->stride), part + 1,
           view->length - sizeof(*part));
    buf->parts.arrived |= UCS_BIT(part->index);
    if (buf->parts.arrived !=
        UCS_MASK(ucs_div_round_up(part->total, part->stride))) {
        return NULL;
    }

    recv->parts = NULL;
    return buf;
}
