#include "engines/dynamodb/sequencer/sequence.h"

#include "base/backoff.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/attributes.h"

#define LATEST_STAMP_S (UINT64_C(1) << 40)

/* Time for a close however short the lease is. */
#define LEAST_CLOSE_US (2 * SECOND_US)

static void encode_fingerprint(struct buffer *out, uint16_t fingerprint)
{
    buffer_put_byte(out, (uint8_t)fingerprint);
    buffer_put_byte(out, (uint8_t)(fingerprint >> 8));
}

/* A write set has no repeats, so one can flag a shared stamp. A reader that does not know of the
 * flag finds the same write set. */
static void encode_description(struct buffer *out, const struct reservation *reservation)
{
    buffer_put_varint(out, reservation->count);
    buffer_put_varint(out, (uint64_t)(reservation->lease_us / MILLISECOND_US));
    buffer_put_varint(out, (uint64_t)GREATER(reservation->stamp.time_us / SECOND_US, 0));
    for (size_t i = 0; i < reservation->write_set.count; i++) {
        encode_fingerprint(out, reservation->write_set.fingerprints[i]);
    }
    if (reservation->stamp.shared && reservation->write_set.count > 0) {
        assert(reservation->write_set.count < WRITE_SET_MAX_FINGERPRINTS);
        encode_fingerprint(out, reservation->write_set.fingerprints[0]);
    }
}

static bool decode_description(struct slice bytes, struct reservation *reservation)
{
    struct decoder input = decoder_of(bytes);
    reservation->count = decode_varint(&input);
    uint64_t lease_ms = decode_varint(&input);
    uint64_t stamp_s = decode_varint(&input);
    reservation->lease_us = (int64_t)LESSER(lease_ms, LONGEST_LEASE_MS) * MILLISECOND_US;
    reservation->stamp.time_us = (int64_t)LESSER(stamp_s, LATEST_STAMP_S) * SECOND_US;
    reservation->write_set.any = input.left == 0;
    while (input.left > 0 && reservation->write_set.count < WRITE_SET_MAX_FINGERPRINTS) {
        uint8_t low = decode_byte(&input);
        reservation->write_set.fingerprints[reservation->write_set.count++] =
            (uint16_t)(low | decode_byte(&input) << 8);
    }
    const struct write_set *write_set = &reservation->write_set;
    reservation->stamp.shared =
        write_set->count > 1 &&
        write_set->fingerprints[write_set->count - 1] == write_set->fingerprints[0];
    return decoder_done(&input);
}

static bool parse_reservation(const struct dynamodb *db, const struct node *item, const char *id,
                              uint64_t value, struct buffer *scratch,
                              struct reservation *reservation)
{
    *reservation = (struct reservation){.id = address_id_parse(id)};
    bool described =
        reservation->id != 0
            ? decode_description(attribute_bytes(attribute_map(item, "s"), id), reservation)
            : reservation_unpack(id, &db->client.clock, scratch, reservation);
    uint64_t before = 0;
    if (!described || !attribute_u64(attribute_map(item, "o"), id, &before)) {
        return false;
    }
    reservation->first = before + 1;
    if (attribute_u64(attribute_map(item, "n"), id, &reservation->ranges) &&
        !attribute_u64(attribute_map(item, "l"), id, &before)) {
        return false;
    }
    reservation->latest = before + 1;
    return reservation->first > 0 && reservation->first <= reservation->latest &&
           reservation->latest <= value && reservation->count > 0 &&
           reservation->count <= value - before;
}

