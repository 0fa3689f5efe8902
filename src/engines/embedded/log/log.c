#include "engines/embedded/log/log.h"

#include <inttypes.h>

#include "format/version.h"

/* With its trailer and SQLite's header, a chunk of this many bytes of records just fits one page.
 * A bigger record has a chunk to itself. */
#define CHUNK_RECORD_BYTES 4040

static tally_status insert(struct database *db, uint64_t last, uint64_t state,
                           struct buffer *records, size_t count, uint64_t gap)
{
    chunk_finish(records, last + 1 - count, count, gap);
    if (records->failed) {
        return call_no_memory(db->call);
    }
    return database_run(db, "INSERT OR FAIL INTO log VALUES (?, ?, ?)",
                        VALUES(NUMBER(last), NUMBER(state), BLOB(buffer_slice(records))));
}

tally_status log_empty(struct database *db)
{
    struct buffer nothing = {0};
    tally_status status = database_script(db, "DELETE FROM log");
    if (status == TALLY_OK) {
        status = insert(db, 0, LOG_STATE_READY, &nothing, 0, 0);
    }
    buffer_free(&nothing);
    return status;
}

tally_status log_open_row(struct database *db, sqlite3_stmt *row, struct chunk *chunk)
{
    struct slice bytes;
    tally_status status = database_bytes(db, row, 1, &bytes);
    return status == TALLY_OK ? chunk_open_by_last(bytes, database_number(row, 0), chunk, db->call)
                              : status;
}

static void start_chunk(struct log *log)
{
    buffer_clear(&log->packing);
    log->packed_count = 0;
    log->packed_gap = 0;
    log->stored_head = log->head;
}

/* Another process may have upgraded the store since it was opened. */
static tally_status load_format(struct database *db)
{
    sqlite3_stmt *row;
    tally_status status = database_query(db, "PRAGMA user_version", NO_VALUES, &row);
    if (row == NULL) {
        return status;
    }
    db->format = database_number(row, 0);
    sqlite3_reset(row);
    return format_check(db->format, db->call);
}

tally_status log_load(struct log *log)
{
    sqlite3_stmt *row = NULL;
    tally_status status = load_format(log->db);
    if (status == TALLY_OK) {
        status = database_query(
            log->db,
            log->db->format == 1 ? "SELECT last, chunk, tip FROM log ORDER BY last DESC LIMIT 1"
                                 : "SELECT last, chunk, state FROM log ORDER BY last DESC LIMIT 1",
            NO_VALUES, &row);
    }
    if (status != TALLY_OK) {
        return status;
    }
    log->head = row == NULL ? 0 : database_number(row, 0);
    log->state = row == NULL ? 0 : database_number(row, 2);
    log->state_is_stored = true;
    start_chunk(log);
    if (log->state == 0) {
        return call_fail(log->db->call, TALLY_DAMAGED,
                         "the end of the log is missing, after position %" PRIu64, log->head);
    }
    log->erasures = (int64_t)log->state < 0 ? -log->state : 0;
    log->state = log->erasures > 0 ? LOG_STATE_READY : log->state;
    struct chunk chunk;
    status = log_open_row(log->db, row, &chunk);
    sqlite3_reset(row);
    return status;
}

static void release_row(struct log *log)
{
    log->has_chunk = false;
    if (log->row != NULL) {
        sqlite3_reset(log->row);
        log->row = NULL;
    }
}

void log_release(struct log *log)
{
    release_row(log);
    log->leaf.number = 0;
}

static tally_status split_chunk(struct log *log)
{
    vector_clear(&log->records);
    if (!vector_reserve(&log->records, log->chunk.count)) {
        return call_no_memory(log->db->call);
    }
    struct decoder input = decoder_of(log->chunk.records);
    for (size_t i = 0; i < log->chunk.count; i++) {
        log->records.items[log->records.count++] = record_skip(&input);
    }
    if (!decoder_done(&input)) {
        return call_fail(log->db->call, TALLY_DAMAGED,
                         "the events from position %" PRIu64 " are malformed", log->chunk.first);
    }
    return TALLY_OK;
}

static bool accounts_for(const struct chunk *chunk, uint64_t position)
{
    return position >= chunk->first - chunk->gap && position < chunk->first + chunk->count;
}

static bool is_loaded(const struct log *log, uint64_t position)
{
    return log->has_chunk && accounts_for(&log->chunk, position);
}

static bool open_leaf_row(struct log *log, size_t row)
{
    uint64_t last;
    struct slice bytes;
    return leaf_row(&log->leaf, row, &last, &bytes) &&
           chunk_open_by_last(bytes, last, &log->chunk, log->db->call) == TALLY_OK;
}

