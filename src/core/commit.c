#include "core/commit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "core/spool.h"

/* How long a cancelled member waits for a commit that others still want. */
#define SHARED_GRACE_US (250 * MILLISECOND_US)

/* The longest that a leader waits for the threads of the last group to wake. */
#define LONGEST_WAKING_US MILLISECOND_US

#define FIRST_PAUSE_US (10 * MILLISECOND_US)
#define LONGEST_PAUSE_US (250 * MILLISECOND_US)

/* ---- Queues ---- */

/* A register has its own queue while it is being changed, so a slow one holds up no other. */
struct register_queue {
    struct group queue;
    struct register_queue *next;
    size_t users;
    enum register_kind kind;
    char name[];
};

void coordinator_init(struct engine *engine, const struct host *host)
{
    engine->coordinator = (struct coordinator){.mutex = PTHREAD_MUTEX_INITIALIZER};
    group_init(&engine->coordinator.log, host, GREATER(engine->log_groups, 1));
}

void coordinator_destroy(struct engine *engine)
{
    assert(engine->coordinator.registers == NULL);
    group_destroy(&engine->coordinator.log);
    pthread_mutex_destroy(&engine->coordinator.mutex);
}

/* NULL when memory runs out. */
static struct group *enter_queue(struct engine *engine, const struct register_change *change)
{
    struct coordinator *coordinator = &engine->coordinator;
    if (change == NULL || engine->register_groups == 0) {
        return &coordinator->log;
    }
    pthread_mutex_lock(&coordinator->mutex);
    struct register_queue *found = coordinator->registers;
    while (found != NULL &&
           (found->kind != change->kind || strcmp(found->name, change->name) != 0)) {
        found = found->next;
    }
    size_t name_size = strlen(change->name) + 1;
    if (found == NULL && (found = malloc(sizeof *found + name_size)) != NULL) {
        *found = (struct register_queue){.next = coordinator->registers, .kind = change->kind};
        memcpy(found->name, change->name, name_size);
        group_init(&found->queue, coordinator->log.host, engine->register_groups);
        coordinator->registers = found;
    }
    if (found != NULL) {
        found->users++;
    }
    pthread_mutex_unlock(&coordinator->mutex);
    return found == NULL ? NULL : &found->queue;
}

static void leave_queue(struct coordinator *coordinator, struct group *queue)
{
    if (queue == &coordinator->log) {
        return;
    }
    struct register_queue *left = CONTAINER_OF(queue, struct register_queue, queue);
    pthread_mutex_lock(&coordinator->mutex);
    if (--left->users == 0) {
        struct register_queue **link = &coordinator->registers;
        while (*link != left) {
            link = &(*link)->next;
        }
        *link = left->next;
        group_destroy(queue);
        free(left);
    }
    pthread_mutex_unlock(&coordinator->mutex);
}

/* ---- Cancellation ---- */

static bool was_cancelled(const struct write *write)
{
    return atomic_load(&write->job.cancelled);
}

bool commit_is_awaited(const struct commit_group *group)
{
    const struct write *write = group->first;
    while (write != NULL && was_cancelled(write)) {
        write = write->next;
    }
    return write != NULL;
}

/* Rule 3. It runs on the leader's thread. Each other member polls its own `cancelled` callback. */
static bool group_is_cancelled(void *context)
{
    struct commit_group *group = context;
    const struct call *own = group->first->call;
    if (own->cancelled != NULL && !was_cancelled(group->first) && own->cancelled(own->context)) {
        atomic_store(&group->first->job.cancelled, true);
    }
    const struct write *cancelled = group->first;
    while (cancelled != NULL && !was_cancelled(cancelled)) {
        cancelled = cancelled->next;
    }
    if (cancelled == NULL) {
        return false;
    }
    int64_t now_us = call_now_us(own);
    group->cancelled_us = LESSER(group->cancelled_us, now_us);
    return !commit_is_awaited(group) || now_us - group->cancelled_us >= SHARED_GRACE_US;
}

/* ---- Waiting for the last group ---- */

/* A local commit is so short that the next would begin while this one's threads are still waking,
 * and those that write again at once would miss it. So its leader waits until they have run: not
 * until they are back, since they may never be. */
static bool awaits_waking(const struct commit_group *group)
{
    const struct engine *engine = group->engine;
    return engine->local && engine->log_groups <= 1 && group->queue == &engine->coordinator.log;
}

