#include "engines/dynamodb/sequencer/sequence.h"

#include "engines/dynamodb/client/grace.h"

#define LONGEST_LEASE_MS (UINT64_C(1) << 40)
#define LATEST_STAMP_S (UINT64_C(1) << 40)

/* Time for a close however short the lease is. */
#define LEAST_CLOSE_US (2 * SECOND_US)

static void encode_mark(struct buffer *out, uint16_t mark)
{
    buffer_put_byte(out, (uint8_t)mark);
    buffer_put_byte(out, (uint8_t)(mark >> 8));
}

/* A scope has no repeats, so one can flag a shared stamp. A reader that does not know of the flag
 * finds the same scope. */
static void encode_description(struct buffer *out, const struct entry *entry)
{
    buffer_put_varint(out, entry->count);
    buffer_put_varint(out, (uint64_t)(entry->lease_us / MILLISECOND_US));
    buffer_put_varint(out, (uint64_t)GREATER(entry->stamp.time_us / SECOND_US, 0));
    for (size_t i = 0; i < entry->scope.count; i++) {
        encode_mark(out, entry->scope.marks[i]);
    }
    if (entry->stamp.shared && entry->scope.count > 0) {
        assert(entry->scope.count < SCOPE_MAX_MARKS);
        encode_mark(out, entry->scope.marks[0]);
    }
}

static bool decode_description(struct slice bytes, struct entry *entry)
{
    struct decoder input = decoder_of(bytes);
    entry->count = decode_varint(&input);
    uint64_t lease_ms = decode_varint(&input);
    uint64_t stamp_s = decode_varint(&input);
    entry->lease_us = (int64_t)LESSER(lease_ms, LONGEST_LEASE_MS) * MILLISECOND_US;
    entry->stamp.time_us = (int64_t)LESSER(stamp_s, LATEST_STAMP_S) * SECOND_US;
    entry->scope.any = input.left == 0;
    while (input.left > 0 && entry->scope.count < SCOPE_MAX_MARKS) {
        uint8_t low = decode_byte(&input);
        entry->scope.marks[entry->scope.count++] = (uint16_t)(low | decode_byte(&input) << 8);
    }
    const struct scope *scope = &entry->scope;
    entry->stamp.shared = scope->count > 1 && scope->marks[scope->count - 1] == scope->marks[0];
    return decoder_done(&input);
}

static bool parse_entry(const struct node *item, const char *id, uint64_t value,
                        struct entry *entry)
{
    *entry = (struct entry){.id = address_id_parse(id)};
    uint64_t before = 0;
    if (entry->id == 0 || !attribute_u64(attribute_map(item, "o"), id, &before) ||
        !decode_description(attribute_bytes(attribute_map(item, "s"), id), entry)) {
        return false;
    }
    entry->first = before + 1;
    if (attribute_u64(attribute_map(item, "n"), id, &entry->ranges) &&
        !attribute_u64(attribute_map(item, "l"), id, &before)) {
        return false;
    }
    entry->latest = before + 1;
    return entry->first > 0 && entry->first <= entry->latest && entry->latest <= value &&
           entry->count > 0 && entry->count <= value - before;
}

static bool parse_snapshot(const struct node *item, struct snapshot *snapshot)
{
    snapshot->count = 0;
    snapshot->large = 0;
    snapshot->importer = address_id_parse(attribute_text(item, "i"));
    const struct node *open = attribute_map(item, "o");
    if (open == NULL || !attribute_u64(item, "g", &snapshot->generation) ||
        !attribute_u64(item, "v", &snapshot->value) || snapshot->value > TALLY_MAX_POSITION) {
        return false;
    }
    for (const struct node *member = open->first; member != NULL; member = member->next) {
        struct entry *entry = &snapshot->entries[snapshot->count];
        if (snapshot->count == MAX_OPEN_ENTRIES ||
            !parse_entry(item, member->name, snapshot->value, entry)) {
            return false;
        }
        snapshot->large |= entry->ranges > 0 ? ENTRY(snapshot->count) : 0;
        snapshot->count++;
    }
    return true;
}

static tally_status parse(struct dynamodb *db, const struct node *item, struct snapshot *snapshot,
                          struct call *call)
{
    const char *table = db->client.table;
    uint64_t format = 0;
    if (!attribute_u64(item, "f", &format)) {
        return call_fail(call, TALLY_NOT_READY,
                         "table %s is not a Tally store; if it is new and empty, run `tally init`",
                         table);
    }
    if (format > DYNAMODB_FORMAT) {
        return call_fail(call, TALLY_UNSUPPORTED,
                         "table %s has format %" PRIu64
                         ", and Tally %s knows only %d; upgrade Tally",
                         table, format, TALLY_VERSION, DYNAMODB_FORMAT);
    }
    if (format != DYNAMODB_FORMAT || !parse_snapshot(item, snapshot)) {
        return call_fail(call, TALLY_DAMAGED, "the item _SEQ of table %s is malformed", table);
    }
    return TALLY_OK;
}

