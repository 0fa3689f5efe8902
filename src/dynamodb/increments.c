/* Increments of one counter that wait in a handle are applied as one change, and share out the
 * numbers that it gives. That takes a hot counter past the 1,000 writes a second of its item. */
#include "base/hash.h"
#include "dynamodb/change.h"

/* These keep the sum of a group's increments far from overflowing. */
#define LARGEST_SHARED_DELTA INT32_MAX
#define MOST_SHARERS 4096

struct increment {
    struct group_job job;
    const struct cell_change *change;
    int64_t value;
    bool try_alone;
};

static struct increment *increment_of(const struct group_job *job)
{
    return CONTAINER_OF(job, struct increment, job);
}

/* A sharer cannot leave, so it must be at least as patient as its leader. */
static bool can_share(void *context, const struct group_job *job)
{
    const struct increment *leader = context;
    return job->call->timeout_us >= leader->job.call->timeout_us &&
           strcmp(increment_of(job)->change->name, leader->change->name) == 0;
}

/* `value` is the counter's after this increment. */
static void finish(struct group *group, struct increment *sharer, tally_status status,
                   int64_t value, const struct call *leader)
{
    if (status == TALLY_BUSY || status == TALLY_CANCELLED) {
        group_give_back(group, &sharer->job);
        return;
    }
    sharer->value = value;
    sharer->try_alone = status == TALLY_OVERFLOW;
    if (status != TALLY_OK) {
        call_fail(sharer->job.call, status, "%s", leader->message);
    }
    group_finish(group, &sharer->job, status);
}

static tally_status lead(struct dynamodb *db, struct group *group, struct increment *own,
                         struct call *call)
{
    struct cell_change sum = *own->change;
    struct group_job *sharers = NULL; /* the last taken first */
    for (size_t count = 0; count < MOST_SHARERS; count++) {
        struct group_job *job = group_take_if(group, can_share, own);
        if (job == NULL) {
            break;
        }
        sum.operand += increment_of(job)->change->operand;
        job->next = sharers;
        sharers = job;
    }
    tally_status status = dynamodb_change_once(db, &sum, &own->value, call);
    own->try_alone = status == TALLY_OVERFLOW && sharers != NULL;
    group_leave(group);
    while (sharers != NULL) {
        struct increment *sharer = increment_of(sharers);
        int64_t value = own->value;
        sharers = sharers->next;
        own->value -= sharer->change->operand;
        finish(group, sharer, status, value, call);
    }
    return status;
}

tally_status dynamodb_cell_change(struct engine *engine, const struct cell_change *change,
                                  int64_t *value, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    if (change->verb != CELL_ADD || change->operand <= 0 ||
        change->operand > LARGEST_SHARED_DELTA) {
        return dynamodb_change_once(db, change, value, call);
    }
    struct group *group =
        &db->increments[hash64(slice_of_text(change->name), 0) % INCREMENT_GROUPS];
    struct increment own = {.change = change};
    tally_status status = group_join(group, &own.job, call);
    if (status == TALLY_OK && own.job.leads) {
        status = lead(db, group, &own, call);
    }
    if (status == TALLY_OK) {
        *value = own.value;
    }
    return own.try_alone ? dynamodb_change_once(db, change, value, call) : status;
}
