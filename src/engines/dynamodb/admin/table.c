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

/* What a scan has found. */
struct contents {
    bool namespaces;
    bool others; /* the unnamed store's items, or some that are not Tally's */
};

/* With `thoroughly` it looks past the items of namespaces, and otherwise at one item. */
static tally_status survey(struct client *client, bool thoroughly, struct contents *contents,
                           struct call *call)
{
    struct pager pager = {.span = SPAN_TABLE, .limit = 1};
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && !pager.at_end && !contents->others &&
           (thoroughly || !contents->namespaces)) {
        status = pager_turn(client, &pager, call);
        for (const struct node *item = pager_items(&pager); item != NULL; item = item->next) {
            *(address_is_in_namespace(item) ? &contents->namespaces : &contents->others) = true;
        }
        pager_drop_page(&pager);
        pager.limit = contents->namespaces ? SCAN_PAGE_ITEMS : 1;
    }
    pager_free(&pager);
    return status;
}

/* 1. The sequence item is written only if a scan has found no item outside the namespaces. Nothing
 *    less tells a new store from one that has lost the item, and would give its positions out
 * again.
 * 2. It is written only if it is absent, and read afterwards: another client may have been quicker,
 *    even one of a release that makes format 1.
 * 3. Beside namespaces it is written only on request, since a URL that has lost its namespace must
 *    not begin a new store. */
static tally_status make_unnamed_store(struct dynamodb *db, bool requested, struct call *call)
{
    struct contents contents = {0};
    tally_status status = await_table(&db->client, requested, call);
    if (status == TALLY_OK) {
        status = survey(&db->client, requested, &contents, call);
    }
    if (status == TALLY_OK && !contents.others && (requested || !contents.namespaces)) { /* 1, 3 */
        status = sequence_create(db, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = sequence_read(db, &(struct sequencer_state){0}, call); /* 2 */
    if (status != TALLY_NOT_READY) {
        return status;
    }
    if (contents.namespaces && !contents.others) {
        return call_fail(call, status,
                         "table %s has namespaces, and the URL names none; add namespace=NAME, or "
                         "make a store without a name beside them with `tally init`",
                         db->client.table);
    }
    return call_fail(call, status,
                     "table %s is not a Tally store, and holds other data; choose another "
                     "name. If it was a store, it has lost its item _SEQ: restore a backup",
                     db->client.table);
}

/* A namespace cannot be scanned. Its mark is written with its sequence item, and refuses another.
 */
static tally_status make_namespace(struct dynamodb *db, struct call *call)
{
    tally_status status = await_table(&db->client, true, call);
    if (status == TALLY_OK) {
        status = sequence_create(db, call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    status = sequence_read(db, &(struct sequencer_state){0}, call);
    return status != TALLY_NOT_READY
               ? status
               : call_fail(call, status, "%s has lost its item %s_SEQ: restore a backup",
                           db->client.store, db->client.prefix);
}

tally_status dynamodb_adopt(struct dynamodb *db, struct call *call)
{
    if (ddb_has_namespace(&db->client)) {
        return call_fail(call, TALLY_NOT_READY,
                         "there is no %s; check its name, or create it with `tally init`",
                         db->client.store);
    }
    tally_status status = make_unnamed_store(db, false, call);
    return status != TALLY_IO
               ? status
               : call_wrap(call, TALLY_NOT_READY,
                           "table %s holds no store; if it is empty, `tally init` makes one, as "
                           "does any client that is allowed DescribeTable, Scan and PutItem",
                           db->client.table);
}

tally_status dynamodb_initialize(struct dynamodb *db, struct call *call)
{
    return ddb_has_namespace(&db->client) ? make_namespace(db, call)
                                          : make_unnamed_store(db, true, call);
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
