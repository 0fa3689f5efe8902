/* A job is unparked exactly once each time that it leaves the queue for good: when it is made a
 * leader, or finished. Its thread does not return before that, unless it took the job off the queue
 * itself. So nobody unparks a job that is gone. */
#include "base/group.h"

#include <inttypes.h>

void group_init(struct group *group, const struct host *host, unsigned max_leaders)
{
    *group =
        (struct group){.host = host, .mutex = PTHREAD_MUTEX_INITIALIZER, .free_leads = max_leaders};
}

void group_destroy(struct group *group)
{
    assert(group->first == NULL);
    pthread_mutex_destroy(&group->mutex);
}

static struct group_job *dequeue(struct group *group,
                                 bool (*wanted)(void *context, const struct group_job *job),
                                 void *context)
{
    struct group_job *before = NULL;
    struct group_job *job = group->first;
    while (job != NULL && wanted != NULL && !wanted(context, job)) {
        before = job;
        job = job->next;
    }
    if (job != NULL) {
        *(before == NULL ? &group->first : &before->next) = job->next;
        if (group->last == job) {
            group->last = before;
        }
        job->next = NULL;
        job->queued = false;
    }
    return job;
}

static bool is_same(void *context, const struct group_job *job)
{
    return job == context;
}

/* The call's message and cost belong to the leader while the job is taken, so this waits on a call
 * of its own. */
static tally_status follow(struct group *group, struct group_job *job, struct call *call)
{
    struct call waiting;
    call_init(&waiting, call->host, call->timeout_us);
    waiting.cancelled = call->cancelled;
    waiting.context = call->context;

    tally_status status = call_wait(&waiting, &job->parker, call_deadline_us(&waiting));
    if (status == TALLY_OK) {
        return job->status;
    }
    do {
        if (status == TALLY_CANCELLED || call_check_cancelled(&waiting) != TALLY_OK) {
            status = TALLY_CANCELLED;
            atomic_store(&job->cancelled, true);
        }
        pthread_mutex_lock(&group->mutex);
        bool withdrawn = job->queued && dequeue(group, is_same, job) != NULL;
        pthread_mutex_unlock(&group->mutex);
        if (withdrawn && status == TALLY_CANCELLED) {
            return call_fail(call, status, "cancelled");
        }
        if (withdrawn) {
            return call_fail(call, status, "timed out after %" PRId64 " ms behind other writes",
                             call->timeout_us / MILLISECOND_US);
        }
    } while (!group->host->wait(group->host, &job->parker, call_now_us(&waiting) + CALL_POLL_US));
    return job->status;
}

tally_status group_join(struct group *group, struct group_job *job, struct call *call)
{
    *job = (struct group_job){0};
    pthread_mutex_lock(&group->mutex);
    bool leads = group->free_leads > 0;
    if (leads) {
        group->free_leads--;
        job->leads = true;
    } else {
        *(group->last == NULL ? &group->first : &group->last->next) = job;
        group->last = job;
        job->queued = true;
    }
    pthread_mutex_unlock(&group->mutex);
    return leads ? TALLY_OK : follow(group, job, call);
}

bool group_try_lead(struct group *group)
{
    pthread_mutex_lock(&group->mutex);
    bool leads = group->free_leads > 0;
    group->free_leads -= leads;
    pthread_mutex_unlock(&group->mutex);
    return leads;
}

struct group_job *group_take_if(struct group *group,
                                bool (*wanted)(void *context, const struct group_job *job),
                                void *context)
{
    pthread_mutex_lock(&group->mutex);
    struct group_job *job = dequeue(group, wanted, context);
    pthread_mutex_unlock(&group->mutex);
    return job;
}

void group_finish(struct group *group, struct group_job *job, tally_status status)
{
    job->status = status;
    group->host->unpark(group->host, &job->parker);
}

static void promote(struct group *group, struct group_job *job)
{
    job->leads = true;
    group_finish(group, job, TALLY_OK);
}

void group_give_back(struct group *group, struct group_job *job)
{
    pthread_mutex_lock(&group->mutex);
    bool leads = group->free_leads > 0;
    job->next = leads ? NULL : group->first;
    if (leads) {
        group->free_leads--;
    } else {
        job->queued = true;
        group->first = job;
        if (group->last == NULL) {
            group->last = job;
        }
    }
    pthread_mutex_unlock(&group->mutex);
    if (leads) {
        promote(group, job);
    }
}

void group_leave(struct group *group)
{
    pthread_mutex_lock(&group->mutex);
    struct group_job *successor = dequeue(group, NULL, NULL);
    if (successor == NULL) {
        group->free_leads++;
    }
    pthread_mutex_unlock(&group->mutex);
    if (successor != NULL) {
        promote(group, successor);
    }
}
