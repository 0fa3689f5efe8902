/* One call of tally_run. runner.c gets the lease, or stands by; turn.c works while it has it. */
#ifndef TALLY_FEATURES_RUNNER_RUN_H
#define TALLY_FEATURES_RUNNER_RUN_H

#include "features/runner/lease.h"

struct run {
    tally_store *store;
    tally_runner runner; /* with its defaults filled in, and its query prepared */
    tally_run_state state;
    struct lease_terms terms;
    uint64_t goal;   /* the log's last position when the run began */
    int64_t stop_us; /* work ends here, which leaves time to save before the deadline */
    bool timed_out;
    bool fenced;
    char failure[TALLY_MESSAGE_BYTES]; /* of a callback, until the run gets past it */
};

/* Lets the caller see the state. */
static inline void run_publish(const struct run *run)
{
    tally_run_state *shown = run->runner.state;
    if (shown != NULL) {
        memcpy(&shown->token, &run->state.token,
               offsetof(tally_run_state, error) - offsetof(tally_run_state, token));
    }
}

/* Calls `caught_up`, once, if the saved checkpoint covers the goal. */
static inline tally_status run_note_position(struct run *run, uint64_t saved, struct call *call)
{
    run->state.position = saved;
    if (run->state.caught_up || saved < run->goal) {
        return TALLY_OK;
    }
    run->state.caught_up = true;
    run_publish(run);
    return run->runner.caught_up == NULL
               ? TALLY_OK
               : store_callback_result(run->runner.caught_up(run->runner.context), "caught_up",
                                       call);
}

#endif
