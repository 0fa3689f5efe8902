#include "features/runner/holder.h"

#include "core/commit.h"

/* A lease is renewed when a third of it has passed, so one renewal may fail and the next be late.
 */
#define RENEWALS_PER_LEASE 3

#define MOST_RENEWALS_IN_A_ROW 2

struct lease holder_lease(struct holder *holder)
{
    pthread_mutex_lock(&holder->mutex);
    struct lease lease = holder->lease;
    pthread_mutex_unlock(&holder->mutex);
    return lease;
}

static int64_t renewed_ago_us(struct holder *holder)
{
    pthread_mutex_lock(&holder->mutex);
    struct moment renewed_at = holder->renewed_at;
    pthread_mutex_unlock(&holder->mutex);
    return moment_age_us(renewed_at, holder->host);
}

static void keep(struct holder *holder, const struct lease *lease, struct moment since)
{
    pthread_mutex_lock(&holder->mutex);
    if (lease->version.detail >= holder->lease.version.detail) {
        holder->lease = *lease;
        holder->renewed_at = since;
    }
    pthread_mutex_unlock(&holder->mutex);
}

static tally_status fence(struct holder *holder, const struct lease *lease, struct call *call)
{
    atomic_store(&holder->fenced, true);
    return lease_fail_fenced(lease->name, call);
}

/* After an upgrade the runner takes the lease, unless anyone has touched it since. */
static tally_status notice_upgrade(struct holder *holder, struct lease *lease, struct call *call)
{
    tally_status status = lease_read(lease, call);
    if (status != TALLY_OK || lease->in_format_1) {
        return status;
    }
    status = lease->version.found ? TALLY_CONFLICT : lease_take(lease, &holder->terms, NULL, call);
    if (status == TALLY_OK) {
        keep(holder, lease, lease->read_at);
        atomic_store(&holder->token, lease->state.token);
    }
    return status;
}

static tally_status save_unleased(const struct lease *lease, const struct progress *progress,
                                  struct call *call)
{
    if (!progress->lowers && progress->position <= lease->checkpoint) {
        return TALLY_OK;
    }
    struct register_change change = {.kind = REGISTER_CHECKPOINT,
                                     .name = lease->name,
                                     .verb = progress->lowers ? REGISTER_SET : REGISTER_RAISE,
                                     .operand = (int64_t)progress->position};
    return commit_write(lease->engine, &(struct write){.call = call, .change = &change});
}

tally_status holder_report(struct holder *holder, const struct progress *progress,
                           struct call *call)
{
    struct moment since = moment_now(holder->host);
    struct lease lease = holder_lease(holder);
    tally_status status = atomic_load(&holder->fenced) ? TALLY_CONFLICT
                          : lease.in_format_1          ? notice_upgrade(holder, &lease, call)
                                                       : TALLY_OK;
    if (status == TALLY_OK && lease.in_format_1) {
        return save_unleased(&lease, progress, call);
    }
    if (status == TALLY_OK) {
        status = lease_report(&lease, atomic_load(&holder->token), holder->terms.deadline_us,
                              progress, call);
    }
    if (status == TALLY_OK) {
        keep(holder, &lease, since);
    }
    return status == TALLY_CONFLICT ? fence(holder, &lease, call) : status;
}

static tally_status renew(struct holder *holder, struct call *call)
{
    return holder_report(holder, &(struct progress){.failing = true}, call);
}

/* Then another could take the lease at any moment, whatever the store has just said. */
static bool is_near_its_end(struct holder *holder)
{
    int64_t duration_us = holder->terms.duration_us;
    return renewed_ago_us(holder) > duration_us - duration_us / RENEWALS_PER_LEASE;
}

static tally_status check_token(struct holder *holder, struct call *call)
{
    int64_t started_us = call_now_us(call);
    struct lease lease = holder_lease(holder);
    bool has_token = false;
    tally_status status = lease_has_token(&lease, atomic_load(&holder->token), &has_token, call);
    holder->checked_at = moment_now(holder->host);
    holder->check_every_us = LESSER(9 * (holder->checked_at.now_us - started_us), CALL_POLL_US);
    return status == TALLY_OK && !has_token ? fence(holder, &lease, call) : status;
}

tally_status holder_confirm(struct holder *holder, struct call *call)
{
    if (atomic_load(&holder->token) == 0) {
        return TALLY_OK;
    }
    bool is_due = atomic_load(&holder->fenced) ||
                  moment_age_us(holder->checked_at, holder->host) >= holder->check_every_us;
    tally_status status = is_due && !is_near_its_end(holder) ? check_token(holder, call) : TALLY_OK;

    /* The process may freeze while any answer is on its way, so the clock has the last word. The
     * bound is for a store whose every answer takes most of a lease. */
    for (int i = 0; i < MOST_RENEWALS_IN_A_ROW && status == TALLY_OK && is_near_its_end(holder);
         i++) {
        status = renew(holder, call);
    }
    return status;
}

/* ---- The thread ---- */

static bool is_stopping(void *holder)
{
    return atomic_load(&((struct holder *)holder)->stopping);
}

/* A failure is left for the runner to meet. At the deadline it ends, so that a handler that never
 * returns does not keep the lease. */
static void keep_renewing(void *context)
{
    struct holder *holder = context;
    const struct host *host = holder->host;
    const int64_t every_us = holder->terms.duration_us / RENEWALS_PER_LEASE;
    while (!is_stopping(holder) && !atomic_load(&holder->fenced) &&
           host->now_us(host) < holder->terms.deadline_us) {
        int64_t pause_us =
            atomic_load(&holder->token) == 0 ? every_us : every_us - renewed_ago_us(holder);
        if (pause_us <= 0) {
            struct call call;
            call_init(&call, host, holder->timeout_us);
            call.cancelled = is_stopping;
            call.context = holder;
            pause_us = renew(holder, &call) == TALLY_OK ? 0 : every_us / 4;
            cost_add(&holder->cost, &call.cost);
        }
        host->wait(host, &holder->parker, host->now_us(host) + pause_us);
    }
}

tally_status holder_begin(struct holder *holder, const struct lease *lease,
                          const struct lease_terms *terms, struct moment since, struct call *call)
{
    *holder = (struct holder){.terms = *terms,
                              .token = lease->state.token,
                              .host = call->host,
                              .timeout_us = call->timeout_us,
                              .checked_at = since,
                              .check_every_us = lease->engine->local ? 0 : CALL_POLL_US,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .lease = *lease,
                              .renewed_at = since};
    holder->thread = call->host->start(call->host, keep_renewing, holder);
    return holder->thread != NULL
               ? TALLY_OK
               : call_fail(call, TALLY_NO_MEMORY, "no thread could be started to renew the lease");
}

void holder_end(struct holder *holder, struct call *call)
{
    if (holder->thread != NULL) {
        atomic_store(&holder->stopping, true);
        holder->host->unpark(holder->host, &holder->parker);
        holder->host->join(holder->host, holder->thread);
        cost_add(&call->cost, &holder->cost);
    }
    pthread_mutex_destroy(&holder->mutex);
}
