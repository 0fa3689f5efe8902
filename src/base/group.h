/* A fair queue of threads, of which a fixed number may lead at a time. With group_join and
 * group_leave alone it is a semaphore. A leader may also take queued jobs and do their work, as
 * core/commit.c does. A job can time out or be cancelled only while it is queued. */
#ifndef TALLY_BASE_GROUP_H
#define TALLY_BASE_GROUP_H

#include <pthread.h>

#include "base/call.h"

/* Embed it in a struct that describes the work. */
struct group_job {
    bool leads;
    _Atomic bool cancelled; /* its caller wants to stop, but the job is taken */

    /* Private. */
    struct group_job *next;
    bool queued;
    tally_status status;
    struct parker parker;
};

struct group {
    const struct host *host;
    pthread_mutex_t mutex;
    struct group_job *first;
    struct group_job *last;
    unsigned free_leads;
};

/* At most `max_leaders` lead at a time. */
void group_init(struct group *group, const struct host *host, unsigned max_leaders);
void group_destroy(struct group *group);

/* Returns TALLY_OK with `job->leads` set, or the status that a leader finished the job with, or
 * TALLY_BUSY or TALLY_CANCELLED if nobody took it. */
tally_status group_join(struct group *group, struct group_job *job, struct call *call);

/* Leads, if that needs no waiting. */
bool group_try_lead(struct group *group);

/* Takes the oldest queued job that `wanted` accepts, or returns NULL. `wanted` runs under the
 * group's mutex; NULL accepts any. */
struct group_job *group_take_if(struct group *group,
                                bool (*wanted)(void *context, const struct group_job *job),
                                void *context);

/* Wakes a taken job's thread. The job may be gone as soon as this is called. */
void group_finish(struct group *group, struct group_job *job, tally_status status);

/* Puts a taken job back at the front of the queue, or makes it a leader if there is room. */
void group_give_back(struct group *group, struct group_job *job);

/* Passes the lead to the oldest queued job. */
void group_leave(struct group *group);

#endif
