/* Reading. A scan copies a page of events at a time, each in a short transaction of its own. The
 * log never changes below its head, so that needs no lasting snapshot, and a slow reader holds
 * nothing. A transaction also ends when a step of the search does, even if the page is empty. */
#include <stdlib.h>

#include "engines/embedded/embedded.h"
#include "engines/embedded/log/entries.h"
#include "engines/embedded/log/registers.h"
#include "query/deadline.h"

/* Pages grow between these sizes, so that a read which is dropped early has fetched little. */
#define FIRST_PAGE_BYTES (16 * KIB)
#define LARGEST_PAGE_BYTES (128 * KIB)

struct paged_scan {
    struct scan scan;
    struct pool *readers;
    tally_query query;
    struct search search;
    uint64_t wanted;
    size_t page_bytes;
    struct buffer page;  /* groups of records, each after its first position and its count */
    struct decoder rest; /* of the page */
    uint64_t position;   /* of the next record in a group... */
    uint64_t group_left; /* ...and how many it still has */
    struct call *call;
};

/* On failure `*connection` may still be set. Either way end_reading follows. */
static tally_status begin_reading(struct pool *readers, struct connection **connection,
                                  struct call *call)
{
    tally_status status = pool_take(readers, connection, call);
    return *connection == NULL ? status : connection_begin(*connection, false);
}

static tally_status end_reading(struct pool *readers, struct connection *connection,
                                tally_status status)
{
    if (connection != NULL) {
        status = connection_end(connection, status);
        pool_return(readers, connection);
    }
    return status;
}

static tally_status copy_to_page(void *context, struct slice records, uint64_t first, size_t count,
                                 bool *enough)
{
    struct paged_scan *scan = context;
    uint8_t *room = buffer_extend(&scan->page, 2 * sizeof first + records.size);
    if (room == NULL) {
        return call_no_memory(scan->call);
    }
    store_u64(room, first);
    store_u64(room + sizeof first, count);
    memcpy(room + 2 * sizeof first, records.bytes, records.size);
    search_pass(&scan->search, first + count - 1);
    scan->wanted -= count;
    *enough = scan->wanted == 0 || scan->page.size >= scan->page_bytes;
    return TALLY_OK;
}

static tally_status copy_match(void *context, const struct record *record, uint64_t position,
                               bool *enough)
{
    return copy_to_page(context, record->encoded, position, 1, enough);
}

static bool has_more(const struct paged_scan *scan)
{
    return scan->wanted > 0 && !search_is_over(&scan->search);
}

static tally_status fill_page(struct paged_scan *scan, struct connection *connection)
{
    buffer_clear(&scan->page);
    scan->call = connection->db.call;
    struct visitor visitor = {
        .visit = copy_match, .copy = copy_to_page, .context = scan, .wanted = scan->wanted};
    int64_t work = SEARCH_STEP_WORK;
    tally_status status =
        search_step(&scan->search, &connection->index, &connection->scratch, &visitor, &work);
    scan->rest = decoder_of(buffer_slice(&scan->page));
    scan->page_bytes = LESSER(scan->page_bytes * 2, LARGEST_PAGE_BYTES);

    /* The events before the damage are sound. The next page will meet it again. */
    return status == TALLY_DAMAGED && scan->page.size > 0 ? TALLY_OK : status;
}

/* Fetches a page. Damage at the very end of the log hides the head, but need not stop a read that
 * is bounded below it, which is how the rest can be saved. */
static tally_status fetch(struct paged_scan *scan, bool first, struct call *call)
{
    struct connection *connection;
    tally_status status = begin_reading(scan->readers, &connection, call);
    if (connection == NULL) {
        return status;
    }
    struct range *left = &scan->search.left;
    if (status == TALLY_DAMAGED && has_more(scan) && left->through < connection->log.head) {
        status = log_seek(&connection->log, left->through);
    }
    if (status == TALLY_OK && first) {
        scan->scan.erasures = connection->log.erasures;
        scan->scan.head = left->through = LESSER(left->through, connection->log.head);
    }
    if (status == TALLY_OK && has_more(scan)) {
        status = fill_page(scan, connection);
    }
    return end_reading(scan->readers, connection, status);
}

