#include "server/dispatch.h"

#include <inttypes.h>

#include "platform/sockets.h"
#include "server/reply.h"

/* A local store gives up at the call's timeout, and goes on from there when it is asked again. */
#define LOOP_SLICE_US MILLISECOND_US
#define LOCAL_SLICE_US (10 * MILLISECOND_US)
#define LONGEST_LOCAL_SLICE_US SECOND_US

/* A remote store loses the request that is cancelled. So an attempt gives way only if other work is
 * waiting for its thread, and each slice is twice the last, so that one is long enough. The first
 * is a multiple of what attempts have lately taken, or a distant store would have them all
 * cancelled. */
#define REMOTE_SLICE_US (250 * MILLISECOND_US)
#define LONGEST_FIRST_REMOTE_SLICE_US (4 * SECOND_US)
#define FIRST_SLICE_MULTIPLE 4
#define AVERAGED_ATTEMPTS 8

/* A client may close its side once it has sent its request. Only a read that has taken this long
 * takes that for the client's leaving. */
#define HALF_CLOSE_GRACE_US SECOND_US

static uint64_t whole_ms(int64_t duration_us)
{
    return duration_us <= 0 ? 1 : (uint64_t)((duration_us - 1) / MILLISECOND_US + 1);
}

static bool may_have_left(const struct exchange *exchange, int64_t now_us)
{
    return now_us - exchange->started_us > HALF_CLOSE_GRACE_US;
}

/* The `cancelled` function of the exchange's calls. */
static bool should_stop(void *context)
{
    struct exchange *exchange = context;
    struct server *server = exchange->server;
    const struct dispatch *dispatch = &exchange->dispatch;
    if (server->phase == PHASE_ABANDONING) {
        return true;
    }
    if (dispatch->slice_us == 0 || server->store_is_local) {
        return false;
    }
    int64_t now_us = server_now_us();
    return now_us >= dispatch->slice_end_us &&
           (worker_pool_is_saturated(&server->pools[dispatch->pool]) ||
            (may_have_left(exchange, now_us) && sockets_peer_has_closed(exchange->socket)));
}

static void make_cancellable(struct exchange *exchange)
{
    exchange->library.cancelled = should_stop;
    exchange->library.context = exchange;
}

/* ---- Attempts ---- */

static void begin_attempt(struct exchange *exchange)
{
    const struct server *server = exchange->server;
    struct dispatch *dispatch = &exchange->dispatch;
    int64_t now_us = server_now_us();
    if (dispatch->deadline_us == 0) {
        dispatch->deadline_us = now_us + server->timeout_us;
    }
    dispatch->slice_end_us = now_us + dispatch->slice_us;
    int64_t left_us = dispatch->deadline_us - now_us;
    exchange->library.timeout_ms =
        whole_ms(server->store_is_local ? LESSER(left_us, dispatch->slice_us) : left_us);
}

tally_status dispatch_note_progress(struct exchange *exchange)
{
    struct dispatch *dispatch = &exchange->dispatch;
    int64_t now_us = server_now_us();
    dispatch->deadline_us = now_us + exchange->server->timeout_us;
    if (exchange->server->store_is_local) {
        return now_us < dispatch->slice_end_us ? TALLY_OK : TALLY_BUSY;
    }
    dispatch->slice_end_us = now_us + dispatch->slice_us;
    exchange->library.timeout_ms = 0;
    return TALLY_OK;
}

bool dispatch_should_retry(struct exchange *exchange, tally_status *status)
{
    const struct server *server = exchange->server;
    if (*status != (server->store_is_local ? TALLY_BUSY : TALLY_CANCELLED)) {
        return false;
    }
    int64_t now_us = server_now_us();
    if (server->phase == PHASE_ABANDONING) {
        *status = TALLY_CANCELLED;
    } else if (now_us >= exchange->dispatch.deadline_us) {
        *status = call_fail(&exchange->own, TALLY_BUSY, "the read timed out after %" PRId64 " ms",
                            server->timeout_us / MILLISECOND_US);
    } else if (may_have_left(exchange, now_us) && exchange_check_client(exchange) != TALLY_OK) {
        *status = TALLY_BUSY;
    } else {
        return true;
    }
    return false;
}

enum work_result dispatch_fail(struct exchange *exchange, tally_status status)
{
    if (dispatch_should_retry(exchange, &status)) {
        return WORK_RETRY;
    }
    reply_failure(exchange, status);
    return WORK_DONE;
}

static int64_t first_slice_us(const struct server *server)
{
    if (server->store_is_local) {
        return LOCAL_SLICE_US;
    }
    int64_t slice_us = FIRST_SLICE_MULTIPLE * server->usual_attempt_us;
    return GREATER(slice_us, REMOTE_SLICE_US);
}

/* A moving average, which can afford to lose an update to a race. */
static void note_finished_attempt(struct server *server, int64_t duration_us)
{
    int64_t sample_us = LESSER(duration_us, LONGEST_FIRST_REMOTE_SLICE_US / FIRST_SLICE_MULTIPLE);
    int64_t usual_us = server->usual_attempt_us;
    server->usual_attempt_us = usual_us + (sample_us - usual_us) / AVERAGED_ATTEMPTS;
}

