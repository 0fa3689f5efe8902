/* Invariants:
 *
 * 1. The store is not touched until the input has proved whole, the log has been found to end with
 *    the continuation's anchor, and the registers to be those of the store's receipt.
 * 2. The fence goes up only if the head has not moved, and the registers are compared again under
 *    it. So a writer that comes first has the continuation refused, and any other is refused. The
 *    comparison waits until the events are stored, since some counters do not see a fence at once.
 * 3. The new events lie above the head until the commit. Nothing at or below it is ever written, so
 *    the log can be read throughout, and whatever becomes of the import.
 * 4. The receipt says "unfinished" before the first register changes. From then on only a commit
 *    lifts the fence, and any continuation with the same anchor that is in turn may bring that
 *    about: each has all the registers, so it can mend whatever another has left. */
#include "features/transfer/continuation.h"

#include <inttypes.h>

#include "core/listing.h"
#include "features/transfer/walk.h"
#include "format/chunk.h"

tally_status continuation_add_record(struct continuation *continuation, const struct record *record,
                                     uint64_t position, struct call *call)
{
    continuation->events_digest += anchor_hash_of(position, record->time_us, record->type);
    return item_spool_add(&continuation->records, position, record->encoded, call);
}

tally_status continuation_add_register(struct continuation *continuation, enum register_kind kind,
                                       const struct named_value *reg, struct call *call)
{
    continuation->register_count++;
    return register_diff_want(&continuation->diff, kind, reg, call);
}

/* ---- Where the store stands ---- */

struct summing {
    enum register_kind kind;
    uint64_t sum;
};

static tally_status sum_event(void *context, const struct record *record, uint64_t position,
                              struct call *call)
{
    struct summing *summing = context;
    summing->sum += anchor_hash_of(position, record->time_us, record->type);
    return TALLY_OK;
}

static tally_status sum_register(void *context, const struct named_value *reg, struct call *call)
{
    struct summing *summing = context;
    summing->sum += receipt_hash_of(summing->kind, reg);
    return TALLY_OK;
}

/* Errors: TALLY_NOT_READY behind a fence. */
static tally_status read_registers(struct engine *engine, struct receipt *last, uint64_t *digest,
                                   struct call *call)
{
    struct register_page page = {0};
    tally_status status = engine->ops->register_list(
        engine, &(struct register_range){.kind = REGISTER_RECEIPT}, &page, call);
    *last = receipt_of_page(&page);
    arena_free(&page.names);
    struct summing summing = {0};
    for (; summing.kind <= REGISTER_KEY && status == TALLY_OK; summing.kind++) {
        status = listing_walk(engine, (struct register_range){.kind = summing.kind}, sum_register,
                              &summing, call);
    }
    *digest = summing.sum;
    return status;
}

static tally_status refuse_stranger(uint64_t position, struct call *call)
{
    return call_fail(call, TALLY_INVALID,
                     "the continuation is of another store, or this one has been written to: they "
                     "have different events at or below position %" PRIu64,
                     position);
}

static tally_status refuse_written(struct call *call)
{
    return call_fail(call, TALLY_INVALID,
                     "the store's counters or checkpoints have changed since its last import, so "
                     "it takes no continuation; import the backups into an empty store");
}

/* The log must end where the continuation starts or, for a repeat, where it ends. */
static tally_status check_log(struct continuation *continuation, const struct receipt *wanted,
                              uint64_t *head, struct call *call)
{
    struct engine *engine = continuation->loader->engine;
    tally_status status = walk_find_head(engine, head, call);
    if (status == TALLY_OK && *head != wanted->after && *head != wanted->head) {
        return engine_refuse_out_of_turn(wanted->after, *head, call);
    }
    struct anchor anchor;
    if (status == TALLY_OK) {
        status = anchor_read(engine, wanted->after, &anchor, call);
    }
    if (status == TALLY_OK && !anchor_matches(&anchor, &continuation->header->anchor)) {
        return refuse_stranger(wanted->after, call);
    }
    if (status != TALLY_OK || *head == wanted->after) {
        return status;
    }
    struct summing events = {0};
    struct scan_request added = {.after = wanted->after, .through = *head, .limit = UINT64_MAX};
    status = walk_records(engine, &added, sum_event, &events, NULL, call);
    return status == TALLY_OK && events.sum != continuation->events_digest
               ? refuse_stranger(*head, call)
               : status;
}

