#include "engines/dynamodb/read/chunk_set.h"

#include <stdlib.h>

#include "engines/dynamodb/format/layout.h"

/* A part that is missing, malformed or misplaced shows when the checksum fails. */
static tally_status take_part(void *context, const struct node *node, struct call *call)
{
    struct chunk_set *chunk_set = context;
    struct address part;
    struct slice data = attribute_bytes(node, "d");
    bool sound =
        address_parse(node, &part) && part.minor >= 1 && part.minor <= MAX_PARTS && data.size > 0;
    for (size_t i = 0; i < chunk_set->waiting.count && sound; i++) {
        struct assembly *assembly = &chunk_set->waiting.items[i];
        size_t offset = assembly->item.data.size + (size_t)(part.minor - 1) * PART_BYTES;
        if (assembly->item.address.minor == part.major && offset + data.size <= assembly->size) {
            memcpy(assembly->bytes + offset, data.bytes, data.size);
        }
    }
    return TALLY_OK;
}

static tally_status fetch_parts(struct chunk_set *chunk_set, struct call *call)
{
    address_vector parts = {0};
    for (size_t i = 0; i < chunk_set->waiting.count; i++) {
        const struct assembly *assembly = &chunk_set->waiting.items[i];
        uint64_t count = assembly->fetched ? 0 : LESSER(assembly->item.parts, MAX_PARTS);
        for (uint64_t part = 1; part <= count; part++) {
            vector_push(&parts, address_of_part(&assembly->item.address, part));
        }
    }
    tally_status status = parts.failed ? call_no_memory(call) : TALLY_OK;
    if (status == TALLY_OK && parts.count > 0) {
        status = bulk_get(chunk_set->client, parts.items, parts.count, take_part, chunk_set, call);
    }
    for (size_t i = 0; i < chunk_set->waiting.count; i++) {
        chunk_set->waiting.items[i].fetched |= status == TALLY_OK;
    }
    vector_free(&parts);
    return status;
}

/* An erasure may have changed the chunk between the reads of its item and of its parts. This reads
 * them all as of one moment. */
static tally_status assemble_at_once(struct chunk_set *chunk_set, const struct address *chunk,
                                     struct slice *bytes, struct call *call)
{
    struct request request;
    ddb_begin(&request, chunk_set->client, TRANSACT_GET_ITEMS);
    for (uint64_t part = 0; part <= MAX_PARTS; part++) {
        ddb_add(&request,
                &(struct action){.operation = GET_ITEM,
                                 .key = part == 0 ? *chunk : address_of_part(chunk, part)});
    }
    tally_status status = ddb_send(chunk_set->client, &request, 1, call);
    struct buffer joined = {0};
    for (const struct node *one = node_first(node_get(request.reply.root, "Responses"));
         one != NULL; one = one->next) {
        struct slice data = attribute_bytes(node_get(one, "Item"), "d");
        buffer_put(&joined, data.bytes, data.size);
    }
    *bytes = (struct slice){arena_copy(&chunk_set->arena, joined.bytes, joined.size), joined.size};
    bool failed = joined.failed || bytes->bytes == NULL;
    buffer_free(&joined);
    ddb_free(&request, 1);
    return status == TALLY_OK && failed ? call_no_memory(call) : status;
}

static tally_status open_chunk(struct chunk_set *chunk_set, const struct assembly *assembly,
                               struct chunk *chunk, struct call *call)
{
    const struct item *item = &assembly->item;
    struct slice bytes = {assembly->bytes, assembly->size};
    tally_status status = chunk_open(bytes, item->address.minor, chunk, call);
    if (status == TALLY_DAMAGED && item->parts > 0) {
        status = assemble_at_once(chunk_set, &item->address, &bytes, call);
        status = status == TALLY_OK ? chunk_open(bytes, item->address.minor, chunk, call) : status;
    }
    return status;
}

