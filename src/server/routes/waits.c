#include "server/routes/waits.h"

#include <inttypes.h>
#include <stdlib.h>

#include "internal/internal.h"
#include "server/dispatch.h"
#include "server/reply.h"
#include "server/routes/handlers.h"
#include "json/writer.h"

#define LONGEST_POLL_US (100 * MILLISECOND_US)
#define LONGEST_PAUSE_US (10 * MILLISECOND_US)
#define CLIENT_CHECK_US SECOND_US

/* A shorter timeout still allows this long for the first poll, so 0 asks once. */
#define FIRST_POLL_US SECOND_US

struct waiter {
    struct exchange *exchange;
    uint64_t position;
    int64_t timeout_us;
    uint64_t first_poll; /* the number of the first to begin after it came */
    LIST_ENTRY(waiter) link;
};

/* Under the mutex, but for the name. It lasts while it has a waiter or a poll. */
struct awaited_checkpoint {
    struct job job;
    struct server *server;
    LIST_ENTRY(awaited_checkpoint) link;
    LIST_HEAD(, waiter) waiters;

    uint64_t position; /* at the last poll */
    uint64_t polls_begun;
    uint64_t polls_ended;
    bool is_polling; /* or queued for that */
    bool is_urgent;  /* something has happened since the last poll began */
    int64_t interval_us;
    int64_t poll_due_us;
    char name[TALLY_MAX_NAME_BYTES + 1];
};

/* ---- Under the mutex ---- */

static struct awaited_checkpoint *find(const struct waits *waits, const char *name)
{
    struct awaited_checkpoint *each = LIST_FIRST(&waits->checkpoints);
    while (each != NULL && strcmp(each->name, name) != 0) {
        each = LIST_NEXT(each, link);
    }
    return each;
}

static void end_wait(struct waiter *waiter, tally_status status, uint64_t position)
{
    struct exchange *exchange = waiter->exchange;
    LIST_REMOVE(waiter, link);
    exchange->server->waits.count--;
    json_put_checkpoint(&exchange->reply.text, exchange->name, position, NULL);
    reply_result(exchange, status);
    dispatch_resume(exchange);
}

/* An urgent poll does not queue behind the routine ones, of which there may be thousands. */
static void queue_poll(struct awaited_checkpoint *checkpoint)
{
    enum pool_id pool = checkpoint->is_urgent ? POOL_READS : POOL_POLLS;
    checkpoint->is_polling = true;
    worker_pool_add(&checkpoint->server->pools[pool], &checkpoint->job);
}

static void poll_soon(struct awaited_checkpoint *checkpoint)
{
    checkpoint->is_urgent = true;
    checkpoint->interval_us = internal_poll_intervals(checkpoint->server->store).shortest_us;
    if (!checkpoint->is_polling) {
        queue_poll(checkpoint);
    }
}

/* ---- Polls ---- */

static bool is_stopping(void *context)
{
    const struct server *server = context;
    return server->phase != PHASE_SERVING;
}

static void run_poll(struct job *job)
{
    struct awaited_checkpoint *checkpoint = CONTAINER_OF(job, struct awaited_checkpoint, job);
    struct server *server = checkpoint->server;
    struct waits *waits = &server->waits;
    pthread_mutex_lock(&waits->mutex);
    uint64_t number = ++checkpoint->polls_begun;
    checkpoint->is_urgent = false;
    pthread_mutex_unlock(&waits->mutex);

    uint64_t position = 0;
    tally_call call = TALLY_CALL(.cancelled = is_stopping, .context = server);
    tally_status status = tally_checkpoint_get(server->store, checkpoint->name, &position, &call);
    metrics_take_cost(&server->metrics, &call.cost);

    pthread_mutex_lock(&waits->mutex);
    for (struct waiter *each = LIST_FIRST(&checkpoint->waiters), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        if (number >= each->first_poll && status != TALLY_OK) {
            end_wait(each, call_fail(&each->exchange->own, status, "%s", call.message), 0);
        } else if (number >= each->first_poll && position >= each->position) {
            end_wait(each, TALLY_OK, position);
        }
    }
    if (status == TALLY_OK) {
        checkpoint->position = position;
        checkpoint->polls_ended = number;
    }
    checkpoint->is_polling = false;
    checkpoint->poll_due_us = server_now_us() + checkpoint->interval_us;
    int64_t longest_us = LESSER(internal_poll_intervals(server->store).longest_us, LONGEST_POLL_US);
    checkpoint->interval_us = LESSER(2 * checkpoint->interval_us, longest_us);
    if (checkpoint->is_urgent && !LIST_EMPTY(&checkpoint->waiters)) {
        queue_poll(checkpoint);
    }
    pthread_mutex_unlock(&waits->mutex);
    host_system.unpark(&host_system, &waits->parker);
}

