#include "engines/dynamodb/client/grace.h"

static void cancellation_init(struct cancellation *cancellation, const struct call *call)
{
    cancellation->host = call->host;
    cancellation->cancelled = call->cancelled;
    cancellation->context = call->context;
    atomic_init(&cancellation->since_us, NEVER_US);
}

bool cancellation_is_known(const struct cancellation *cancellation)
{
    return atomic_load(&cancellation->since_us) != NEVER_US;
}

bool cancellation_is_past_grace(const struct cancellation *cancellation)
{
    const struct host *host = cancellation->host;
    return atomic_load(&cancellation->since_us) <= host->now_us(host) - GRACE_US;
}

bool cancellation_ask(struct cancellation *cancellation)
{
    if (cancellation->cancelled != NULL && !cancellation_is_known(cancellation) &&
        cancellation->cancelled(cancellation->context)) {
        atomic_store(&cancellation->since_us, cancellation->host->now_us(cancellation->host));
    }
    return cancellation_is_known(cancellation);
}

static bool is_cancelled(void *context)
{
    return cancellation_ask(context);
}

void cancellation_attach(struct cancellation *cancellation, struct call *call)
{
    cancellation_init(cancellation, call);
    if (call->cancelled != NULL) {
        call->cancelled = is_cancelled;
        call->context = cancellation;
    }
}

void cancellation_detach(const struct cancellation *cancellation, struct call *call)
{
    call->cancelled = cancellation->cancelled;
    call->context = cancellation->context;
}

static bool grace_is_over(void *context)
{
    return cancellation_ask(context) && cancellation_is_past_grace(context);
}

void aside_begin(struct aside *aside, const struct call *outer, int64_t timeout_us)
{
    call_init(&aside->call, outer->host, timeout_us);
    cancellation_init(&aside->outer, outer);
    if (outer->cancelled != NULL) {
        aside->call.cancelled = grace_is_over;
        aside->call.context = &aside->outer;
    }
}

tally_status aside_end(const struct aside *aside, tally_status status, struct call *outer)
{
    cost_add(&outer->cost, &aside->call.cost);
    return status == TALLY_OK ? status : call_fail(outer, status, "%s", aside->call.message);
}

tally_status aside_send_write(struct client *client, struct request *request, struct call *call)
{
    tally_status status = call_check_cancelled(call);
    if (status != TALLY_OK) {
        return status;
    }
    struct aside aside;
    aside_begin(&aside, call, call->timeout_us);
    return aside_end(&aside, ddb_send(client, request, 1, &aside.call), call);
}