/* The index of the first chunk that starts at or above `first`. */
static size_t place_of(const struct chunk_set *chunk_set, uint64_t first)
{
    const struct loaded_chunk *chunks = chunk_set->chunks.items;
    size_t low = 0;
    for (size_t high = chunk_set->chunks.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (chunks[middle].first < first) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static tally_status add_assembled(struct chunk_set *chunk_set, const struct assembly *assembly,
                                  struct call *call)
{
    const struct item *item = &assembly->item;
    struct loaded_chunk loaded = {
        .first = item->address.minor, .txn = item->txn, .is_fence = item->others.size > 0};
    struct chunk chunk;
    tally_status status = open_chunk(chunk_set, assembly, &chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    loaded.whole = chunk;
    struct record *records = arena_array(&chunk_set->arena, chunk.count, sizeof *records);
    if (records == NULL || !vector_reserve(&chunk_set->chunks, 1)) {
        return call_no_memory(call);
    }
    struct decoder input = decoder_of(chunk.records);
    for (loaded.records = records; loaded.count < chunk.count && status == TALLY_OK;
         loaded.count++) {
        status = chunk_take_record(&input, chunk.first + loaded.count, records++, call);
    }
    address_vector others = {0};
    status = status == TALLY_OK ? bulk_parse_others(item, &others, call) : status;
    for (size_t i = 0; i < others.count; i++) {
        if (others.items[i].kind == ITEM_CHUNK) {
            loaded.last_listed = GREATER(loaded.last_listed, others.items[i].minor);
        }
    }
    vector_free(&others);
    if (status == TALLY_OK) {
        size_t place = place_of(chunk_set, loaded.first);
        struct loaded_chunk *slot = &chunk_set->chunks.items[place];
        memmove(slot + 1, slot, (chunk_set->chunks.count++ - place) * sizeof *slot);
        *slot = loaded;
    }
    return status;
}

tally_status chunk_set_begin(struct chunk_set *chunk_set, const struct item *item,
                             struct call *call)
{
    struct assembly assembly = {.item = *item, .size = layout_chunk_bytes(item)};
    assembly.bytes = arena_array(&chunk_set->arena, assembly.size, 1);
    if (assembly.bytes == NULL) {
        return call_no_memory(call);
    }
    memcpy(assembly.bytes, item->data.bytes, item->data.size);
    if (item->parts == 0) {
        return add_assembled(chunk_set, &assembly, call);
    }

    /* It outlasts the item's bytes. No fence has parts, and no large event has copies. */
    assembly.item = (struct item){.address = item->address,
                                  .data = {assembly.bytes, item->data.size},
                                  .txn = item->txn,
                                  .parts = item->parts};
    vector_push(&chunk_set->waiting, assembly);
    return chunk_set->waiting.failed ? call_no_memory(call) : TALLY_OK;
}

tally_status chunk_set_complete(struct chunk_set *chunk_set, struct call *call)
{
    tally_status status = fetch_parts(chunk_set, call);
    while (status == TALLY_OK && chunk_set->waiting.count > 0) {
        status =
            add_assembled(chunk_set, &chunk_set->waiting.items[--chunk_set->waiting.count], call);
    }
    return status;
}

tally_status chunk_set_add(struct chunk_set *chunk_set, const struct item *item, struct call *call)
{
    tally_status status = chunk_set_begin(chunk_set, item, call);
    return status == TALLY_OK ? chunk_set_complete(chunk_set, call) : status;
}

static tally_status take_chunk(void *chunk_set, const struct node *node, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    return status == TALLY_OK ? chunk_set_begin(chunk_set, &item, call) : status;
}

static tally_status add_copy(struct chunk_set *chunk_set, const struct posting *posting,
                             struct call *call)
{
    struct slice bytes = {arena_copy(&chunk_set->arena, posting->copy.bytes, posting->copy.size),
                          posting->copy.size};
    struct record *record = arena_array(&chunk_set->arena, 1, sizeof *record);
    if (bytes.bytes == NULL || record == NULL || !vector_reserve(&chunk_set->copies, 1)) {
        return call_no_memory(call);
    }
    struct decoder input = decoder_of(bytes);
    tally_status status = chunk_take_record(&input, posting->position, record, call);
    if (status == TALLY_OK) {
        struct loaded_chunk copy = {
            .first = posting->position, .count = 1, .records = record, .txn = posting->txn};
        vector_push(&chunk_set->copies, copy);
    }
    return status;
}

static int compare_firsts(const void *left, const void *right)
{
    uint64_t a = ((const struct loaded_chunk *)left)->first;
    uint64_t b = ((const struct loaded_chunk *)right)->first;
    return (a > b) - (a < b);
}

tally_status chunk_set_fetch(struct chunk_set *chunk_set, const struct posting *postings,
                             size_t count, struct call *call)
{
    address_vector addresses = {0};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        if (postings[i].visible && postings[i].copy.size > 0) {
            status = add_copy(chunk_set, &postings[i], call);
        } else if (postings[i].visible) {
            vector_push(&addresses, address_of_chunk(chunk_set->generation, postings[i].chunk));
        }
    }
    address_sort_distinct(&addresses);
    vector_sort(&chunk_set->copies, compare_firsts);
    status = addresses.failed ? call_no_memory(call) : status;
    if (status == TALLY_OK) {
        status = bulk_get(chunk_set->client, addresses.items, addresses.count, take_chunk,
                          chunk_set, call);
    }
    vector_free(&addresses);
    return status == TALLY_OK ? chunk_set_complete(chunk_set, call) : status;
}

const struct loaded_chunk *chunk_set_chunk(const struct chunk_set *chunk_set,
                                           const struct posting *posting)
{
    size_t place = place_of(chunk_set, posting->chunk);
    if (place < chunk_set->chunks.count && chunk_set->chunks.items[place].first == posting->chunk) {
        return &chunk_set->chunks.items[place];
    }
    struct loaded_chunk key = {.first = posting->position};
    return chunk_set->copies.count == 0
               ? NULL
               : bsearch(&key, chunk_set->copies.items, chunk_set->copies.count, sizeof key,
                         compare_firsts);
}

const struct record *chunk_set_record(const struct chunk_set *chunk_set,
                                      const struct posting *posting)
{
    const struct loaded_chunk *chunk = chunk_set_chunk(chunk_set, posting);
    uint64_t index = chunk == NULL ? 0 : posting->position - chunk->first;
    return chunk != NULL && index < chunk->count ? &chunk->records[index] : NULL;
}

void chunk_set_clear(struct chunk_set *chunk_set)
{
    vector_clear(&chunk_set->chunks);
    vector_clear(&chunk_set->copies);
    vector_clear(&chunk_set->waiting);
    arena_clear(&chunk_set->arena);
}

void chunk_set_free(struct chunk_set *chunk_set)
{
    vector_free(&chunk_set->chunks);
    vector_free(&chunk_set->copies);
    vector_free(&chunk_set->waiting);
    arena_free(&chunk_set->arena);
}