static void note_waking(struct commit_group *group, const struct write *leader, int64_t until_us)
{
    struct coordinator *coordinator = &group->engine->coordinator;
    size_t threads = 0;
    for (struct write *write = group->first; write != NULL; write = write->next) {
        write->is_waking = write == leader || !write->must_lead;
        threads += write->is_waking;
    }
    coordinator->awaited_until_us = until_us;
    atomic_fetch_add(&coordinator->waking, threads);
}

static void note_awake(struct coordinator *coordinator, struct write *write)
{
    if (write->is_waking && atomic_fetch_sub(&coordinator->waking, 1) == 1) {
        coordinator->log.host->unpark(coordinator->log.host, &coordinator->all_awake);
    }
    write->is_waking = false;
}

/* False if there is nothing to wait for. */
static bool await_waking(struct commit_group *group)
{
    struct coordinator *coordinator = &group->engine->coordinator;
    const struct host *host = group->call.host;
    if (!awaits_waking(group) || atomic_load(&coordinator->waking) == 0 ||
        host->now_us(host) >= coordinator->awaited_until_us) {
        return false;
    }
    host->wait(host, &coordinator->all_awake, coordinator->awaited_until_us);
    return true;
}

/* ---- Forming a group ---- */

static void add_member(struct commit_group *group, struct write *write)
{
    assert(!write->done);
    write->status = TALLY_OK;
    write->deferred = false;
    write->next = NULL;
    *(group->last == NULL ? &group->first : &group->last->next) = write;
    group->last = write;
    group->count++;
    group->record_bytes += write->batch == NULL ? 0 : write->batch->record_bytes;
    group->deadline_us = LESSER(group->deadline_us, write->backoff.deadline_us);
    if (write->call->cancelled != NULL) {
        group->call.cancelled = group_is_cancelled;
    }
}

static void clear_members(struct commit_group *group)
{
    group->first = group->last = NULL;
    group->count = group->record_bytes = 0;
    group->deadline_us = group->cancelled_us = NEVER_US;
}

struct admission {
    const struct commit_group *group;
    commit_fits_fn *fits;
    void *context;
};

static bool may_join(const struct admission *admission, const struct write *write)
{
    const struct commit_group *group = admission->group;
    return !write->alone && !was_cancelled(write) &&
           (group->engine->local || write->call->timeout_us == group->first->call->timeout_us) &&
           (admission->fits == NULL || admission->fits(admission->context, write));
}

static bool may_be_taken(void *admission, const struct group_job *job)
{
    const struct write *write = CONTAINER_OF(job, struct write, job);
    return !write->must_lead && may_join(admission, write);
}

struct write *commit_take(struct commit_group *group, commit_fits_fn *fits, void *context)
{
    struct admission admission = {.group = group, .fits = fits, .context = context};
    if (group->first->alone) {
        return NULL;
    }
    while (group->own_next < group->own_end) {
        struct write *own = group->own_next++;
        if (!own->done && !own->deferred && may_join(&admission, own)) {
            add_member(group, own);
            return own;
        }
    }
    struct group_job *job = group_take_if(group->queue, may_be_taken, &admission);
    while (job == NULL && await_waking(group)) {
        job = group_take_if(group->queue, may_be_taken, &admission);
    }
    if (job == NULL) {
        return NULL;
    }
    add_member(group, CONTAINER_OF(job, struct write, job));
    return group->last;
}

void commit_release(struct commit_group *group)
{
    struct write *leader = group->first;
    assert(!leader->must_lead);

    /* Each goes to the front of the queue, so the newest goes first. */
    struct write *reversed = NULL;
    for (struct write *write = leader->next, *next; write != NULL; write = next) {
        next = write->next;
        write->next = reversed;
        reversed = write;
    }
    for (struct write *next; reversed != NULL; reversed = next) {
        next = reversed->next;
        group_give_back(group->queue, &reversed->job);
    }
    clear_members(group);
    add_member(group, leader);
}

tally_status commit_fail_all(struct commit_group *group, tally_status status)
{
    assert(status != TALLY_OK && status != TALLY_OUTCOME_UNKNOWN);
    for (struct write *write = group->first; write != NULL; write = write->next) {
        write->status = call_fail(write->call, status, "%s", group->call.message);
        write->done = true;
    }
    return status;
}

/* ---- Merging increments ---- */

bool commit_may_merge(const struct register_change *change)
{
    return change->verb == REGISTER_ADD && register_change_is_plain(change);
}