/* Opens the first chunk that reaches the position, or none if there is no such. */
static tally_status open_chunk(struct log *log, uint64_t position, bool follows)
{
    tally_status status = TALLY_OK;
    if (follows && log->row != NULL) {
        status = database_step(log->db, &log->row);
    } else {
        release_row(log);
        struct leaf *leaf = &log->leaf;
        if ((follows ? leaf_find_next : leaf_find)(leaf, log->db, log->cache, LEAF_LOG, position) &&
            open_leaf_row(log, leaf->found) && accounts_for(&log->chunk, position)) {
            log->has_chunk = true;
            return TALLY_OK;
        }
        status = leaf_note_miss(log->db, log->cache, LEAF_LOG, position);
        if (status == TALLY_OK) {
            status =
                database_query(log->db, "SELECT last, chunk FROM log WHERE last >= ? ORDER BY last",
                               VALUES(NUMBER(position)), &log->row);
        }
    }
    log->has_chunk = status == TALLY_OK && log->row != NULL;
    return log->has_chunk ? log_open_row(log->db, log->row, &log->chunk) : status;
}

tally_status log_seek(struct log *log, uint64_t position)
{
    if (is_loaded(log, position)) {
        return TALLY_OK;
    }
    tally_status status = position > log->stored_head ? log_flush(log) : TALLY_OK;
    bool follows = log->has_chunk && position == log->chunk.first + log->chunk.count;
    if (status == TALLY_OK) {
        status = open_chunk(log, position, follows);
    }
    if (status == TALLY_OK && !is_loaded(log, position)) {
        status = call_fail(log->db->call, TALLY_DAMAGED,
                           "the event at position %" PRIu64 " is missing from the log", position);
    }
    if (status == TALLY_OK && follows && log->chunk.first - log->chunk.gap != position) {
        status = call_fail(log->db->call, TALLY_DAMAGED,
                           "two chunks of the log claim position %" PRIu64, position - 1);
    }
    if (status == TALLY_OK) {
        status = split_chunk(log);
    }
    if (status != TALLY_OK) {
        log_release(log);
    }
    return status;
}

static struct slice encoded_at(const struct log *log, uint64_t position)
{
    return log->records.items[position - log->chunk.first];
}

static tally_status decode_at(struct log *log, uint64_t position, struct record *record)
{
    struct decoder input = decoder_of(encoded_at(log, position));
    return chunk_take_record(&input, position, record, log->db->call);
}

/* What one search may add to the cache, so that a replay neither empties it nor makes it grow. */
#define SEARCH_KEPT_BYTES MIB

/* Unless whole pages are kept, the event of one page in so many is. Those that are read often are
 * soon there, and the others cost less time and memory. */
#define LEAVES_PER_KEPT 5

static void keep(struct log *log, uint64_t position, struct fetching *fetching)
{
    struct cache_view cache = log->cache;
    cache.spares_shared = !fetching->is_history;
    cache_put(cache, position, encoded_at(log, position));
    fetching->kept_bytes += encoded_at(log, position).size;
}

/* Ends with the row that was loaded before. */
static tally_status keep_leaf(struct log *log, struct fetching *fetching)
{
    for (size_t i = 1; i <= log->leaf.row_count; i++) {
        log->has_chunk = open_leaf_row(log, (log->leaf.found + i) % log->leaf.row_count) &&
                         split_chunk(log) == TALLY_OK;
        for (size_t j = 0; log->has_chunk && j < log->chunk.count; j++) {
            keep(log, log->chunk.first + j, fetching);
        }
    }
    return log->has_chunk ? TALLY_OK : call_no_memory(log->db->call);
}

/* A disk serves several reads at once in little more time than one. */
static void announce_upcoming(struct log *log, struct fetching *fetching)
{
    for (size_t i = 0; i < fetching->upcoming_count; i++) {
        if (cache_get(log->cache, fetching->upcoming[i], 0, log->cached_record, 1) == 0) {
            leaf_announce(log->db, log->cache, LEAF_LOG, fetching->upcoming[i]);
        }
    }
    fetching->upcoming_count = 0;
}

/* Where the whole store would fit the cache, a page's other events can push nothing out of it. */
static tally_status keep_fetched(struct log *log, uint64_t position, bool is_new_leaf,
                                 struct fetching *fetching)
{
    if (log->cache.cache == NULL || fetching->kept_bytes >= SEARCH_KEPT_BYTES) {
        return TALLY_OK;
    }
    if (is_new_leaf && fetching->is_history &&
        cache_could_hold(log->cache.cache, log->leaf.store_bytes)) {
        return keep_leaf(log, fetching);
    }
    if (!is_new_leaf || ++log->leaves_read % LEAVES_PER_KEPT == 0) {
        keep(log, position, fetching);
    }
    return TALLY_OK;
}

tally_status log_fetch(struct log *log, uint64_t position, struct fetching *fetching,
                       struct record *record)
{
    size_t size = cache_get(log->cache, position, 0, log->cached_record, CACHE_ITEM_BYTES);
    if (size > 0) {
        struct decoder input =
            decoder_of((struct slice){.bytes = log->cached_record, .size = size});
        return chunk_take_record(&input, position, record, log->db->call);
    }
    uint32_t old_leaf = log->leaf.number;
    tally_status status = log_seek(log, position);
    if (status != TALLY_OK) {
        return status;
    }
    if (position < log->chunk.first) {
        return call_fail(log->db->call, TALLY_DAMAGED,
                         "the index names position %" PRIu64 ", which has no event", position);
    }
    bool is_new_leaf = log->row == NULL && log->leaf.number != old_leaf;
    if (is_new_leaf && log->leaf.was_slow) {
        announce_upcoming(log, fetching);
    }
    status = keep_fetched(log, position, is_new_leaf, fetching);
    return status == TALLY_OK ? decode_at(log, position, record) : status;
}

