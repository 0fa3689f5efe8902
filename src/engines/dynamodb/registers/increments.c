/* Increments of one counter that wait in a handle are applied as one change, and share out the
 * numbers that it gives. That takes a hot counter past the 1,000 writes a second of its item. */
#include "base/hash.h"
#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/registers/change.h"

/* These keep the sum of a group's increments far from overflowing. */
#define LARGEST_SHARED_DELTA INT32_MAX
#define MOST_SHARERS 4096

struct increment {
    struct group_job job;
    struct group *group;
    const struct register_change *change;
    struct cancellation cancellation;
    int64_t value;
    bool try_alone;

    /* Once it is part of a sum. */
    int64_t deadline_us;
    int64_t later; /* what the increments after it add */

    /* If it is the one that applies the sum. */
    bool carries;
    struct changing sum;
    struct group_job *sharers;
};

static struct increment *increment_of(const struct group_job *job)
{
    return CONTAINER_OF(job, struct increment, job);
}

/* A sharer is at least as patient as its leader. */
static bool can_share(void *context, const struct group_job *job)
{
    const struct increment *leader = context;
    return job->call->timeout_us >= leader->job.call->timeout_us &&
           strcmp(increment_of(job)->change->name, leader->change->name) == 0;
}

static void take_sharers(struct dynamodb *db, struct increment *own, const struct call *call)
{
    struct register_change sum = *own->change;
    for (size_t count = 0; count < MOST_SHARERS; count++) {
        struct group_job *job = group_take_if(own->group, can_share, own);
        if (job == NULL) {
            break;
        }
        sum.operand += increment_of(job)->change->operand;
        increment_of(job)->deadline_us = call_now_us(call) + job->call->timeout_us + GRACE_US;
        job->next = own->sharers;
        own->sharers = job;
    }
    for (struct group_job *job = own->sharers; job != NULL; job = job->next) {
        increment_of(job)->later = own->later;
        own->later += increment_of(job)->change->operand;
    }
    own->sum = dynamodb_change_start(db, &sum);
    own->carries = true;
}

/* The carrier's test for cancellation, which also lets go of the sharers that can wait no longer.
 * Their parts stay in the sum. */
static bool release_overdue(void *context)
{
    struct increment *own = context;
    int64_t now_us = call_now_us(own->job.call);
    for (struct group_job **link = &own->sharers; *link != NULL;) {
        struct increment *sharer = increment_of(*link);
        if (now_us < sharer->deadline_us && !cancellation_is_past_grace(&sharer->cancellation)) {
            link = &sharer->job.next;
            continue;
        }
        *link = sharer->job.next;
        call_fail(sharer->job.call, TALLY_OUTCOME_UNKNOWN,
                  "\"%s\" may have been changed: no answer came in time", sharer->change->name);
        group_finish(own->group, &sharer->job, TALLY_OUTCOME_UNKNOWN);
    }
    return cancellation_ask(&own->cancellation);
}

/* Only one thread may go on with a change, or it could be applied in two epochs. */
static void hand_over(struct increment *own)
{
    struct increment *heir = increment_of(own->sharers);
    heir->carries = true;
    heir->sum = own->sum;
    heir->sum.change.name = heir->change->name;
    heir->sharers = heir->job.next;
    own->sharers = NULL;
    group_finish(own->group, &heir->job, TALLY_OK);
}

static void finish(struct increment *sharer, tally_status status, int64_t total,
                   const struct call *carrier)
{
    if (status == TALLY_BUSY || status == TALLY_CANCELLED) {
        group_give_back(sharer->group, &sharer->job);
        return;
    }
    if (status == TALLY_OK) {
        sharer->value = total - sharer->later;
    } else {
        call_fail(sharer->job.call, status, "%s", carrier->message);
    }
    sharer->try_alone = status == TALLY_OVERFLOW;
    group_finish(sharer->group, &sharer->job, status);
}

static tally_status carry(struct increment *own, struct call *call)
{
    struct call carrying;
    call_init(&carrying, call->host, call->timeout_us);
    carrying.cancelled = own->sharers != NULL || call->cancelled != NULL ? release_overdue : NULL;
    carrying.context = own;
    tally_status status = dynamodb_change_continue(&own->sum, &carrying);
    cost_add(&call->cost, &carrying.cost);
    if (own->job.leads) {
        group_leave(own->group);
    }
    if (status == TALLY_CANCELLED && own->sum.in_doubt && own->sharers != NULL) {
        hand_over(own);
    }
    status = dynamodb_change_verdict(&own->sum, status, &carrying);
    own->try_alone = status == TALLY_OVERFLOW && own->sum.change.operand != own->change->operand;
    while (own->sharers != NULL) {
        struct increment *sharer = increment_of(own->sharers);
        own->sharers = sharer->job.next;
        finish(sharer, status, own->sum.result, &carrying);
    }
    if (status != TALLY_OK) {
        return call_fail(call, status, "%s", carrying.message);
    }
    own->value = own->sum.result - own->later;
    return TALLY_OK;
}

tally_status dynamodb_register_change(struct engine *engine, const struct register_change *change,
                                      int64_t *value, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    if (change->verb != REGISTER_ADD || change->operand <= 0 ||
        change->operand > LARGEST_SHARED_DELTA) {
        return dynamodb_change_once(db, change, value, call);
    }
    struct increment own = {
        .group = &db->increments[hash64(slice_of_text(change->name), 0) % INCREMENT_GROUPS],
        .change = change,
    };
    cancellation_attach(&own.cancellation, call);
    tally_status status = group_join(own.group, &own.job, call);
    if (status == TALLY_OK && own.job.leads) {
        own.later = 0; /* it may have been given back from another sum */
        take_sharers(db, &own, call);
    }
    if (status == TALLY_OK && own.carries) {
        status = carry(&own, call);
    }
    cancellation_detach(&own.cancellation, call);
    if (status == TALLY_OK) {
        *value = own.value;
    }
    return own.try_alone ? dynamodb_change_once(db, change, value, call) : status;
}