/* Positions that this handle has given out would be given again, and its subscribers would skip
 * those events. So it refuses even after other writers have raised the value again. */
static tally_status fail_rewound(struct dynamodb *db, struct call *call)
{
    atomic_store(&db->rewound, true);
    return call_fail(call, TALLY_DAMAGED,
                     "table %s was at position %" PRIu64 ", and its item _SEQ has since been "
                     "deleted or put back; open the store again, and run `tally recover` and "
                     "`tally check`",
                     db->client.table, atomic_load(&db->highest_value));
}

static void remember(struct dynamodb *db, const struct snapshot *snapshot)
{
    uint64_t highest = atomic_load(&db->highest_value);
    while (highest < snapshot->value &&
           !atomic_compare_exchange_weak(&db->highest_value, &highest, snapshot->value)) {
    }
    if (snapshot->importer == 0) {
        atomic_store(&db->generation, snapshot->generation);
    }
    if (snapshot->value > 0) {
        atomic_store(&db->in_use, true);
    }
}

/* `highest` was seen before the request was sent, so no sound reply can show less. */
static tally_status take_item(struct dynamodb *db, const struct node *item, uint64_t highest,
                              struct snapshot *snapshot, struct call *call)
{
    tally_status status = parse(db, item, snapshot, call);
    if ((status == TALLY_NOT_READY && highest > 0) ||
        (status == TALLY_OK && snapshot->value < highest)) {
        return fail_rewound(db, call);
    }
    if (status == TALLY_OK) {
        remember(db, snapshot);
    }
    return status;
}

tally_status sequence_exchange(struct dynamodb *db, struct request *request,
                               struct snapshot *snapshot, struct call *call)
{
    uint64_t highest = atomic_load(&db->highest_value);
    tally_status status = atomic_load(&db->rewound) ? fail_rewound(db, call)
                                                    : ddb_send(&db->client, request, 1, call);
    if (status == TALLY_OK) {
        status = take_item(db, ddb_item(request), highest, snapshot, call);
    } else if (request->reply.verdict == VERDICT_MALFORMED && request->operation == GET_ITEM) {
        status =
            call_wrap(call, TALLY_NOT_READY,
                      "table %s is not a Tally store; choose another name and run `tally init`",
                      db->client.table);
    }
    ddb_free(request, 1);
    return status;
}

tally_status sequence_look(struct dynamodb *db, struct snapshot *snapshot, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &db->client, GET_ITEM, &ADDRESS_OF_SEQUENCE);
    return sequence_exchange(db, &request, snapshot, call);
}

tally_status sequence_look_ready(struct dynamodb *db, struct snapshot *snapshot, struct call *call)
{
    snapshot->importer = 0;
    tally_status status = sequence_look(db, snapshot, call);
    return status == TALLY_OK && snapshot->importer != 0 ? engine_refuse_unfinished_import(call)
                                                         : status;
}

tally_status sequence_refuse_import(struct dynamodb *db, struct call *call)
{
    struct snapshot snapshot;
    return atomic_load(&db->in_use) && !atomic_load(&db->rewound)
               ? TALLY_OK
               : sequence_look_ready(db, &snapshot, call);
}

const struct entry *sequence_find(const struct snapshot *snapshot, uint64_t id)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        if (snapshot->entries[i].id == id) {
            return &snapshot->entries[i];
        }
    }
    return NULL;
}

entry_set sequence_still_open(const struct snapshot *snapshot, entry_set among,
                              const struct snapshot *later)
{
    for (size_t i = 0; i < snapshot->count; i++) {
        const struct entry *same = sequence_find(later, snapshot->entries[i].id);
        if (same == NULL || same->first != snapshot->entries[i].first) {
            among &= ~ENTRY(i);
        }
    }
    return among;
}

