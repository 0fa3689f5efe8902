#include "engines/dynamodb/format/layout.h"

#include <stdlib.h>

#include "base/hash.h"
#include "engines/dynamodb/format/posting_block.h"
#include "engines/dynamodb/format/write_set.h"
#include "format/chunk.h"
#include "query/postings.h"

/* So that a limited read of a long run fetches little. It fills about a write unit. */
#define POSTING_BLOCK_MAX_POSTINGS 180

/* What an address takes in a fence's list, about. */
#define LISTED_BYTES 16

_Static_assert(TALLY_MAX_PAYLOAD_BYTES + RECORD_MAX_TERMS * (RECORD_MAX_TAG_BYTES + 1) <=
                   MAX_PARTS * PART_BYTES,
               "the parts can hold any event");

struct work {
    struct layout *layout;
    const struct record *records;
    size_t count;
    struct posting *postings; /* one for each record */
    uint8_t *copies;          /* how many of each record, in the layout's arena */
    struct postings terms;    /* of indexes into those */
    struct buffer scratch;
};

static struct item *add_item(struct layout *layout, struct address address, struct slice data)
{
    struct item item = {
        .address = address,
        .data = {.bytes = arena_copy(&layout->arena, data.bytes, data.size), .size = data.size},
        .txn = layout->txn};
    if (item.data.bytes == NULL) {
        return NULL;
    }
    vector_push(&layout->items, item);
    return layout->items.failed ? NULL : &layout->items.items[layout->items.count - 1];
}

bool layout_add(struct layout *layout, struct address address, const struct buffer *data)
{
    return !data->failed && add_item(layout, address, buffer_slice(data)) != NULL;
}

bool layout_add_chunk(struct layout *layout, uint64_t first, struct slice bytes)
{
    struct decoder rest = decoder_of(bytes);
    bool spreads = layout->format > 1 && !layout->fenced && bytes.size > SPREAD_CHUNK_BYTES;
    struct item *item = add_item(
        layout, address_of_chunk(layout->generation, first),
        decode_bytes(&rest, spreads ? WRITE_UNIT_DATA_BYTES : LESSER(rest.left, PART_BYTES)));
    if (item != NULL) {
        item->parts = (rest.left + PART_BYTES - 1) / PART_BYTES;
        assert(item->parts <= MAX_PARTS);
    }
    for (uint64_t part = 1; item != NULL && rest.left > 0; part++) {
        item = add_item(
            layout,
            (struct address){
                .kind = ITEM_PART, .generation = layout->generation, .major = first, .minor = part},
            decode_bytes(&rest, LESSER(rest.left, PART_BYTES)));
    }
    return item != NULL;
}

/* A chunk that has parts has one record, which starts with its size. */
size_t layout_chunk_bytes(const struct item *chunk)
{
    if (chunk->parts == 0) {
        return chunk->data.size;
    }
    struct decoder input = decoder_of(chunk->data);
    uint64_t rest = decode_varint(&input);
    size_t bytes = chunk->data.size - input.left +
                   (size_t)LESSER(rest, (MAX_PARTS + 1) * PART_BYTES) + CHUNK_TRAILER_BYTES;
    return GREATER(bytes, chunk->data.size);
}

/* The index after the last record of the chunk that starts at `from`. */
static size_t end_of_chunk(const struct work *work, size_t from, size_t bytes)
{
    size_t to = from + 1;
    size_t count_bytes = work->layout->format > 1; /* each record may have a count of copies */
    for (bytes += work->records[from].encoded.size + count_bytes; to < work->count; to++) {
        uint64_t position = work->postings[to].position;
        bytes += work->records[to].encoded.size + count_bytes;
        if (bytes > CHUNK_TARGET_BYTES || position != work->postings[to - 1].position + 1 ||
            position % BUCKET_POSITIONS == 0) {
            break;
        }
    }
    return to;
}

static bool add_chunk(struct work *work, size_t from, size_t to)
{
    uint64_t first = work->postings[from].position;
    buffer_clear(&work->scratch);
    for (size_t i = from; i < to; i++) {
        buffer_put(&work->scratch, work->records[i].encoded.bytes, work->records[i].encoded.size);
    }
    chunk_finish(&work->scratch, first, to - from, 0);
    for (size_t i = from; i < to; i++) {
        work->postings[i].chunk = first;
        work->postings[i].chunk_units = (uint32_t)((work->scratch.size - 1) / READ_UNIT_BYTES + 1);
    }
    return !work->scratch.failed &&
           layout_add_chunk(work->layout, first, buffer_slice(&work->scratch));
}

static void encode_posting_block(struct work *work, uint64_t term, const uint64_t *indexes,
                                 size_t count, bool with_copies)
{
    uint64_t last = 0;
    buffer_clear(&work->scratch);
    for (size_t i = 0; i < count; i++) {
        struct posting posting = work->postings[indexes[i]];
        posting.copy = with_copies ? work->records[indexes[i]].encoded : (struct slice){0};
        posting_block_put(&work->scratch, &posting, last);
        last = posting.position;
    }
    checksum_put(&work->scratch, term);
}

/* Only users' tags get copies: a key is seldom found, and a type's blocks are read to check gaps.
 */