void waits_note_change(struct server *server, const char *name)
{
    if (server->waits.count == 0) {
        return;
    }
    pthread_mutex_lock(&server->waits.mutex);
    struct awaited_checkpoint *checkpoint = find(&server->waits, name);
    if (checkpoint != NULL) {
        poll_soon(checkpoint);
    }
    pthread_mutex_unlock(&server->waits.mutex);
}

/* ---- The timer ---- */

/* Ends the wait if its time is up or its client has left, and otherwise gives its deadline. */
static int64_t check_waiter(const struct awaited_checkpoint *checkpoint, struct waiter *waiter,
                            int64_t now_us, bool check_client)
{
    struct exchange *exchange = waiter->exchange;
    bool was_polled = checkpoint->polls_ended >= waiter->first_poll;
    int64_t deadline_us =
        exchange->started_us + GREATER(waiter->timeout_us, was_polled ? 0 : FIRST_POLL_US);
    int64_t timeout_ms = waiter->timeout_us / MILLISECOND_US;
    tally_status status = TALLY_OK;
    if (exchange->server->phase != PHASE_SERVING) {
        status = TALLY_CANCELLED;
    } else if (now_us >= deadline_us && was_polled) {
        status = call_fail(&exchange->own, TALLY_BUSY,
                           "timed out after %" PRId64 " ms: checkpoint \"%s\" is at %" PRIu64
                           ", short of %" PRIu64,
                           timeout_ms, checkpoint->name, checkpoint->position, waiter->position);
    } else if (now_us >= deadline_us) {
        status =
            call_fail(&exchange->own, TALLY_BUSY,
                      "timed out after %" PRId64 " ms: the store has not answered", timeout_ms);
    } else if (check_client && was_polled) {
        status = exchange_check_client(exchange);
    }
    if (status == TALLY_OK) {
        return deadline_us;
    }
    end_wait(waiter, status, 0);
    return NEVER_US;
}

/* Gives the time at which the checkpoint next needs the timer. */
static int64_t check_checkpoint(struct awaited_checkpoint *checkpoint, int64_t now_us,
                                bool check_clients)
{
    int64_t due_us = NEVER_US;
    for (struct waiter *each = LIST_FIRST(&checkpoint->waiters), *next; each != NULL; each = next) {
        next = LIST_NEXT(each, link);
        int64_t deadline_us = check_waiter(checkpoint, each, now_us, check_clients);
        due_us = LESSER(due_us, deadline_us);
    }
    if (checkpoint->is_polling) {
        return due_us;
    }
    if (LIST_EMPTY(&checkpoint->waiters)) {
        LIST_REMOVE(checkpoint, link);
        free(checkpoint);
    } else if (now_us >= checkpoint->poll_due_us) {
        queue_poll(checkpoint);
    } else {
        due_us = LESSER(due_us, checkpoint->poll_due_us);
    }
    return due_us;
}

