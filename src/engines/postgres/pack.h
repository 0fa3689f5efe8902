/* Events on their way into rows: chunks of the log (see format/chunk.h), and postings of the index.
 *
 * A row of postings has some of a term's positions, the highest as its key `last`. A term's rows
 * do not overlap. The format of its bytes is permanent:
 *
 *     varints  for each position but the last, in rising order, how far it lies below the last
 *     u64      XXH3-64 of the above, seeded with the term plus `last` */
#ifndef TALLY_ENGINES_POSTGRES_PACK_H
#define TALLY_ENGINES_POSTGRES_PACK_H

#include "engines/postgres/log.h"
#include "query/postings.h"

/* A lack of memory is reported by the finish or the run. */
struct sql_pack {
    uint64_t head; /* the last position used */

    /* Of all the rows that it has finished. */
    uint64_t row_count;
    uint64_t byte_count;

    /* Private. */
    size_t chunk_bytes;
    struct buffer open; /* the records of the chunk under way */
    size_t open_count;
    uint64_t gap; /* before those */
    struct postings postings;
    bool failed;
    struct sql_array chunk_lasts, chunks;
    struct sql_array terms, posting_lasts, posting_bytes;
};

/* What a record can add to a pack: a row for each tag, one for its type, and a chunk. */
static inline size_t sql_most_rows_of(const struct record *record)
{
    return record->tag_count + 2;
}

/* Of the chunks that would be written to this server. */
size_t sql_most_records_in_chunk(const struct sql_server *server);

struct sql_pack sql_pack_start(const struct sql_connection *connection, uint64_t head);

/* Adds a record at the next position. */
void sql_pack_add(struct sql_pack *pack, const struct record *record);

/* Adds one row of postings, to a pack that takes no records. */
void sql_pack_add_postings(struct sql_pack *pack, uint64_t term, const uint64_t *positions,
                           size_t count);

/* Leaves the positions up to `head` unused. */
void sql_pack_skip_to(struct sql_pack *pack, uint64_t head);

/* Makes rows of all that was added, and puts the two steps at most that store them at
 * `steps[*count]`, counting on. They borrow the pack until sql_pack_clear. */
tally_status sql_pack_finish(struct sql_pack *pack, struct sql_step *steps, size_t *count,
                             struct call *call);

/* Forgets the finished rows, but not their counts. */
void sql_pack_clear(struct sql_pack *pack);
void sql_pack_free(struct sql_pack *pack);

/* Adds the positions in a row of `term` to `positions`. Errors: TALLY_DAMAGED. */
tally_status sql_unpack_postings(const struct sql_row *row, uint64_t term, u64_vector *positions,
                                 struct call *call);

#endif
