#include "engines/postgres/client/exchange.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/hash.h"
#include "engines/postgres/client/failure.h"
#include "engines/postgres/client/wait.h"

/* A statement as the server gets it, which has one result unless its step is `several`. */
struct part {
    struct sql_step *step;
    enum { PART_PLAIN, PART_PREPARE, PART_PREPARED } kind;
    PGresult **kept; /* where the result of a caller's step goes; otherwise NULL */
};

struct exchange {
    struct sql_connection *connection;
    bool unprepared; /* DSQL has no PREPARE or EXECUTE for a message of text */
    struct sql_step settings;
    struct sql_step prologue[3];
    struct sql_step epilogue;
    struct part parts[2 * (SQL_MAX_STEPS + 1) + 4];
    size_t count;
    struct buffer text;
    size_t done; /* of the caller's steps */
};

struct name {
    char text[sizeof "tally_0123456789abcdef"];
};

/* By the text, so that a name means the same to every version of Tally that meets it. */
static struct name name_of(enum sql_statement statement)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "tally_%016" PRIx64,
             hash64(slice_of_text(sql_statements[statement]), 0));
    return name;
}

static void add(struct exchange *exchange, struct sql_step *step, PGresult **kept)
{
    const struct sql_connection *connection = exchange->connection;
    bool cached = step->statement != SQL_TEXT && !step->unprepared && !exchange->unprepared &&
                  !connection->uses_uploads && !atomic_load(&connection->server->pooled);
    if (cached && !connection->prepared[step->statement]) {
        exchange->parts[exchange->count++] = (struct part){.step = step, .kind = PART_PREPARE};
    }
    exchange->parts[exchange->count++] =
        (struct part){.step = step, .kind = cached ? PART_PREPARED : PART_PLAIN, .kept = kept};
}

static struct sql_step settings_step(const struct sql_server *server)
{
    const char *path = server->config.search_path;
    return (struct sql_step){
        .statement = server->for_scripts         ? SQL_SCRIPT_SETTINGS
                     : server->config.dsql_rules ? SQL_EMULATION_SETTINGS
                                                 : SQL_SETTINGS,
        .values = {sql_text(path == NULL ? "" : path), sql_text(server->stall_ms)}};
}

/* A COMMIT that fails skips the epilogue, and a pooler then gives the session to another client. So
 * what no rollback undoes is undone first. Advisory locks must outlast the commit, so the
 * transaction takes over the session's. */
static void add_prologue(struct exchange *exchange)
{
    static const char *const texts[COUNT_OF(exchange->prologue)] = {
        "SELECT CASE WHEN objsubid = 1 AND alone THEN pg_advisory_xact_lock(key)"
        " WHEN objsubid = 1 THEN pg_advisory_xact_lock_shared(key)"
        " WHEN alone THEN pg_advisory_xact_lock(classid::int, objid::int)"
        " ELSE pg_advisory_xact_lock_shared(classid::int, objid::int) END"
        " FROM (SELECT *, classid::bigint << 32 | objid::bigint AS key,"
        " mode = 'ExclusiveLock' AS alone FROM pg_locks"
        " WHERE locktype = 'advisory' AND pid = pg_backend_pid()) held",
        "SELECT pg_advisory_unlock_all()",
        "DEALLOCATE ALL",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        exchange->prologue[i] = (struct sql_step){.text = texts[i]};
        add(exchange, &exchange->prologue[i], NULL);
    }
}

/* Steps outside BEGIN share an implicit transaction with their settings. */
static void plan(struct exchange *exchange, struct sql_step *steps, size_t from, size_t to,
                 bool commits)
{
    struct sql_connection *connection = exchange->connection;
    bool needs_settings = !connection->server->config.aurora && !steps[from].bare &&
                          PQtransactionStatus(connection->pg) == PQTRANS_IDLE;
    if (needs_settings && steps[from].begins) {
        add(exchange, &steps[from], &connection->results[from]);
    }
    if (needs_settings) {
        exchange->settings = settings_step(connection->server);
        exchange->settings.user_sql = steps[from].user_sql;
        add(exchange, &exchange->settings, NULL);
    }
    for (size_t i = from + (needs_settings && steps[from].begins); i < to; i++) {
        if (commits && i == to - 1 && connection->epilogue != NULL &&
            atomic_load(&connection->server->pooled)) {
            add_prologue(exchange);
        }
        add(exchange, &steps[i], &connection->results[i]);
    }
    if (steps[to - 1].ends && connection->epilogue != NULL) {
        exchange->epilogue = (struct sql_step){.text = connection->epilogue, .several = true};
        add(exchange, &exchange->epilogue, NULL);
    }
}

