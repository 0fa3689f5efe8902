/* Reserve, check, commit, close.
 *
 * The appends that pass get consecutive positions from the start of the reservation, so the fence
 * is always a real chunk, whichever of them were refused. */
#include "engines/dynamodb/write/commit_group.h"

#include "core/pending.h"
#include "engines/dynamodb/format/layout.h"
#include "engines/dynamodb/sequencer/reserve.h"
#include "engines/dynamodb/write/conditions.h"

/* A transaction costs double. Beyond this it is cheaper to take locks, and one partition could not
 * take it within a second. */
#define MOST_SMALL_BYTES (256 * KIB)
_Static_assert(MOST_SMALL_BYTES < PART_BYTES, "a small append has no parts");

/* Members cannot leave, so no step holds them for longer than this. */
#define LONGEST_STEP_US (10 * SECOND_US)

struct commit_group {
    struct dynamodb *db;
    struct member *const *members;
    size_t count;
    struct call call;
    struct reservation reservation;
    struct sequencer_state sequencer;
    struct condition_set sets[MAX_MEMBERS];
    bool needs_commit[MAX_MEMBERS]; /* its answer holds only if the transaction commits */
    struct buffer records;          /* of those that passed */
    struct fence fence;             /* once the transaction has been built */
    int64_t deadline_us;            /* the earliest of its members' */
    bool may_close;
    bool overstayed; /* someone resolved it */
};

static bool add_term(struct footprint *footprint, uint64_t term)
{
    for (size_t i = 0; i < footprint->term_count; i++) {
        if (footprint->terms[i] == term) {
            return true;
        }
    }
    if (footprint->term_count == COUNT_OF(footprint->terms)) {
        return false;
    }
    footprint->terms[footprint->term_count++] = term;
    return true;
}

bool footprint_admit(struct footprint *footprint, const struct batch *batch)
{
    size_t term_count = footprint->term_count;
    size_t records = footprint->records + batch->record_count;
    size_t bytes = footprint->bytes + batch->record_bytes;
    bool fits = bytes <= MOST_SMALL_BYTES;
    for (size_t i = 0; i < batch->record_count && fits; i++) {
        uint64_t terms[RECORD_MAX_TERMS];
        for (size_t t = terms_of_record(&batch->records[i], terms); t-- > 0 && fits;) {
            fits = add_term(footprint, terms[t]);
        }
    }
    if (!fits ||
        footprint->term_count + layout_most_chunks(records, bytes) > MAX_TRANSACTION_ITEMS) {
        footprint->term_count = term_count;
        return false;
    }
    footprint->records = records;
    footprint->bytes = bytes;
    return true;
}

static tally_status check_against_earlier(struct condition_set *set, struct pending *earlier,
                                          uint64_t first, struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < set->condition_count && status == TALLY_OK; i++) {
        const struct condition *condition = &set->conditions[i];
        uint64_t match = 0;
        status = pending_find(earlier, &condition->query, condition->after, first, &match, call);
        conditions_fail(set, condition, match);
    }
    return status;
}

/* Judges a member by its own events and those ahead of it, and if it passes, gives it positions.
 */
static tally_status assign_positions(struct commit_group *round, size_t index,
                                     struct pending *earlier)
{
    struct member *member = round->members[index];
    const struct batch *batch = member->batch;
    struct condition_set *set = &round->sets[index];
    uint64_t first = round->reservation.first + LENGTH_OF(round->records, struct record);
    tally_status status = conditions_check_own(set, batch, first, &round->call);
    const struct condition *failed_anyway = set->failed;
    if (status == TALLY_OK) {
        status = check_against_earlier(set, earlier, first, &round->call);
    }
    round->needs_commit[index] = set->failed != failed_anyway;
    member->status = conditions_verdict(set, member->outcome);
    member->step = set->failed == NULL && set->blockers != 0 ? STEP_STAND_BY : STEP_RETURN;
    if (status != TALLY_OK || set->failed != NULL || set->blockers != 0) {
        return status;
    }
    round->needs_commit[index] = true;
    *member->outcome = (struct outcome){.first = first, .last = first + batch->record_count - 1};
    buffer_put(&round->records, batch->records, batch->record_count * sizeof *batch->records);
    return round->records.failed ? call_no_memory(&round->call)
                                 : pending_add(earlier, batch, first, &round->call);
}

