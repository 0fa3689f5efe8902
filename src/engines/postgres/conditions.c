#include "engines/postgres/conditions.h"

#include <inttypes.h>

#include "engines/postgres/search.h"
#include "format/term.h"
#include "query/match.h"

/* The steps of searching that an append may make others wait for. */
#define MOST_STEPS_IN_TURN 4

/* A type nearly always has events, so an item with tags is filtered by those alone. */
static size_t terms_of(const tally_query_item *item)
{
    return item->tag_count > 0 ? item->tag_count : item->type_count;
}

/* The part of the probe's range that lies in `table`, the range of one set of tables. */
static struct position_range range_of(const struct probe *probe, struct position_range table)
{
    return (struct position_range){.after = GREATER(probe->after, table.after),
                                   .through = LESSER(probe->through, table.through)};
}

/* A large query goes straight to the search, which reads a short range in order rather than ask
 * about each term. */
static size_t filtered_items(const struct probe *probe, struct position_range table)
{
    const tally_query *query = &probe->condition->query;
    struct position_range range = range_of(probe, table);
    return range.after < range.through && !query_is_large(query) ? query->item_count : 0;
}

static void add_questions(struct sql_prefilter *prefilter, const struct probe *probe,
                          struct position_range table)
{
    for (size_t i = 0; i < filtered_items(probe, table); i++) {
        const tally_query_item *item = &probe->condition->query.items[i];
        for (size_t j = 0; j < terms_of(item); j++) {
            struct sql_question question = {.term = item->tag_count > 0
                                                        ? term_of_tag(item->tags[j])
                                                        : term_of_type(item->types[j]),
                                            .after = range_of(probe, table).after};
            vector_push(&prefilter->questions, question);
        }
    }
}

static struct sql_step step_of(struct sql_prefilter *prefilter)
{
    for (size_t i = 0; i < prefilter->questions.count; i++) {
        sql_array_add_number(&prefilter->terms, prefilter->questions.items[i].term);
        sql_array_add_number(&prefilter->afters, prefilter->questions.items[i].after);
    }
    return (struct sql_step){.statement = SQL_PREFILTER,
                             .values = {sql_array_value(&prefilter->terms, SQL_BIGINT),
                                        sql_array_value(&prefilter->afters, SQL_BIGINT)}};
}

/* Questions that memory is lacking for are asked later. */
void sql_prefilter_group(struct sql_prefilter *prefilter, const struct commit_group *group,
                         uint64_t head, struct sql_step *steps, size_t *count)
{
    for (const struct write *write = group->first; write != NULL; write = write->next) {
        for (size_t i = 0; i < write->batch->condition_count; i++) {
            const struct condition *condition = &write->batch->conditions[i];
            struct probe probe = {.condition = condition,
                                  .after = GREATER(condition->after, write->cleared),
                                  .through = head};
            add_questions(prefilter, &probe, (struct position_range){.through = head});
        }
    }
    if (prefilter->questions.count > 0) {
        steps[(*count)++] = step_of(prefilter);
    }
}

void sql_prefilter_take(struct sql_prefilter *prefilter, const PGresult *result)
{
    for (int i = 0; i < PQntuples(result); i++) {
        uint64_t index = sql_number_at(result, i, 0) - 1;
        if (index < prefilter->questions.count) {
            prefilter->questions.items[index].found = true;
        }
    }
}

void sql_prefilter_free(struct sql_prefilter *prefilter)
{
    vector_free(&prefilter->questions);
    sql_array_free(&prefilter->terms);
    sql_array_free(&prefilter->afters);
}

/* Answers the questions, if `answered` has them all in the same order. */
static bool recall(struct sql_prefilter *prefilter, const struct sql_prefilter *answered)
{
    struct sql_question *questions = prefilter->questions.items;
    size_t done = 0;
    for (size_t i = 0;
         answered != NULL && i < answered->questions.count && done < prefilter->questions.count;
         i++) {
        const struct sql_question *known = &answered->questions.items[i];
        if (known->term == questions[done].term && known->after == questions[done].after) {
            questions[done++].found = known->found;
        }
    }
    return done == prefilter->questions.count;
}

/* A term is a hash, so each third of it picks a bit. */
#define FILTER_SHIFT 21
_Static_assert(sizeof(struct sql_term_filter) * 8 == 1 << FILTER_SHIFT, "a third picks any bit");

void sql_term_filter_add(struct sql_term_filter *filter, uint64_t term)
{
    for (int i = 0; i < 3; i++, term >>= FILTER_SHIFT) {
        filter->bits[term / 8 % sizeof filter->bits] |= (uint8_t)(1 << term % 8);
    }
}

