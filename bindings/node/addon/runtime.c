#include "runtime.h"

#include <stdlib.h>
#include <time.h>

#include "base/host.h"

#define IDLE_SECONDS 10
#define STOP_SECONDS 2

struct worker {
    struct runtime *runtime;
    struct thread *thread;
    pthread_cond_t woken;
    struct job *job;
    LIST_ENTRY(worker) link;
};

struct runtime {
    struct notifier notifier;
    pthread_mutex_t mutex; /* guards all below, and each job's question and answer */
    bool stopped;
    LIST_HEAD(, job) jobs;
    LIST_HEAD(, handle) handles; /* newest first, so a store comes after all that it opened */
    LIST_HEAD(, worker) idle;    /* newest first, so the ones that are not needed exit */
    size_t worker_count;
    struct worker *last_exited; /* the next to exit joins it */
    pthread_cond_t all_exited;
};

static struct timespec seconds_from_now(time_t seconds)
{
    struct timespec when;
    clock_gettime(CLOCK_REALTIME, &when);
    when.tv_sec += seconds;
    return when;
}

/* ---- Workers ---- */

static void join_worker(struct worker *worker)
{
    if (worker != NULL) {
        host_system.join(&host_system, worker->thread);
        pthread_cond_destroy(&worker->woken);
        free(worker);
    }
}

/* With the mutex held. */
static void deliver(struct job *job)
{
    const struct runtime *runtime = job->runtime;
    if (!runtime->stopped) {
        runtime->notifier.deliver(runtime->notifier.context, job);
    }
}

/* With the mutex held. Leaves the worker without a job if it is time to exit. */
static void await_job(struct worker *worker)
{
    struct runtime *runtime = worker->runtime;
    struct timespec until = seconds_from_now(IDLE_SECONDS);
    worker->job = NULL;
    LIST_INSERT_HEAD(&runtime->idle, worker, link);
    int cause = 0;
    while (worker->job == NULL && !runtime->stopped && cause == 0) {
        cause = pthread_cond_timedwait(&worker->woken, &runtime->mutex, &until);
    }
    if (worker->job == NULL) {
        LIST_REMOVE(worker, link);
    }
}

static void work(void *argument)
{
    struct worker *worker = argument;
    struct runtime *runtime = worker->runtime;
    pthread_mutex_lock(&runtime->mutex);
    while (worker->job != NULL) {
        struct job *job = worker->job;
        pthread_mutex_unlock(&runtime->mutex);
        job->status = job->operation(job);
        pthread_mutex_lock(&runtime->mutex);
        job->finished = true;
        deliver(job);
        await_job(worker);
    }
    struct worker *previous = runtime->last_exited;
    runtime->last_exited = worker;
    if (--runtime->worker_count == 0) {
        pthread_cond_signal(&runtime->all_exited);
    }
    pthread_mutex_unlock(&runtime->mutex);
    join_worker(previous);
}

/* With the mutex held. */
static struct worker *start_worker(struct runtime *runtime)
{
    struct worker *worker = malloc(sizeof *worker);
    if (worker == NULL) {
        return NULL;
    }
    *worker = (struct worker){.runtime = runtime, .woken = PTHREAD_COND_INITIALIZER};
    worker->thread = host_system.start(&host_system, work, worker);
    if (worker->thread == NULL) {
        free(worker);
        return NULL;
    }
    runtime->worker_count++;
    return worker;
}

static bool assign(struct runtime *runtime, struct job *job)
{
    pthread_mutex_lock(&runtime->mutex);
    LIST_INSERT_HEAD(&runtime->jobs, job, link);
    struct worker *worker = LIST_FIRST(&runtime->idle);
    if (worker != NULL) {
        LIST_REMOVE(worker, link);
    } else {
        worker = start_worker(runtime);
    }
    if (worker != NULL) {
        worker->job = job;
        pthread_cond_signal(&worker->woken);
    }
    pthread_mutex_unlock(&runtime->mutex);
    return worker != NULL;
}

/* ---- Jobs ---- */

static bool is_cancelled(void *context)
{
    const struct job *job = context;
    return atomic_load(&job->cancelled);
}

static void discard(struct job *job)
{
    buffer_free(&job->input);
    buffer_free(&job->output);
    buffer_free(&job->answer);
    arena_free(&job->request.arena);
    pthread_cond_destroy(&job->answered);
    free(job);
}

struct job *job_start(struct runtime *runtime, uint32_t id, operation_fn *operation,
                      struct handle *target, uint64_t timeout_ms, struct slice request)
{
    struct job *job = malloc(sizeof *job);
    if (job == NULL) {
        return NULL;
    }
    *job = (struct job){
        .runtime = runtime,
        .id = id,
        .operation = operation,
        .target = target,
        .call = TALLY_CALL(.timeout_ms = timeout_ms, .cancelled = is_cancelled, .context = job),
        .answered = PTHREAD_COND_INITIALIZER,
    };
    buffer_put(&job->input, request.bytes, request.size);
    job->request.decoder = decoder_of(buffer_slice(&job->input));
    if (job->input.failed) {
        discard(job);
        return NULL;
    }
    if (!assign(runtime, job)) {
        job_free(job);
        return NULL;
    }
    return job;
}

