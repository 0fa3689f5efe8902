/* Reads. Positions commit in order, so no read ever has an unfinished append to wait for. */
#include <stdlib.h>

#include "engines/postgres/postgres.h"
#include "engines/postgres/search.h"
#include "query/deadline.h"

struct sql_scan {
    struct scan scan;
    struct sql_readers *readers;
    tally_query query;
    struct sql_search search;
};

static struct sql_scan *scan_of(struct scan *scan)
{
    return CONTAINER_OF(scan, struct sql_scan, scan);
}

static tally_status step(struct sql_scan *scan, struct call *call)
{
    return sql_search_step(&scan->search,
                           &(struct sql_source){.call = call, .readers = scan->readers});
}

static tally_status get_head(struct sql_connection *connection, void *context)
{
    struct sql_search *search = context;
    struct sql_head_row head_row = {0};
    tally_status status = sql_head_row_get(connection, &head_row);
    search->through = head_row.head;
    search->erasures = head_row.erasures;
    return sql_is_continuing(&head_row)
               ? status
               : sql_head_row_require_no_import(status, &head_row, connection->call);
}

tally_status sql_head(struct sql_engine *sql, uint64_t *head, struct call *call)
{
    struct sql_search search = {0};
    tally_status status = sql_pool_run(&sql->pool, get_head, &search, call);
    *head = search.through;
    return status;
}

tally_status sql_scan_open(struct engine *engine, const struct scan_request *request,
                           struct scan **opened, struct call *call)
{
    struct sql_engine *sql = sql_engine_of(engine);
    struct sql_scan *scan = malloc(sizeof *scan);
    if (scan == NULL) {
        return call_no_memory(call);
    }
    *scan = (struct sql_scan){.readers = &sql->readers, .query = request->query};
    struct sql_search *search = &scan->search;
    tally_status status;
    if (request->limit == 0 || request->after >= request->through) {
        status = sql_pool_run(&sql->pool, get_head, search, call);
    } else {
        *search = (struct sql_search){
            .query = &scan->query,
            .left = {.after = request->after, .through = request->through},
            .backwards = request->backwards,
            .wanted = request->limit,
            .finds_head = true,
        };
        status = step(scan, call);
    }
    if (status != TALLY_OK) {
        sql_scan_close(&scan->scan);
        return status;
    }
    scan->scan.head = LESSER(search->through, request->through);
    scan->scan.erasures = search->erasures;
    *opened = &scan->scan;
    return TALLY_OK;
}

tally_status sql_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                           struct call *call)
{
    struct sql_search *search = &scan_of(scan)->search;
    const struct sql_hit *hit;
    int64_t deadline_us = 0;
    *position = 0;
    while ((hit = sql_search_take(search)) == NULL && !sql_search_is_over(search)) {
        tally_status status = search_may_continue(call, &deadline_us);
        if (status == TALLY_OK) {
            status = step(scan_of(scan), call);
        }
        if (status != TALLY_OK) {
            return status;
        }
    }
    if (hit != NULL) {
        *record = hit->record;
        *position = hit->position;
    }
    return TALLY_OK;
}

void sql_scan_close(struct scan *scan)
{
    sql_search_free(&scan_of(scan)->search);
    free(scan_of(scan));
}
