/**
 * Copyright (C) The efa authors, 2026.
 * See file LICENSE for terms.
 */

#include "session.h"
#include "util.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* How many sessions back to look for messages that nobody took */
#define STALE_SESSIONS 4

/* The longest rest between two rounds, in seconds */
#define MAX_REST 0.03


static const ucp_request_param_t plain;


void session_init(session_t *session, const process_t *process, unsigned seat)
{
    card_t *cards = board->seats[seat].cards;

    *session = (session_t){.process = process,
                           .seat    = seat,
                           .own     = &cards[process->side],
                           .other   = &cards[!process->side],
                           .number  = cards[process->side].offered,
                           .traffic = traffic_create()};
}

static ucp_tag_t session_tag(const session_t *session, unsigned number)
{
    return ((ucp_tag_t)number * MAX_SEATS) + session->seat;
}

static uint64_t session_seed(const session_t *session, unsigned side)
{
    uint64_t state = (session_tag(session, session->number) * SIDE_LAST) + side;

    state = random_next(&state) + session->process->seed;
    return random_next(&state);
}

static void enter(session_t *session, phase_t phase)
{
    session->phase       = phase;
    session->progress_at = now();
}

/* Or UCP would keep them for good */
static void discard_stale_messages(const session_t *session)
{
    ucp_worker_h worker = session->process->worker;
    ucp_tag_message_h message;
    ucp_tag_recv_info_t info;
    void *request;
    unsigned age;

    for (age = 0; age < STALE_SESSIONS; ++age) {
        while ((message = ucp_tag_probe_nb(
                        worker, session_tag(session, session->number - age),
                        UINT64_MAX, 1, &info)) != NULL) {
            request = ucp_tag_msg_recv_nbx(worker, NULL, 0, message, &plain);
            if (UCS_PTR_IS_PTR(request)) {
                ucp_request_free(request);
            }
        }
    }
}

static void expose_region(session_t *session)
{
    const process_t *process    = session->process;
    ucp_mem_map_params_t params = {.field_mask =
                                           UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
                                           UCP_MEM_MAP_PARAM_FIELD_LENGTH,
                                   .length = REGION_SIZE};
    size_t length;
    void *rkey;

    session->region = mmap(NULL, REGION_SIZE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(session->region != MAP_FAILED);
    pattern_fill(session->region, REGION_SIZE,
                 session_seed(session, process->side));

    params.address = session->region;
    CHECK(ucp_mem_map(process->context, &params, &session->memh) == UCS_OK);
    CHECK(ucp_rkey_pack(process->context, session->memh, &rkey, &length) ==
          UCS_OK);
    CHECK(length <= sizeof(session->own->rkey));
    memcpy(session->own->rkey, rkey, length);
    session->own->region = (uintptr_t)session->region;
    ucp_rkey_buffer_release(rkey);
}

/* The peer offers once the hub has read its last offer, and the hub answers */
static int may_offer(const session_t *session)
{
    return (session->process->side == SIDE_HUB) ?
                   (session->other->offered != session->number) :
                   (session->other->connected == session->number);
}

static int step_idle(session_t *session)
{
    const process_t *process = session->process;
    card_t *own              = session->own;
    ucp_address_t *address;

    if (process->is_leaving || !may_offer(session)) {
        return 0;
    }

    ++session->number;
    expose_region(session);
    CHECK(ucp_worker_get_address(process->worker, &address,
                                 &own->address_length) == UCS_OK);
    CHECK(own->address_length <= sizeof(own->address));
    memcpy(own->address, address, own->address_length);
    ucp_worker_release_address(process->worker, address);
    own->offered = session->number;
    enter(session, PHASE_OFFERED);
    return 1;
}

static void ep_failed(void *arg, ucp_ep_h ep, ucs_status_t status)
{
    (void)ep;
    ((session_t *)arg)->ep_error = status;
}

static int step_offered(session_t *session)
{
    const process_t *process = session->process;
    ucp_ep_params_t params   = {
              .field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
                            UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
                            UCP_EP_PARAM_FIELD_ERR_HANDLER,
              .address     = (const ucp_address_t *)session->other->address,
              .err_mode    = UCP_ERR_HANDLING_MODE_PEER,
              .err_handler = {ep_failed, session}};

    if (session->other->offered != session->number) {
        return 0;
    }

    session->ep_error    = UCS_OK;
    session->is_in_round = 0;
    session->random      = session_seed(session, process->side) + 1;
    CHECK(ucp_ep_create(process->worker, &params, &session->ep) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(session->ep, session->other->rkey,
                             &session->rkey) == UCS_OK);
    traffic_start(session->traffic,
                  &(traffic_params_t){process->worker, session->ep,
                                      session->rkey, session->other->region,
                                      session_seed(session, process->side),
                                      session_seed(session, !process->side),
                                      session_tag(session, session->number)});
    session->own->connected = session->number;
    board->totals.sessions += (process->side == SIDE_HUB);
    enter(session, PHASE_RUNNING);
    return 1;
}

static void start_closing(session_t *session, unsigned flags)
{
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                 .flags        = flags};

    traffic_stop(session->traffic);
    session->closing = ucp_ep_close_nbx(session->ep, &param);
    enter(session, PHASE_CLOSING);
}

