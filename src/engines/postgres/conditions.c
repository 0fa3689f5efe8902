#include "engines/postgres/conditions.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engines/postgres/search.h"
#include "format/term.h"
#include "query/match.h"

/* A type nearly always has events, so an item with tags is probed by those alone. */
static size_t probes_of(const tally_query_item *item)
{
    return item->tag_count > 0 ? item->tag_count : item->type_count;
}

static uint64_t floor_of(const struct condition *condition, struct sql_scope scope)
{
    return GREATER(condition->after, scope.after);
}

static bool is_in_scope(const struct condition *condition, struct sql_scope scope)
{
    return floor_of(condition, scope) < scope.through && !(scope.own && condition->ignore_own);
}

/* A large query goes straight to the search, which reads a short range in order rather than ask
 * about each term. */
static size_t sieved_items(const struct condition *condition, struct sql_scope scope)
{
    return is_in_scope(condition, scope) && !query_is_large(&condition->query)
               ? condition->query.item_count
               : 0;
}

void sql_prefilter_add(struct sql_prefilter *prefilter, const struct batch *batch,
                       struct sql_scope scope)
{
    for (size_t at = 0; at < batch->condition_count; at++) {
        const struct condition *condition = &batch->conditions[at];
        for (size_t i = 0; i < sieved_items(condition, scope); i++) {
            const tally_query_item *item = &condition->query.items[i];
            for (size_t j = 0; j < probes_of(item); j++, prefilter->probe_count++) {
                sql_array_add_number(&prefilter->terms, item->tag_count > 0
                                                            ? term_of_tag(item->tags[j])
                                                            : term_of_type(item->types[j]));
                sql_array_add_number(&prefilter->afters, floor_of(condition, scope));
            }
        }
    }
}

tally_status sql_prefilter_run(struct sql_prefilter *prefilter, struct sql_connection *connection)
{
    if (prefilter->probe_count == 0) {
        return TALLY_OK;
    }
    prefilter->found = calloc(prefilter->probe_count, sizeof *prefilter->found);
    if (prefilter->found == NULL) {
        return call_no_memory(connection->call);
    }
    struct sql_step step = {
        .statement = SQL_POSTINGS_FORWARDS,
        .values = {sql_array_value(&prefilter->terms, SQL_BIGINT),
                   sql_array_value(&prefilter->afters, SQL_BIGINT), sql_number(1)},
    };
    struct sql_page page = {0};
    tally_status status = sql_page_fetch(&page, connection, step);
    for (size_t i = 0; i < page.count && page.rows[i].list <= prefilter->probe_count; i++) {
        prefilter->found[page.rows[i].list - 1] = true;
    }
    sql_page_free(&page);
    return status;
}

void sql_prefilter_free(struct sql_prefilter *prefilter)
{
    sql_array_free(&prefilter->terms);
    sql_array_free(&prefilter->afters);
    free(prefilter->found);
}

/* Whether the condition, whose probes start at `*probe`, needs a search. Moves `*probe` past them.
 */
static bool is_suspect(const struct sql_prefilter *prefilter, const struct condition *condition,
                       struct sql_scope scope, size_t *probe)
{
    bool suspect = is_in_scope(condition, scope) && sieved_items(condition, scope) == 0;
    for (size_t i = 0; i < sieved_items(condition, scope); i++) {
        const tally_query_item *item = &condition->query.items[i];
        size_t found = 0;
        for (size_t j = 0; j < probes_of(item); j++) {
            assert(prefilter->found != NULL);
            found += prefilter->found[(*probe)++];
        }
        suspect = suspect || found >= GREATER(item->tag_count, 1);
    }
    return suspect;
}

static tally_status check_patience(struct call *call, int64_t deadline_us)
{
    return call_now_us(call) < deadline_us
               ? call_check_cancelled(call)
               : call_fail(call, TALLY_BUSY,
                           "timed out after %" PRId64 " ms searching for a condition's events",
                           call->timeout_us / MILLISECOND_US);
}

static tally_status find_match(struct sql_connection *connection, const struct condition *condition,
                               struct sql_scope scope, size_t *steps_left, uint64_t *match)
{
    struct sql_search search = {.query = &condition->query,
                                .left = {floor_of(condition, scope), scope.through},
                                .wanted = 4};
    int64_t deadline_us = call_deadline_us(connection->call);
    const struct sql_hit *hit = NULL;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && hit == NULL && !sql_search_is_over(&search) && --*steps_left > 0 &&
           (status = check_patience(connection->call, deadline_us)) == TALLY_OK) {
        status = sql_search_step(connection, &search);
        hit = sql_search_take(&search);
    }
    *match = hit == NULL ? 0 : hit->position;
    sql_search_free(&search);
    return status;
}

tally_status sql_conditions_search(struct sql_connection *connection,
                                   const struct sql_prefilter *prefilter, size_t probe,
                                   const struct batch *batch, struct sql_scope scope,
                                   size_t *steps_left, struct sql_verdict *verdict)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < verdict->condition && status == TALLY_OK && *steps_left > 0; i++) {
        uint64_t match = 0;
        if (is_suspect(prefilter, &batch->conditions[i], scope, &probe)) {
            status = find_match(connection, &batch->conditions[i], scope, steps_left, &match);
        }
        if (match != 0) {
            *verdict = (struct sql_verdict){i, match};
        }
    }
    return status;
}

tally_status sql_conditions_judge(struct sql_connection *connection, const struct batch *batch,
                                  struct sql_scope scope, struct sql_verdict *verdict)
{
    struct sql_prefilter prefilter = {0};
    size_t steps_left = SIZE_MAX;
    sql_prefilter_add(&prefilter, batch, scope);
    tally_status status = sql_prefilter_run(&prefilter, connection);
    if (status == TALLY_OK) {
        status =
            sql_conditions_search(connection, &prefilter, 0, batch, scope, &steps_left, verdict);
    }
    sql_prefilter_free(&prefilter);
    return status;
}
