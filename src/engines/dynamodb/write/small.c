/* tally_append: choosing the path, and seeing a small append through as many rounds as it takes. */
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/commit_group.h"
#include "engines/dynamodb/write/conditions.h"

/* An append that needs longer than a small lease, as one with a huge condition may, would be
 * resolved by other writers for ever. After this many times it takes the large path, which has a
 * heartbeat. */
#define MOST_OVERSTAYS 2

struct boarding {
    struct footprint footprint;
    int64_t timeout_us;
};

/* All in a round are equally patient, so that none fails by another's haste. */
static bool admits(void *context, const struct group_job *job)
{
    struct boarding *boarding = context;
    const struct member *member = CONTAINER_OF(job, struct member, job);
    return !member->alone && job->call->timeout_us == boarding->timeout_us &&
           footprint_admit(&boarding->footprint, member->batch);
}

/* Leads a round for whoever is waiting, as far as they fit. */
static void lead(struct dynamodb *db, struct member *own, const struct footprint *footprint)
{
    struct boarding boarding = {*footprint, own->job.call->timeout_us};
    struct member *members[MAX_MEMBERS] = {own};
    size_t count = 1;
    while (count < COUNT_OF(members) && !own->alone) {
        struct group_job *job = group_take_if(&db->appends, admits, &boarding);
        if (job == NULL) {
            break;
        }
        members[count++] = CONTAINER_OF(job, struct member, job);
    }
    commit_group_run(db, members, count, &boarding.footprint);
    group_leave(&db->appends);
    for (size_t i = 1; i < count; i++) {
        group_finish(&db->appends, &members[i]->job, TALLY_OK);
    }
}

/* Waits for the writers in the way. They may well leave a match, which ends the append at once. If
 * not, the next round has only what is new to check, however long the search was. */
static tally_status stand_by(struct dynamodb *db, struct member *member, struct call *call)
{
    struct sequencer_state sequencer;
    struct condition_set set = {.conditions = member->batch->conditions,
                                .condition_count = member->batch->condition_count,
                                .cleared = member->cleared};
    tally_status status = sequence_read_ready(db, &sequencer, call);
    if (status == TALLY_OK) {
        status = conditions_check(
            &(struct read_view){.db = db, .sequencer = &sequencer, .head = sequencer.value}, &set,
            1, 0, call);
        member->cleared = sequencer.value;
    }
    return status == TALLY_OK ? conditions_verdict(&set, member->outcome) : status;
}

static tally_status take_rounds(struct dynamodb *db, struct member *member,
                                const struct footprint *footprint, struct call *call)
{
    struct backoff backoff = resolve_backoff(call);
    member->deadline_us = backoff.deadline_us;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && member->overstays < MOST_OVERSTAYS) {
        status = group_join(&db->appends, &member->job, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (member->job.leads) {
            lead(db, member, footprint);
        }
        if (member->step == STEP_RESOLVE) {
            round_resolve(db, member, call);
        }
        if (member->step == STEP_RETURN) {
            return member->status;
        }
        if (member->step == STEP_STAND_BY && (status = stand_by(db, member, call)) == TALLY_OK) {
            call_fail(call, TALLY_BUSY, "other writers keep getting in the append's way");
        }
        if (status == TALLY_OK) {
            status = backoff_pause(&backoff, call);
        }
    }
    return status == TALLY_OK
               ? dynamodb_append_large(&db->engine, member->batch, member->outcome, call)
               : status;
}

tally_status dynamodb_append(struct engine *engine, const struct batch *batch,
                             struct outcome *outcome, struct call *call)
{
    struct footprint footprint = {0};
    if (!footprint_admit(&footprint, batch)) {
        return dynamodb_append_large(engine, batch, outcome, call);
    }
    struct member member = {.batch = batch, .outcome = outcome};
    cancellation_attach(&member.cancellation, call);
    tally_status status = take_rounds(dynamodb_of(engine), &member, &footprint, call);
    cancellation_detach(&member.cancellation, call);
    return status;
}
