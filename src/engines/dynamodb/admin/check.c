/* tally_check: verifies all that had committed when it began. That cannot change, so it waits for
 * nobody. The unnamed store is read by one Scan of the table, and a namespace by walk.h. */
#include "base/hash.h"
#include "core/index_balance.h"
#include "engines/dynamodb/admin/walk.h"
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/entry_item.h"
#include "engines/dynamodb/format/gap_item.h"
#include "engines/dynamodb/format/key_item.h"
#include "engines/dynamodb/read/chunk_set.h"
#include "engines/dynamodb/sequencer/resolve.h"
#include "format/version.h"
#include "query/postings.h"

struct checking {
    struct dynamodb *db;
    struct audit *audit;
    struct sequencer_state sequencer;
    reservation_set unfinished; /* of its reservations, those that had not committed */
    uint64_t head;
    uint64_t highest;      /* the position of any item */
    u64_vector gap_firsts; /* of the noted gaps, in rising order */
    u64_vector gap_lasts;
    struct index_balance balance;
    struct chunk_set chunk_set;
    struct chunk_set large; /* chunks that wait for their parts */
    size_t large_bytes;
    posting_vector postings;
    struct term_set terms; /* of a namespace's events */
    struct term_set overflow_terms;
    txn_status_vector txn_statuses; /* of the page's items */
};

/* What a posting says of its event besides the position. */
static uint64_t detail_of(uint64_t chunk, uint64_t txn, uint16_t type)
{
    const uint64_t facts[] = {chunk, txn, type};
    return hash64((struct slice){.bytes = (const uint8_t *)facts, .size = sizeof facts}, 0);
}

/* Copies are balanced like postings, under a hash of the record in place of a term. */
static void balance_copies(struct checking *checking, struct slice record, uint64_t position,
                           int64_t count)
{
    if (count != 0) {
        index_balance_count(&checking->balance, hash64(record, 0), position, count);
    }
}

static bool meets_gap(const struct checking *checking, uint64_t first, uint64_t last)
{
    size_t at = numbers_lower_bound(checking->gap_lasts.items, checking->gap_lasts.count, first);
    return at < checking->gap_lasts.count && checking->gap_firsts.items[at] <= last;
}

/* `item` is the chunk's, as far as it tells of its key and its copies. */
static void check_events(struct checking *checking, const struct loaded_chunk *chunk,
                         const struct item *item)
{
    uint64_t last = chunk->first + GREATER(chunk->count, 1) - 1;
    if (last > checking->head || chunk->first / BUCKET_POSITIONS != item->address.major ||
        last / BUCKET_POSITIONS != item->address.major) {
        audit_problem(checking->audit, "the events from position %" PRIu64 " are misplaced",
                      chunk->first);
        return;
    }
    if (chunk->count > 0 && meets_gap(checking, chunk->first, last)) {
        audit_problem(checking->audit, "the events from position %" PRIu64 " lie in a gap",
                      chunk->first);
    }
    for (size_t i = 0; i < chunk->count; i++) {
        uint16_t type = write_set_fingerprint(term_of_type(chunk->records[i].type));
        index_balance_add_record(&checking->balance, &chunk->records[i], chunk->first + i,
                                 detail_of(chunk->first, chunk->txn, type));
        balance_copies(checking, chunk->records[i].encoded, chunk->first + i, item_copies(item, i));
        if (ddb_has_namespace(&checking->db->client)) {
            term_set_add(&checking->terms, &chunk->records[i]);
        }
    }
    checking->audit->report.events += chunk->count;
}

static tally_status check_large_chunks(struct checking *checking, struct call *call)
{
    struct chunk_set *large = &checking->large;
    size_t waiting = large->waiting.count;
    tally_status status;
    while ((status = chunk_set_complete(large, call)) == TALLY_DAMAGED &&
           large->waiting.count < waiting) {
        audit_problem(checking->audit, "%s", call->message);
        waiting = large->waiting.count;
    }
    for (size_t i = 0; i < large->chunks.count && status == TALLY_OK; i++) {
        const struct loaded_chunk *chunk = &large->chunks.items[i];
        check_events(checking, chunk,
                     &(struct item){.address = address_of_chunk(large->generation, chunk->first)});
    }
    chunk_set_clear(large);
    checking->large_bytes = 0;
    return status;
}

/* Chunks with parts are put aside, so that those are fetched together. */
static tally_status check_chunk(struct checking *checking, const struct item *item,
                                struct call *call)
{
    if (item->parts > 0 && item->address.minor / BUCKET_POSITIONS == item->address.major) {
        checking->large_bytes += layout_chunk_bytes(item);
        tally_status status = chunk_set_begin(&checking->large, item, call);
        return status == TALLY_OK && checking->large_bytes >= MOST_BYTES_LOADED
                   ? check_large_chunks(checking, call)
                   : status;
    }
    chunk_set_clear(&checking->chunk_set);
    tally_status status = chunk_set_add(&checking->chunk_set, item, call);
    if (status == TALLY_OK) {
        check_events(checking, checking->chunk_set.chunks.items, item);
    }
    return status;
}