static bool may_carry_copies(const struct work *work, uint64_t term, const uint64_t *indexes,
                             size_t count)
{
    size_t bytes = 0;
    for (size_t i = 0; i < count && bytes <= WRITE_UNIT_DATA_BYTES; i++) {
        bytes += work->records[indexes[i]].encoded.size;
    }
    if (work->layout->format < 2 || bytes > WRITE_UNIT_DATA_BYTES) {
        return false;
    }
    const struct record *record = &work->records[indexes[0]];
    const char *tag = record->tags;
    for (size_t i = 0; i < record->tag_count; i++, tag = record_next_tag(tag)) {
        if (tag[0] != RECORD_KEY_MARK && term_of_tag(tag) == term) {
            return true;
        }
    }
    return false;
}

/* Only a search by type looks under the second key, so a term that a tag shares stays out of it. */
static bool overflows(const struct work *work, uint64_t term, const uint64_t *indexes, size_t count)
{
    for (size_t i = 0; i < count && work->layout->overflows; i++) {
        uint64_t terms[RECORD_MAX_TERMS];
        for (size_t t = terms_of_record(&work->records[indexes[i]], terms); t-- > 1;) {
            if (terms[t] == term) {
                return false;
            }
        }
    }
    return work->layout->overflows;
}

/* A block is billed as a whole write unit, so it carries copies if all of them fit in that. */
static bool add_posting_block(struct work *work, uint64_t term, const uint64_t *indexes,
                              size_t count)
{
    bool with_copies = may_carry_copies(work, term, indexes, count);
    encode_posting_block(work, term, indexes, count, with_copies);
    if (with_copies && work->scratch.size > WRITE_UNIT_DATA_BYTES) {
        with_copies = false;
        encode_posting_block(work, term, indexes, count, false);
    }
    for (size_t i = 0; i < count; i++) {
        work->copies[indexes[i]] += with_copies;
    }
    uint64_t last = work->postings[indexes[count - 1]].position;
    struct address address = {.kind = overflows(work, term, indexes, count) ? ITEM_OVERFLOW_BLOCK
                                                                            : ITEM_POSTING_BLOCK,
                              .generation = work->layout->generation,
                              .major = term,
                              .minor = last};
    return layout_add(work->layout, address, &work->scratch);
}

/* Gives each chunk's item the counts of its records, up to the last that has a copy. */
static void count_copies_in_chunks(struct work *work)
{
    struct item *chunk = work->layout->items.items;
    for (size_t i = 0; i < work->count; i++) {
        const struct posting *posting = &work->postings[i];
        while (chunk->address.minor != posting->chunk) {
            chunk += 1 + chunk->parts;
        }
        size_t index = (size_t)(posting->position - posting->chunk);
        if (work->copies[i] > 0) {
            chunk->copies = (struct slice){work->copies + i - index, index + 1};
        }
    }
}

static bool list_others_in_fence(struct work *work)
{
    struct item *items = work->layout->items.items;
    buffer_clear(&work->scratch);
    for (size_t i = 1; i < work->layout->items.count; i++) {
        address_encode(&work->scratch, &items[i].address);
    }
    items[0].others.size = work->scratch.size;
    items[0].others.bytes =
        arena_copy(&work->layout->arena, work->scratch.bytes, work->scratch.size);
    return !work->scratch.failed && items[0].others.bytes != NULL;
}

tally_status layout_build(struct layout *layout, const struct record *records, size_t count,
                          uint64_t first, struct call *call)
{
    assert(count > 0);
    struct work work = {.layout = layout,
                        .records = records,
                        .count = count,
                        .postings = calloc(count, sizeof *work.postings),
                        .copies = arena_array(&layout->arena, count, 1)};
    bool fine = work.postings != NULL && work.copies != NULL;
    for (size_t i = 0; i < count && fine; i++) {
        work.copies[i] = 0;
        work.postings[i].position = layout->positions != NULL ? layout->positions[i] : first + i;
        work.postings[i].type = write_set_fingerprint(term_of_type(records[i].type));
        fine = postings_add_record(&work.terms, &records[i], i);
    }
    const struct posting_list *lists = work.terms.lists.items;
    size_t term_count = work.terms.lists.count;
    for (size_t from = 0, to = 0; from < count && fine; from = to) {
        to = end_of_chunk(&work, from, from == 0 && layout->fenced ? term_count * LISTED_BYTES : 0);
        fine = add_chunk(&work, from, to);
    }
    size_t most = layout->fenced ? count : POSTING_BLOCK_MAX_POSTINGS;
    for (size_t i = 0; i < term_count; i++) {
        for (size_t at = 0; at < lists[i].count && fine; at += most) {
            fine = add_posting_block(&work, lists[i].term, lists[i].numbers + at,
                                     LESSER(most, lists[i].count - at));
        }
    }
    if (fine) {
        count_copies_in_chunks(&work);
    }
    fine = fine && (!layout->fenced || list_others_in_fence(&work));
    free(work.postings);
    postings_free(&work.terms);
    buffer_free(&work.scratch);
    return fine ? TALLY_OK : call_no_memory(call);
}

tally_status layout_write(const struct layout *layout, struct client *client, struct call *call)
{
    return bulk_write(client, layout->items.items, layout->items.count, call);
}

void layout_free(struct layout *layout)
{
    vector_free(&layout->items);
    arena_free(&layout->arena);
}

/* Any two chunks in a row hold more than the target, unless a bucket ends between them or the first
 * of them is the fence. */
size_t layout_most_chunks(size_t count, size_t bytes)
{
    size_t buckets = count / BUCKET_POSITIONS + 2;
    return LESSER(count, 2 * (bytes + count) / CHUNK_TARGET_BYTES + buckets + 1);
}
