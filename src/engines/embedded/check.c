/* Verifying a store, in one snapshot, and making its index anew.
 * Each run is compared with the events that it covers. */
#include <inttypes.h>

#include "core/index_balance.h"
#include "engines/embedded/embedded.h"
#include "engines/embedded/index/list.h"
#include "engines/embedded/log/entries.h"
#include "engines/embedded/log/registers.h"

struct inspection {
    struct connection *connection;
    struct database *db;
    struct audit *audit;
    uint64_t reached;             /* in the log */
    struct index_balance balance; /* of the run being checked, if there is one */
};

/* Damage is a finding, after which the check goes on. */
static tally_status note(struct inspection *inspection, tally_status status)
{
    if (status != TALLY_DAMAGED) {
        return status;
    }
    audit_problem(inspection->audit, "%s", inspection->db->call->message);
    return TALLY_OK;
}

static tally_status count_event(void *context, const struct record *record, uint64_t position,
                                bool *enough)
{
    struct inspection *inspection = context;
    if (inspection->balance.sums != NULL) {
        index_balance_add_record(&inspection->balance, record, position, 0);
    }
    inspection->reached = position;
    return ++inspection->audit->report.events % 65536 == 0
               ? call_check_cancelled(inspection->db->call)
               : TALLY_OK;
}

/* Moves on to where the next sound row starts, or to `through`, and reports what lay between. */
static tally_status pass_damage(struct inspection *inspection, uint64_t through)
{
    struct database *db = inspection->db;
    char cause[TALLY_MESSAGE_BYTES];
    memcpy(cause, db->call->message, sizeof cause);
    uint64_t first = inspection->reached + 1;
    uint64_t last = through;
    sqlite3_stmt *row;
    tally_status status =
        database_query(db, "SELECT last, chunk FROM log WHERE last > ? ORDER BY last",
                       VALUES(NUMBER(first)), &row);
    while (status == TALLY_OK && row != NULL) {
        struct chunk chunk;
        status = log_open_row(db, row, &chunk);
        if (status == TALLY_OK && chunk.first - chunk.gap > first) {
            last = LESSER(chunk.first - chunk.gap - 1, through);
            break;
        }
        if (status == TALLY_OK || status == TALLY_DAMAGED) {
            status = database_step(db, &row);
        }
    }
    audit_problem(inspection->audit, "positions %" PRIu64 " to %" PRIu64 " cannot be read: %s",
                  first, last, cause);
    inspection->reached = last;
    return status == TALLY_DAMAGED ? TALLY_OK : status;
}

static tally_status check_log(struct inspection *inspection, uint64_t through)
{
    tally_status status = TALLY_OK;
    while (inspection->reached < through && status == TALLY_OK) {
        struct visitor visitor = {.visit = count_event, .context = inspection};
        status =
            log_walk(&inspection->connection->log,
                     (struct range){.after = inspection->reached, .through = through}, &visitor);
        if (status == TALLY_DAMAGED) {
            status = pass_damage(inspection, through);
        } else {
            inspection->reached = through;
        }
    }
    return status;
}

static tally_status subtract_list(struct database *db, struct term_walk *walk,
                                  struct index_balance *balance)
{
    struct list *list = &walk->list;
    tally_status status = TALLY_OK;
    for (size_t segment = 0; segment < GREATER(list->segment_count, 1); segment++) {
        status = list->segment_count == 0 ? TALLY_OK : list_load(db, list, segment);
        if (status != TALLY_OK) {
            break;
        }
        for (size_t i = 0; i < list->position_count; i++) {
            index_balance_subtract(balance, walk->term, list->positions[i], 0);
        }
    }
    return status;
}

/* Reads filter pages in order, up to the one wanted, so that empty ones are checked too. */
static tally_status load_filters(struct database *db, const struct run *run, uint64_t count,
                                 uint64_t *loaded, struct slice *page)
{
    tally_status status = TALLY_OK;
    while (*loaded < count && status == TALLY_OK) {
        status = list_read_filter(db, run, (*loaded)++, page);
    }
    return status;
}

static tally_status subtract_run(struct database *db, const struct run *run,
                                 struct index_balance *balance)
{
    struct term_walk walk = {.run = run};
    struct slice filter = {0};
    uint64_t filters = 0;
    tally_status status = term_walk_next(db, &walk);
    while (status == TALLY_OK && !walk.ended) {
        status = load_filters(db, run, run_block_of(run, BLOCK_FILTER, walk.term) + 1, &filters,
                              &filter);
        if (status == TALLY_OK) {
            status = filter_admits(filter.bytes, walk.term) ? subtract_list(db, &walk, balance)
                                                            : run_damaged(db, run);
        }
        if (status == TALLY_OK) {
            status = term_walk_next(db, &walk);
        }
    }
    term_walk_free(&walk);
    return status == TALLY_OK ? load_filters(db, run, run->blocks[BLOCK_FILTER], &filters, &filter)
                              : status;
}

