/* Listing registers: one range of a primary key. */
#include "engines/postgres/log.h"
#include "engines/postgres/postgres.h"

struct listing {
    uint64_t import_id;
    const struct register_range *range;
    struct register_page *page;
};

/* On PostgreSQL a table that another program made may have any collation. DSQL has only the order
 * of bytes, and to name a collation there could cost the use of the key. */
void sql_put_listing(struct buffer *query, const struct register_range *range, bool aurora)
{
    static const char *const sources[] = {
        [REGISTER_COUNTER] = "0 FROM _blocks_counters WHERE",
        [REGISTER_CHECKPOINT] = "0 FROM _tally_checkpoints WHERE",
        [REGISTER_KEY] = "detail FROM _tally_entries WHERE space = 1 AND",
        [REGISTER_LEASE] = "detail FROM _tally_entries WHERE space = 2 AND",
        [REGISTER_SNAPSHOT] = "detail FROM _tally_entries WHERE space = 3 AND",
        [REGISTER_RECEIPT] = "detail FROM _tally_entries WHERE space = 4 AND",
    };
    const char *name = aurora ? "name" : "name COLLATE \"C\"";
    buffer_printf(query, "SELECT name, value, %s %s >= $1::text", sources[range->kind], name);
    if (range->below.text[0] != '\0') {
        buffer_printf(query, " AND %s < $2::text", name);
    }
    buffer_printf(query, " ORDER BY %s LIMIT %d", name, REGISTER_PAGE_REGISTERS);
}

/* The head row tells of an import, and whether the store has keys and entries. */
static tally_status attempt_list(struct sql_connection *connection, void *context)
{
    const struct listing *listing = context;
    const struct register_range *range = listing->range;
    struct sql_head_row head_row;
    tally_status status = sql_head_row_get(connection, &head_row);
    if (status == TALLY_OK && head_row.import_id != listing->import_id) {
        return engine_refuse_unfinished_import(connection->call);
    }
    if (status != TALLY_OK ||
        (range->kind >= REGISTER_KEY && atomic_load(&connection->server->format) == 1)) {
        return status;
    }
    struct buffer query = {0};
    sql_put_listing(&query, range, connection->server->config.aurora);
    const char *bounds[] = {range->from.text, range->below.text};
    PGresult *rows = NULL;
    status = buffer_text(&query) == NULL ? call_no_memory(connection->call)
                                         : sql_query(connection, buffer_text(&query), bounds,
                                                     bounds[1][0] != '\0' ? 2 : 1, &rows);
    for (int i = 0; status == TALLY_OK && i < LESSER(PQntuples(rows), REGISTER_PAGE_REGISTERS);
         i++) {
        struct named_value reg = {.name = PQgetvalue(rows, i, 0),
                                  .value = (int64_t)sql_number_at(rows, i, 1),
                                  .delta = (int64_t)sql_number_at(rows, i, 2)};
        status = register_page_add(listing->page, reg, connection->call);
    }
    buffer_free(&query);
    return status;
}

tally_status sql_register_list_as(struct engine *engine, uint64_t import_id,
                                  const struct register_range *range, struct register_page *page,
                                  struct call *call)
{
    struct listing listing = {.import_id = import_id, .range = range, .page = page};
    return sql_pool_run(&sql_engine_of(engine)->pool, attempt_list, &listing, call);
}

tally_status sql_register_list(struct engine *engine, const struct register_range *range,
                               struct register_page *page, struct call *call)
{
    return sql_register_list_as(engine, 0, range, page, call);
}