/* Visits the loaded event at `position`, and takes it off the range with any that went with it. */
static tally_status visit_from(struct log *log, uint64_t position, struct range *range,
                               struct visitor *visitor)
{
    if (visitor->copy == NULL) {
        struct record record;
        tally_status status = decode_at(log, position, &record);
        return status == TALLY_OK
                   ? visitor->visit(visitor->context, &record, position, &visitor->enough)
                   : status;
    }
    uint64_t end = LESSER(log->chunk.first + log->chunk.count, range->through + 1);
    size_t count = range->backwards ? 1 : (size_t)LESSER(end - position, visitor->wanted);
    struct slice records = encoded_at(log, position);
    struct slice last = encoded_at(log, position + count - 1);
    records.size = (size_t)(last.bytes - records.bytes) + last.size;
    range->after += count - 1;
    visitor->wanted -= count;
    return visitor->copy(visitor->context, records, position, count, &visitor->enough);
}

tally_status log_walk(struct log *log, struct range range, struct visitor *visitor)
{
    while (range.after < range.through && !visitor->enough) {
        uint64_t position = range.backwards ? range.through-- : ++range.after;
        tally_status status = is_loaded(log, position) ? TALLY_OK : log_seek(log, position);
        if (status == TALLY_OK && position >= log->chunk.first) {
            status = visit_from(log, position, &range, visitor);
        } else if (range.backwards) {
            range.through = log->chunk.first - log->chunk.gap - 1;
        } else {
            range.after = log->chunk.first - 1;
        }
        if (status != TALLY_OK) {
            return status;
        }
    }
    return TALLY_OK;
}

static uint64_t as_stored(const struct log *log, uint64_t state)
{
    return state == LOG_STATE_READY && log->erasures > 0 ? -log->erasures : state;
}

static tally_status store_state(struct log *log, uint64_t state)
{
    log_release(log);
    log->state_is_stored = state != 0;
    return database_run(log->db,
                        log->db->format == 1 ? "UPDATE OR FAIL log SET tip = ? WHERE last = ?"
                                             : "UPDATE OR FAIL log SET state = ? WHERE last = ?",
                        VALUES(NUMBER(as_stored(log, state)), NUMBER(log->stored_head)));
}

/* `state` is 0 if more is certain to follow. */
static tally_status write_chunk(struct log *log, uint64_t state)
{
    assert(log->head == log->stored_head + log->packed_gap + log->packed_count); /* invariant 1 */
    tally_status status = log->state_is_stored ? store_state(log, 0) : TALLY_OK;
    if (status == TALLY_OK) {
        log_release(log);
        status = insert(log->db, log->head, as_stored(log, state), &log->packing, log->packed_count,
                        log->packed_gap);
    }
    log->state_is_stored = state != 0;
    start_chunk(log);
    return status;
}

tally_status log_add(struct log *log, struct slice encoded)
{
    if (log->head == TALLY_MAX_POSITION) {
        return call_fail(log->db->call, TALLY_IO, "the store has used up its positions");
    }
    tally_status status = TALLY_OK;
    if (log->packed_count > 0 && log->packing.size + encoded.size > CHUNK_RECORD_BYTES) {
        status = write_chunk(log, 0);
    }
    buffer_put(&log->packing, encoded.bytes, encoded.size);
    log->packed_count++;
    log->head++;
    return status;
}

tally_status log_skip_to(struct log *log, uint64_t position)
{
    assert(position >= log->head);
    tally_status status = TALLY_OK;
    while (log->head < position && status == TALLY_OK) {
        if (log->packed_count > 0 || log->packed_gap == CHUNK_MAX_GAP) {
            status = write_chunk(log, 0);
        }
        uint64_t gap = LESSER(position - log->head, CHUNK_MAX_GAP - log->packed_gap);
        log->packed_gap += gap;
        log->head += gap;
    }
    return status;
}

tally_status log_flush(struct log *log)
{
    return log->head > log->stored_head ? write_chunk(log, log->state) : TALLY_OK;
}

tally_status log_set_state(struct log *log, uint64_t state)
{
    assert(state != 0); /* invariant 2 */
    log->state = state;
    return log->head > log->stored_head ? log_flush(log) : store_state(log, state);
}

tally_status log_replace_chunk(struct log *log, struct slice bytes)
{
    assert(log->row != NULL);
    log_release(log);
    return database_run(log->db, "UPDATE OR FAIL log SET chunk = ? WHERE last = ?",
                        VALUES(BLOB(bytes), NUMBER(log->chunk.first + log->chunk.count - 1)));
}

tally_status log_count_erasure(struct log *log)
{
    assert(log->state == LOG_STATE_READY);
    log->erasures++;
    return log_set_state(log, LOG_STATE_READY);
}

void log_free(struct log *log)
{
    vector_free(&log->records);
    buffer_free(&log->packing);
}
