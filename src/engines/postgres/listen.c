/* How the watcher learns of other handles' appends: the head is the change token, and on PostgreSQL
 * every append also notifies a channel that is named after the log's table. */
#include <poll.h>

#include "engines/postgres/client/dial.h"
#include "engines/postgres/client/wait.h"
#include "engines/postgres/postgres.h"

#define RELISTEN_US SECOND_US

tally_status sql_change_token(struct engine *engine, uint64_t *change_token, struct call *call)
{
    return sql_head(sql_engine_of(engine), change_token, call);
}

bool sql_can_listen(const struct sql_engine *sql)
{
    return !sql->pool.server.config.dsql_rules && !atomic_load(&sql->pool.server.pooled);
}

static bool start_listening(struct sql_connection *listener)
{
    PGresult *command = NULL;
    bool started = sql_dial(listener) == TALLY_OK && !atomic_load(&listener->server->pooled) &&
                   sql_query(listener, "SELECT 'LISTEN tally_' || '_tally_log'::regclass::oid",
                             NULL, 0, NULL) == TALLY_OK;
    if (started) {
        command = sql_keep_result(listener);
        struct sql_step listen = {.text = PQgetvalue(command, 0, 0), .bare = true};
        started = sql_run(listener, &listen, 1) == TALLY_OK;
    }
    PQclear(command);
    if (!started) {
        sql_hang_up(listener);
    }
    sql_tidy(listener);
    return started;
}

/* The loss of the connection counts as a notification, since one may have been lost with it. */
static bool take_notifications(struct sql_connection *listener)
{
    if (!PQconsumeInput(listener->pg)) {
        sql_hang_up(listener);
        return true;
    }
    bool any = false;
    for (PGnotify *one; (one = PQnotifies(listener->pg)) != NULL; any = true) {
        PQfreemem(one);
    }
    return any;
}

bool sql_await_notification(struct engine *engine, int64_t until_us, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct sql_connection *listener = &sql->listener;
    listener->call = call;
    if (listener->pg == NULL && sql_can_listen(sql)) {
        if (call_now_us(call) >= sql->next_listen_us) {
            bool started = start_listening(listener);
            sql->next_listen_us = call_now_us(call) + RELISTEN_US;
            return started;
        }
        until_us = LESSER(until_us, sql->next_listen_us);
    }
    if (listener->pg == NULL) {
        call_sleep(call, until_us - call_now_us(call));
        return false;
    }
    bool ready;
    while (sql_wait(listener, POLLIN, until_us, &ready) == TALLY_OK) {
        if (ready && take_notifications(listener)) {
            return true;
        }
    }
    return false;
}

/* Notifications that nobody reads would pile up in the server, until it refused every append. */
void sql_stop_notifications(struct engine *engine)
{
    sql_hang_up(&sql_engine_of(engine)->listener);
    sql_engine_of(engine)->next_listen_us = 0;
}