static bool parse_sequencer(const struct dynamodb *db, const struct node *item,
                            struct buffer *scratch, struct sequencer_state *sequencer)
{
    sequencer->count = 0;
    sequencer->large = 0;
    sequencer->bytes = node_item_size(item);
    sequencer->importer = address_id_parse(attribute_text(item, "i"));
    attribute_u64(item, "u", &sequencer->fence_changes);
    attribute_u64(item, "w", &sequencer->overflow_through);
    attribute_u64(item, "x", &sequencer->erasures);
    const struct node *open = attribute_map(item, "o");
    if (open == NULL || !attribute_u64(item, "g", &sequencer->generation) ||
        !attribute_u64(item, "v", &sequencer->value) || sequencer->value > TALLY_MAX_POSITION) {
        return false;
    }
    for (const struct node *member = open->first; member != NULL; member = member->next) {
        struct reservation *reservation = &sequencer->reservations[sequencer->count];
        if (sequencer->count == MAX_OPEN_RESERVATIONS ||
            !parse_reservation(db, item, member->name, sequencer->value, scratch, reservation)) {
            return false;
        }
        sequencer->large |= reservation->ranges > 0 ? RESERVATION_BIT(sequencer->count) : 0;
        sequencer->count++;
    }
    return true;
}

static tally_status parse(struct dynamodb *db, const struct node *item,
                          struct sequencer_state *sequencer, struct call *call)
{
    const char *store = db->client.store;
    uint64_t format = 0;
    *sequencer = (struct sequencer_state){.absent = item == NULL};
    if (!attribute_u64(item, "f", &format)) {
        return call_fail(call, TALLY_NOT_READY,
                         "%s is not a Tally store, or has lost its item _SEQ", store);
    }
    tally_status status = format_check(format, call);
    if (status == TALLY_OK && format > 1) {
        status = item_require_known(item, "fgickuvwoslnx", call);
    }
    if (status != TALLY_OK) {
        return call_wrap(call, status, "%s", store);
    }
    if (format > atomic_load(&db->format)) {
        atomic_store(&db->format, format);
    }
    struct buffer scratch = {0};
    if (!parse_sequencer(db, item, &scratch, sequencer)) {
        status = scratch.failed
                     ? call_no_memory(call)
                     : call_fail(call, TALLY_DAMAGED, "the item _SEQ of %s is malformed", store);
    }
    buffer_free(&scratch);
    return status;
}

/* Positions that this handle has given out would be given again, and its subscribers would skip
 * those events. So it refuses even after other writers have raised the value again. */
static tally_status fail_rewound(struct dynamodb *db, struct call *call)
{
    atomic_store(&db->rewound, true);
    return call_fail(call, TALLY_DAMAGED,
                     "%s was at position %" PRIu64 ", and its item _SEQ has since been "
                     "deleted or put back; open the store again, and run `tally recover` and "
                     "`tally check`",
                     db->client.store, atomic_load(&db->highest_value));
}

static void remember(struct dynamodb *db, const struct sequencer_state *sequencer)
{
    uint64_t highest = atomic_load(&db->highest_value);
    while (highest < sequencer->value &&
           !atomic_compare_exchange_weak(&db->highest_value, &highest, sequencer->value)) {
    }
    if (sequencer_is_crowded(sequencer)) {
        const struct host *host = db->client.host;
        atomic_store(&db->congested_until_us, host->now_us(host) + CONGESTED_US);
    }
    if (sequencer->importer == 0) {
        atomic_store(&db->generation, sequencer->generation);
    }
    if (sequencer->value > 0 || sequencer_is_continuing(sequencer)) {
        atomic_store(&db->in_use, !sequencer_is_continuing(sequencer));
    }
}

/* `highest` was seen before the request was sent, so no sound reply can show less. */
static tally_status take_item(struct dynamodb *db, const struct node *item, uint64_t highest,
                              struct sequencer_state *sequencer, struct call *call)
{
    tally_status status = parse(db, item, sequencer, call);
    if ((status == TALLY_NOT_READY && highest > 0) ||
        (status == TALLY_OK && sequencer->value < highest)) {
        return fail_rewound(db, call);
    }
    if (status == TALLY_OK) {
        remember(db, sequencer);
    }
    return status;
}