static size_t value_count(const struct sql_step *step)
{
    size_t count = 0;
    while (count < SQL_MAX_VALUES && step->values[count].kind != SQL_VALUE_NONE) {
        count++;
    }
    return count;
}

/* ---- As one message ---- */

static void put_value(struct buffer *out, const struct sql_value *value)
{
    if (value->payload) {
        buffer_put_text(out, "string_to_array(current_setting(" SQL_PAYLOAD "), ',')::bytea[]");
    } else {
        sql_put_literal(out, value);
    }
}

static void put_with_values(struct buffer *out, const struct sql_step *step)
{
    for (const char *at = sql_statements[step->statement]; *at != '\0';) {
        size_t size = strcspn(at, "$");
        buffer_put(out, at, size);
        at += size;
        if (*at == '$') {
            assert(at[1] >= '1' && (size_t)(at[1] - '0') <= value_count(step));
            put_value(out, &step->values[at[1] - '1']);
            at += 2;
        }
    }
}

static void put_part(struct buffer *out, const struct part *part)
{
    const struct sql_step *step = part->step;
    if (step->statement == SQL_TEXT) {
        assert(step->parameter_count == 0);
        buffer_put_text(out, step->text);
    } else if (part->kind == PART_PLAIN) {
        put_with_values(out, step);
    } else if (part->kind == PART_PREPARE) {
        buffer_printf(out, "PREPARE %s AS %s", name_of(step->statement).text,
                      sql_statements[step->statement]);
    } else {
        buffer_printf(out, "EXECUTE %s", name_of(step->statement).text);
        size_t count = value_count(step);
        for (size_t i = 0; i < count; i++) {
            buffer_put_text(out, i == 0 ? "(" : ",");
            put_value(out, &step->values[i]);
        }
        buffer_put_text(out, count > 0 ? ")" : "");
    }
}

/* ---- As a pipeline ---- */

/* NULL if memory runs out. */
static const char *text_of(struct exchange *exchange, enum sql_statement statement)
{
    static const char prefix[] = "_tally_";
    const char *at = sql_statements[statement];
    if (!exchange->connection->uses_uploads) {
        return at;
    }
    buffer_clear(&exchange->text);
    for (const char *table; (table = strstr(at, prefix)) != NULL; at = table + strlen(prefix)) {
        buffer_put(&exchange->text, at, (size_t)(table - at));
        bool head_row = strncmp(table, "_tally_log", strlen("_tally_log")) == 0;
        buffer_put_text(&exchange->text, head_row ? prefix : SQL_UPLOADED);
    }
    buffer_put_text(&exchange->text, at);
    return buffer_text(&exchange->text);
}

static bool send_part(struct exchange *exchange, const struct part *part)
{
    PGconn *pg = exchange->connection->pg;
    const struct sql_step *step = part->step;
    if (step->statement == SQL_TEXT) {
        return PQsendQueryParams(pg, step->text, (int)step->parameter_count, NULL, step->parameters,
                                 NULL, NULL, 0);
    }
    if (part->kind == PART_PREPARE) {
        return PQsendPrepare(pg, name_of(step->statement).text, sql_statements[step->statement], 0,
                             NULL);
    }
    const char *values[SQL_MAX_VALUES];
    int sizes[SQL_MAX_VALUES];
    int formats[SQL_MAX_VALUES];
    int count = (int)value_count(step);
    for (int i = 0; i < count; i++) {
        const struct sql_value *value = &step->values[i];
        bool number = value->kind == SQL_VALUE_NUMBER;
        values[i] = number ? (const char *)&value->big_endian : (const char *)value->bytes.bytes;
        sizes[i] = (int)(number ? sizeof value->big_endian : value->bytes.size);
        formats[i] = 1;
    }
    if (part->kind == PART_PREPARED) {
        return PQsendQueryPrepared(pg, name_of(step->statement).text, count, values, sizes, formats,
                                   1);
    }
    const char *text = text_of(exchange, step->statement);
    return text != NULL && PQsendQueryParams(pg, text, count, NULL, values, sizes, formats, 1);
}

/* ---- The answers ---- */

static tally_status check_result(struct sql_connection *connection, const struct sql_step *step,
                                 const PGresult *result)
{
    switch (PQresultStatus(result)) {
    case PGRES_FATAL_ERROR:
    case PGRES_BAD_RESPONSE:
        return sql_fail_step(connection, step, result);
    case PGRES_COPY_IN:
    case PGRES_COPY_OUT:
    case PGRES_COPY_BOTH:
        sql_hang_up(connection);
        return call_fail(connection->call, TALLY_INVALID,
                         "COPY has no input or output here; use INSERT or SELECT");
    default:
        return TALLY_OK;
    }
}

