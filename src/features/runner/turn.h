/* A runner's turn: from taking the lease until it is freed or lost. */
#ifndef TALLY_FEATURES_RUNNER_TURN_H
#define TALLY_FEATURES_RUNNER_TURN_H

#include "features/runner/run.h"

/* Handles events until the run is to end, and frees `lease`, which the run began to take at
 * `since`. It sets `run->fenced` if the lease was lost, and `run->timed_out` at the deadline. */
tally_status turn_take(struct run *run, const struct lease *lease, struct moment since,
                       struct call *call);

#endif
