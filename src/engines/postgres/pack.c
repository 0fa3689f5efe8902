#include "engines/postgres/pack.h"

#include <inttypes.h>

#include "base/hash.h"
#include "format/chunk.h"

/* Small chunks make for cheap reads of single events, and four of these fill a page of
 * PostgreSQL's. On DSQL, 3,000 rows that are half full must hold the 10 MiB that a transaction may
 * write. */
#define CHUNK_BYTES 1992
#define DSQL_CHUNK_BYTES 8000
#define POSITIONS_IN_A_ROW 512
#define LEAST_RECORD_BYTES 13

static size_t chunk_bytes_of(const struct sql_server *server)
{
    return server->config.dsql_rules ? DSQL_CHUNK_BYTES : CHUNK_BYTES;
}

size_t sql_most_records_in_chunk(const struct sql_server *server)
{
    return chunk_bytes_of(server) / LEAST_RECORD_BYTES;
}

struct sql_pack sql_pack_start(const struct sql_connection *connection, uint64_t head)
{
    return (struct sql_pack){.head = head, .chunk_bytes = chunk_bytes_of(connection->server)};
}

static void count_row(struct sql_pack *pack, size_t key_count)
{
    pack->row_count++;
    pack->byte_count += key_count * sizeof(uint64_t) + pack->open.size;
    pack->failed |= pack->open.failed;
    buffer_clear(&pack->open);
}

static void close_chunk(struct sql_pack *pack)
{
    if (pack->open_count == 0 && pack->gap == 0) {
        return;
    }
    chunk_finish(&pack->open, pack->head + 1 - pack->open_count, pack->open_count, pack->gap);
    sql_array_add_number(&pack->chunk_lasts, pack->head);
    sql_array_add(&pack->chunks, buffer_slice(&pack->open));
    count_row(pack, 1);
    pack->open_count = 0;
    pack->gap = 0;
}

void sql_pack_add(struct sql_pack *pack, const struct record *record)
{
    if (pack->open_count > 0 &&
        pack->open.size + record->encoded.size + CHUNK_TRAILER_BYTES > pack->chunk_bytes) {
        close_chunk(pack);
    }
    buffer_put(&pack->open, record->encoded.bytes, record->encoded.size);
    pack->open_count++;
    pack->failed |= !postings_add_record(&pack->postings, record, ++pack->head);
}

void sql_pack_skip_to(struct sql_pack *pack, uint64_t head)
{
    while (pack->head < head) {
        close_chunk(pack);
        pack->gap = LESSER(head - pack->head, CHUNK_MAX_GAP);
        pack->head += pack->gap;
    }
}

void sql_pack_add_postings(struct sql_pack *pack, uint64_t term, const uint64_t *positions,
                           size_t count)
{
    uint64_t last = positions[count - 1];
    for (size_t i = 0; i < count - 1; i++) {
        buffer_put_varint(&pack->open, last - positions[i]);
    }
    checksum_put(&pack->open, term + last);
    sql_array_add_number(&pack->terms, term);
    sql_array_add_number(&pack->posting_lasts, last);
    sql_array_add(&pack->posting_bytes, buffer_slice(&pack->open));
    count_row(pack, 2);
}

/* In the order of the terms, so that the server goes through its index once. */
static void close_postings(struct sql_pack *pack)
{
    posting_lists sorted = {0};
    pack->failed |= !postings_sort(&pack->postings, &sorted);
    const struct posting_list *lists = sorted.items;
    for (size_t i = 0; !pack->failed && i < sorted.count; i++) {
        for (size_t at = 0; at < lists[i].count; at += POSITIONS_IN_A_ROW) {
            sql_pack_add_postings(pack, lists[i].term, &lists[i].numbers[at],
                                  LESSER(lists[i].count - at, POSITIONS_IN_A_ROW));
        }
    }
    vector_free(&sorted);
    postings_clear(&pack->postings);
}

tally_status sql_pack_finish(struct sql_pack *pack, struct sql_step *steps, size_t *count,
                             struct call *call)
{
    if (pack->head > TALLY_MAX_POSITION) {
        return call_fail(call, TALLY_INVALID, "the log has run out of positions");
    }
    close_chunk(pack);
    close_postings(pack);
    if (pack->chunks.count > 0) {
        struct sql_value chunks = sql_array_value(&pack->chunks, SQL_BYTEA);
        chunks.payload = true;
        steps[(*count)++] =
            (struct sql_step){.statement = SQL_ADD_CHUNKS,
                              .values = {sql_array_value(&pack->chunk_lasts, SQL_BIGINT), chunks}};
    }
    if (pack->terms.count > 0) {
        steps[(*count)++] =
            (struct sql_step){.statement = SQL_ADD_POSTINGS,
                              .values = {sql_array_value(&pack->terms, SQL_BIGINT),
                                         sql_array_value(&pack->posting_lasts, SQL_BIGINT),
                                         sql_array_value(&pack->posting_bytes, SQL_BYTEA)}};
    }
    return pack->failed ? call_no_memory(call) : TALLY_OK;
}

static void for_each_array(struct sql_pack *pack, void (*act)(struct sql_array *array))
{
    act(&pack->chunk_lasts);
    act(&pack->chunks);
    act(&pack->terms);
    act(&pack->posting_lasts);
    act(&pack->posting_bytes);
}

void sql_pack_clear(struct sql_pack *pack)
{
    for_each_array(pack, sql_array_clear);
}

void sql_pack_free(struct sql_pack *pack)
{
    for_each_array(pack, sql_array_free);
    buffer_free(&pack->open);
    postings_free(&pack->postings);
}

tally_status sql_unpack_postings(const struct sql_row *row, uint64_t term, u64_vector *positions,
                                 struct call *call)
{
    struct slice bytes = row->bytes;
    bool sound = checksum_take(&bytes, term + row->last) && row->last > 0;
    struct decoder distances = decoder_of(bytes);
    for (uint64_t farthest = row->last; sound && distances.left > 0;) {
        uint64_t distance = decode_varint(&distances);
        vector_push(positions, row->last - distance);
        sound = distance > 0 && distance < farthest;
        farthest = distance;
    }
    vector_push(positions, row->last);
    if (!sound) {
        return call_fail(call, TALLY_DAMAGED, "the index near position %" PRIu64 " is damaged",
                         row->last);
    }
    return positions->failed ? call_no_memory(call) : TALLY_OK;
}
