/* Runs the library's blocking calls as jobs on threads of our own, one runtime for each JavaScript
 * thread. libuv's pool would not do: it has four threads, which files and DNS need too, and only
 * calls that wait at the same time can share a commit.
 *
 * A job starts at once, on an idle thread or a new one; lib/semaphore.js bounds how many there are.
 * The runtime knows every job and handle, so that it can end them when JavaScript no longer runs.
 */
#ifndef TALLY_NODE_RUNTIME_H
#define TALLY_NODE_RUNTIME_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "wire.h"

/* Something of the library's that must be closed. */
struct handle {
    void *object;
    void (*close)(void *object, tally_call *call);
    LIST_ENTRY(handle) link;
};

struct job;
typedef tally_status operation_fn(struct job *job);

struct job {
    struct runtime *runtime;
    uint32_t id; /* JavaScript's name for it */
    operation_fn *operation;
    struct handle *target; /* NULL when opening a store */
    tally_call call;
    struct buffer input;
    struct request request;

    struct buffer output; /* a question, or the result */
    struct handle *opened;
    tally_status status;
    bool finished;

    /* Private. */
    atomic_bool cancelled;
    bool asking;
    tally_status answer_status;
    pthread_cond_t answered;
    struct buffer answer;
    LIST_ENTRY(job) link;
};

/* The way back to JavaScript. Both are called on any thread, and never after runtime_stop. */
struct notifier {
    void (*deliver)(void *context, struct job *job); /* it has finished, or has a question */
    void (*wake)(void *context, uint32_t id);        /* the subscription opened by job `id` */
    void *context;
};

/* ---- For JavaScript's thread. The constructors return NULL when memory runs out. ---- */

struct runtime *runtime_new(struct notifier notifier);

/* Cancels all jobs, waits for them, and closes all handles. It may be repeated. If `bounded`, it
 * gives up on jobs that take over two seconds, and then closes nothing. */
void runtime_stop(struct runtime *runtime, bool bounded);
bool runtime_is_stopped(const struct runtime *runtime);

/* Stops the runtime first. */
void runtime_free(struct runtime *runtime);

/* `request` is copied. */
struct job *job_start(struct runtime *runtime, uint32_t id, operation_fn *operation,
                      struct handle *target, uint64_t timeout_ms, struct slice request);
void job_cancel(struct job *job);
void job_answer(struct job *job, tally_status status, struct slice answer);
void job_free(struct job *job); /* once it has finished */

/* ---- For operations ---- */

/* Sends the output to JavaScript, empties it, and waits. The answer becomes the job's request, and
 * lasts until the next question. */
tally_status job_ask(struct job *job);

/* Makes `object` the job's `opened`, or closes it if memory has run out. */
tally_status job_keep(struct job *job, void *object, void (*close)(void *, tally_call *));

void job_close_target(struct job *job);

void runtime_wake(struct runtime *runtime, uint32_t id);

/* TALLY_NO_MEMORY if the request could not be taken in full. */
static inline tally_status job_check_request(const struct job *job)
{
    return job->request.decoder.failed ? TALLY_NO_MEMORY : TALLY_OK;
}

#endif
