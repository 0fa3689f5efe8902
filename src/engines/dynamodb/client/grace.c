#include "engines/dynamodb/client/grace.h"

static bool grace_is_over(void *context)
{
    struct grace *grace = context;
    const struct call *outer = grace->outer;
    if (grace->cancelled_us == NEVER_US && outer->cancelled(outer->context)) {
        grace->cancelled_us = call_now_us(outer);
    }
    return grace->cancelled_us <= call_now_us(outer) - GRACE_US;
}

void grace_begin(struct grace *grace, const struct call *outer, int64_t timeout_us)
{
    call_init(&grace->call, outer->host, timeout_us);
    grace->outer = outer;
    grace->cancelled_us = NEVER_US;
    if (outer->cancelled != NULL) {
        grace->call.cancelled = grace_is_over;
        grace->call.context = grace;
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
