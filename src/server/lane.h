/* A queue of jobs, and the threads that run them. More threads start when they are needed. */
#ifndef TALLY_SERVER_LANE_H
#define TALLY_SERVER_LANE_H

#include <pthread.h>

#include "base/call.h"

#define LANE_MOST_THREADS 256

/* Embed it in a struct that describes the work. */
struct job {
    struct job *next;
};

struct lane_rules {
    void (*run)(struct job *jobs); /* gets a list */
    size_t jobs_per_run;           /* at most */
    size_t most_threads;
    int64_t pace; /* unless 0, a thread rests so that it uses 1/pace of a processor */
};

/* Starts zeroed. */
struct lane {
    struct lane_rules rules;
    pthread_mutex_t mutex;
    pthread_cond_t work;
    struct job *first;
    struct job *last;
    size_t queued;
    size_t idle;
    bool closing;
    size_t thread_count;
    struct thread *threads[LANE_MOST_THREADS];
};

tally_status lane_open(struct lane *lane, const struct lane_rules *rules, struct call *call);
void lane_add(struct lane *lane, struct job *job);

/* Waits until all jobs have run. It accepts a lane that was never opened. */
void lane_close(struct lane *lane);

#endif
