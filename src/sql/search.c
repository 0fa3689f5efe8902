#include "sql/search.h"

#include <inttypes.h>

#include "core/chunk.h"
#include "core/query.h"

/* The first steps are small, for readers that stop early, and later ones larger. */
#define FIRST_ROWS 32
#define MOST_ROWS 1024

static size_t rows_for_step(const struct sql_search *search)
{
    size_t first = (size_t)LESSER(search->wanted, FIRST_ROWS);
    return LESSER(first << LESSER(search->steps, 10), MOST_ROWS);
}

static size_t nominees_left(const struct sql_search *search)
{
    return search->window.nominees.size / sizeof(uint64_t) - search->nominees_done;
}

/* The nominee that is `index` places on in the direction of the search. */
static uint64_t nominee_at(const struct sql_search *search, size_t index)
{
    const uint64_t *nominees = (const void *)search->window.nominees.bytes;
    return nominees[search->backwards ? nominees_left(search) - 1 - index
                                      : search->nominees_done + index];
}

static void learn_head(struct sql_search *search, uint64_t head)
{
    if (search->finds_head) {
        search->finds_head = false;
        search->through = search->left.through = LESSER(search->left.through, head);
    }
}

/* Takes `done` off the near end of what is left. */
static void advance(struct sql_search *search, struct sql_range done)
{
    if (search->backwards) {
        search->left.through = LESSER(search->left.through, done.after);
    } else {
        search->left.after = GREATER(search->left.after, done.through);
    }
}

static bool is_left(const struct sql_search *search, uint64_t position)
{
    return position > search->left.after && position <= search->left.through;
}

static tally_status add_hits(struct sql_search *search, const struct chunk *chunk,
                             struct call *call)
{
    struct decoder records = decoder_of(chunk->records);
    for (uint64_t position = chunk->first; position < chunk->first + chunk->count; position++) {
        struct sql_hit hit = {position};
        tally_status status = chunk_take_record(&records, position, &hit.record, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (is_left(search, position) && query_matches(search->query, &hit.record)) {
            buffer_put(&search->hits, &hit, sizeof hit);
        }
    }
    return search->hits.failed ? call_no_memory(call) : TALLY_OK;
}

static tally_status report_missing(uint64_t position, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED, "the events near position %" PRIu64 " are missing",
                     position);
}

/* The position that the next chunk must hold, or 0 if nothing more is wanted from this page. */
static uint64_t next_wanted(const struct sql_search *search)
{
    if (search->query->item_count > 0) {
        return nominees_left(search) > 0 ? nominee_at(search, 0) : 0;
    }
    return sql_search_is_over(search) ? 0
           : search->backwards        ? search->left.through
                                      : search->left.after + 1;
}

static void reverse_hits(struct sql_search *search, size_t from)
{
    struct sql_hit *hits = (void *)search->hits.bytes;
    for (size_t to = search->hits.size / sizeof *hits; from + 1 < to; from++, to--) {
        struct sql_hit swapped = hits[from];
        hits[from] = hits[to - 1];
        hits[to - 1] = swapped;
    }
}

