#include "engines/dynamodb/admin/table.h"

#include "base/backoff.h"
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/entry_item.h"
#include "engines/dynamodb/sequencer/sequence.h"
#include "format/version.h"

static tally_status create(struct client *client, struct call *call)
{
    struct request request;
    ddb_begin(&request, client, CREATE_TABLE);
    tally_status status = ddb_send(client, &request, 1, call);
    status = request.reply.kind == REPLY_TABLE_EXISTS ? TALLY_OK : status;
    ddb_free(&request, 1);
    return status;
}

static bool lists(const struct node *list, const char *name, const char *field, const char *value)
{
    for (const struct node *one = node_first(list); one != NULL; one = one->next) {
        if (strcmp(node_text(node_get(one, "AttributeName")), name) == 0) {
            return strcmp(node_text(node_get(one, field)), value) == 0;
        }
    }
    return false;
}

static tally_status check_table(const struct client *client, const struct node *table, bool *usable,
                                struct call *call)
{
    const struct node *keys = node_get(table, "KeySchema");
    const struct node *types = node_get(table, "AttributeDefinitions");
    const char *state = node_text(node_get(table, "TableStatus"));
    *usable = strcmp(state, "ACTIVE") == 0 || strcmp(state, "UPDATING") == 0;
    if (!*usable) {
        call_fail(call, TALLY_BUSY, "table %s is %s", client->table, state);
        return TALLY_OK;
    }
    if (!lists(keys, "PK", "KeyType", "HASH") || !lists(keys, "SK", "KeyType", "RANGE") ||
        !lists(types, "PK", "AttributeType", "S") || !lists(types, "SK", "AttributeType", "S")) {
        return call_fail(call, TALLY_NOT_READY,
                         "table %s is not a Tally store: its keys are not the strings PK and SK; "
                         "choose another name",
                         client->table);
    }
    if (node_first(node_get(table, "Replicas")) != NULL) {
        return call_fail(call, TALLY_NOT_READY,
                         "table %s is a global table, and conditions hold only in one Region; "
                         "choose another name",
                         client->table);
    }
    return TALLY_OK;
}

/* A table that was just created may be unknown for a while, so this creates it only once. */
static tally_status await_table(struct client *client, bool may_create, struct call *call)
{
    struct backoff backoff = backoff_start(call, 200 * MILLISECOND_US, 2 * SECOND_US);
    bool created = false;
    for (;;) {
        struct request request;
        bool usable = false;
        ddb_begin(&request, client, DESCRIBE_TABLE);
        tally_status status = ddb_send(client, &request, 1, call);
        bool creates = status == TALLY_NOT_READY && !created;
        if (status == TALLY_OK) {
            status = check_table(client, node_get(request.reply.root, "Table"), &usable, call);
        } else if (status == TALLY_NOT_READY && may_create) {
            status = creates ? create(client, call) : TALLY_OK;
            created = true;
        }
        ddb_free(&request, 1);
        if (status == TALLY_OK && !usable && !creates) {
            status = backoff_pause(&backoff, call);
        }
        if (status != TALLY_OK || usable) {
            return status;
        }
    }
}

static tally_status note_item(void *found, const struct node *item, struct call *call)
{
    *(bool *)found = true;
    return TALLY_OK;
}

/* 1. The sequence item is written only into a table that a scan has found empty. Nothing less tells
 *    a new table from a store that has lost the item, and would give its positions out again.
 * 2. It is written only if it is absent, and read afterwards: another client may have been quicker,
 *    even one of a release that makes format 1. */
static tally_status make_store(struct dynamodb *db, bool may_create_table, struct call *call)
{
    bool has_items = false;
    tally_status status = await_table(&db->client, may_create_table, call);
    if (status == TALLY_OK) {
        status = pager_drain(&db->client, &(struct pager){.span = SPAN_TABLE, .one_item = true},
                             note_item, &has_items, call);
    }
    if (status == TALLY_OK && !has_items) { /* 1 */
        status = sequence_create(db, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = sequence_read(db, &(struct sequencer_state){0}, call); /* 2 */
    return status != TALLY_NOT_READY
               ? status
               : call_fail(call, status,
                           "table %s is not a Tally store, and holds other data; choose another "
                           "name. If it was a store, it has lost its item _SEQ: restore a backup",
                           db->client.table);
}

tally_status dynamodb_adopt(struct dynamodb *db, struct call *call)
{
    tally_status status = make_store(db, false, call);
    return status != TALLY_IO
               ? status
               : call_wrap(call, TALLY_NOT_READY,
                           "table %s holds no store; if it is empty, `tally init` makes one, as "
                           "does any client that is allowed DescribeTable, Scan and PutItem",
                           db->client.table);
}

tally_status dynamodb_initialize(struct dynamodb *db, struct call *call)
{
    return make_store(db, true, call);
}

/* Releases that know only format 1 reserve positions on condition that it still is that, and read
 * this item before every scan. */
tally_status dynamodb_upgrade(struct dynamodb *db, struct call *call)
{
    if (atomic_load(&db->format) == FORMAT_NEWEST) {
        return TALLY_OK;
    }
    struct action upgrade = {.operation = UPDATE_ITEM,
                             .key = ADDRESS_OF_SEQUENCE,
                             .update = "SET f = :format",
                             .condition = "f < :format",
                             .values = {value_u64(":format", FORMAT_NEWEST)}};
    struct action mark =
        entry_item_write(&(struct entry_write){.kind = REGISTER_ERASURE,
                                               .name = SCATTERED_ENTRY,
                                               .detail = 1,
                                               .expected = &(struct entry_version){0}});
    tally_status status = ddb_perform(&db->client, &mark, NULL, call);
    if (status == TALLY_OK) {
        struct request request;
        ddb_build(&request, &db->client, &upgrade);
        struct sequencer_state sequencer;
        status = sequence_send(db, &request, &sequencer, call);
    }
    return ddb_is_read_only(&db->client)
               ? TALLY_OK
               : call_wrap(call, status, "upgrade to format %d", FORMAT_NEWEST);
}

tally_status dynamodb_current_format(struct dynamodb *db, uint64_t *format, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status =
        atomic_load(&db->format) == FORMAT_NEWEST ? TALLY_OK : sequence_read(db, &sequencer, call);
    *format = atomic_load(&db->format);
    return status;
}