/* With deltas of one sign, every value on the way fits if the last one does. */
static bool adds_up(void *context, const struct write *write)
{
    struct register_change *merged = context;
    const struct register_change *change = write->change;
    int64_t sum;
    if (!commit_may_merge(change) || (change->operand < 0) != (merged->operand < 0) ||
        __builtin_add_overflow(merged->operand, change->operand, &sum)) {
        return false;
    }
    merged->operand = sum;
    return true;
}

struct register_change commit_merge(struct commit_group *group)
{
    assert(group->count == 1 && group->engine->register_groups > 0);
    struct register_change merged = *group->first->change;
    while (commit_may_merge(&merged) && commit_take(group, adds_up, &merged) != NULL) {
    }
    int64_t later = merged.operand;
    for (struct write *write = group->first; write != NULL; write = write->next) {
        later -= write->change->operand;
        write->added_later = later;
    }
    return merged;
}

void commit_set_values(struct commit_group *group, int64_t value)
{
    for (struct write *write = group->first; write != NULL; write = write->next) {
        write->value = value - write->added_later;
    }
}

/* ---- Leading a group ---- */

/* Takes the members that still wait for an unknown outcome out of the group, and chains them behind
 * the first of them, which goes on with the commit. Only one thread may, or it could happen twice.
 */
static void hand_over(struct commit_group *group, const struct write *leader)
{
    struct write *successor = NULL;
    struct write **tail = &successor;
    int64_t now_us = call_now_us(&group->call);
    for (struct write **link = &group->first, *write; (write = *link) != NULL;) {
        if (write->status != TALLY_OK || was_cancelled(write) ||
            now_us >= write->backoff.deadline_us) {
            link = &write->next;
            continue;
        }
        *link = write->next;
        write->next = NULL;
        *tail = write;
        tail = &write->next;
    }
    if (successor == NULL) {
        free(group->unfinished);
        return;
    }
    successor->handed_over = group->unfinished;
    if (successor != leader) {
        group_finish(group->queue, &successor->job, TALLY_OK);
    }
}

/* Rules 1 and 4. A member that this leaves without `done` is tried again, and its message says why,
 * should its time be up. A commit that `resumes` also holds the writes of members that have left,
 * so its failure is not the fault of the one that remains. */
static void set_results(struct commit_group *group, tally_status status, bool resumes)
{
    bool has_one_write = group->count == 1 && !resumes;
    bool contended = status == TALLY_BUSY || status == TALLY_CANCELLED;
    bool retry_together = contended || status == TALLY_OUTCOME_UNKNOWN;
    for (const struct write *write = group->first; write != NULL; write = write->next) {
        retry_together |= write->done;
    }
    for (struct write *write = group->first; write != NULL; write = write->next) {
        if (write->done || status == TALLY_OK) {
            write->done |= !write->deferred;
            continue;
        }
        write->done = status == TALLY_OUTCOME_UNKNOWN ? write->status == TALLY_OK
                                                      : !contended && has_one_write;
        write->alone |= !retry_together;
        write->status =
            call_fail(write->call, write->done ? status : TALLY_BUSY, "%s", group->call.message);
    }
}

/* Wakes the members from `write` on until `until_us`, and returns the first that is left. The
 * leader's own writes have no thread to wake. */
static struct write *wake(struct commit_group *group, const struct write *leader,
                          struct write *write, int64_t until_us)
{
    for (struct write *next; write != NULL; write = next) {
        next = write->next;
        if (write == leader || write->must_lead) {
            continue;
        }
        if (until_us != NEVER_US && call_now_us(&group->call) >= until_us) {
            break;
        }
        group_finish(group->queue, &write->job, TALLY_OK);
    }
    return write;
}

/* Runs one group: a new one, or one that was handed over to `leader`. The second kind does not
 * count among the queue's leaders. */
static void lead(struct engine *engine, struct group *queue, struct write *leader,
                 struct write *own_end)
{
    struct commit_group group = {.unfinished = leader->handed_over,
                                 .engine = engine,
                                 .queue = queue,
                                 .own_next = leader + 1,
                                 .own_end = own_end};
    call_init(&group.call, leader->call->host, leader->call->timeout_us);
    group.call.context = &group;
    clear_members(&group);
    const bool resumes = leader->handed_over != NULL;
    leader->handed_over = NULL;
    for (struct write *write = leader, *next; write != NULL; write = next) {
        next = resumes ? write->next : NULL;
        add_member(&group, write);
    }