void job_cancel(struct job *job)
{
    atomic_store(&job->cancelled, true);
}

void job_free(struct job *job)
{
    pthread_mutex_lock(&job->runtime->mutex);
    LIST_REMOVE(job, link);
    pthread_mutex_unlock(&job->runtime->mutex);
    discard(job);
}

tally_status job_ask(struct job *job)
{
    if (job->output.failed) {
        return TALLY_NO_MEMORY;
    }
    struct runtime *runtime = job->runtime;
    pthread_mutex_lock(&runtime->mutex);
    job->asking = true;
    deliver(job);
    while (job->asking && !runtime->stopped) {
        pthread_cond_wait(&job->answered, &runtime->mutex);
    }
    tally_status status = job->asking ? TALLY_CANCELLED : job->answer_status;
    pthread_mutex_unlock(&runtime->mutex);
    buffer_clear(&job->output);
    job->request.decoder = decoder_of(buffer_slice(&job->answer));
    return status;
}

void job_answer(struct job *job, tally_status status, struct slice answer)
{
    pthread_mutex_lock(&job->runtime->mutex);
    assert(job->asking);
    buffer_clear(&job->answer);
    buffer_put(&job->answer, answer.bytes, answer.size);
    job->answer_status = job->answer.failed ? TALLY_NO_MEMORY : status;
    job->asking = false;
    pthread_cond_signal(&job->answered);
    pthread_mutex_unlock(&job->runtime->mutex);
}

/* ---- Handles ---- */

tally_status job_keep(struct job *job, void *object, void (*close)(void *, tally_call *))
{
    struct handle *handle = malloc(sizeof *handle);
    if (handle == NULL) {
        close(object, &job->call);
        return TALLY_NO_MEMORY;
    }
    *handle = (struct handle){.object = object, .close = close};
    pthread_mutex_lock(&job->runtime->mutex);
    LIST_INSERT_HEAD(&job->runtime->handles, handle, link);
    pthread_mutex_unlock(&job->runtime->mutex);
    job->opened = handle;
    return TALLY_OK;
}

void job_close_target(struct job *job)
{
    pthread_mutex_lock(&job->runtime->mutex);
    LIST_REMOVE(job->target, link);
    pthread_mutex_unlock(&job->runtime->mutex);
    job->target->close(job->target->object, &job->call);
    free(job->target);
    job->target = NULL;
}

/* ---- The runtime ---- */

struct runtime *runtime_new(struct notifier notifier)
{
    struct runtime *runtime = malloc(sizeof *runtime);
    if (runtime != NULL) {
        *runtime = (struct runtime){.notifier = notifier,
                                    .mutex = PTHREAD_MUTEX_INITIALIZER,
                                    .all_exited = PTHREAD_COND_INITIALIZER};
    }
    return runtime;
}

void runtime_wake(struct runtime *runtime, uint32_t id)
{
    pthread_mutex_lock(&runtime->mutex);
    if (!runtime->stopped) {
        runtime->notifier.wake(runtime->notifier.context, id);
    }
    pthread_mutex_unlock(&runtime->mutex);
}

/* Returns whether every worker has exited. */
static bool stop_workers(struct runtime *runtime, bool bounded)
{
    pthread_mutex_lock(&runtime->mutex);
    runtime->stopped = true;
    for (struct job *job = LIST_FIRST(&runtime->jobs); job != NULL; job = LIST_NEXT(job, link)) {
        job_cancel(job);
        pthread_cond_signal(&job->answered);
    }
    for (struct worker *idle = LIST_FIRST(&runtime->idle); idle != NULL;
         idle = LIST_NEXT(idle, link)) {
        pthread_cond_signal(&idle->woken);
    }
    struct timespec until = seconds_from_now(STOP_SECONDS);
    int cause = 0;
    while (runtime->worker_count > 0 && cause == 0) {
        cause = bounded ? pthread_cond_timedwait(&runtime->all_exited, &runtime->mutex, &until)
                        : pthread_cond_wait(&runtime->all_exited, &runtime->mutex);
    }
    bool all_exited = runtime->worker_count == 0;
    pthread_mutex_unlock(&runtime->mutex);
    return all_exited;
}

void runtime_stop(struct runtime *runtime, bool bounded)
{
    if (!stop_workers(runtime, bounded)) {
        return;
    }
    join_worker(runtime->last_exited);
    runtime->last_exited = NULL;
    for (struct handle *handle = LIST_FIRST(&runtime->handles), *next; handle != NULL;
         handle = next) {
        next = LIST_NEXT(handle, link);
        handle->close(handle->object, &TALLY_CALL(.timeout_ms = STOP_SECONDS * 1000));
        free(handle);
    }
    LIST_INIT(&runtime->handles);
}

bool runtime_is_stopped(const struct runtime *runtime)
{
    return runtime->stopped; /* only this thread writes it */
}

void runtime_free(struct runtime *runtime)
{
    runtime_stop(runtime, false);
    for (struct job *job = LIST_FIRST(&runtime->jobs), *next; job != NULL; job = next) {
        next = LIST_NEXT(job, link);
        discard(job);
    }
    pthread_cond_destroy(&runtime->all_exited);
    pthread_mutex_destroy(&runtime->mutex);
    free(runtime);
}
