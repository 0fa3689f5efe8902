/* The engine's part of an erasure.
 *
 * 1. An item is changed only on condition of the revision that was read, and gets the next. So no
 *    slow or late request of one erasure undoes another's.
 * 2. A small append's late transaction finds its fence taken. A large append's or an import's late
 *    batch would be applied, so their items are changed only when none can come (see doubt.h).
 * 3. The chunk is changed last. Until then it names the terms that are still to be removed from
 *    posting blocks, its fence, locks and announcements, and counts the copies that are, so whoever
 *    comes next can finish.
 * 4. A chunk and its parts change in one transaction. */
#include "core/rewrite.h"
#include "engines/dynamodb/admin/unindex.h"
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/read/chunk_set.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/announce.h"
#include "engines/dynamodb/write/doubt.h"
#include "engines/dynamodb/write/locks.h"
#include "engines/dynamodb/write/manifest.h"
#include "format/version.h"

#define BUCKETS_AT_ONCE 16

/* The work in one bucket, which goes a chunk at a time. */
struct bucket {
    struct rewrite rewrite; /* it ends with the bucket's last position */
    size_t done;
    struct known_fence fence;

    /* Of the chunk in hand. */
    struct pager pager;
    struct item item;
    struct chunk_set loaded;
    struct rewritten rewritten;
    struct stale_copies stale;
};

struct erasing {
    struct dynamodb *db;
    uint64_t generation;
    struct bucket buckets[BUCKETS_AT_ONCE];
    size_t count;
    struct doubt_memo doubt;
};

static tally_status edit_chunk(struct erasing *erasing, struct bucket *bucket, struct call *call)
{
    const struct node *node = NULL;
    tally_status status = pager_find_item(&erasing->db->client, &bucket->pager, &node, call);
    if (status != TALLY_OK || node == NULL) {
        return status != TALLY_OK
                   ? status
                   : rewrite_fail_missing(bucket->rewrite.positions[bucket->done], call);
    }
    status = bulk_parse_item(node, &bucket->item, call);
    status = status == TALLY_OK ? chunk_set_add(&bucket->loaded, &bucket->item, call) : status;
    bucket->rewritten.done = bucket->done;
    return status == TALLY_OK ? rewrite_chunk(&bucket->rewrite, &bucket->loaded.chunks.items->whole,
                                              &bucket->rewritten, call)
                              : status;
}

/* Fetches and edits the chunk of each bucket's next position. */
static tally_status edit_chunks(struct erasing *erasing, struct call *call)
{
    pager_vector due = {0};
    for (struct bucket *bucket = erasing->buckets; bucket < erasing->buckets + erasing->count;
         bucket++) {
        uint64_t position = bucket->rewrite.positions[bucket->done];
        struct address start =
            address_of_chunk(erasing->generation, position - position % BUCKET_POSITIONS);
        bucket->pager = pager_of_range(start, position, true, 0);
        bucket->pager.one_item = true;
        bucket->loaded =
            (struct chunk_set){.client = &erasing->db->client, .generation = erasing->generation};
        vector_push(&due, &bucket->pager);
    }
    tally_status status = pager_turn_listed(&erasing->db->client, &due, call);
    for (size_t i = 0; i < erasing->count && status == TALLY_OK; i++) {
        status = edit_chunk(erasing, &erasing->buckets[i], call);
    }
    return status;
}

/* A late request may have put back a lock or an announcement that its transaction had removed. */
static tally_status release_locks(struct dynamodb *db, const struct bucket *bucket,
                                  struct call *call)
{
    const struct loaded_chunk *chunk = bucket->loaded.chunks.items;
    const posting_lists *lists = &bucket->rewritten.dropped.lists;
    address_vector locks = {0};
    for (const struct posting_list *list = lists->items; list < lists->items + lists->count;
         list++) {
        for (size_t i = 0; i < list->count; i++) {
            const char *type = chunk->records[list->numbers[i] - chunk->first].type;
            vector_push(&locks, (struct address){.kind = ITEM_LOCK,
                                                 .major = list->term,
                                                 .minor = term_of_type(type)});
        }
    }
    address_sort_distinct(&locks);
    tally_status status = locks.failed ? call_no_memory(call)
                                       : locks_release(db, chunk->txn, locks.items, locks.count,
                                                       &(uint64_t){0}, call);
    status = status == TALLY_OK ? announce_remove(db, chunk->txn, &locks, call) : status;
    vector_free(&locks);
    return status;
}