/* Others may follow `request`. It frees only that one. */
static tally_status send_first(struct dynamodb *db, struct request *request, size_t count,
                               struct sequencer_state *sequencer, struct call *call)
{
    uint64_t highest = atomic_load(&db->highest_value);
    tally_status status = atomic_load(&db->rewound) ? fail_rewound(db, call)
                                                    : ddb_send(&db->client, request, count, call);
    if (status == TALLY_OK) {
        status = take_item(db, ddb_item(request), highest, sequencer, call);
    } else if (request->reply.kind == REPLY_MALFORMED && request->operation == GET_ITEM) {
        status =
            call_wrap(call, TALLY_NOT_READY,
                      "table %s is not a Tally store; choose another name and run `tally init`",
                      db->client.table);
    }
    ddb_free(request, 1);
    return status;
}

tally_status sequence_send(struct dynamodb *db, struct request *request,
                           struct sequencer_state *sequencer, struct call *call)
{
    return send_first(db, request, 1, sequencer, call);
}

tally_status sequence_read(struct dynamodb *db, struct sequencer_state *sequencer,
                           struct call *call)
{
    struct request request;
    ddb_build(&request, &db->client,
              &(struct action){.operation = GET_ITEM, .key = ADDRESS_OF_SEQUENCE});
    return sequence_send(db, &request, sequencer, call);
}

tally_status sequence_read_beside(struct dynamodb *db, struct request *other,
                                  struct sequencer_state *sequencer, struct call *call)
{
    struct request requests[2] = {[1] = *other};
    ddb_build(requests, &db->client,
              &(struct action){.operation = GET_ITEM, .key = ADDRESS_OF_SEQUENCE});
    tally_status status = send_first(db, requests, COUNT_OF(requests), sequencer, call);
    *other = requests[1];
    return status;
}

tally_status sequence_read_ready(struct dynamodb *db, struct sequencer_state *sequencer,
                                 struct call *call)
{
    tally_status status = sequence_read(db, sequencer, call);
    return status == TALLY_OK && sequencer->importer != 0 ? engine_refuse_unfinished_import(call)
                                                          : status;
}

tally_status sequence_read_for_scan(struct dynamodb *db, struct sequencer_state *sequencer,
                                    struct call *call)
{
    tally_status status = sequence_read(db, sequencer, call);
    return status == TALLY_OK && sequencer->importer != 0 && !sequencer_is_continuing(sequencer)
               ? engine_refuse_unfinished_import(call)
               : status;
}

tally_status sequence_refuse_import(struct dynamodb *db, struct call *call)
{
    return atomic_load(&db->in_use) && !atomic_load(&db->rewound)
               ? TALLY_OK
               : sequence_read_ready(db, &(struct sequencer_state){0}, call);
}

const struct reservation *sequence_find(const struct sequencer_state *sequencer, uint64_t id)
{
    for (size_t i = 0; i < sequencer->count; i++) {
        if (sequencer->reservations[i].id == id) {
            return &sequencer->reservations[i];
        }
    }
    return NULL;
}

void sequence_want_txns(const struct sequencer_state *sequencer, reservation_set among,
                        txn_status_vector *txns)
{
    for (size_t i = 0; i < sequencer->count; i++) {
        if (among & sequencer->large & RESERVATION_BIT(i)) {
            txn_table_want(txns, sequencer->reservations[i].id);
        }
    }
}

reservation_set sequence_still_open(const struct sequencer_state *sequencer, reservation_set among,
                                    const struct sequencer_state *later)
{
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct reservation *same = sequence_find(later, sequencer->reservations[i].id);
        if (same == NULL || same->first != sequencer->reservations[i].first) {
            among &= ~RESERVATION_BIT(i);
        }
    }
    return among;
}

/* A transaction's items appear one by one. So the mark may refuse this one while another's sequence
 * item is still to come, and a read at that moment would take the item for lost. */
