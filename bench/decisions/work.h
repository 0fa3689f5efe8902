/* Decisions from new processes, real or simulated. Each counts its entity's events, with a
 * snapshot, and appends one. Costs include opening the store, and times do not. The results are:
 *
 *     first    the decision that folds 50,000 events and stores their snapshot
 *     long     each of the next 48 on that entity
 *     short    between those, 48 on entities of 10 events
 *     crowd    50 at once on one entity
 *     slow     one that thinks for 50 ms, beside two processes that decide without a pause */
#ifndef TALLY_BENCH_DECISIONS_WORK_H
#define TALLY_BENCH_DECISIONS_WORK_H

#include <stdatomic.h>
#include <tally/tally.h>

#define MOST_JOBS 50

struct job {
    void (*run)(struct job *job, tally_store *store);
    struct board *board;
    uint64_t entity;
    int64_t think_us;

    tally_call call; /* for the open too */
    uint64_t events; /* that the last attempt saw */
    int64_t elapsed_us;
};

/* In memory that all the processes share. */
struct board {
    struct job jobs[MOST_JOBS];
    size_t count;
    _Atomic size_t ready;
    _Atomic bool stopping;
};

/* Runs the board's jobs at once, each in a new process with the store open, and waits for them. */
typedef void run_jobs_fn(struct board *board, bool initialize);

void measure_decisions(struct board *board, run_jobs_fn *run_jobs);

#endif
