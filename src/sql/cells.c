/* Counters and checkpoints. The changes that a handle makes to one cell queue in that cell's lane,
 * so they never conflict with each other, and waiting increments share one upsert. Different cells
 * go their own ways, since a user's transaction may hold one of them for long. */
#include <inttypes.h>
#include <stdlib.h>

#include "sql/failure.h"
#include "sql/share.h"
#include "sql/sql.h"

#define OUT_OF_RANGE "22003"

struct lane {
    struct lane *next;
    size_t users;
    struct group queue;
    enum cell_kind kind;
    char name[];
};

struct change {
    struct sql_share share;
    const struct cell_change *change;
    int64_t value;
};

static struct lane *enter_lane(struct sql_engine *sql, const struct cell_change *change,
                               const struct host *host)
{
    pthread_mutex_lock(&sql->lanes_mutex);
    struct lane *lane = sql->lanes;
    while (lane != NULL && (lane->kind != change->kind || strcmp(lane->name, change->name) != 0)) {
        lane = lane->next;
    }
    size_t name_size = strlen(change->name) + 1;
    if (lane == NULL && (lane = malloc(sizeof *lane + name_size)) != NULL) {
        *lane = (struct lane){.next = sql->lanes, .kind = change->kind};
        memcpy(lane->name, change->name, name_size);
        group_init(&lane->queue, host, 1);
        sql->lanes = lane;
    }
    if (lane != NULL) {
        lane->users++;
    }
    pthread_mutex_unlock(&sql->lanes_mutex);
    return lane;
}

static void leave_lane(struct sql_engine *sql, struct lane *lane)
{
    pthread_mutex_lock(&sql->lanes_mutex);
    if (--lane->users == 0) {
        struct lane **link = &sql->lanes;
        while (*link != lane) {
            link = &(*link)->next;
        }
        *link = lane->next;
        group_destroy(&lane->queue);
        free(lane);
    }
    pthread_mutex_unlock(&sql->lanes_mutex);
}

static tally_status take_value(const PGresult *result, int64_t *value, struct call *call)
{
    if (PQntuples(result) == 0) {
        return engine_refuse_unfinished_import(call);
    }
    *value = (int64_t)sql_number_at(result, 0, 0);
    return TALLY_OK;
}

tally_status sql_cell_upsert(struct sql_connection *connection, const struct cell_change *change,
                             bool begin, int64_t *value)
{
    enum sql_statement upsert = change->verb == CELL_ADD     ? SQL_ADD_TO_COUNTER
                                : change->verb == CELL_RAISE ? SQL_RAISE_CHECKPOINT
                                                             : SQL_SET_COUNTER + change->kind;
    struct sql_step steps[] = {
        sql_begin_step(connection),
        {upsert, {sql_text(change->name), sql_number((uint64_t)change->operand)}},
    };
    tally_status status = sql_run(connection, begin ? steps : &steps[1], begin ? 2 : 1);
    if (status != TALLY_OK && sql_state_in(connection, OUT_OF_RANGE)) {
        return call_fail(connection->call, TALLY_OVERFLOW,
                         "adding %" PRId64 " to counter \"%s\" would overflow", change->operand,
                         change->name);
    }
    return status == TALLY_OK ? take_value(steps[1].result, value, connection->call) : status;
}

/* With deltas of one sign, every value on the way fits if the last one does. */
static bool adds_up(void *context, const struct sql_share *other)
{
    struct cell_change *total = context;
    const struct cell_change *change = ((const struct change *)other)->change;
    int64_t sum;
    if (change->verb != CELL_ADD || (change->operand < 0) != (total->operand < 0) ||
        __builtin_add_overflow(total->operand, change->operand, &sum)) {
        return false;
    }
    total->operand = sum;
    return true;
}

/* Gives each change of the chain the value that it would have got by itself. */
static void deal_out(struct change *own, int64_t total, int64_t value)
{
    for (struct sql_share *share = &own->share; share != NULL; share = sql_share_next(share)) {
        struct change *change = (struct change *)share;
        total -= change->change->operand;
        change->value = value - total;
    }
}

/* The commit has a round trip to itself, so that a failure before it is known to be harmless. */
static tally_status attempt_change(struct sql_connection *connection, void *context)
{
    struct change *own = context;
    struct cell_change total = *own->change;

    /* Where BEGIN takes a round trip anyway, more increments can queue meanwhile. */
    bool begun = connection->server->config.dsql_rules;
    tally_status status =
        begun ? sql_query(connection, SQL_BEGIN_SNAPSHOT, NULL, 0, NULL) : TALLY_OK;
    if (status != TALLY_OK) {
        return status;
    }
    if (total.verb == CELL_ADD) {
        sql_share_gather(&own->share, adds_up, &total);
    }
    int64_t value = 0;
    status = sql_cell_upsert(connection, &total, !begun, &value);
    if (status != TALLY_OK) {
        return status;
    }
    deal_out(own, total.operand, value);
    return sql_commit(connection, &(struct sql_step){0}, 0);
}

tally_status sql_cell_change(struct engine *engine, const struct cell_change *change,
                             int64_t *value, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct lane *lane = enter_lane(sql, change, call->host);
    if (lane == NULL) {
        return call_no_memory(call);
    }
    struct change own = {.change = change};
    tally_status status =
        sql_share_submit(&own.share, &lane->queue, &sql->pool, attempt_change, call);
    leave_lane(sql, lane);
    if (status == TALLY_OK) {
        *value = own.value;
    }
    return status;
}

struct lookup {
    enum cell_kind kind;
    const char *name;
    int64_t *value;
    struct cell_page *page;
};

static tally_status attempt_get(struct sql_connection *connection, void *context)
{
    struct lookup *lookup = context;
    struct sql_step step = {SQL_GET_COUNTER + lookup->kind, {sql_text(lookup->name)}};
    tally_status status = sql_run(connection, &step, 1);
    return status == TALLY_OK ? take_value(step.result, lookup->value, connection->call) : status;
}

tally_status sql_cell_get(struct engine *engine, enum cell_kind kind, const char *name,
                          int64_t *value, struct call *call)
{
    struct lookup lookup = {kind, name, value};
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_get, &lookup, call);
}

static tally_status attempt_list(struct sql_connection *connection, void *context)
{
    struct lookup *lookup = context;
    struct sql_step step = {SQL_LIST_COUNTERS + lookup->kind,
                            {sql_text(lookup->name), sql_number(CELL_PAGE_CELLS)}};
    tally_status status = sql_run(connection, &step, 1);
    for (int i = 0; status == TALLY_OK && i < LESSER(PQntuples(step.result), CELL_PAGE_CELLS);
         i++) {
        status = cell_page_add(lookup->page, sql_bytes_at(step.result, i, 0),
                               (int64_t)sql_number_at(step.result, i, 1), connection->call);
    }
    return status;
}

tally_status sql_cell_list(struct engine *engine, enum cell_kind kind, const char *after,
                           struct cell_page *page, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct lookup lookup = {kind, after, .page = page};
    uint64_t head;
    tally_status status = after[0] == '\0' ? sql_head(sql, &head, call) : TALLY_OK;
    return status == TALLY_OK ? sql_pool_run(&sql->pool, attempt_list, &lookup, call) : status;
}
