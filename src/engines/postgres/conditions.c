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

static uint64_t floor_of(const struct guard *guard, struct sql_scope scope)
{
    return GREATER(guard->after, scope.after);
}

static bool is_in_scope(const struct guard *guard, struct sql_scope scope)
{
    return floor_of(guard, scope) < scope.through && !(scope.own && guard->ignore_own);
}

/* A large query goes straight to the search, which reads a short range in order rather than ask
 * about each term. */
static size_t sieved_items(const struct guard *guard, struct sql_scope scope)
{
    return is_in_scope(guard, scope) && !query_is_large(&guard->query) ? guard->query.item_count
                                                                       : 0;
}

void sql_sieve_add(struct sql_sieve *sieve, const struct batch *batch, struct sql_scope scope)
{
    for (size_t at = 0; at < batch->guard_count; at++) {
        const struct guard *guard = &batch->guards[at];
        for (size_t i = 0; i < sieved_items(guard, scope); i++) {
            const tally_query_item *item = &guard->query.items[i];
            for (size_t j = 0; j < probes_of(item); j++, sieve->probe_count++) {
                sql_array_add_number(&sieve->terms, item->tag_count > 0
                                                        ? term_of_tag(item->tags[j])
                                                        : term_of_type(item->types[j]));
                sql_array_add_number(&sieve->afters, floor_of(guard, scope));
            }
        }
    }
}

tally_status sql_sieve_run(struct sql_sieve *sieve, struct sql_connection *connection)
{
    if (sieve->probe_count == 0) {
        return TALLY_OK;
    }
    sieve->found = calloc(sieve->probe_count, sizeof *sieve->found);
    if (sieve->found == NULL) {
        return call_no_memory(connection->call);
    }
    struct sql_step step = {
        SQL_POSTINGS_FORWARDS,
        {sql_array_value(&sieve->terms, SQL_BIGINT), sql_array_value(&sieve->afters, SQL_BIGINT),
         sql_number(1)},
    };
    struct sql_page page = {0};
    tally_status status = sql_page_fetch(&page, connection, step);
    for (size_t i = 0; i < page.count && page.rows[i].list <= sieve->probe_count; i++) {
        sieve->found[page.rows[i].list - 1] = true;
    }
    sql_page_free(&page);
    return status;
}

void sql_sieve_free(struct sql_sieve *sieve)
{
    sql_array_free(&sieve->terms);
    sql_array_free(&sieve->afters);
    free(sieve->found);
}

/* Whether the guard, whose probes start at `*probe`, needs a search. Moves `*probe` past them. */
static bool is_suspect(const struct sql_sieve *sieve, const struct guard *guard,
                       struct sql_scope scope, size_t *probe)
{
    bool suspect = is_in_scope(guard, scope) && sieved_items(guard, scope) == 0;
    for (size_t i = 0; i < sieved_items(guard, scope); i++) {
        const tally_query_item *item = &guard->query.items[i];
        size_t found = 0;
        for (size_t j = 0; j < probes_of(item); j++) {
            assert(sieve->found != NULL);
            found += sieve->found[(*probe)++];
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

static tally_status find_match(struct sql_connection *connection, const struct guard *guard,
                               struct sql_scope scope, size_t *steps_left, uint64_t *match)
{
    struct sql_search search = {
        &guard->query, {floor_of(guard, scope), scope.through}, .wanted = 4};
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

tally_status sql_guards_search(struct sql_connection *connection, const struct sql_sieve *sieve,
                               size_t probe, const struct batch *batch, struct sql_scope scope,
                               size_t *steps_left, struct sql_verdict *verdict)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < verdict->guard && status == TALLY_OK && *steps_left > 0; i++) {
        uint64_t match = 0;
        if (is_suspect(sieve, &batch->guards[i], scope, &probe)) {
            status = find_match(connection, &batch->guards[i], scope, steps_left, &match);
        }
        if (match != 0) {
            *verdict = (struct sql_verdict){i, match};
        }
    }
    return status;
}

tally_status sql_guards_judge(struct sql_connection *connection, const struct batch *batch,
                              struct sql_scope scope, struct sql_verdict *verdict)
{
    struct sql_sieve sieve = {0};
    size_t steps_left = SIZE_MAX;
    sql_sieve_add(&sieve, batch, scope);
    tally_status status = sql_sieve_run(&sieve, connection);
    if (status == TALLY_OK) {
        status = sql_guards_search(connection, &sieve, 0, batch, scope, &steps_left, verdict);
    }
    sql_sieve_free(&sieve);
    return status;
}