    int64_t started_us = call_now_us(&group.call);
    tally_status status = engine->ops->commit(engine, &group);
    int64_t ended_us = call_now_us(&group.call);
    cost_add(&leader->call->cost, &group.call.cost);

    if (status == TALLY_OUTCOME_UNKNOWN && group.unfinished != NULL) {
        hand_over(&group, leader);
    } else {
        free(group.unfinished);
    }
    set_results(&group, status, resumes);

    /* Unless the engine shortened the timeout, its message already names the wait that used up the
     * leader's, so that is final as it stands. */
    if (status == TALLY_BUSY && !leader->deferred && ended_us >= leader->backoff.deadline_us &&
        group.call.timeout_us == leader->call->timeout_us) {
        leader->done = true;
    }

    /* Members that wake before the next leader starts can be back in time for its commit. That pays
     * for as long as waking them is quick beside a commit. */
    int64_t waking_us = (ended_us - started_us) / 2;
    if (!resumes && awaits_waking(&group)) {
        note_waking(&group, leader, ended_us + LESSER(waking_us, LONGEST_WAKING_US));
    }
    struct write *asleep = wake(&group, leader, group.first, ended_us + waking_us);
    if (!resumes) {
        group_leave(queue);
    }
    wake(&group, leader, asleep, NEVER_US);
}

/* ---- A caller's thread ---- */

/* What comes before each time that a write joins its queue. */
static tally_status get_ready(struct engine *engine, struct write *write, bool is_first)
{
    struct call *call = write->call;
    tally_status status = TALLY_OK;
    if (write->status != TALLY_OK) {
        status = was_cancelled(write) ? call_fail(call, TALLY_CANCELLED, "cancelled")
                 : write->deferred    ? TALLY_OK
                                      : backoff_pause(&write->backoff, call);
    }
    if (status == TALLY_OK && !is_first && call_now_us(call) >= write->backoff.deadline_us) {
        return call_fail(call, TALLY_BUSY, "timed out after %" PRId64 " ms behind other writes",
                         call->timeout_us / MILLISECOND_US);
    }
    return status == TALLY_OK ? engine->ops->prepare(engine, write) : status;
}

/* Takes `write` as far as one group can. Those after it, up to `end`, may come along. */
static tally_status attempt(struct engine *engine, struct group *queue, struct write *write,
                            struct write *end)
{
    tally_status status = group_join(queue, &write->job, write->call);
    if (status == TALLY_OK && write->job.leads) {
        lead(engine, queue, write, end);
    }
    note_awake(&engine->coordinator, write);
    while (write->handed_over != NULL) {
        lead(engine, queue, write, end);
    }
    return status;
}

static void submit(struct engine *engine, struct group *queue, struct write *writes, size_t count)
{
    struct write *const end = writes + count;
    for (struct write *write = writes; write < end; write++) {
        write->backoff = backoff_start(write->call, FIRST_PAUSE_US, LONGEST_PAUSE_US);
        write->alone = write->stream != NULL;
        write->must_lead = count > 1;
    }
    for (struct write *write = writes; write < end; write++) {
        while (!write->done) {
            tally_status status = get_ready(engine, write, write == writes);
            if (status != TALLY_OK || write->done ||
                (status = attempt(engine, queue, write, end)) != TALLY_OK) {
                write->status = status;
                write->done = true;
            }
        }
    }
}

tally_status commit_write(struct engine *engine, struct write *write)
{
    struct group *queue = enter_queue(engine, write->change);
    if (queue == NULL) {
        return call_no_memory(write->call);
    }
    submit(engine, queue, write, 1);
    leave_queue(&engine->coordinator, queue);
    return write->status;
}

void commit_appends(struct engine *engine, struct write *writes, size_t count)
{
    assert(engine->local);
    submit(engine, &engine->coordinator.log, writes, count);
}

tally_status commit_spool(struct stream *spool, struct outcome *outcome, struct call *call)
{
    struct write write = {.call = call, .stream = spool};
    tally_status status = commit_write(spool->engine, &write);
    *outcome = write.outcome;
    return status;
}

tally_status write_next_batch(struct write *write, const struct batch **batch, struct call *call)
{
    if (write->stream == NULL) {
        *batch = *batch == NULL ? write->batch : NULL;
        return TALLY_OK;
    }
    bool is_first = *batch == NULL;
    if (is_first) {
        spool_rewind(write->stream);
    }
    tally_status status = spool_next(write->stream, batch, call);
    return status == TALLY_OK && !is_first && *batch != NULL ? call_check_cancelled(call) : status;
}