static void run_timer(void *context)
{
    struct waits *waits = context;
    int64_t client_check_due_us = 0;
    for (bool done = false; !done;) {
        int64_t now_us = server_now_us();
        bool check_clients = now_us >= client_check_due_us;
        client_check_due_us = check_clients ? now_us + CLIENT_CHECK_US : client_check_due_us;

        pthread_mutex_lock(&waits->mutex);
        int64_t due_us = LIST_EMPTY(&waits->checkpoints) ? NEVER_US : now_us + LONGEST_POLL_US;
        for (struct awaited_checkpoint *each = LIST_FIRST(&waits->checkpoints), *next; each != NULL;
             each = next) {
            next = LIST_NEXT(each, link);
            int64_t its_us = check_checkpoint(each, now_us, check_clients);
            due_us = LESSER(due_us, its_us);
        }
        done = waits->closing && LIST_EMPTY(&waits->checkpoints);
        pthread_mutex_unlock(&waits->mutex);

        /* A pass visits every wait, and every poll asks for one, so leave time between them. */
        int64_t ended_us = server_now_us();
        int64_t pause_us = LESSER(16 * (ended_us - now_us), LONGEST_PAUSE_US);
        host_system.wait(&host_system, &(struct parker){0}, ended_us + pause_us);
        if (!done) {
            host_system.wait(&host_system, &waits->parker, due_us);
        }
    }
}

tally_status waits_open(struct server *server, struct call *call)
{
    server->waits.timer = host_system.start(&host_system, run_timer, &server->waits);
    return server->waits.timer != NULL ? TALLY_OK
                                       : call_fail(call, TALLY_NO_MEMORY, "cannot start a thread");
}

void waits_close(struct server *server)
{
    struct waits *waits = &server->waits;
    if (waits->timer != NULL) {
        waits->closing = true;
        host_system.unpark(&host_system, &waits->parker);
        host_system.join(&host_system, waits->timer);
    }
}

/* ---- The request ---- */

static tally_status check_request(struct exchange *exchange)
{
    const struct parameter_values *position = &exchange->parameters.of[PARAMETER_POSITION];
    if (position->count == 0) {
        return call_fail(&exchange->own, TALLY_INVALID, "the parameter \"position\" is missing");
    }
    if (position->number > TALLY_MAX_POSITION) {
        return call_fail(&exchange->own, TALLY_INVALID, "a position is at most %" PRIu64,
                         TALLY_MAX_POSITION);
    }
    return internal_check_name("checkpoint name", exchange->name, &exchange->library);
}

/* Under the mutex. NULL if memory runs out. */
static struct awaited_checkpoint *find_or_add(struct server *server, const char *name)
{
    struct awaited_checkpoint *checkpoint = find(&server->waits, name);
    if (checkpoint == NULL && (checkpoint = malloc(sizeof *checkpoint)) != NULL) {
        *checkpoint = (struct awaited_checkpoint){.job = {.run = run_poll}, .server = server};
        memcpy(checkpoint->name, name, strlen(name) + 1);
        LIST_INSERT_HEAD(&server->waits.checkpoints, checkpoint, link);
    }
    return checkpoint;
}

void handle_checkpoint_wait(struct exchange *exchange)
{
    struct server *server = exchange->server;
    struct waiter *waiter = exchange_keep(exchange, sizeof *waiter, NULL);
    tally_status status = waiter == NULL ? call_no_memory(&exchange->own) : check_request(exchange);
    if (status != TALLY_OK) {
        reply_failure(exchange, status);
        return;
    }
    const struct parameter_values *given = exchange->parameters.of;
    uint64_t timeout_ms = (uint64_t)(server->timeout_us / MILLISECOND_US);
    if (given[PARAMETER_TIMEOUT_MS].count > 0) {
        timeout_ms = LESSER(timeout_ms, given[PARAMETER_TIMEOUT_MS].number);
    }
    *waiter = (struct waiter){.exchange = exchange,
                              .position = given[PARAMETER_POSITION].number,
                              .timeout_us = (int64_t)timeout_ms * MILLISECOND_US};

    pthread_mutex_lock(&server->waits.mutex);
    struct awaited_checkpoint *checkpoint = find_or_add(server, exchange->name);
    if (checkpoint == NULL) {
        reply_failure(exchange, call_no_memory(&exchange->own));
    } else if (dispatch_suspend(exchange)) {
        waiter->first_poll = checkpoint->polls_begun + 1;
        LIST_INSERT_HEAD(&checkpoint->waiters, waiter, link);
        server->waits.count++;
        poll_soon(checkpoint);
    }
    pthread_mutex_unlock(&server->waits.mutex);
    host_system.unpark(&host_system, &server->waits.parker);
}