static tally_status check_run(struct inspection *inspection, const struct run *run)
{
    struct audit *audit = inspection->audit;
    uint64_t problems = audit->report.problems;
    uint64_t through = LESSER(run->through, audit->report.head);
    tally_status status = index_balance_init(&inspection->balance, inspection->reached, through,
                                             inspection->db->call);
    if (status == TALLY_OK) {
        status = check_log(inspection, through);
    }
    if (status == TALLY_OK) {
        status = subtract_run(inspection->db, run, &inspection->balance);
    }
    if (status == TALLY_OK && audit->report.problems == problems) {
        index_balance_report(&inspection->balance, audit);
    }
    if (status == TALLY_OK && audit->report.problems == problems && run->through > through) {
        status = run_damaged(inspection->db, run);
    }
    index_balance_free(&inspection->balance);
    return note(inspection, status);
}

static tally_status check_events(struct inspection *inspection)
{
    run_vector runs = {0};
    tally_status status = note(inspection, run_load_all(inspection->db, &runs));
    for (size_t i = 0; i < runs.count && status == TALLY_OK; i++) {
        status = check_run(inspection, &runs.items[i]);
    }
    vector_free(&runs);
    return status == TALLY_OK ? check_log(inspection, inspection->audit->report.head) : status;
}

static tally_status check_pages(struct inspection *inspection)
{
    sqlite3_stmt *row;
    tally_status status = database_query(inspection->db, "PRAGMA quick_check(10)", NO_VALUES, &row);
    while (status == TALLY_OK && row != NULL) {
        struct slice finding;
        status = database_bytes(inspection->db, row, 0, &finding);
        if (status == TALLY_OK && strcmp((const char *)finding.bytes, "ok") != 0) {
            const char *line = strchr((const char *)finding.bytes, '\n'); /* after a heading */
            line = line == NULL ? (const char *)finding.bytes : line + 1;
            audit_problem(inspection->audit, "the store's file is damaged: %.*s",
                          (int)strcspn(line, "\n"), line);
        }
        if (status == TALLY_OK) {
            status = database_step(inspection->db, &row);
        }
    }
    return note(inspection, status);
}

static tally_status inspect(struct inspection *inspection)
{
    struct connection *connection = inspection->connection;

    /* What the connection has cached may be sounder than the file. */
    sqlite3_db_release_memory(connection->db.handle);
    connection_invalidate(connection);
    tally_status status = note(inspection, connection_begin(connection, false));
    connection->log.cache = (struct cache_view){0};
    inspection->audit->report.head = LESSER(connection->log.head, TALLY_MAX_POSITION);
    if (status == TALLY_OK) {
        status = check_events(inspection);
    }
    struct database *db = inspection->db;
    for (enum register_kind kind = 0; kind <= registers_last_kind(db) && status == TALLY_OK;
         kind++) {
        status = note(inspection, registers_verify(db, kind));
    }
    if (status == TALLY_OK) {
        status = note(inspection, entries_verify(db));
    }
    return connection_end(connection, status == TALLY_OK ? check_pages(inspection) : status);
}

tally_status embedded_check(struct engine *engine, struct audit *audit, struct call *call)
{
    struct pool *readers = embedded_of(engine)->readers;
    struct connection *connection;
    tally_status status = pool_take(readers, &connection, call);
    if (connection != NULL) {
        status = inspect(
            &(struct inspection){.connection = connection, .db = &connection->db, .audit = audit});
        pool_return(readers, connection);
    }
    return status;
}

tally_status embedded_rebuild_index(struct engine *engine, struct call *call)
{
    struct connection *connection;
    tally_status status = embedded_take_writer(embedded_of(engine), &connection, call);
    if (connection == NULL) {
        return status;
    }
    status = connection_begin(connection, true);
    if (status == TALLY_OK) {
        index_forget(&connection->index);
        status = index_empty(&connection->db);
        if (status == TALLY_DAMAGED) {
            call_wrap(call, status,
                      "its old pages cannot be freed; export the store and import it");
        }
    }
    if (status == TALLY_OK) {
        status = index_catch_up(&connection->index, connection->log.head, true);
    }
    status = connection_end(connection, status);
    embedded_return_writer(embedded_of(engine), connection);
    return status;
}