/* Continuations without events all start and end at one head, so only their times order them. */
static tally_status check_turn(const struct receipt *last, const struct receipt *wanted,
                               struct call *call)
{
    return wanted->head == wanted->after && wanted->time_us < last->time_us
               ? call_fail(call, TALLY_INVALID,
                           "the continuation is out of turn: the store has taken a later one")
               : TALLY_OK;
}

static bool has_receipt(const struct receipt *last, const struct receipt *wanted)
{
    return last->exists && last->head == wanted->after;
}

static tally_status check_receipt(const struct receipt *last, uint64_t digest,
                                  const struct receipt *wanted, struct call *call)
{
    if (!has_receipt(last, wanted)) {
        return TALLY_OK;
    }
    return last->digest == digest ? check_turn(last, wanted, call) : refuse_written(call);
}

static tally_status check_unfenced(struct continuation *continuation, const struct receipt *wanted,
                                   bool *repeated, struct call *call)
{
    uint64_t head = 0;
    tally_status status = check_log(continuation, wanted, &head, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct receipt last;
    uint64_t digest = 0;
    status = read_registers(continuation->loader->engine, &last, &digest, call);
    if (status != TALLY_OK) {
        return status == TALLY_NOT_READY && head == wanted->after ? TALLY_OK : status;
    }
    if (head != wanted->after) {
        *repeated = digest == wanted->digest;
        return *repeated ? TALLY_OK
                         : call_fail(call, TALLY_INVALID,
                                     "the continuation is out of turn: the store has its events "
                                     "already, and other counters or checkpoints");
    }
    *repeated = head == wanted->head && digest == wanted->digest && wanted->time_us <= last.time_us;
    return *repeated ? TALLY_OK : check_receipt(&last, digest, wanted, call);
}

/* A whole export has no time, so a continuation without events may be older than it, unless it was
 * made after the import. Without any event it is a backup by itself, and nothing is lost by
 * refusing it on a doubt. */
static tally_status check_after_whole(const struct register_diff *diff, const struct receipt *last,
                                      const struct receipt *wanted, struct call *call)
{
    if (last->time_us != 0 || wanted->head > wanted->after || wanted->time_us > last->imported_us) {
        return TALLY_OK;
    }
    if (diff->rewound.text[0] != '\0') {
        return call_fail(call, TALLY_INVALID,
                         "the continuation is out of turn: the store has later keys of counter "
                         "\"%s\"",
                         diff->rewound.text);
    }
    if (wanted->after == 0 && diff->undone.text[0] != '\0') {
        return call_fail(call, TALLY_INVALID,
                         "the continuation may be out of turn, and would take back numbers of "
                         "counter \"%s\"; if it is the latest, import it alone into an empty store",
                         diff->undone.text);
    }
    return TALLY_OK;
}

/* What neither the anchor nor a receipt can vouch for is judged by the registers themselves. A
 * store has no receipt for its head if it is a copy of a file or table, or was filled in format 1.
 */
static tally_status check_changes(const struct continuation *continuation,
                                  const struct receipt *last, const struct receipt *wanted,
                                  struct call *call)
{
    const struct register_diff *diff = &continuation->diff;
    bool shares_no_name = diff->common_count == 0 && continuation->register_count > 0;
    if (continuation->header->anchor.size == 0 && diff->stored_count > 0 &&
        (!has_receipt(last, wanted) || shares_no_name)) {
        return call_fail(call, TALLY_INVALID,
                         "the continuation is of another store, or this one has been written to: "
                         "it has counters or checkpoints of its own");
    }
    if (has_receipt(last, wanted)) {
        return check_after_whole(diff, last, wanted, call);
    }
    if (diff->undone.text[0] != '\0') {
        return call_fail(call, TALLY_INVALID,
                         "the continuation would take back numbers of counter \"%s\", which this "
                         "store may have given out; import the backups into an empty store",
                         diff->undone.text);
    }
    return TALLY_OK;
}

/* Sets `keeps_fence` if a predecessor has left the registers half changed (4). */
static tally_status read_receipt(struct restore *restore, const struct receipt *wanted,
                                 struct receipt *last, struct call *call)
{
    struct register_page page = {0};
    tally_status status = restore->engine->ops->restore_list(
        restore, &(struct register_range){.kind = REGISTER_RECEIPT}, &page, call);
    *last = receipt_of_page(&page);
    arena_free(&page.names);
    if (status != TALLY_OK) {
        return status;
    }
    restore->keeps_fence = restore->replaced && last->head > wanted->after;
    return restore->keeps_fence ? check_turn(last, wanted, call) : TALLY_OK;
}

static tally_status check_fenced(struct continuation *continuation, const struct receipt *last,
                                 const struct receipt *wanted, struct call *call)
{
    struct restore *restore = continuation->loader->restore;
    tally_status status = register_diff_compare(&continuation->diff, restore, call);
    if (status != TALLY_OK || restore->keeps_fence) {
        return status;
    }
    status = check_receipt(last, continuation->diff.stored_digest, wanted, call);
    return status == TALLY_OK ? check_changes(continuation, last, wanted, call) : status;
}

/* ---- The whole ---- */

static tally_status load_records(struct continuation *continuation, struct call *call)
{
    uint64_t position = 0;
    struct slice encoded;
    tally_status status = item_spool_next(&continuation->records, &position, &encoded, call);
    while (status == TALLY_OK && encoded.bytes != NULL) {
        struct decoder input = decoder_of(encoded);
        struct record record;
        status = chunk_take_record(&input, position, &record, call);
        if (status == TALLY_OK) {
            status = loader_add_record(continuation->loader, &record, position, call);
        }
        if (status == TALLY_OK) {
            status = item_spool_next(&continuation->records, &position, &encoded, call);
        }
    }
    return status == TALLY_OK ? loader_flush(continuation->loader, call) : status;
}

tally_status continuation_apply(struct continuation *continuation, const struct receipt *receipt,
                                bool *repeated, struct call *call)
{
    struct loader *loader = continuation->loader;
    tally_status status = check_unfenced(continuation, receipt, repeated, call); /* 1 */
    if (status != TALLY_OK || *repeated) {
        return status;
    }
    struct receipt last;
    status = loader_continue(loader, receipt->after, call); /* 2 */
    if (status == TALLY_OK) {
        status = read_receipt(loader->restore, receipt, &last, call);
    }
    if (status == TALLY_OK) { /* 3 */
        status = load_records(continuation, call);
    }
    if (status == TALLY_OK) { /* 2 */
        status = check_fenced(continuation, &last, receipt, call);
    }
    if (status == TALLY_OK) { /* 4 */
        loader->restore->keeps_fence = true;
        last.head = RECEIPT_UNFINISHED;
        status = receipt_write(loader->restore, &last, call);
    }
    if (status == TALLY_OK) {
        status = register_diff_apply(&continuation->diff, loader, call);
    }
    if (status == TALLY_OK) {
        status = loader_commit(loader, receipt, call);
    }
    return loader->restore != NULL && loader->restore->keeps_fence
               ? call_wrap(call, status, "a continuation is unfinished; import it again")
               : status;
}

void continuation_free(struct continuation *continuation)
{
    item_spool_free(&continuation->records);
    register_diff_free(&continuation->diff);
}
