#include "engines/postgres/client/wait.h"

#include <inttypes.h>
#include <poll.h>

#include "core/commit.h"
#include "engines/postgres/client/failure.h"

/* A connection from the pool that is silent for this long is taken for dropped. */
#define LONGEST_SILENCE_US (2 * SECOND_US)

/* A commit is still awaited for so long after a cancellation, since a known outcome is worth more.
 * Giving up a shared one makes it unknown to callers who have not cancelled. */
#define GRACE_US (250 * MILLISECOND_US)
#define SHARED_GRACE_US (750 * MILLISECOND_US)

static tally_status check_commit_cancelled(struct sql_connection *connection)
{
    struct call *call = connection->call;
    if (connection->cancelled_us == 0) {
        bool cancelled = call->cancelled != NULL && call->cancelled(call->context);
        connection->cancelled_us = cancelled ? call_now_us(call) : 0;
        return TALLY_OK;
    }
    call->cancelled(call->context); /* so that a group learns of its leader's cancellation too */
    bool shared = connection->group != NULL && commit_is_awaited(connection->group);
    if (call_now_us(call) - connection->cancelled_us < (shared ? SHARED_GRACE_US : GRACE_US)) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_CANCELLED, "%s before the server answered",
                     shared ? "a call that shared it was cancelled" : "cancelled");
}

tally_status sql_wait(struct sql_connection *connection, short events, int64_t until_us,
                      bool *ready)
{
    struct call *call = connection->call;
    int64_t left_us = LESSER(until_us - call_now_us(call), CALL_POLL_US);
    struct pollfd socket = {.fd = PQsocket(connection->pg), .events = events};
    *ready = poll(&socket, 1, left_us <= 0 ? 0 : (int)(left_us / MILLISECOND_US) + 1) > 0;
    if (*ready) {
        return TALLY_OK;
    }
    if (left_us <= 0) {
        return call_fail(call, TALLY_BUSY, "timed out after %" PRId64 " ms waiting for the server",
                         call->timeout_us / MILLISECOND_US);
    }
    return connection->committing ? check_commit_cancelled(connection) : call_check_cancelled(call);
}

/* TLS may hold the rest of a record that the socket no longer shows, so that is read twice. */
static bool consume(PGconn *pg)
{
    return PQconsumeInput(pg) && (!PQsslInUse(pg) || !PQisBusy(pg) || PQconsumeInput(pg));
}

/* Nothing commits in an attempt's first round trip, so a server that was merely slow does no harm:
 * the attempt is made again on a new connection, which gets the whole timeout. */
static tally_status give_up_silent(struct sql_connection *connection)
{
    atomic_store(&connection->server->silent_us, call_now_us(connection->call));
    connection->transient = true;
    return call_fail(connection->call, TALLY_BUSY, "the server did not answer");
}

tally_status sql_flush(struct sql_connection *connection)
{
    int64_t until_us = call_deadline_us(connection->call);
    for (int unsent; (unsent = PQflush(connection->pg)) != 0;) {
        tally_status status =
            unsent < 0 ? TALLY_OK : sql_wait(connection, POLLIN | POLLOUT, until_us, &(bool){0});
        if (status != TALLY_OK) {
            sql_hang_up(connection);
            return status;
        }
        if (unsent < 0 || !consume(connection->pg)) {
            return sql_fail_lost(connection);
        }
    }
    return TALLY_OK;
}

tally_status sql_next_result(struct sql_connection *connection, PGresult **result)
{
    struct call *call = connection->call;
    bool may_be_dropped = connection->unproven && !connection->committing;
    int64_t until_us = may_be_dropped
                           ? call_now_us(call) + LESSER(call->timeout_us / 2, LONGEST_SILENCE_US)
                           : call_deadline_us(call);
    *result = NULL;
    while (PQisBusy(connection->pg)) {
        int unsent = PQflush(connection->pg);
        bool ready;
        tally_status status = TALLY_OK;
        if (unsent >= 0 && PQisBusy(connection->pg)) {
            status = sql_wait(connection, unsent ? POLLIN | POLLOUT : POLLIN, until_us, &ready);
        }
        if (status != TALLY_OK) {
            sql_hang_up(connection);
            return status == TALLY_BUSY && may_be_dropped ? give_up_silent(connection) : status;
        }
        if (unsent < 0 || !consume(connection->pg)) {
            return sql_fail_lost(connection);
        }
    }
    connection->unproven = false;
    *result = PQgetResult(connection->pg);
    return TALLY_OK;
}