static tally_status rule_out_late_batches(struct erasing *erasing, const struct bucket *bucket,
                                          struct call *call)
{
    const struct item *item = &bucket->item;
    if (item->others.size > 0) {
        return TALLY_OK;
    }
    tally_status status = doubt_require_over(&erasing->db->client, erasing->generation, item->txn,
                                             &erasing->doubt, call);
    bool may_have_locks =
        erasing->doubt.noted && item->txn != 0 && bucket->rewritten.dropped.total > 0;
    return status == TALLY_OK && may_have_locks ? release_locks(erasing->db, bucket, call) : status;
}

static tally_status remove_terms(struct erasing *erasing, struct call *call)
{
    struct client *client = &erasing->db->client;
    posting_lists lists = {0};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < erasing->count && status == TALLY_OK; i++) {
        struct bucket *bucket = &erasing->buckets[i];
        const struct postings *dropped = &bucket->rewritten.dropped;
        vector_append(&lists, dropped->lists.items, dropped->lists.count);
        if (dropped->total > 0 && bucket->item.txn == 0 && bucket->item.others.size == 0) {
            status = unindex_fence(client, &bucket->item.address, dropped, &bucket->fence, call);
        }
    }
    if (status == TALLY_OK) {
        status = lists.failed ? call_no_memory(call)
                              : unindex_postings(client, erasing->generation, lists.items,
                                                 lists.count, call);
    }
    vector_free(&lists);
    return status;
}

static tally_status remove_copies(struct erasing *erasing, struct call *call)
{
    posting_lists lists = {0};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < erasing->count && status == TALLY_OK; i++) {
        struct bucket *bucket = &erasing->buckets[i];
        status = unindex_find_copies(&bucket->item, bucket->loaded.chunks.items,
                                     buffer_slice(&bucket->rewritten.chunk), &bucket->stale, call);
        vector_append(&lists, bucket->stale.postings.lists.items,
                      bucket->stale.postings.lists.count);
    }
    if (status == TALLY_OK) {
        status = lists.failed ? call_no_memory(call)
                              : unindex_copies(&erasing->db->client, erasing->generation,
                                               lists.items, lists.count, call);
    }
    vector_free(&lists);
    return status;
}

static void build_items(struct request *request, const struct client *client,
                        const struct item *old, const struct layout *layout, struct slice others)
{
    struct item chunk = layout->items.items[0];
    chunk.others = others;
    chunk.revision = old->revision;
    struct action put = bulk_revise_action(&chunk, PUT_ITEM); /* 1 */
    uint64_t parts = GREATER(chunk.parts, LESSER(old->parts, MAX_PARTS));
    if (parts == 0) {
        ddb_build(request, client, &put);
        return;
    }
    ddb_begin(request, client, TRANSACT_WRITE_ITEMS); /* 4 */
    ddb_add(request, &put);
    for (uint64_t part = 1; part <= parts; part++) {
        struct action action = {.operation = DELETE_ITEM,
                                .key = address_of_part(&chunk.address, part)};
        action = part <= chunk.parts ? bulk_put_action(&layout->items.items[part]) : action;
        ddb_add(request, &action);
    }
}

static tally_status build_chunk(struct request *request, const struct client *client,
                                const struct bucket *bucket, struct call *call)
{
    const struct item *old = &bucket->item;
    struct layout layout = {.generation = old->address.generation, .txn = old->txn};
    struct buffer others = {0};
    tally_status status = unindex_list(old, &bucket->rewritten.dropped, &others, call);
    if (status == TALLY_OK &&
        !layout_add_chunk(&layout, old->address.minor, buffer_slice(&bucket->rewritten.chunk))) {
        status = call_no_memory(call);
    }
    if (status == TALLY_OK) {
        layout.items.items->copies = buffer_slice(&bucket->stale.counts);
        build_items(request, client, old, &layout, buffer_slice(&others));
    }
    layout_free(&layout);
    buffer_free(&others);
    return status;
}

/* A chunk that is refused has been changed by somebody, and is read again in the next round. */
static tally_status write_chunks(struct erasing *erasing, struct call *call)
{
    struct request requests[BUCKETS_AT_ONCE];
    struct bucket *senders[BUCKETS_AT_ONCE];
    size_t sent = 0;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < erasing->count && status == TALLY_OK; i++) {
        struct bucket *bucket = &erasing->buckets[i];
        if (bucket->rewritten.changed) {
            status = build_chunk(&requests[sent], &erasing->db->client, bucket, call);
            senders[sent] = bucket;
            sent += status == TALLY_OK;
        } else {
            bucket->done = bucket->rewritten.done;
        }
    }
    status = status == TALLY_OK ? ddb_send(&erasing->db->client, requests, sent, call) : status;
    for (size_t i = 0; i < sent && status == TALLY_OK; i++) {
        senders[i]->done =
            ddb_refused(&requests[i]) ? senders[i]->done : senders[i]->rewritten.done;
    }
    ddb_free(requests, sent);
    return status;
}