static tally_status check(struct commit_group *round)
{
    for (size_t i = 0; i < round->count; i++) {
        const struct batch *batch = round->members[i]->batch;
        round->sets[i] = (struct condition_set){.conditions = batch->conditions,
                                                .condition_count = batch->condition_count,
                                                .cleared = round->members[i]->cleared};
    }
    struct read_view view = {.db = round->db,
                             .sequencer = &round->sequencer,
                             .head = round->reservation.first - 1,
                             .self = round->reservation.id};
    tally_status status = conditions_check(&view, round->sets, round->count,
                                           round->reservation.lease_us / 4, &round->call);
    struct pending earlier = {0};
    for (size_t i = 0; i < round->count && status == TALLY_OK; i++) {
        status = assign_positions(round, i, &earlier);
    }
    pending_free(&earlier);
    return status;
}

/* How long each step may take that follows one that ended with `status`. */
static int64_t patience_after(const struct commit_group *round, tally_status status)
{
    return status == TALLY_BUSY ? GREATER(round->deadline_us - call_now_us(&round->call), GRACE_US)
                                : round->members[0]->job.call->timeout_us;
}

static void start_transaction(struct request *request, const struct client *client,
                              const struct layout *layout)
{
    size_t count = layout->items.count;
    assert(count <= MAX_TRANSACTION_ITEMS);
    ddb_start(request, client, TRANSACT_WRITE_ITEMS);
    ddb_put(request, ",'TransactItems':[{'Put':{'ConditionExpression':'attribute_not_exists(PK)',");
    for (size_t i = 0; i < count; i++) {
        ddb_put(request, "%s'TableName':'%s','Item':{", i == 0 ? "" : ",{'Put':{", client->table);
        bulk_put_item(request, &layout->items.items[i]);
        ddb_put(request, "}}}");
    }
    ddb_put(request, "]");
}

/* Only success says that every item is in place, and no other reply rules out a commit by another
 * copy of the request. `failure` is TALLY_OK if the fence refused. */
static tally_status learn_outcome(struct commit_group *round, tally_status failure, bool in_doubt)
{
    struct call *call = &round->call;
    struct grace grace;
    grace_begin(&grace, call, patience_after(round, failure));
    bool committed = false;
    tally_status status = resolve_small(round->db, &round->fence, &committed, &grace.call);
    round->may_close = status == TALLY_OK;
    grace_end(&grace, TALLY_OK, call);
    if (committed) {
        return TALLY_OK;
    }
    if (status != TALLY_OK && in_doubt) {
        return call_fail(call, status == TALLY_DAMAGED ? status : TALLY_OUTCOME_UNKNOWN, "%s",
                         grace.call.message);
    }
    round->overstayed = failure == TALLY_OK;
    return failure != TALLY_OK
               ? failure
               : call_fail(call, TALLY_BUSY, "the append took longer than its lease");
}

static tally_status commit(struct commit_group *round)
{
    struct call *call = &round->call;
    struct layout layout = {.generation = round->sequencer.generation, .fenced = true};
    tally_status status =
        layout_build(&layout, ARRAY_OF(round->records, struct record),
                     LENGTH_OF(round->records, struct record), round->reservation.first, call);
    if (status == TALLY_OK) {
        round->fence = (struct fence){
            .generation = layout.generation,
            .position = round->reservation.first,
            .hash = resolve_hash_chunk(layout.items.items->data),
        };
        struct request request;
        start_transaction(&request, &round->db->client, &layout);
        status = grace_send_write(&round->db->client, &request, call);
        if (status != TALLY_OK || ddb_refused(&request)) {
            status = learn_outcome(round, status, request.in_doubt || ddb_refused(&request));
        }
        ddb_free(&request, 1);
    }
    layout_free(&layout);
    return status;
}

/* A timeout or a cancellation may be another's, as may the conditions that met damage. */
static void fail_member(const struct commit_group *round, size_t index, tally_status status)
{
    struct member *member = round->members[index];
    call_fail(member->job.call, status, "%s", round->call.message);
    if (status == TALLY_OUTCOME_UNKNOWN) {
        member->step = STEP_RESOLVE;
        member->round_id = round->reservation.id;
        member->fence = round->fence;
        return;
    }
    member->status = status;
    if (status == TALLY_CANCELLED && !cancellation_is_known(&member->cancellation)) {
        member->status =
            call_fail(member->job.call, TALLY_BUSY, "an append that it waited with was cancelled");
    }
    bool suspect = status == TALLY_DAMAGED && round->count > 1 && round->fence.position == 0;
    member->alone |= suspect;
    member->overstays += round->overstayed;
    bool retries = member->status == TALLY_BUSY || suspect;
    member->step = round->overstayed ? STEP_STAND_BY : retries ? STEP_RETRY : STEP_RETURN;
}

