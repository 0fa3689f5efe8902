/* Reading and writing one lease or snapshot. */
#include "engines/dynamodb/admin/table.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/format/entry_item.h"
#include "engines/dynamodb/registers/change.h"
#include "engines/dynamodb/sequencer/sequence.h"
#include "format/version.h"

static tally_status take_entry(const struct node *item, struct entry_read *read, struct call *call)
{
    struct entry_version version;
    tally_status status = entry_item_parse(item, &version, call);
    read->found = version.found;
    read->value = version.value;
    read->detail = version.detail;
    struct slice bytes = attribute_bytes(item, "d");
    buffer_put(&read->bytes, bytes.bytes, bytes.size);
    return status == TALLY_OK && read->bytes.failed ? call_no_memory(call) : status;
}

static tally_status read_alone(struct client *client, struct entry_read *read, struct call *call)
{
    struct action get = dynamodb_register_get_action(read->kind, read->name);
    struct request request;
    tally_status status = ddb_perform(client, &get, &request, call);
    if (status == TALLY_OK) {
        status = take_entry(ddb_item(&request), read, call);
    }
    ddb_free(&request, 1);
    return status;
}

/* Plain reads could see a transaction half applied: a lease that a reset has ended, beside the
 * checkpoint from before the reset. */
static tally_status read_with_checkpoint(struct dynamodb *db, struct entry_read *read,
                                         struct call *call)
{
    struct action gets[] = {dynamodb_register_get_action(read->kind, read->name),
                            dynamodb_register_get_action(REGISTER_CHECKPOINT, read->name)};
    struct request request;
    const struct node *items[2];
    struct register_state checkpoint = {0};
    tally_status status = ddb_get_pair(&db->client, gets, &request, items, call);
    if (status == TALLY_OK) {
        status = take_entry(items[0], read, call);
    }
    if (status == TALLY_OK) {
        status = dynamodb_register_parse(items[1], &checkpoint, call);
    }
    read->checkpoint = checkpoint.value;
    ddb_free(&request, 1);
    return status;
}

tally_status dynamodb_entry_read(struct engine *engine, struct entry_read *read, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    read->in_format_1 = atomic_load(&db->format) == 1;
    if (!read->with_checkpoint) {
        tally_status status = read->in_format_1 ? TALLY_OK : read_alone(&db->client, read, call);
        clock_bounds(&db->client.clock, &read->earliest_us, &read->latest_us);
        return status;
    }
    uint64_t format = 0;
    tally_status status = dynamodb_current_format(db, &format, call);
    read->in_format_1 = format == 1;
    if (status == TALLY_OK) {
        status = sequence_refuse_import(db, call);
    }
    if (status == TALLY_OK) {
        status = read->in_format_1 ? dynamodb_register_get(engine, REGISTER_CHECKPOINT, read->name,
                                                           &read->checkpoint, call)
                                   : read_with_checkpoint(db, read, call);
    }
    clock_bounds(&db->client.clock, &read->earliest_us, &read->latest_us);
    return status;
}

static tally_status send_write(struct client *client, const struct entry_write *write,
                               struct action action, struct call *call)
{
    struct request request;
    if (write->guard == NULL) {
        ddb_build(&request, client, &action);
    } else {
        struct action guard = entry_item_guard(write);
        ddb_begin(&request, client, TRANSACT_WRITE_ITEMS);
        ddb_add(&request, &guard);
        ddb_add(&request, &action);
    }
    tally_status status = grace_send_write(client, &request, call);
    if (status == TALLY_OK && ddb_refused(&request)) {
        status = entry_fail_changed(write, call);
    }
    if (status != TALLY_OK && request.in_doubt) {
        status =
            call_wrap(call, TALLY_OUTCOME_UNKNOWN, "\"%s\" may have been changed", write->name);
    }
    ddb_free(&request, 1);
    return status;
}

/* A transaction's items are applied apart, so its guard can be changed while its put is still to
 * come, and a listing would not show a new item. So such a put only replaces an item, which is
 * first made empty if need be. Whoever changes the guard then lists it, and to delete it has to
 * wait for the transaction. */
static tally_status replace_under_guard(struct client *client, const struct entry_write *write,
                                        struct call *call)
{
    struct entry_version none = {0};
    struct entry_write empty = {.kind = write->kind, .name = write->name, .expected = &none};
    struct action make = entry_item_write(&empty);
    struct request request;
    tally_status status = ddb_perform(
        client, &(struct action){.operation = GET_ITEM, .key = make.key}, &request, call);
    bool is_new = status == TALLY_OK && ddb_item(&request) == NULL;
    ddb_free(&request, 1);
    status = is_new ? ddb_perform(client, &make, NULL, call) : status;

    struct action put = entry_item_write(write);
    put.condition = "attribute_exists(PK)";
    status = status == TALLY_OK ? send_write(client, write, put, call) : status;
    if (status == TALLY_CONFLICT && is_new) {
        struct action undo = {.operation = DELETE_ITEM,
                              .key = make.key,
                              .condition = "v = :zero AND b = :zero AND attribute_not_exists(d)",
                              .values = {value_i64(":zero", 0)}};
        status = ddb_perform(client, &undo, NULL, call);
        return status == TALLY_OK ? entry_fail_changed(write, call) : status;
    }
    return status;
}

static tally_status write_alone(struct client *client, const struct entry_write *write,
                                struct call *call)
{
    bool may_create_under_guard = write->guard != NULL && write->expected == NULL && !write->remove;
    return may_create_under_guard ? replace_under_guard(client, write, call)
                                  : send_write(client, write, entry_item_write(write), call);
}

tally_status dynamodb_entry_write(struct engine *engine, const struct entry_write *write,
                                  struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    uint64_t format = 0;
    tally_status status = dynamodb_current_format(db, &format, call);
    if (status == TALLY_OK) {
        status = format_require_newest(format, entry_noun(write->kind), call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    if (write->checkpoint == NULL) {
        status = sequence_refuse_import(db, call);
        return status == TALLY_OK ? write_alone(&db->client, write, call) : status;
    }
    struct changing changing = dynamodb_change_start(db, write->checkpoint);
    changing.entry = write;
    return dynamodb_change_status(&changing, dynamodb_change_continue(&changing, call), call);
}