tally_status sequence_create(struct dynamodb *db, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &db->client, PUT_ITEM, &ADDRESS_OF_SEQUENCE);
    ddb_put(&request,
            ",'f':{'N':'%d'},'g':{'N':'0'},'v':{'N':'0'}"
            ",'o':{'M':{}},'s':{'M':{}},'l':{'M':{}},'n':{'M':{}}}"
            ",'ConditionExpression':'attribute_not_exists(PK)'",
            DYNAMODB_FORMAT);
    tally_status status = ddb_send(&db->client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

static void start_update(struct request *request, const struct dynamodb *db, uint64_t id)
{
    ddb_start_at(request, &db->client, UPDATE_ITEM, &ADDRESS_OF_SEQUENCE);
    ddb_put(request, ",'ExpressionAttributeNames':{'#id':'%s'}", address_id_text(id).text);
}

#define RESERVE "SET v = v + :count, s.#id = :description"
#define RESERVE_IF "f = :format AND attribute_not_exists(i) AND v BETWEEN :lowest AND :highest"
#define AS_NEW_ENTRY " AND attribute_not_exists(o.#id) AND size(o) < :most"

/* Leaves the values open. */
static void put_reservation(struct request *request, uint64_t ranges)
{
    static const char *const form =
        ",'UpdateExpression':'%s','ConditionExpression':'%s','ExpressionAttributeValues':{";
    if (ranges == 0) {
        ddb_put(request, form, RESERVE ", o.#id = v", RESERVE_IF AS_NEW_ENTRY);
        ddb_put(request, "':most':{'N':'%d'}", MAX_OPEN_ENTRIES);
    } else if (ranges == 1) {
        ddb_put(request, form, RESERVE ", o.#id = v, l.#id = v, n.#id = :ranges",
                RESERVE_IF AS_NEW_ENTRY " AND size(n) < :large");
        ddb_put(request, "':most':{'N':'%d'},':large':{'N':'%d'},':ranges':{'N':'1'}",
                MAX_OPEN_ENTRIES, MAX_LARGE_ENTRIES);
    } else {
        ddb_put(request, form, RESERVE ", l.#id = v, n.#id = :ranges",
                RESERVE_IF " AND n.#id = :before");
        ddb_put(request, "':before':" AS_U64 ",':ranges':" AS_U64, ranges - 1, ranges);
    }
}

tally_status sequence_reserve(struct dynamodb *db, const struct entry *wanted,
                              struct snapshot *snapshot, bool *in_doubt, struct call *call)
{
    struct buffer description = {0};
    encode_description(&description, wanted);
    struct request request;
    start_update(&request, db, wanted->id);
    put_reservation(&request, wanted->ranges);
    uint64_t lowest = GREATER(wanted->after, atomic_load(&db->highest_value));
    uint64_t highest = TALLY_MAX_POSITION - wanted->count;
    ddb_put(&request, ",':format':{'N':'%d'},':count':" AS_U64, DYNAMODB_FORMAT, wanted->count);
    ddb_put(&request, ",':lowest':" AS_U64 ",':highest':" AS_U64, LESSER(lowest, highest), highest);
    ddb_put(&request, ",':description':");
    ddb_put_bytes(&request, buffer_slice(&description));
    ddb_put(&request, "},'ReturnValues':'ALL_NEW'");
    request.body.failed |= description.failed;
    buffer_free(&description);
    tally_status status = sequence_exchange(db, &request, snapshot, call);
    *in_doubt |= request.in_doubt;
    return status;
}

/* With `first`, only the entry that starts there. */
static tally_status close_entry(struct dynamodb *db, uint64_t id, uint64_t first, struct call *call)
{
    struct request request;
    start_update(&request, db, id);
    ddb_put(&request, ",'UpdateExpression':'REMOVE o.#id, s.#id, l.#id, n.#id'");
    if (first != 0) {
        ddb_put(&request,
                ",'ConditionExpression':'o.#id = :before'"
                ",'ExpressionAttributeValues':{':before':" AS_U64 "}",
                first - 1);
    }
    request.urgent = true;
    tally_status status = ddb_send(&db->client, &request, 1, call);
    ddb_free(&request, 1);
    return status;
}

tally_status sequence_close(struct dynamodb *db, const struct entry *entry, struct call *call)
{
    return close_entry(db, entry->id, entry->first, call);
}

void sequence_close_own(struct dynamodb *db, uint64_t id, int64_t patience_us, struct call *call)
{
    struct aside aside;
    int64_t lease_us = GREATER(dynamodb_small_lease_us(db), LEAST_CLOSE_US);
    aside_begin(&aside, call, LESSER(patience_us, lease_us));
    close_entry(db, id, 0, &aside.call);
    aside_end(&aside, TALLY_OK, call);
}

tally_status sequence_catch_up(struct dynamodb *db, uint64_t generation, uint64_t used,
                               uint64_t value, struct call *call)
{
    struct request request;
    ddb_start_at(&request, &db->client, UPDATE_ITEM, &ADDRESS_OF_SEQUENCE);
    ddb_put(&request,
            ",'ReturnValues':'ALL_NEW','UpdateExpression':'SET v = :value'"
            ",'ConditionExpression':'v < :used AND g = :generation AND attribute_not_exists(i)'"
            ",'ExpressionAttributeValues':{':value':" AS_U64 ",':used':" AS_U64
            ",':generation':" AS_U64 "}",
            value, used, generation);
    struct snapshot snapshot;
    return sequence_exchange(db, &request, &snapshot, call);
}
