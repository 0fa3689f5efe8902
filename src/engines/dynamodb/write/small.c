/* tally_append: choosing the path, and seeing a small append through as many rounds as it takes. */
#include "engines/dynamodb/sequencer/resolve.h"
#include "engines/dynamodb/write/commit_group.h"
#include "engines/dynamodb/write/conditions.h"

/* An append that needs longer than a small lease, as one with a huge condition may, would be
 * settled by other writers for ever. After this many times it takes the large path, which has a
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
    const struct passenger *passenger = CONTAINER_OF(job, struct passenger, job);
    return !passenger->alone && job->call->timeout_us == boarding->timeout_us &&
           footprint_admit(&boarding->footprint, passenger->batch);
}

/* Leads a round for whoever is waiting, as far as they fit. */
static void lead(struct dynamodb *db, struct passenger *own, const struct footprint *footprint)
{
    struct boarding boarding = {*footprint, own->job.call->timeout_us};
    struct passenger *passengers[MAX_PASSENGERS] = {own};
    size_t count = 1;
    while (count < COUNT_OF(passengers) && !own->alone) {
        struct group_job *job = group_take_if(&db->appends, admits, &boarding);
        if (job == NULL) {
            break;
        }
        passengers[count++] = CONTAINER_OF(job, struct passenger, job);
    }
    round_run(db, passengers, count, &boarding.footprint);
    group_leave(&db->appends);
    for (size_t i = 1; i < count; i++) {
        group_finish(&db->appends, &passengers[i]->job, TALLY_OK);
    }
}

/* Waits for the writers in the way. They may well leave a match, which ends the append at once. If
 * not, the next round has only what is new to check, however long the search was. */
static tally_status stand_by(struct dynamodb *db, struct passenger *passenger, struct call *call)
{
    struct snapshot snapshot;
    struct trial trial = {passenger->batch->guards, passenger->batch->guard_count,
                          passenger->cleared};
    tally_status status = sequence_look_ready(db, &snapshot, call);
    if (status == TALLY_OK) {
        status = guards_check(&(struct view){db, &snapshot, snapshot.value}, &trial, 1, 0, call);
        passenger->cleared = snapshot.value;
    }
    return status == TALLY_OK ? guards_verdict(&trial, passenger->outcome) : status;
}

static tally_status take_rounds(struct dynamodb *db, struct passenger *passenger,
                                const struct footprint *footprint, struct call *call)
{
    struct backoff backoff = settle_backoff(call);
    passenger->deadline_us = backoff.deadline_us;
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && passenger->overstays < MOST_OVERSTAYS) {
        status = group_join(&db->appends, &passenger->job, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (passenger->job.leads) {
            lead(db, passenger, footprint);
        }
        if (passenger->step == STEP_SETTLE) {
            round_settle(db, passenger, call);
        }
        if (passenger->step == STEP_RETURN) {
            return passenger->status;
        }
        if (passenger->step == STEP_STAND_BY &&
            (status = stand_by(db, passenger, call)) == TALLY_OK) {
            call_fail(call, TALLY_BUSY, "other writers keep getting in the append's way");
        }
        if (status == TALLY_OK) {
            status = backoff_pause(&backoff, call);
        }
    }
    return status == TALLY_OK
               ? dynamodb_append_large(&db->engine, passenger->batch, passenger->outcome, call)
               : status;
}

tally_status dynamodb_append(struct engine *engine, const struct batch *batch,
                             struct outcome *outcome, struct call *call)
{
    struct footprint footprint = {0};
    if (!footprint_admit(&footprint, batch)) {
        return dynamodb_append_large(engine, batch, outcome, call);
    }
    struct passenger passenger = {.batch = batch, .outcome = outcome};
    cancellation_attach(&passenger.cancellation, call);
    tally_status status = take_rounds(dynamodb_of(engine), &passenger, &footprint, call);
    cancellation_detach(&passenger.cancellation, call);
    return status;
}