void round_resolve(struct dynamodb *db, struct member *member, struct call *call)
{
    int64_t left_us = member->deadline_us - call_now_us(call);
    bool committed = false;
    tally_status status = TALLY_BUSY;
    if (left_us > 0 && !cancellation_ask(&member->cancellation)) {
        struct grace grace;
        grace_begin(&grace, call, left_us);
        status =
            grace_end(&grace, resolve_small(db, &member->fence, &committed, &grace.call), call);
    }
    if (status == TALLY_OK) {
        sequence_close_own(db, member->round_id, call->timeout_us, call);
    }
    member->step = STEP_RETURN;
    if (committed) {
        return;
    }
    if (status == TALLY_OK || member->status == TALLY_CONFLICT) {
        member->step = STEP_RETRY;
        member->status = call_fail(call, TALLY_BUSY, "its shared commit got no answer");
    } else {
        member->status = call_wrap(call, TALLY_OUTCOME_UNKNOWN, "the append may have been stored");
    }
}

/* Some condition names a position that was never reserved. That fails its own append alone. */
static void refuse_positions(const struct commit_group *round)
{
    for (size_t i = 0; i < round->count; i++) {
        struct member *member = round->members[i];
        struct call *call = member->job.call;
        call_fail(call, TALLY_BUSY, "an append that it waited with was refused");
        member->status = batch_check_after(member->batch, round->sequencer.value, call);
        member->step = member->status == TALLY_OK ? STEP_RETRY : STEP_RETURN;
    }
}

/* A member that has been cancelled cannot leave, so the round ends for it unless that is about
 * to happen anyway. The others then go on by themselves. */
static bool is_cancelled(void *context)
{
    const struct commit_group *round = context;
    bool cancelled = cancellation_ask(&round->members[0]->cancellation);
    for (size_t i = 1; i < round->count && !cancelled; i++) {
        cancelled = cancellation_is_past_grace(&round->members[i]->cancellation);
    }
    return cancelled;
}

static void prepare(struct commit_group *round, const struct footprint *footprint)
{
    const struct call *leader = round->members[0]->job.call;
    bool cancellable = false;
    round->deadline_us = NEVER_US;
    for (size_t i = 0; i < round->count; i++) {
        round->deadline_us = LESSER(round->deadline_us, round->members[i]->deadline_us);
        cancellable |= round->members[i]->cancellation.cancelled != NULL;
    }
    int64_t timeout_us = LESSER(round->deadline_us - call_now_us(leader), LONGEST_STEP_US);
    call_init(&round->call, leader->host, GREATER(timeout_us, MILLISECOND_US));
    round->call.cancelled = cancellable ? is_cancelled : NULL;
    round->call.context = round;

    round->reservation = (struct reservation){.id = ddb_new_id(&round->db->client),
                                              .count = footprint->records,
                                              .lease_us = dynamodb_small_lease_us(round->db)};
    for (size_t i = 0; i < footprint->term_count; i++) {
        write_set_add(&round->reservation.write_set, footprint->terms[i]);
    }
    for (size_t i = 0; i < round->count; i++) {
        uint64_t after = conditions_highest_after(round->members[i]->batch);
        round->reservation.after = GREATER(round->reservation.after, after);
    }
}

void commit_group_run(struct dynamodb *db, struct member *const *members, size_t count,
                      const struct footprint *footprint)
{
    struct commit_group round = {.db = db, .members = members, .count = count};
    struct call *leader = members[0]->job.call;
    prepare(&round, footprint);
    tally_status status =
        ddb_reserve(db, &round.reservation, &round.sequencer, &round.may_close, &round.call);
    bool checked = false;
    reservation_set overdue = 0;
    if (status == TALLY_CONFLICT) {
        refuse_positions(&round);
        status = TALLY_OK;
    } else if (status == TALLY_OK) {
        overdue = resolve_find_expired(db, &round.sequencer, round.reservation.id);
        status = check(&round);
        checked = status == TALLY_OK;
    }
    if (checked && round.records.size > 0) {
        status = commit(&round);
    }
    for (size_t i = 0; i < count && status != TALLY_OK; i++) {
        if (!checked || round.needs_commit[i]) {
            fail_member(&round, i, status);
        }
    }
    if (round.may_close) {
        sequence_close_own(db, round.reservation.id, patience_after(&round, status), &round.call);
    }
    if (status == TALLY_OK) {
        resolve_expired(db, &round.sequencer, overdue, &round.call);
    }
    cost_add(&leader->cost, &round.call.cost);
    buffer_free(&round.records);
}