/* Reads results up to libpq's next NULL. They are those of the parts from `first` to `last`, which
 * takes any that are left over. `status` is that of the exchange so far. */
static tally_status receive(struct exchange *exchange, size_t first, size_t last,
                            tally_status status)
{
    struct sql_connection *connection = exchange->connection;
    for (size_t i = first; connection->pg != NULL; i++) {
        PGresult *result;
        tally_status waited = sql_next_result(connection, &result);
        if (result == NULL) {
            return waited == TALLY_OK ? status : waited;
        }
        const struct part *part = &exchange->parts[LESSER(i, last)];
        status = status == TALLY_OK ? check_result(connection, part->step, result) : status;
        if (status == TALLY_OK && part->kind == PART_PREPARE) {
            connection->prepared[part->step->statement] = true;
        }
        if (part->kept == NULL) {
            PQclear(result);
        } else {
            PQclear(*part->kept);
            part->step->result = *part->kept = result;
            exchange->done += status == TALLY_OK && i <= last;
        }
    }
    return status;
}

static tally_status end_pipeline(struct sql_connection *connection)
{
    PGresult *sync;
    tally_status status = sql_next_result(connection, &sync);
    PQclear(sync);
    if (status == TALLY_OK && !PQexitPipelineMode(connection->pg)) {
        return sql_fail_lost(connection);
    }
    return status;
}

/* A pooler keeps the session for this client until the Sync is answered, and closes it if the
 * client leaves before that. */
static tally_status run_pipeline(struct exchange *exchange, bool pinned)
{
    struct sql_connection *connection = exchange->connection;
    PGconn *pg = connection->pg;
    bool pipeline = exchange->count > 1;
    bool sent = !pipeline || PQenterPipelineMode(pg);
    for (size_t i = 0; i < exchange->count && sent; i++) {
        sent = send_part(exchange, &exchange->parts[i]);
    }
    if (exchange->text.failed) {
        sql_hang_up(connection);
        return call_no_memory(connection->call);
    }
    if (!sent || (pipeline && !(pinned ? PQsendFlushRequest(pg) : PQpipelineSync(pg)))) {
        return sql_fail_lost(connection);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < exchange->count && connection->pg != NULL; i++) {
        status = receive(exchange, i, i, status);
        if (pinned && status != TALLY_OK) {
            sql_hang_up(connection);
        }
    }
    if (!pipeline || connection->pg == NULL) {
        return status;
    }
    tally_status ended =
        pinned && !PQpipelineSync(pg) ? sql_fail_lost(connection) : end_pipeline(connection);
    return ended == TALLY_OK ? status : ended;
}

static tally_status run_whole(struct exchange *exchange)
{
    struct sql_connection *connection = exchange->connection;
    return PQsendQuery(connection->pg, (const char *)exchange->text.bytes)
               ? receive(exchange, 0, exchange->count - 1, TALLY_OK)
               : sql_fail_lost(connection);
}

static bool lacks_memory(const struct exchange *exchange)
{
    for (size_t i = 0; i < exchange->count; i++) {
        const struct sql_step *step = exchange->parts[i].step;
        for (size_t j = 0; j < SQL_MAX_VALUES; j++) {
            if (step->values[j].kind == SQL_VALUE_NO_MEMORY) {
                return true;
            }
        }
        if (step->statement == SQL_TEXT && step->text == NULL) {
            return true;
        }
    }
    return false;
}

tally_status sql_exchange(struct sql_connection *connection, enum sql_form form, bool commits,
                          struct sql_step *steps, size_t to, size_t *done)
{
    struct exchange exchange = {.connection = connection,
                                .unprepared =
                                    form == SQL_WHOLE && connection->server->config.dsql_rules};
    plan(&exchange, steps, *done, to, commits);
    assert(exchange.count > 0);
    if (lacks_memory(&exchange)) {
        return call_no_memory(connection->call);
    }
    bool whole = form == SQL_WHOLE || exchange.parts[exchange.count - 1].step->several;
    for (size_t i = 0; whole && i < exchange.count; i++) {
        buffer_put_text(&exchange.text, i == 0 ? "" : ";");
        put_part(&exchange.text, &exchange.parts[i]);
    }
    tally_status status;
    if (whole && buffer_text(&exchange.text) == NULL) {
        status = call_no_memory(connection->call);
    } else {
        connection->committing = commits;
        connection->call->cost.requests++;
        status = whole ? run_whole(&exchange) : run_pipeline(&exchange, form == SQL_PINNED);
    }
    buffer_free(&exchange.text);
    *done += exchange.done;
    return status;
}