/* Planning a long query may take more than a slice, and that work is lost when the slice ends. */
static int64_t next_slice_us(const struct exchange *exchange)
{
    int64_t doubled_us = 2 * exchange->dispatch.slice_us;
    if (!exchange->server->store_is_local) {
        return LESSER(doubled_us, exchange->server->timeout_us);
    }
    return exchange->query_bytes == 0 ? LOCAL_SLICE_US : LESSER(doubled_us, LONGEST_LOCAL_SLICE_US);
}

/* ---- Queues ---- */

static void enqueue(struct exchange *exchange, enum pool_id pool)
{
    exchange->dispatch.pool = pool;
    worker_pool_add(&exchange->server->pools[pool], &exchange->dispatch.job);
}

/* A reply that has begun could only be broken off, so its next piece waits as long as it must. */
static void expire_at(struct exchange *exchange, int64_t time_us)
{
    exchange->dispatch.job.expires_us = exchange->reply.begun ? 0 : time_us;
}

bool dispatch_expire(struct exchange *exchange)
{
    int64_t expires_us = exchange->dispatch.job.expires_us;
    if (expires_us == 0 || server_now_us() < expires_us) {
        return false;
    }
    reply_refusal(exchange, REFUSAL_BUSY, "timed out after %" PRId64 " ms behind other requests",
                  exchange->server->timeout_us / MILLISECOND_US);
    dispatch_resume(exchange);
    return true;
}

static void run_work(struct job *job)
{
    struct exchange *exchange = exchange_of(job);
    struct dispatch *dispatch = &exchange->dispatch;
    if (dispatch_expire(exchange)) {
        return;
    }
    if (dispatch->slice_us > 0) {
        begin_attempt(exchange);
    }
    int64_t began_us = server_now_us();
    enum work_result result = dispatch->work(exchange);
    if (result == WORK_DONE) {
        if (dispatch->slice_us > 0 && exchange->reply.status == MHD_HTTP_OK) {
            note_finished_attempt(exchange->server, server_now_us() - began_us);
        }
        dispatch_resume(exchange);
    } else if (result == WORK_RETRY) {
        dispatch->slice_us = next_slice_us(exchange);
        expire_at(exchange, dispatch->deadline_us);
        enqueue(exchange, POOL_SLOW_READS);
    }
}

/* The loops must not be stopped with a connection suspended. This counts first and then looks at
 * the phase, and the shutdown does the reverse, so one of them sees the other. */
bool dispatch_suspend(struct exchange *exchange)
{
    struct server *server = exchange->server;
    server->suspended++;
    if (server->phase == PHASE_ABANDONING) {
        server->suspended--;
        reply_failure(exchange, TALLY_CANCELLED);
        return false;
    }
    exchange->dispatch.deferred = true;
    MHD_suspend_connection(exchange->connection);
    return true;
}

void dispatch_resume(struct exchange *exchange)
{
    struct server *server = exchange->server;
    MHD_resume_connection(exchange->connection);
    server->suspended--;
}

void dispatch_job(struct exchange *exchange, enum pool_id pool, void (*run)(struct job *jobs))
{
    if (dispatch_suspend(exchange)) {
        exchange->dispatch.job.run = run;
        expire_at(exchange, server_now_us() + exchange->server->timeout_us);
        enqueue(exchange, pool);
    }
}

void dispatch_work(struct exchange *exchange, enum pool_id pool, work_fn *work)
{
    make_cancellable(exchange);
    exchange->dispatch.work = work;
    dispatch_job(exchange, pool, run_work);
}

void dispatch_requeue(struct exchange *exchange, enum pool_id pool, work_fn *work)
{
    make_cancellable(exchange);
    exchange->dispatch.work = work;
    exchange->dispatch.job.run = run_work;
    enqueue(exchange, pool);
}

static void reset_attempts(struct exchange *exchange)
{
    exchange->dispatch.deadline_us = 0;
    exchange->dispatch.slice_us = first_slice_us(exchange->server);
}

void dispatch_read(struct exchange *exchange, enum pool_id pool, work_fn *attempt)
{
    reset_attempts(exchange);
    if (!exchange->reply.begun) {
        exchange->dispatch.deadline_us = server_now_us() + exchange->server->timeout_us;
    }
    dispatch_work(exchange, pool, attempt);
}

void dispatch_repeat_read(struct exchange *exchange, enum pool_id pool)
{
    reset_attempts(exchange);
    enqueue(exchange, pool);
}

void dispatch_quick_read(struct exchange *exchange, work_fn *attempt)
{
    if (exchange->server->store_is_local) {
        exchange->dispatch.slice_us = LOOP_SLICE_US;
        begin_attempt(exchange);
        if (attempt(exchange) == WORK_DONE) {
            return;
        }
    }
    dispatch_read(exchange, POOL_READS, attempt);
}