static int is_finished(const session_t *session)
{
    return (session->own->finished == session->number) &&
           (session->other->finished == session->number);
}

/* Returns whether the session is over, by an error on either side */
static int handle_error(session_t *session)
{
    ucs_status_t error = (session->ep_error != UCS_OK) ?
                                 session->ep_error :
                                 traffic_state(session->traffic)->error;
    seat_t *seat       = &board->seats[session->seat];

    if (session->other->failed != session->number) {
        /* The other side is free to go once both have finished */
        if ((error == UCS_OK) || is_finished(session)) {
            return 0;
        } else if (!seat->is_excused) {
            die("error without cause in seat %u, session %u: %s", session->seat,
                session->number, ucs_status_string(error));
        }

        ++board->totals.errors;
        seat->has_erred = 1;
    }

    session->own->failed = session->number;
    start_closing(session, UCP_EP_CLOSE_FLAG_FORCE);
    return 1;
}

static int step_running(session_t *session)
{
    const traffic_state_t *state = traffic_state(session->traffic);

    if (state->sending > 0) {
        return 0;
    }

    if (session->is_in_round) {
        ++session->own->rounds;
        ++board->totals.rounds;
        session->is_in_round   = 0;
        session->progress_at   = now();
        session->next_round_at = now() + (MAX_REST / 1024 *
                                          random_size(&session->random, 10));
    }

    if (session->process->is_leaving ||
        (session->other->stopped == session->number)) {
        session->own->sent    = state->sent;
        session->own->stopped = session->number;
        enter(session, PHASE_DRAINING);
    } else if (now() >= session->next_round_at) {
        traffic_post_round(session->traffic,
                           board->seats[session->seat].is_excused);
        session->is_in_round = 1;
    } else {
        return 0;
    }

    return 1;
}

static int step_draining(session_t *session)
{
    if ((session->other->stopped == session->number) &&
        (traffic_state(session->traffic)->received == session->other->sent)) {
        session->own->finished = session->number;
    }

    if (!is_finished(session)) {
        return 0;
    }

    board->totals.orderly_ends += (session->process->side == SIDE_HUB);
    start_closing(session, 0);
    return 1;
}

static int step_closing(session_t *session)
{
    const traffic_state_t *state = traffic_state(session->traffic);

    if (UCS_PTR_IS_PTR(session->closing)) {
        if (ucp_request_check_status(session->closing) == UCS_INPROGRESS) {
            return 0;
        }

        ucp_request_free(session->closing);
        session->closing = NULL;
    }

    if ((state->sending > 0) || (state->receiving > 0)) {
        return 0;
    }

    discard_stale_messages(session);
    ucp_rkey_destroy(session->rkey);
    CHECK(ucp_mem_unmap(session->process->context, session->memh) == UCS_OK);
    CHECK(munmap(session->region, REGION_SIZE) == 0);
    enter(session, PHASE_IDLE);
    return 1;
}

static void watch(const session_t *session)
{
    static const char *const names[] = {"idle", "connecting", "running",
                                        "draining", "closing"};

    if ((session->phase != PHASE_IDLE) &&
        ((now() - session->progress_at) > session->process->patience)) {
        traffic_dump(session->traffic);
        die("hang in seat %u, session %u: no progress for %.0f s while %s",
            session->seat, session->number, session->process->patience,
            names[session->phase]);
    }
}

int session_step(session_t *session)
{
    int has_worked = traffic_collect(session->traffic);

    watch(session);
    switch (session->phase) {
    case PHASE_IDLE:
        return step_idle(session);
    case PHASE_OFFERED:
        return step_offered(session);
    case PHASE_RUNNING:
        return handle_error(session) || step_running(session) || has_worked;
    case PHASE_DRAINING:
        return handle_error(session) || step_draining(session) || has_worked;
    default:
        return step_closing(session) || has_worked;
    }
}