static tally_status run_round(struct erasing *erasing, struct call *call)
{
    tally_status status = edit_chunks(erasing, call);
    for (size_t i = 0; i < erasing->count && status == TALLY_OK; i++) {
        if (erasing->buckets[i].rewritten.changed) {
            status = rule_out_late_batches(erasing, &erasing->buckets[i], call); /* 2 */
        }
    }
    status = status == TALLY_OK ? remove_copies(erasing, call) : status;
    status = status == TALLY_OK ? remove_terms(erasing, call) : status;
    status = status == TALLY_OK ? write_chunks(erasing, call) : status; /* 3 */

    size_t kept = 0;
    for (size_t i = 0; i < erasing->count; i++) {
        struct bucket *bucket = &erasing->buckets[i];
        pager_free(&bucket->pager);
        chunk_set_free(&bucket->loaded);
        rewritten_free(&bucket->rewritten);
        stale_copies_free(&bucket->stale);
        if (bucket->done < bucket->rewrite.count) {
            erasing->buckets[kept++] = (struct bucket){
                .rewrite = bucket->rewrite, .done = bucket->done, .fence = bucket->fence};
        }
    }
    erasing->count = kept;
    return status;
}

tally_status dynamodb_rewrite(struct engine *engine, const struct rewrite *rewrite,
                              struct call *call)
{
    struct erasing erasing = {.db = dynamodb_of(engine)};
    struct sequencer_state sequencer;
    tally_status status = sequence_read_ready(erasing.db, &sequencer, call);
    if (status == TALLY_OK) {
        erasing.generation = sequencer.generation;
        status = format_require_newest(atomic_load(&erasing.db->format), "an erasure", call);
    }
    for (size_t next = 0; (next < rewrite->count || erasing.count > 0) && status == TALLY_OK;) {
        while (next < rewrite->count && erasing.count < BUCKETS_AT_ONCE) {
            struct bucket *bucket = &erasing.buckets[erasing.count++];
            *bucket = (struct bucket){.rewrite = *rewrite, .done = next};
            uint64_t end = (rewrite->positions[next] / BUCKET_POSITIONS + 1) * BUCKET_POSITIONS;
            bucket->rewrite.count = next =
                numbers_lower_bound(rewrite->positions, rewrite->count, end);
        }
        status = run_round(&erasing, call);
    }
    return status;
}

/* A copy that comes twice or late only makes readers drop their caches once more. */
tally_status dynamodb_count_erasure(struct engine *engine, struct call *call)
{
    struct action count = {.operation = UPDATE_ITEM,
                           .key = ADDRESS_OF_SEQUENCE,
                           .update = "SET x = if_not_exists(x, :zero) + :one",
                           .condition = "attribute_exists(f)",
                           .values = {value_u64(":zero", 0), value_u64(":one", 1)},
                           .omits_item = true};
    return ddb_perform(&dynamodb_of(engine)->client, &count, NULL, call);
}

/* Manifests and locks hold terms, and an aborted append's items may be those of one that was made
 * again. Unlike a recovery, this waits for no writer that may be alive. */
tally_status dynamodb_purge(struct engine *engine, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    manifest_owner_vector owners = {0};
    txn_status_vector txns = {0};
    tally_recovery unwanted = {0};
    tally_status status = manifest_find_owners(db, &owners, call);
    for (size_t i = 0; i < owners.count; i++) {
        txn_table_want(&txns, owners.items[i].is_import ? 0 : owners.items[i].id);
    }
    if (status == TALLY_OK && owners.count > 0) {
        status = manifest_clean_up_imports(db, &owners, &unwanted, call);
    }
    status = status == TALLY_OK ? resolve_transactions(db, &txns, call) : status;
    for (size_t i = 0; i < txns.count && status == TALLY_OK; i++) {
        const struct txn_status *txn = &txns.items[i];
        if (txn->state != TXN_ACTIVE) {
            status = manifest_clean_up(db, txn->id, txn->state == TXN_COMMITTED, &unwanted, call);
        }
    }
    vector_free(&owners);
    vector_free(&txns);
    return status;
}
