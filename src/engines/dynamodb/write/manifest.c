#include "engines/dynamodb/write/manifest.h"

#include "base/hash.h"
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/sequencer/sequence.h"
#include "engines/dynamodb/write/doubt.h"
#include "engines/dynamodb/write/locks.h"

#define ADDRESSES_PER_ITEM 2048

/* Each becomes some 80 KB of addresses in memory. */
#define ITEMS_PER_PAGE 16

tally_status manifest_list(struct dynamodb *db, struct manifest *manifest,
                           const struct address *addresses, size_t count, struct call *call)
{
    struct layout layout = {.txn = manifest->of_import ? 0 : manifest->owner};
    struct buffer list = {0};
    if (!manifest->of_import) {
        vector_append(&manifest->latest, addresses, count);
    }
    bool fine = !manifest->latest.failed;
    for (size_t at = 0; at < count && fine; at += ADDRESSES_PER_ITEM) {
        buffer_clear(&list);
        for (size_t i = at; i < LESSER(count, at + ADDRESSES_PER_ITEM); i++) {
            address_encode(&list, &addresses[i]);
        }
        checksum_put(&list, manifest->owner);
        struct address address = {
            .kind = ITEM_MANIFEST, .major = manifest->owner, .minor = manifest->written++};
        fine = layout_add(&layout, address, &list);
    }
    tally_status status = fine ? layout_write(&layout, &db->client, call) : call_no_memory(call);
    buffer_free(&list);
    layout_free(&layout);
    return status;
}

tally_status manifest_list_layout(struct dynamodb *db, struct manifest *manifest,
                                  const struct layout *layout, struct call *call)
{
    size_t count = layout->items.count;
    address_vector addresses = {0};
    for (size_t i = 0; i < count; i++) {
        vector_push(&addresses, layout->items.items[i].address);
    }
    tally_status status = addresses.failed
                              ? call_no_memory(call)
                              : manifest_list(db, manifest, addresses.items, count, call);
    vector_free(&addresses);
    return status;
}

tally_status manifest_write_layout(struct dynamodb *db, struct manifest *manifest,
                                   const struct layout *layout, struct call *call)
{
    tally_status status = manifest_list_layout(db, manifest, layout, call);
    status = status == TALLY_OK ? layout_write(layout, &db->client, call) : status;
    manifest->in_doubt |= call->write_in_doubt;
    if (status == TALLY_OK && call->write_in_doubt) {
        status = doubt_note(&db->client, layout->generation, layout->txn, call);
        call->write_in_doubt = false;
    }
    return status;
}

