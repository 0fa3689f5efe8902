#include "engines/embedded/conditions.h"

#include "engines/embedded/embedded.h"
#include "query/deadline.h"
#include "query/match.h"

/* The searching that an append may do under the lock before it counts as costly. */
#define WORK_PER_APPEND SEARCH_STEP_WORK
#define WORK_PER_CONDITION 512
#define PLANNING_WORK_PER_ITEM 16

static tally_status note_match(void *context, const struct record *record, uint64_t position,
                               bool *enough)
{
    *(uint64_t *)context = position;
    *enough = true;
    return TALLY_OK;
}

static tally_status search_locked(struct locked_finder *locked, const struct probe *probe)
{
    struct connection *connection = locked->connection;
    const tally_query *query = &probe->condition->query;
    struct range range = {.after = probe->after, .through = probe->through};
    locked->work_left += WORK_PER_CONDITION;
    bool may_match = false;
    tally_status status = search_may_match(&connection->index, query, range, &may_match);
    if (status != TALLY_OK || !may_match) {
        return status;
    }
    if (!plan_prefers_scan(query, range.through - range.after)) {
        locked->work_left -= (int64_t)query->item_count * PLANNING_WORK_PER_ITEM;
    }
    uint64_t match = 0;
    struct search *search = &connection->scratch.condition;
    struct visitor visitor = {.visit = note_match, .context = &match};
    search_start(search, query, range);
    if (locked->work_left > 0) {
        status = search_step(search, &connection->index, &connection->scratch, &visitor,
                             &locked->work_left);
    }
    probe_answer(probe, match);
    probe->write->check.costly = match == 0 && !search_is_over(search);
    if (query_is_large(query)) {
        search_free(search);
    }
    return status;
}

static tally_status find_locked(struct finder *finder, const struct probe *probes, size_t count)
{
    struct locked_finder *locked = CONTAINER_OF(finder, struct locked_finder, finder);
    struct connection *connection = locked->connection;
    tally_status status = index_catch_up(&connection->index, connection->log.head, true);
    for (size_t i = 0; i < count && status == TALLY_OK && probe_is_needed(&probes[i]); i++) {
        status = search_locked(locked, &probes[i]);
    }
    return status;
}

struct locked_finder locked_finder_of(struct connection *connection, const struct write *write)
{
    return (struct locked_finder){
        .finder = {.find = find_locked, .call = connection->db.call},
        .connection = connection,
        .work_left = write->presearched ? INT64_MAX / 2 : WORK_PER_APPEND,
    };
}

struct scanning_finder {
    struct finder finder;
    struct engine *engine;
};

static struct engine *engine_of(struct finder *finder)
{
    return CONTAINER_OF(finder, struct scanning_finder, finder)->engine;
}

static tally_status find_by_scans(struct finder *finder, const struct probe *probes, size_t count)
{
    int64_t deadline_us = 0;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK && probe_is_needed(&probes[i]); i++) {
        struct scan_request request = {.query = probes[i].condition->query,
                                       .after = probes[i].after,
                                       .through = probes[i].through,
                                       .limit = 1};
        struct scan *scan = NULL;
        uint64_t match = 0;
        status = search_may_continue(finder->call, &deadline_us);
        if (status == TALLY_OK) {
            status = embedded_scan_open(engine_of(finder), &request, &scan, finder->call);
        }
        if (status == TALLY_OK) {
            status = embedded_scan_next(scan, &(struct record){0}, &match, finder->call);
            embedded_scan_close(scan);
        }
        probe_answer(&probes[i], status == TALLY_OK ? match : 0);
    }
    return status;
}

static tally_status read_head(struct finder *finder, uint64_t *head)
{
    return embedded_change_token(engine_of(finder), head, finder->call);
}

tally_status embedded_presearch(struct engine *engine, struct write *write)
{
    struct scanning_finder scanning = {
        .finder = {.find = find_by_scans, .read_head = read_head, .call = write->call},
        .engine = engine};
    return conditions_presearch(&scanning.finder, write);
}
