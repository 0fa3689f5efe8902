#include "engines/postgres/index.h"

#include <inttypes.h>

#include "engines/postgres/pack.h"

/* Of one round trip. */
#define MOST_TERMS 1024
#define MOST_ROWS 2048

static tally_status fetch_rows(const struct sql_source *source, struct sql_lookup lookup,
                               const struct intersection *intersection,
                               struct posting_cursor *const *cursors, size_t count,
                               struct sql_page *page)
{
    struct sql_array terms = {0};
    struct sql_array bounds = {0};
    for (size_t i = 0; i < count; i++) {
        struct position_range lacking = intersection_lacking(intersection, cursors[i]);
        sql_array_add_number(&terms, cursors[i]->term);
        sql_array_add_number(&bounds, lookup.backwards ? lacking.through : lacking.after);
    }
    bool prefetches = lookup.prefetch && count <= SQL_MOST_TERMS_WITH_PREFETCH;
    struct sql_step step = {
        .statement = prefetches
                         ? (lookup.backwards ? SQL_PREFETCH_BACKWARDS : SQL_PREFETCH_FORWARDS)
                         : (lookup.backwards ? SQL_POSTINGS_BACKWARDS : SQL_POSTINGS_FORWARDS),
        .values = {sql_array_value(&terms, SQL_BIGINT), sql_array_value(&bounds, SQL_BIGINT),
                   sql_number(lookup.rows)},
    };
    if (prefetches) {
        step.values[3] = sql_number(sql_most_records_in_chunk(sql_source_server(source)));
    }
    tally_status status = sql_source_fetch(source, page, step);
    sql_array_free(&terms);
    sql_array_free(&bounds);
    return status;
}

/* `positions` is scratch memory. */
static tally_status extend(struct intersection *intersection, struct posting_cursor *cursor,
                           struct sql_lookup lookup, const struct sql_row *rows, size_t row_count,
                           u64_vector *positions, struct call *call)
{
    vector_clear(positions);
    for (size_t i = 0; i < row_count; i++) {
        tally_status status = sql_unpack_postings(&rows[i], cursor->term, positions, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
    const uint64_t *numbers = positions->items;
    size_t count = positions->count;
    for (size_t i = 1; i < count; i++) {
        if (numbers[i] <= numbers[i - 1]) {
            return call_fail(call, TALLY_DAMAGED, "the index near position %" PRIu64 " is damaged",
                             numbers[i]);
        }
    }

    /* A term that gave all the rows asked for may have more beyond them. */
    uint64_t reach = lookup.backwards ? 1 : TALLY_MAX_POSITION;
    if (row_count == lookup.rows) {
        reach = numbers[lookup.backwards ? 0 : count - 1];
    }
    return intersection_extend(intersection, cursor, numbers, count, reach) ? TALLY_OK
                                                                            : call_no_memory(call);
}

tally_status sql_index_fetch(const struct sql_source *source, struct sql_lookup lookup,
                             struct intersection *intersection, struct sql_page *page)
{
    struct posting_cursor *cursors[MOST_TERMS];
    size_t count = intersection_due(intersection, cursors, MOST_TERMS);
    assert(count > 0);

    /* Backwards, the first row may lie wholly above the range; a second makes progress. */
    lookup.rows = GREATER(LESSER(lookup.rows, MOST_ROWS / count), 2);
    tally_status status = fetch_rows(source, lookup, intersection, cursors, count, page);
    if (status == TALLY_OK && lookup.finds_head) {
        intersection_narrow(intersection, (struct position_range){.through = page->head});
    }
    u64_vector positions = {0};
    size_t at = 0;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        size_t first = at;
        while (at < page->count && page->rows[at].list == i + 1) {
            at++;
        }
        status = extend(intersection, cursors[i], lookup, at == first ? NULL : &page->rows[first],
                        at - first, &positions, source->call);
    }
    vector_free(&positions);
    return status;
}