static tally_status check_posting_block(struct checking *checking, const struct item *item,
                                        struct call *call)
{
    vector_clear(&checking->postings);
    tally_status status = posting_block_decode(item, &checking->postings, call);
    for (size_t i = 0; i < checking->postings.count && status == TALLY_OK; i++) {
        const struct posting *posting = &checking->postings.items[i];
        index_balance_subtract(&checking->balance, item->address.major, posting->position,
                               detail_of(posting->chunk, posting->txn, posting->type));
        balance_copies(checking, posting->copy, posting->position, posting->copy.size > 0 ? -1 : 0);
    }
    return status;
}

static tally_status look_up_txn_status(struct checking *checking, uint64_t txn, struct call *call)
{
    vector_clear(&checking->txn_statuses);
    txn_table_want(&checking->txn_statuses, txn);
    return txn_table_look_up(&checking->db->txn_table, &checking->txn_statuses, call);
}

static bool was_unfinished(const struct checking *checking, const struct item *item)
{
    for (size_t i = 0; i < checking->sequencer.count; i++) {
        const struct reservation *reservation = &checking->sequencer.reservations[i];
        uint64_t position = item->address.minor;
        if ((checking->unfinished & RESERVATION_BIT(i)) &&
            (reservation->ranges > 0
                 ? item->txn == reservation->id
                 : reservation->first <= position && position <= reservation_last(reservation))) {
            return true;
        }
    }
    return false;
}

static tally_status check_entry(uint64_t space, const struct node *node, struct call *call)
{
    if (space == 0 || space > (uint64_t)entry_space(REGISTER_LAST_KIND)) {
        return format_refuse_unknown("a kind of entry", call);
    }
    return space == (uint64_t)entry_space(REGISTER_KEY)
               ? key_item_parse(node, &(struct key_state){0}, call)
               : entry_item_parse(node, &(struct entry_version){0}, call);
}

static tally_status check_item(struct checking *checking, const struct node *node,
                               struct call *call)
{
    struct address address;
    if (!address_parse(node, &address)) {
        return call_fail(call, TALLY_DAMAGED, "the item %s / %s is not Tally's",
                         attribute_text(node, "PK"), attribute_text(node, "SK"));
    }
    if (address.kind == ITEM_ENTRY) {
        return check_entry(address.generation, node, call);
    }
    if (address.name != NULL) {
        return dynamodb_register_parse(node, &(struct register_state){0}, call);
    }
    bool is_block = address.kind == ITEM_POSTING_BLOCK || address.kind == ITEM_OVERFLOW_BLOCK;
    if ((address.kind != ITEM_CHUNK && !is_block) ||
        address.generation != checking->sequencer.generation) {
        return TALLY_OK;
    }
    checking->highest = GREATER(checking->highest, address.minor);
    if (address.minor > checking->head) {
        return TALLY_OK;
    }
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    if (status != TALLY_OK || was_unfinished(checking, &item)) {
        return status;
    }
    status = look_up_txn_status(checking, item.txn, call);
    if (status != TALLY_OK || !txn_table_committed(&checking->txn_statuses, item.txn)) {
        return status;
    }
    if (address.kind == ITEM_OVERFLOW_BLOCK &&
        address.minor > checking->sequencer.overflow_through) {
        return call_fail(call, TALLY_DAMAGED,
                         "reads by type pass over the posting block at position %" PRIu64
                         "; run `tally recover`",
                         address.minor);
    }
    if (is_block) {
        return check_posting_block(checking, &item, call);
    }
    status = check_chunk(checking, &item, call);
    return status == TALLY_OK && ddb_has_namespace(&checking->db->client)
               ? term_set_add_listed(&checking->terms, &checking->overflow_terms, &item, call)
               : status;
}

static tally_status take_item(void *context, const struct node *node, struct call *call)
{
    struct checking *checking = context;
    tally_status status = check_item(checking, node, call);
    if (status == TALLY_DAMAGED) {
        audit_problem(checking->audit, "%s", call->message);
        return TALLY_OK;
    }
    return status;
}

static tally_status take_unnamed_item(void *context, const struct node *node, struct call *call)
{
    return address_is_in_namespace(node) ? TALLY_OK : take_item(context, node, call);
}