/* Changes nothing if it fails. */
static tally_status take_chunk(struct sql_search *search, const struct sql_row *row,
                               struct call *call)
{
    struct chunk chunk;
    tally_status status = chunk_open_by_last(row->bytes, row->last, &chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct sql_range held = {chunk.first - chunk.gap - 1, row->last};
    if (next_wanted(search) <= held.after || next_wanted(search) > held.through) {
        return report_missing(next_wanted(search), call);
    }
    size_t size = search->hits.size;
    status = add_hits(search, &chunk, call);
    if (status != TALLY_OK) {
        search->hits.size = size;
        return status;
    }
    if (search->backwards) {
        reverse_hits(search, size / sizeof(struct sql_hit));
    }
    advance(search, held);
    while (nominees_left(search) > 0 && !is_left(search, nominee_at(search, 0))) {
        search->nominees_done++;
    }
    return TALLY_OK;
}

/* What precedes a damaged chunk is still delivered; the next step then starts at the damage. */
static tally_status take_page(struct sql_search *search, struct call *call)
{
    const struct sql_page *page = &search->page;
    if (page->count == 0 && next_wanted(search) != 0) {
        return report_missing(next_wanted(search), call);
    }
    for (size_t i = 0; i < page->count && next_wanted(search) != 0; i++) {
        tally_status status =
            take_chunk(search, &page->rows[search->backwards ? page->count - 1 - i : i], call);
        if (status != TALLY_OK) {
            return i == 0 ? status : TALLY_OK;
        }
    }
    return TALLY_OK;
}

static tally_status fetch_in_order(struct sql_search *search, struct sql_connection *connection)
{
    uint64_t span = search->left.through - LESSER(search->left.after, search->left.through);
    struct sql_step step = {
        search->backwards ? SQL_CHUNKS_BACKWARDS : SQL_CHUNKS_FORWARDS,
        {sql_number(search->backwards ? search->left.through : search->left.after),
         sql_number(LESSER(rows_for_step(search), span))},
    };
    tally_status status = sql_page_fetch(&search->page, connection, step);
    if (status != TALLY_OK) {
        return status;
    }
    learn_head(search, search->page.head);
    return take_page(search, connection->call);
}

static tally_status fetch_nominees(struct sql_search *search, struct sql_connection *connection)
{
    struct sql_array positions = {0};
    while (positions.count < LESSER(nominees_left(search), rows_for_step(search))) {
        sql_array_add_number(&positions, nominee_at(search, positions.count));
    }
    struct sql_step step = {
        search->backwards ? SQL_PICK_CHUNKS_BACKWARDS : SQL_PICK_CHUNKS_FORWARDS,
        {sql_array_value(&positions, SQL_BIGINT), sql_number(positions.count)},
    };
    tally_status status = sql_page_fetch(&search->page, connection, step);
    sql_array_free(&positions);
    return status == TALLY_OK ? take_page(search, connection->call) : status;
}

/* Uses those chunks of a glance that happen to be the next ones wanted. Whatever is wrong with the
 * others, or missing, comes to light when it is asked for. */
static void take_glanced(struct sql_search *search, struct call *call)
{
    const struct sql_page *page = &search->page;
    for (size_t i = 0; i < page->count && next_wanted(search) != 0; i++) {
        const struct sql_row *row = &page->rows[search->backwards ? page->count - 1 - i : i];
        if (row->list == SQL_CHUNK_LIST && row->last >= next_wanted(search)) {
            take_chunk(search, row, call);
        }
    }
}

static tally_status fetch_window(struct sql_search *search, struct sql_connection *connection)
{
    struct sql_inquiry inquiry = {search->query, search->left, search->backwards,
                                  rows_for_step(search), search->steps == 0};
    search->nominees_done = 0;
    tally_status status = sql_index_nominate(connection, inquiry, &search->page, &search->window);
    if (status != TALLY_OK) {
        buffer_clear(&search->window.nominees);
        return status;
    }
    learn_head(search, search->page.head);
    take_glanced(search, connection->call);
    return TALLY_OK;
}

tally_status sql_search_step(struct sql_connection *connection, void *context)
{
    struct sql_search *search = context;
    buffer_clear(&search->hits);
    search->hits_taken = 0;
    bool indexed = search->query->item_count > 0;
    tally_status status = !indexed                     ? fetch_in_order(search, connection)
                          : nominees_left(search) == 0 ? fetch_window(search, connection)
                                                       : fetch_nominees(search, connection);
    if (status == TALLY_OK && indexed && nominees_left(search) == 0) {
        advance(search, search->window.range);
    }
    search->steps += status == TALLY_OK;
    return status;
}

const struct sql_hit *sql_search_take(struct sql_search *search)
{
    const struct sql_hit *hits = (const void *)search->hits.bytes;
    return search->hits_taken < search->hits.size / sizeof *hits ? &hits[search->hits_taken++]
                                                                 : NULL;
}

bool sql_search_is_over(const struct sql_search *search)
{
    return search->left.after >= search->left.through;
}

void sql_search_free(struct sql_search *search)
{
    buffer_free(&search->window.nominees);
    sql_page_free(&search->page);
    buffer_free(&search->hits);
}
