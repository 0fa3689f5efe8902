#include "sql/guards.h"

#include <stdlib.h>

#include "core/term.h"
#include "sql/search.h"

/* A type nearly always has events, so an item with tags is probed by those alone. */
static size_t probes_of(const tally_query_item *item)
{
    return item->tag_count > 0 ? item->tag_count : item->type_count;
}

void sql_sieve_add(struct sql_sieve *sieve, const struct guard *guard, uint64_t head)
{
    for (size_t i = 0; i < guard->query.item_count && guard->after < head; i++) {
        const tally_query_item *item = &guard->query.items[i];
        for (size_t j = 0; j < probes_of(item); j++, sieve->probe_count++) {
            sql_array_add_number(&sieve->terms, item->tag_count > 0 ? term_of_tag(item->tags[j])
                                                                    : term_of_type(item->types[j]));
            sql_array_add_number(&sieve->afters, guard->after);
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

bool sql_sieve_suspects(const struct sql_sieve *sieve, const struct guard *guard, uint64_t head,
                        size_t *probe)
{
    if (guard->after >= head) {
        return false;
    }
    bool suspect = guard->query.item_count == 0;
    for (size_t i = 0; i < guard->query.item_count; i++) {
        const tally_query_item *item = &guard->query.items[i];
        size_t found = 0;
        for (size_t j = 0; j < probes_of(item); j++) {
            found += sieve->found[(*probe)++];
        }
        suspect = suspect || found >= GREATER(item->tag_count, 1);
    }
    return suspect;
}

void sql_sieve_free(struct sql_sieve *sieve)
{
    sql_array_free(&sieve->terms);
    sql_array_free(&sieve->afters);
    free(sieve->found);
}

tally_status sql_guard_search(struct sql_connection *connection, const struct guard *guard,
                              uint64_t through, uint64_t *match)
{
    struct sql_search search = {&guard->query, {guard->after, through}, .wanted = 4};
    const struct sql_hit *hit = NULL;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && hit == NULL && !sql_search_is_over(&search)) {
        status = sql_search_step(connection, &search);
        hit = sql_search_take(&search);
    }
    *match = hit == NULL ? 0 : hit->position;
    sql_search_free(&search);
    return status;
}