static tally_status take_all_items(struct checking *checking, struct call *call)
{
    struct client *client = &checking->db->client;
    if (!ddb_has_namespace(client)) {
        return pager_drain(client, &(struct pager){.span = SPAN_TABLE, .limit = SCAN_PAGE_ITEMS},
                           take_unnamed_item, checking, call);
    }
    struct walk walk = {.client = client,
                        .generation = checking->sequencer.generation,
                        .take = take_item,
                        .context = checking};
    tally_status status = walk_chunks(&walk, checking->head, call);
    status = status == TALLY_OK ? check_large_chunks(checking, call) : status; /* for their terms */
    if (status == TALLY_OK) {
        status = walk_posting_blocks(&walk, ITEM_POSTING_BLOCK, &checking->terms, call);
    }
    if (status == TALLY_OK) {
        status = walk_posting_blocks(&walk, ITEM_OVERFLOW_BLOCK, &checking->overflow_terms, call);
    }
    return status == TALLY_OK ? walk_registers(&walk, call) : status;
}

static tally_status take_gap(void *context, const struct node *node, struct call *call)
{
    struct checking *checking = context;
    struct gap gap;
    if (gap_item_parse(node, &gap, call) != TALLY_OK) {
        audit_problem(checking->audit, "%s", call->message);
        return TALLY_OK;
    }
    checking->highest = GREATER(checking->highest, gap.last);
    vector_push(&checking->gap_firsts, gap.first);
    vector_push(&checking->gap_lasts, gap.last);
    return checking->gap_firsts.failed || checking->gap_lasts.failed ? call_no_memory(call)
                                                                     : TALLY_OK;
}

/* An item above the head is a later append's, unless the sequence item is still below it. */
static tally_status report_stale_sequence(const struct checking *checking, struct call *call)
{
    if (checking->highest <= checking->head) {
        return TALLY_OK;
    }
    struct sequencer_state later;
    tally_status status = sequence_read(checking->db, &later, call);
    if (status == TALLY_OK && later.value < checking->highest) {
        audit_problem(checking->audit,
                      "there are items at position %" PRIu64 ", but the item _SEQ ends at %" PRIu64
                      "; run `tally recover`",
                      checking->highest, later.value);
    }
    return status;
}

/* An append whose reservation is open may have been acknowledged all the same, if its close failed.
 * One whose fence is missing, or whose record is active, has not. */
static tally_status find_unfinished(struct checking *checking, struct call *call)
{
    const struct sequencer_state *sequencer = &checking->sequencer;
    checking->unfinished = sequencer_all(sequencer);
    tally_status status =
        resolve_reservations(checking->db, sequencer, &checking->unfinished, call);
    for (size_t i = 0; i < sequencer->count && status == TALLY_OK; i++) {
        if (checking->unfinished & ~sequencer->large & RESERVATION_BIT(i)) {
            struct fence fence = {.generation = sequencer->generation,
                                  .position = sequencer->reservations[i].first};
            bool decided = false;
            status = resolve_observe_small(checking->db, &fence, &decided, call);
            checking->unfinished &= decided ? ~RESERVATION_BIT(i) : ~(reservation_set)0;
        }
    }
    return call_wrap(call, status, "nothing was checked");
}

static tally_status find_head(struct checking *checking, struct call *call)
{
    tally_status status = sequence_read_ready(checking->db, &checking->sequencer, call);
    if (status != TALLY_OK) {
        return status;
    }
    checking->head = checking->audit->report.head = checking->sequencer.value;
    checking->chunk_set = (struct chunk_set){.client = &checking->db->client,
                                             .generation = checking->sequencer.generation};
    checking->large = checking->chunk_set;
    return find_unfinished(checking, call);
}

tally_status dynamodb_check(struct engine *engine, struct audit *audit, struct call *call)
{
    struct checking checking = {.db = dynamodb_of(engine), .audit = audit};
    tally_status status = find_head(&checking, call);
    if (status == TALLY_OK) {
        status = index_balance_init(&checking.balance, 0, checking.head, call);
    }
    if (status == TALLY_OK) {
        struct pager gaps = {.span = SPAN_PARTITION,
                             .from = address_of_gap(checking.sequencer.generation, 0)};
        status = pager_drain(&checking.db->client, &gaps, take_gap, &checking, call);
    }
    if (status == TALLY_OK) {
        status = take_all_items(&checking, call);
    }
    status = status == TALLY_OK ? check_large_chunks(&checking, call) : status;
    if (status == TALLY_OK) {
        index_balance_report(&checking.balance, audit);
        status = report_stale_sequence(&checking, call);
    }
    index_balance_free(&checking.balance);
    chunk_set_free(&checking.chunk_set);
    chunk_set_free(&checking.large);
    vector_free(&checking.gap_firsts);
    vector_free(&checking.gap_lasts);
    vector_free(&checking.postings);
    vector_free(&checking.terms.terms);
    vector_free(&checking.overflow_terms.terms);
    vector_free(&checking.txn_statuses);
    return status;
}
