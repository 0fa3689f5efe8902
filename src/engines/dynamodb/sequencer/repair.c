#include "engines/dynamodb/sequencer/repair.h"

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/gap_item.h"
#include "format/chunk.h"

/* A chunk that does not open by itself has parts, and so one event; or it is damaged. A gap
 * item does not open either, and its key has its last position. */
static tally_status note_last_position(void *context, const struct node *node, struct call *call)
{
    uint64_t *used = context;
    struct address address;
    struct chunk chunk;
    if (address_parse(node, &address)) {
        bool opens =
            chunk_open(attribute_bytes(node, "d"), address.minor, &chunk, call) == TALLY_OK;
        *used = GREATER(*used, address.minor + (opens ? GREATER(chunk.count, 1) - 1 : 0));
    }
    return TALLY_OK;
}

/* Appends may have taken the value past overflow blocks that the item had missed, and only a read
 * of the whole log could show that they have not. A bound that is too high costs only queries. */
static tally_status raise_overflow_bound(struct dynamodb *db, struct call *call)
{
    struct action raise = {.operation = UPDATE_ITEM,
                           .key = ADDRESS_OF_SEQUENCE,
                           .update = "SET w = v",
                           .condition = "f > :first",
                           .values = {value_u64(":first", 1)},
                           .omits_item = true};
    return sequence_packs(db) ? ddb_perform(&db->client, &raise, NULL, call) : TALLY_OK;
}

/* The chunks of live writers are at or below the item's value by now, and fail the condition. */
tally_status repair_sequence(struct dynamodb *db, uint64_t generation, uint64_t value,
                             struct call *call)
{
    uint64_t used = value;

    /* Scans would pass over an event that got a position in a noted gap. */
    struct pager last_gap =
        pager_of_range(address_of_gap(generation, value + 1), TALLY_MAX_POSITION, true, 0);
    last_gap.one_item = true;
    tally_status status = pager_drain(&db->client, &last_gap, note_last_position, &used, call);
    for (uint64_t bucket = used / BUCKET_POSITIONS;
         status == TALLY_OK && bucket <= used / BUCKET_POSITIONS + REPAIR_EMPTY_BUCKETS; bucket++) {
        struct pager pager = {.span = SPAN_PARTITION,
                              .from = address_of_chunk(generation, bucket * BUCKET_POSITIONS)};
        status = pager_drain(&db->client, &pager, note_last_position, &used, call);
    }
    if (status != TALLY_OK || used == value) {
        return status == TALLY_OK ? raise_overflow_bound(db, call) : status;
    }
    uint64_t end = used - used % BUCKET_POSITIONS + BUCKET_POSITIONS - 1;

    /* Any of the appends that the item has missed may have overflow blocks. */
    struct action raise = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = sequence_packs(db) ? "SET v = :end, w = :end" : "SET v = :end",
        .condition = "v < :used AND g = :generation AND attribute_not_exists(i)",
        .values = {value_u64(":end", LESSER(end, TALLY_MAX_POSITION)), value_u64(":used", used),
                   value_u64(":generation", generation)},
    };
    struct request request;
    status = ddb_perform(&db->client, &raise, &request, call);
    bool overtaken = status == TALLY_OK && ddb_refused(&request);
    ddb_free(&request, 1);
    return overtaken ? raise_overflow_bound(db, call) : status;
}
