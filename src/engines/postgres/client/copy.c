#include "engines/postgres/client/copy.h"

#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/wait.h"

/* Small enough to stay in the server's cache. */
#define MESSAGE_BYTES (64 * KIB)

static const struct sql_step copy_step = {.statement = SQL_TEXT};

tally_status sql_copy_finish(struct sql_connection *connection)
{
    tally_status status = TALLY_OK;
    while (connection->copying) {
        PGresult *result;
        tally_status waited = sql_next_result(connection, &result);
        status = waited == TALLY_OK ? status : waited;
        connection->copying = result != NULL;
        if (result != NULL && status == TALLY_OK && PQresultStatus(result) != PGRES_COMMAND_OK) {
            status = sql_fail_step(connection, &copy_step, result);
        }
        PQclear(result);
    }
    return status;
}

static tally_status begin(struct sql_connection *connection, const char *copy)
{
    connection->call->cost.requests++;
    if (!PQsendQuery(connection->pg, copy)) {
        return sql_fail_lost(connection);
    }
    PGresult *result;
    tally_status status = sql_next_result(connection, &result);
    connection->copying = status == TALLY_OK;
    if (status == TALLY_OK && PQresultStatus(result) != PGRES_COPY_IN) {
        status = sql_fail_step(connection, &copy_step, result);
    }
    PQclear(result);
    return status;
}

static tally_status send_message(struct sql_connection *connection, struct buffer *message)
{
    if (message->failed) {
        sql_hang_up(connection);
        return call_no_memory(connection->call);
    }
    int put = PQputCopyData(connection->pg, (const char *)message->bytes, (int)message->size);
    buffer_clear(message);
    return put == 1 ? TALLY_OK : sql_fail_lost(connection);
}

/* A field has its size before it, just as an array's element has. */
static tally_status send_rows(struct sql_connection *connection, struct slice *columns,
                              size_t count)
{
    static const char header[19] = "PGCOPY\n\377\r\n";
    struct buffer message = {0};
    buffer_put(&message, header, sizeof header);
    tally_status status = TALLY_OK;
    while (columns[0].size > 0 && status == TALLY_OK) {
        buffer_put(&message, (uint8_t[]){0, (uint8_t)count}, 2);
        for (size_t i = 0; i < count; i++) {
            const uint8_t *field = columns[i].bytes;
            sql_array_take(&columns[i]);
            buffer_put(&message, field, (size_t)(columns[i].bytes - field));
        }
        status = message.size < MESSAGE_BYTES ? TALLY_OK : send_message(connection, &message);
    }
    buffer_put(&message, "\377\377", 2);
    status = status == TALLY_OK ? send_message(connection, &message) : status;
    buffer_free(&message);
    return status;
}

tally_status sql_copy_start(struct sql_connection *connection, const char *copy,
                            const struct sql_value *columns, size_t count)
{
    assert(count > 0 && count <= SQL_MAX_VALUES);
    struct slice elements[SQL_MAX_VALUES];
    for (size_t i = 0; i < count; i++) {
        if (columns[i].kind == SQL_VALUE_NO_MEMORY) {
            return call_no_memory(connection->call);
        }
        elements[i] = sql_array_elements(&columns[i]);
    }
    tally_status status = sql_copy_finish(connection);
    status = status == TALLY_OK ? begin(connection, copy) : status;
    status = status == TALLY_OK ? send_rows(connection, elements, count) : status;
    if (status == TALLY_OK && PQputCopyEnd(connection->pg, NULL) != 1) {
        return sql_fail_lost(connection);
    }
    return status == TALLY_OK ? sql_flush(connection) : status;
}
