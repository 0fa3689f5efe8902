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

void grace_begin(struct grace *grace, const struct call *outer, int64_t timeout_us)
{
    call_init(&grace->call, outer->host, timeout_us);
    cancellation_init(&grace->outer, outer);
    if (outer->cancelled != NULL) {
        grace->call.cancelled = grace_is_over;
        grace->call.context = &grace->outer;
    }
}

tally_status grace_end(const struct grace *grace, tally_status status, struct call *outer)
{
    cost_add(&outer->cost, &grace->call.cost);
    return status == TALLY_OK ? status : call_fail(outer, status, "%s", grace->call.message);
}

tally_status grace_send_write(struct client *client, struct request *request, struct call *call)
{
    tally_status status = call_check_cancelled(call);
    if (status != TALLY_OK) {
        return status;
    }
    struct grace grace;
    grace_begin(&grace, call, call->timeout_us);
    return grace_end(&grace, ddb_send(client, request, 1, &grace.call), call);
}