static bool may_have_any(const struct sql_term_filter *filter,
                         const struct sql_prefilter *prefilter)
{
    bool may = false;
    for (size_t at = 0; at < prefilter->questions.count && !may; at++) {
        uint64_t term = prefilter->questions.items[at].term;
        may = true;
        for (int i = 0; i < 3; i++, term >>= FILTER_SHIFT) {
            may &= filter->bits[term / 8 % sizeof filter->bits] >> term % 8 & 1;
        }
    }
    return may;
}

static tally_status ask(const struct sql_finder *sql, struct sql_prefilter *prefilter)
{
    if (prefilter->questions.failed) {
        return call_no_memory(sql->connection->call);
    }
    if (sql->connection->uses_uploads ? !may_have_any(sql->uploaded_terms, prefilter)
                                      : recall(prefilter, sql->answered)) {
        return TALLY_OK;
    }
    struct sql_step step = step_of(prefilter);
    tally_status status = sql_run(sql->connection, &step, 1);
    sql_prefilter_take(prefilter, step.result);
    return status;
}

/* Whether the probe, whose questions start at `*at`, needs a search. Moves `*at` past them. */
static bool may_match(const struct probe *probe, struct position_range table,
                      const struct sql_prefilter *prefilter, size_t *at)
{
    struct position_range range = range_of(probe, table);
    bool may = range.after < range.through && filtered_items(probe, table) == 0;
    for (size_t i = 0; i < filtered_items(probe, table); i++) {
        const tally_query_item *item = &probe->condition->query.items[i];
        size_t present = 0;
        for (size_t j = 0; j < terms_of(item); j++) {
            present += prefilter->questions.items[(*at)++].found;
        }
        may |= present >= GREATER(item->tag_count, 1);
    }
    return may;
}

static tally_status check_deadline(struct call *call, int64_t deadline_us)
{
    return call_now_us(call) < deadline_us
               ? call_check_cancelled(call)
               : call_fail(call, TALLY_BUSY,
                           "timed out after %" PRId64 " ms searching for a condition's events",
                           call->timeout_us / MILLISECOND_US);
}

static tally_status search_one(struct sql_connection *connection, const struct probe *probe,
                               struct position_range range, size_t *steps_left)
{
    struct sql_search search = {.query = &probe->condition->query, .left = range, .wanted = 4};
    const struct sql_source source = {.call = connection->call, .connection = connection};
    int64_t deadline_us = call_deadline_us(connection->call);
    const struct sql_hit *hit = NULL;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && hit == NULL && !sql_search_is_over(&search) && *steps_left > 0 &&
           (status = check_deadline(connection->call, deadline_us)) == TALLY_OK) {
        --*steps_left;
        status = sql_search_step(&search, &source);
        hit = sql_search_take(&search);
    }
    probe_answer(probe, hit == NULL ? 0 : hit->position);
    probe->write->check.costly = hit == NULL && !sql_search_is_over(&search);
    sql_search_free(&search);
    return status;
}

static tally_status find_in(const struct sql_finder *sql, const struct probe *probes, size_t count,
                            struct position_range table)
{
    struct sql_prefilter prefilter = {0};
    for (size_t i = 0; i < count; i++) {
        add_questions(&prefilter, &probes[i], table);
    }
    tally_status status = ask(sql, &prefilter);
    size_t at = 0;
    size_t steps_left = 0;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct probe *probe = &probes[i];
        if (i == 0 || probe->write != probes[i - 1].write) {
            steps_left = sql->in_turn && !probe->write->presearched ? MOST_STEPS_IN_TURN : SIZE_MAX;
        }
        if (may_match(probe, table, &prefilter, &at) && probe_is_needed(probe)) {
            status = search_one(sql->connection, probe, range_of(probe, table), &steps_left);
        }
    }
    sql_prefilter_free(&prefilter);
    return status;
}

static tally_status find(struct finder *finder, const struct probe *probes, size_t count)
{
    const struct sql_finder *sql = CONTAINER_OF(finder, struct sql_finder, finder);
    struct position_range log = {.through = sql->uploaded_above};
    struct position_range uploaded = {.after = sql->uploaded_above, .through = UINT64_MAX};
    tally_status status = find_in(sql, probes, count, log);
    if (status == TALLY_OK && uploaded.after < uploaded.through) {
        sql->connection->uses_uploads = true;
        status = find_in(sql, probes, count, uploaded);
        sql->connection->uses_uploads = false;
    }
    return status;
}

static tally_status read_head(struct finder *finder, uint64_t *head)
{
    struct sql_connection *connection = CONTAINER_OF(finder, struct sql_finder, finder)->connection;
    struct sql_head_row head_row = {0};
    tally_status status = sql_head_row_get(connection, &head_row);
    *head = head_row.head;
    return sql_head_row_require_no_import(status, &head_row, connection->call);
}

struct sql_finder sql_finder_of(struct sql_connection *connection)
{
    return (struct sql_finder){
        .finder = {.find = find, .read_head = read_head, .call = connection->call},
        .connection = connection,
        .uploaded_above = UINT64_MAX};
}
