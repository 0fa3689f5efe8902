#include "engines/embedded/log/log.h"

#include <inttypes.h>

#include "format/version.h"

/* With its trailer and SQLite's header, a chunk of this many bytes of records just fits one page.
 * A bigger record has a chunk to itself. */
#define CHUNK_RECORD_BYTES 4040

/* What a page has for rows, and about what a row takes beside its records. */
#define PAGE_ROOM_BYTES 4088
#define ROW_OVERHEAD_BYTES 30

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
    log->page_room = 0;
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

void log_release(struct log *log)
{
    if (log->row != NULL) {
        sqlite3_reset(log->row);
        log->row = NULL;
    }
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
    return log->row != NULL && accounts_for(&log->chunk, position);
}

tally_status log_seek(struct log *log, uint64_t position)
{
    if (is_loaded(log, position)) {
        return TALLY_OK;
    }
    tally_status status = position > log->stored_head ? log_flush(log) : TALLY_OK;
    bool follows = log->row != NULL && position == log->chunk.first + log->chunk.count;
    if (status == TALLY_OK && follows) {
        status = database_step(log->db, &log->row);
    } else if (status == TALLY_OK) {
        status =
            database_query(log->db, "SELECT last, chunk FROM log WHERE last >= ? ORDER BY last",
                           VALUES(NUMBER(position)), &log->row);
    }
    if (status == TALLY_OK && log->row != NULL) {
        status = log_open_row(log->db, log->row, &log->chunk);
    }
    if (status == TALLY_OK && (log->row == NULL || !accounts_for(&log->chunk, position))) {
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

tally_status log_fetch(struct log *log, uint64_t position, struct record *record)
{
    size_t size = cache_get(log->cache, position, 0, log->cached_record, CACHE_ITEM_BYTES);
    if (size > 0) {
        struct decoder input =
            decoder_of((struct slice){.bytes = log->cached_record, .size = size});
        return chunk_take_record(&input, position, record, log->db->call);
    }
    tally_status status = log_seek(log, position);
    if (status == TALLY_OK && position < log->chunk.first) {
        return call_fail(log->db->call, TALLY_DAMAGED,
                         "the index names position %" PRIu64 ", which has no event", position);
    }
    if (status == TALLY_OK) {
        status = decode_at(log, position, record);
    }
    if (status == TALLY_OK) {
        cache_put(log->cache, position, record->encoded);
    }
    return status;
}

tally_status log_walk(struct log *log, struct range range, struct visitor *visitor)
{
    while (range.after < range.through && !visitor->enough) {
        uint64_t position = range.backwards ? range.through-- : ++range.after;
        tally_status status = is_loaded(log, position) ? TALLY_OK : log_seek(log, position);
        if (status == TALLY_OK && position >= log->chunk.first) {
            struct record record;
            record.encoded = encoded_at(log, position);
            status = visitor->copies_only ? TALLY_OK : decode_at(log, position, &record);
            if (status == TALLY_OK) {
                status = visitor->visit(visitor->context, &record, position, &visitor->enough);
            }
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
    size_t row_bytes = log->packing.size + ROW_OVERHEAD_BYTES;
    size_t room = row_bytes <= log->page_room ? log->page_room : PAGE_ROOM_BYTES;
    log->page_room = room - LESSER(row_bytes, room);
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

/* A commit writes the log's last page anyway, so its first chunk ends where that page does. */
static size_t most_record_bytes(const struct log *log)
{
    bool fits_last_page = log->packing.size + ROW_OVERHEAD_BYTES <= log->page_room;
    return fits_last_page ? LESSER(log->page_room - ROW_OVERHEAD_BYTES, CHUNK_RECORD_BYTES)
                          : CHUNK_RECORD_BYTES;
}

tally_status log_add(struct log *log, struct slice encoded)
{
    if (log->head == TALLY_MAX_POSITION) {
        return call_fail(log->db->call, TALLY_IO, "the store has used up its positions");
    }
    tally_status status = TALLY_OK;
    if (log->packed_count > 0 && log->packing.size + encoded.size > most_record_bytes(log)) {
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
