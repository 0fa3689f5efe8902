#include "engines/dynamodb/read/chunk_set.h"

#include <stdlib.h>

#include "engines/dynamodb/format/layout.h"

/* A chunk being put together from its items. */
struct assembly {
    uint8_t *bytes;
    size_t size;
    uint64_t parts;
};

/* A part that is missing or misplaced shows when the checksum fails. */
static tally_status take_part(void *context, const struct node *node, struct call *call)
{
    struct assembly *assembly = context;
    struct item part;
    tally_status status = bulk_parse_item(node, &part, call);
    if (status == TALLY_OK && part.address.minor <= assembly->parts &&
        part.data.size <= PART_BYTES) {
        size_t offset = (size_t)part.address.minor * PART_BYTES;
        memcpy(assembly->bytes + offset, part.data.bytes, part.data.size);
        assembly->size = GREATER(assembly->size, offset + part.data.size);
    }
    return status;
}

static tally_status assemble(struct chunk_set *chunk_set, const struct item *item,
                             struct slice *bytes, struct call *call)
{
    struct assembly assembly = {.size = item->data.size, .parts = LESSER(item->parts, MAX_PARTS)};
    size_t room = assembly.parts == 0 ? 0 : (size_t)(assembly.parts + 1) * PART_BYTES;
    assembly.bytes = arena_array(&chunk_set->arena, GREATER(room, assembly.size), 1);
    if (assembly.bytes == NULL) {
        return call_no_memory(call);
    }
    memcpy(assembly.bytes, item->data.bytes, item->data.size);
    struct address parts[MAX_PARTS];
    for (size_t i = 0; i < assembly.parts; i++) {
        parts[i] = address_of_part(&item->address, i + 1);
    }
    tally_status status = assembly.parts == 0
                              ? TALLY_OK
                              : bulk_get(chunk_set->client, parts, (size_t)assembly.parts,
                                         take_part, &assembly, call);
    *bytes = (struct slice){.bytes = assembly.bytes, .size = assembly.size};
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

static tally_status open_chunk(struct chunk_set *chunk_set, const struct item *item,
                               struct chunk *chunk, struct call *call)
{
    struct slice bytes;
    tally_status status = assemble(chunk_set, item, &bytes, call);
    status = status == TALLY_OK ? chunk_open(bytes, item->address.minor, chunk, call) : status;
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

tally_status chunk_set_add(struct chunk_set *chunk_set, const struct item *item, struct call *call)
{
    struct loaded_chunk loaded = {
        .first = item->address.minor, .txn = item->txn, .is_fence = item->others.size > 0};
    struct chunk chunk;
    tally_status status = open_chunk(chunk_set, item, &chunk, call);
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

static tally_status take_chunk(void *chunk_set, const struct node *node, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    return status == TALLY_OK ? chunk_set_add(chunk_set, &item, call) : status;
}

tally_status chunk_set_fetch(struct chunk_set *chunk_set, const struct posting *postings,
                             size_t count, struct call *call)
{
    address_vector addresses = {0};
    for (size_t i = 0; i < count; i++) {
        if (postings[i].visible) {
            vector_push(&addresses, address_of_chunk(chunk_set->generation, postings[i].chunk));
        }
    }
    address_sort_distinct(&addresses);
    tally_status status = addresses.failed ? call_no_memory(call)
                                           : bulk_get(chunk_set->client, addresses.items,
                                                      addresses.count, take_chunk, chunk_set, call);
    vector_free(&addresses);
    return status;
}

const struct loaded_chunk *chunk_set_chunk(const struct chunk_set *chunk_set,
                                           const struct posting *posting)
{
    size_t place = place_of(chunk_set, posting->chunk);
    if (place == chunk_set->chunks.count) {
        return NULL;
    }
    const struct loaded_chunk *chunk = &chunk_set->chunks.items[place];
    return chunk->first == posting->chunk ? chunk : NULL;
}

const struct record *chunk_set_record(const struct chunk_set *chunk_set,
                                      const struct posting *posting)
{
    const struct loaded_chunk *chunk = chunk_set_chunk(chunk_set, posting);
    uint64_t index = posting->position - posting->chunk;
    return chunk != NULL && index < chunk->count ? &chunk->records[index] : NULL;
}

void chunk_set_clear(struct chunk_set *chunk_set)
{
    vector_clear(&chunk_set->chunks);
    arena_clear(&chunk_set->arena);
}

void chunk_set_free(struct chunk_set *chunk_set)
{
    vector_free(&chunk_set->chunks);
    arena_free(&chunk_set->arena);
}