static tally_status put_with_mark(struct client *client, const struct action *put,
                                  struct call *call)
{
    struct action mark = {
        .operation = PUT_ITEM, .key = {.kind = ITEM_NAMESPACE_MARK}, .condition = IF_ABSENT};
    struct backoff backoff = backoff_start(call, 25 * MILLISECOND_US, SECOND_US);
    for (;;) {
        struct request request;
        ddb_begin(&request, client, TRANSACT_WRITE_ITEMS);
        ddb_add(&request, &mark);
        ddb_add(&request, put);
        tally_status status = ddb_send(client, &request, 1, call);
        bool unsettled = status == TALLY_OK && ddb_reply_met_transaction(&request.reply);
        ddb_free(&request, 1);
        if (!unsettled) {
            return status;
        }
        call_fail(call, TALLY_BUSY, "another client is creating %s", client->store);
        status = backoff_pause(&backoff, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
}

tally_status sequence_create(struct dynamodb *db, struct call *call)
{
    struct action put = {
        .operation = PUT_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .attributes = {value_u64("f", FORMAT_NEWEST), value_u64("g", 0), value_u64("v", 0),
                       value_map("o", NULL, 0), value_map("s", NULL, 0), value_map("l", NULL, 0),
                       value_map("n", NULL, 0), value_u64("x", engine_first_erasure_count(call))},
        .condition = IF_ABSENT,
    };
    return ddb_has_namespace(&db->client) ? put_with_mark(&db->client, &put, call)
                                          : ddb_perform(&db->client, &put, NULL, call);
}

#define RESERVE "SET v = v + :count, s.#id = :description"
#define RESERVE_IF "f <= :format AND attribute_not_exists(i) AND v BETWEEN :lowest AND :highest"

/* The most that one reservation closes for others. */
#define MOST_CLOSED 6
static const char *const closed_names[MOST_CLOSED] = {"#a", "#b", "#c", "#d", "#e", "#f"};

/* What the action of a reservation borrows. */
struct reserving {
    struct buffer name;
    struct buffer description;
    struct buffer update;
    struct buffer condition;
    struct buffer closed[MOST_CLOSED];
    size_t closed_count;
};

/* A full item takes a new reservation all the same if the write closes another. */
static void put_expressions(struct reserving *parts, const struct reservation *wanted)
{
    struct buffer *update = &parts->update;
    struct buffer *condition = &parts->condition;
    buffer_put_text(condition, RESERVE_IF);
    if (wanted->nonce != 0) {
        buffer_put_text(update, "SET v = v + :count, o.#id = v");
        buffer_put_text(update, wanted->overflows ? ", w = v + :count" : "");
    } else if (wanted->ranges == 0) {
        buffer_put_text(update, RESERVE ", o.#id = v");
    } else if (wanted->ranges == 1) {
        buffer_put_text(update, RESERVE ", o.#id = v, l.#id = v, n.#id = :ranges");
        buffer_put_text(condition, " AND size(n) < :large");
    } else {
        buffer_put_text(update, RESERVE ", l.#id = v, n.#id = :ranges");
        buffer_put_text(condition, " AND n.#id = :before");
    }
    if (wanted->ranges <= 1) {
        buffer_put_text(condition, " AND attribute_not_exists(o.#id) AND (size(o) < :most");
        for (size_t i = 0; i < parts->closed_count; i++) {
            buffer_printf(update, "%s o.%s", i == 0 ? " REMOVE" : ",", closed_names[i]);
            buffer_printf(condition, " OR attribute_exists(o.%s)", closed_names[i]);
        }
        buffer_put_byte(condition, ')');
    }
    buffer_put_byte(update, '\0');
    buffer_put_byte(condition, '\0');
}

/* False when memory runs out. */
static bool build_reservation(struct request *request, struct dynamodb *db,
                              const struct reservation *wanted, const struct reserving *parts)
{
    uint64_t lowest = GREATER(wanted->after, atomic_load(&db->highest_value));
    uint64_t highest = TALLY_MAX_POSITION - wanted->count;
    struct action action = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = (const char *)parts->update.bytes,
        .condition = (const char *)parts->condition.bytes,
        .values = {[MOST_CLOSED] = value_text("#id", (const char *)parts->name.bytes),
                   value_u64(":count", wanted->count),
                   value_buffer(":description", &parts->description),
                   value_u64(":format", FORMAT_NEWEST),
                   value_u64(":lowest", LESSER(lowest, highest)),
                   value_u64(":highest", highest),
                   value_u64(":most", sequence_most_open(db)),
                   value_u64(":large", MAX_LARGE_RESERVATIONS),
                   value_u64(":ranges", wanted->ranges),
                   value_u64(":before", wanted->ranges - 1)},
    };
    bool failed = parts->name.failed || parts->update.failed || parts->condition.failed;
    for (size_t i = 0; i < parts->closed_count; i++) {
        action.values[i] = value_text(closed_names[i], (const char *)parts->closed[i].bytes);
        failed |= parts->closed[i].failed;
    }
    if (!failed) {
        ddb_build(request, &db->client, &action);
    }
    return !failed;
}

tally_status sequence_reserve(struct dynamodb *db, struct reservation *wanted,
                              reservation_set finished, struct sequencer_state *sequencer,
                              bool *in_doubt, struct call *call)
{
    struct reserving parts = {0};
    if (wanted->ranges == 0 && sequence_packs(db)) {
        reservation_pack(&parts.name, wanted);
    } else {
        assert(!wanted->overflows);
        reservation_put_name(&parts.name, wanted);
        encode_description(&parts.description, wanted);
    }
    for (; finished != 0 && parts.closed_count < MOST_CLOSED; finished &= finished - 1) {
        reservation_put_name(&parts.closed[parts.closed_count++],
                             &sequencer->reservations[__builtin_ctz(finished)]);
    }
    put_expressions(&parts, wanted);
    struct request request = {0};
    tally_status status = build_reservation(&request, db, wanted, &parts)
                              ? sequence_send(db, &request, sequencer, call)
                              : call_no_memory(call);
    *in_doubt |= request.in_doubt;
    buffer_free(&parts.name);
    buffer_free(&parts.description);
    buffer_free(&parts.update);
    buffer_free(&parts.condition);
    for (size_t i = 0; i < parts.closed_count; i++) {
        buffer_free(&parts.closed[i]);
    }
    return status;
}

/* With `first`, only the reservation that starts there. */
static tally_status close_reservation(struct dynamodb *db, const struct reservation *reservation,
                                      uint64_t first, struct call *call)
{
    struct buffer name = {0};
    reservation_put_name(&name, reservation);
    struct action remove = {
        .operation = UPDATE_ITEM,
        .key = ADDRESS_OF_SEQUENCE,
        .update = "REMOVE o.#id, s.#id, l.#id, n.#id",
        .condition = first != 0 ? "o.#id = :before" : NULL,
        .values = {value_text("#id", (const char *)name.bytes), value_u64(":before", first - 1)},
        .omits_item = true,
        .urgent = true};
    tally_status status =
        name.failed ? call_no_memory(call) : ddb_perform(&db->client, &remove, NULL, call);
    buffer_free(&name);
    return status;
}

tally_status sequence_close(struct dynamodb *db, const struct reservation *reservation,
                            struct call *call)
{
    return close_reservation(db, reservation, reservation->first, call);
}

void sequence_close_own(struct dynamodb *db, const struct reservation *own, int64_t patience_us,
                        struct call *call)
{
    struct grace grace;
    int64_t lease_us = GREATER(dynamodb_small_lease_us(db), LEAST_CLOSE_US);
    grace_begin(&grace, call, LESSER(patience_us, lease_us));
    close_reservation(db, own, 0, &grace.call);
    grace_end(&grace, TALLY_OK, call);
}