/* Puts the addresses that the item lists, of which there are some, in the empty `addresses`. */
static tally_status decode(const struct node *node, struct item *item, address_vector *addresses,
                           struct call *call)
{
    tally_status status = bulk_parse_item(node, item, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct slice list = item->data;
    if (!checksum_take(&list, item->address.major) || list.size == 0 ||
        !address_decode_all(list, addresses)) {
        return call_fail(call, TALLY_DAMAGED, "the manifest %s fails its checksum",
                         attribute_text(node, "SK"));
    }
    return addresses->failed ? call_no_memory(call) : TALLY_OK;
}

struct cleaning {
    struct dynamodb *db;
    uint64_t owner;
    bool committed;
    bool keeps_manifest;
    tally_recovery *recovery;
    address_vector done; /* the addresses of the manifest's own items */
    size_t found;        /* how many of those there were */
};

/* They are all locks, all announcements, or all items of the log. */
static tally_status remove_listed(const struct cleaning *cleaning, const struct address *addresses,
                                  size_t count, struct call *call)
{
    tally_status status = TALLY_OK;
    if (addresses[0].kind == ITEM_LOCK) {
        status = locks_release(cleaning->db, cleaning->owner, addresses, count,
                               &cleaning->recovery->locks_released, call);
    } else if (addresses[0].kind == ITEM_ANNOUNCEMENT) {
        status = bulk_delete(&cleaning->db->client, addresses, count, call);
    } else if (!cleaning->committed) {
        status = bulk_delete(&cleaning->db->client, addresses, count, call);
        cleaning->recovery->items_removed += status == TALLY_OK ? count : 0;
    }
    return status;
}

static tally_status clean_listed(void *context, const struct node *node, struct call *call)
{
    struct cleaning *cleaning = context;
    struct item item;
    address_vector listed = {0};
    tally_status status = decode(node, &item, &listed, call);
    if (status == TALLY_OK && listed.count > 0) {
        status = remove_listed(cleaning, listed.items, listed.count, call);
    }
    if (status == TALLY_OK) {
        vector_push(&cleaning->done, item.address);
    }
    vector_free(&listed);
    return cleaning->done.failed ? call_no_memory(call) : status;
}

static tally_status clean_up(struct cleaning *cleaning, struct call *call)
{
    struct client *client = &cleaning->db->client;
    struct pager pager =
        pager_of_range((struct address){.kind = ITEM_MANIFEST, .major = cleaning->owner},
                       UINT64_MAX, false, ITEMS_PER_PAGE);
    tally_status status = pager_drain(client, &pager, clean_listed, cleaning, call);
    cleaning->found = cleaning->done.count;
    if (status == TALLY_OK && !cleaning->keeps_manifest) {
        status = bulk_delete(client, cleaning->done.items, cleaning->found, call);
    }
    cleaning->recovery->transactions_cleaned += status == TALLY_OK && cleaning->found > 0;
    vector_free(&cleaning->done);
    return status;
}

tally_status manifest_clean_up(struct dynamodb *db, uint64_t owner, bool committed,
                               tally_recovery *recovery, struct call *call)
{
    return clean_up(
        &(struct cleaning){.db = db, .owner = owner, .committed = committed, .recovery = recovery},
        call);
}

tally_status manifest_clean_up_own(struct dynamodb *db, struct manifest *manifest, bool committed,
                                   struct call *call)
{
    struct cleaning cleaning = {.db = db,
                                .owner = manifest->owner,
                                .committed = committed,
                                .keeps_manifest = !committed && manifest->in_doubt,
                                .recovery = &(tally_recovery){0}};
    tally_status status = clean_up(&cleaning, call);
    if (committed || cleaning.found >= manifest->written) {
        return status;
    }
    address_sort_distinct(&manifest->latest);
    const struct address *latest = manifest->latest.items;
    for (size_t from = 0, to = 0; from < manifest->latest.count && status == TALLY_OK; from = to) {
        while (to < manifest->latest.count && latest[to].kind == latest[from].kind) {
            to++;
        }
        status = remove_listed(&cleaning, latest + from, to - from, call);
    }
    return status;
}

static tally_status note_owner(void *context, const struct node *node, struct call *call)
{
    manifest_owner_vector *owners = context;
    size_t count = owners->count;
    struct item item;
    address_vector listed = {0};
    tally_status status = decode(node, &item, &listed, call);
    if (status == TALLY_OK && listed.count > 0 &&
        (count == 0 || owners->items[count - 1].id != item.address.major)) {
        struct manifest_owner owner = {.id = item.address.major,
                                       .is_import = item.txn == 0,
                                       .generation = listed.items[0].generation};
        vector_push(owners, owner);
    }
    vector_free(&listed);
    return owners->failed ? call_no_memory(call) : status;
}

tally_status manifest_find_owners(struct dynamodb *db, manifest_owner_vector *owners,
                                  struct call *call)
{
    struct pager pager = {.span = SPAN_PARTITION, .from = {.kind = ITEM_MANIFEST}};
    return pager_drain(&db->client, &pager, note_owner, owners, call);
}

struct walking {
    manifest_take_fn *take;
    void *context;
};

static tally_status take_if_import(void *context, const struct node *node, struct call *call)
{
    const struct walking *walking = context;
    struct item item;
    address_vector listed = {0};
    tally_status status = decode(node, &item, &listed, call);
    if (status == TALLY_OK && item.txn == 0) {
        status = walking->take(walking->context, &listed, call);
    }
    vector_free(&listed);
    return status;
}

tally_status manifest_walk_imports(struct dynamodb *db, manifest_take_fn *take, void *context,
                                   struct call *call)
{
    struct pager pager = {
        .span = SPAN_PARTITION, .from = {.kind = ITEM_MANIFEST}, .limit = ITEMS_PER_PAGE};
    return pager_drain(&db->client, &pager, take_if_import,
                       &(struct walking){.take = take, .context = context}, call);
}

/* An import has committed if its generation is still the store's. The sequence item is read after
 * the manifests were found, so it knows of all their imports. */
tally_status manifest_clean_up_imports(struct dynamodb *db, const manifest_owner_vector *owners,
                                       tally_recovery *recovery, struct call *call)
{
    struct sequencer_state sequencer;
    tally_status status = sequence_read(db, &sequencer, call);
    for (size_t i = 0; i < owners->count && status == TALLY_OK; i++) {
        const struct manifest_owner *owner = &owners->items[i];
        if (owner->is_import && owner->id != sequencer.importer &&
            !sequencer_is_continuing(&sequencer)) {
            bool committed = owner->generation == sequencer.generation;
            status = manifest_clean_up(db, owner->id, committed, recovery, call);
        }
    }
    return status;
}