tally_status embedded_scan_open(struct engine *engine, const struct scan_request *request,
                                struct scan **scan, struct call *call)
{
    struct paged_scan *paged = malloc(sizeof *paged);
    if (paged == NULL) {
        return call_no_memory(call);
    }
    struct embedded *embedded = embedded_of(engine);
    *paged = (struct paged_scan){
        .readers = embedded->readers,
        .search.shared_tail =
            embedded->readers == &embedded->file_readers ? &embedded->shared_tail : NULL,
        .query = request->query,
        .wanted = request->limit,
        .page_bytes = FIRST_PAGE_BYTES,
    };
    search_start(&paged->search, &paged->query,
                 (struct range){.after = request->after,
                                .through = request->through,
                                .backwards = request->backwards});
    tally_status status = fetch(paged, true, call);
    if (status != TALLY_OK) {
        embedded_scan_close(&paged->scan);
        return status;
    }
    *scan = &paged->scan;
    return TALLY_OK;
}

tally_status embedded_scan_next(struct scan *scan, struct record *record, uint64_t *position,
                                struct call *call)
{
    struct paged_scan *paged = CONTAINER_OF(scan, struct paged_scan, scan);
    *position = 0;
    tally_status status = TALLY_OK;
    int64_t deadline_us = 0;
    while (status == TALLY_OK && paged->rest.left == 0 && has_more(paged)) {
        status = fetch(paged, false, call);
        if (status == TALLY_OK && paged->rest.left == 0 && has_more(paged)) {
            status = search_may_continue(call, &deadline_us);
        }
    }
    if (status != TALLY_OK || paged->rest.left == 0) {
        return status;
    }
    if (paged->group_left == 0) {
        paged->position = decode_u64(&paged->rest);
        paged->group_left = decode_u64(&paged->rest);
    }
    struct decoder rest = paged->rest;
    *position = paged->position;
    status = chunk_take_record(&rest, *position, record, call);
    if (status == TALLY_OK) {
        paged->rest = rest;
        paged->position++;
        paged->group_left--;
    }
    return status;
}

void embedded_scan_close(struct scan *scan)
{
    struct paged_scan *paged = CONTAINER_OF(scan, struct paged_scan, scan);
    search_free(&paged->search);
    buffer_free(&paged->page);
    free(paged);
}

tally_status embedded_register_get(struct engine *engine, enum register_kind kind, const char *name,
                                   int64_t *value, struct call *call)
{
    struct pool *readers = embedded_of(engine)->readers;
    struct connection *connection;
    tally_status status = begin_reading(readers, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = registers_get(&connection->db, kind, name, value);
    }
    return end_reading(readers, connection, status);
}

tally_status embedded_register_list(struct engine *engine, const struct register_range *range,
                                    struct register_page *page, struct call *call)
{
    struct pool *readers = embedded_of(engine)->readers;
    struct connection *connection;
    tally_status status = begin_reading(readers, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = register_kind_is_entry(range->kind) ? entries_list(&connection->db, range, page)
                                                     : registers_list(&connection->db, range, page);
    }
    return end_reading(readers, connection, status);
}

tally_status embedded_entry_read(struct engine *engine, struct entry_read *read, struct call *call)
{
    struct pool *readers = embedded_of(engine)->readers;
    struct connection *connection;
    tally_status status = begin_reading(readers, &connection, call);
    if (connection != NULL && status == TALLY_OK) {
        status = entries_read(&connection->db, read);
    }
    return end_reading(readers, connection, status);
}

tally_status embedded_change_token(struct engine *engine, uint64_t *change_token, struct call *call)
{
    struct pool *readers = embedded_of(engine)->readers;
    struct connection *connection;
    tally_status status = begin_reading(readers, &connection, call);
    *change_token = connection == NULL ? 0 : connection->log.head;
    return end_reading(readers, connection, status);
}
