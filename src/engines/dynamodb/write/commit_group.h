/* One reservation and one TransactWriteItems, shared by the small appends that wait in a handle. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_COMMIT_GROUP_H
#define TALLY_ENGINES_DYNAMODB_WRITE_COMMIT_GROUP_H

#include "engines/dynamodb/client/grace.h"
#include "engines/dynamodb/sequencer/resolve.h"

/* What some batches would make of a transaction. Starts zeroed. */
struct footprint {
    size_t records;
    size_t bytes;
    uint64_t terms[MAX_TRANSACTION_ITEMS]; /* each has a posting block */
    size_t term_count;
};

/* Adds the batch if the transaction can still hold it. */
bool footprint_admit(struct footprint *footprint, const struct batch *batch);

enum next_step {
    STEP_RETURN,   /* the status is the append's */
    STEP_RETRY,    /* nothing was stored; the status and message say why, should time be up */
    STEP_STAND_BY, /* nothing was stored; check the conditions again, holding nothing */
    STEP_RESOLVE,  /* the status holds only if the round has committed, which is not known */
};

struct member {
    struct group_job job;
    const struct batch *batch;
    struct outcome *outcome;
    int64_t deadline_us;
    struct cancellation cancellation;
    unsigned overstays; /* how many of its rounds others have resolved */
    uint64_t cleared;   /* its conditions are known to hold up to this position */
    bool alone;         /* it shares no round, since it may be why one failed */

    /* Out. */
    enum next_step step;
    tally_status status;
    uint64_t round_id; /* these two are for STEP_RESOLVE */
    struct fence fence;
};

#define MAX_MEMBERS 64

/* Takes the members as far as one reservation can. The first is the leader's own, and its call
 * pays for all. */
void commit_group_run(struct dynamodb *db, struct member *const *members, size_t count,
                      const struct footprint *footprint);

/* Takes STEP_RESOLVE, for as long as the member's own call allows, and sets another step. */
void round_resolve(struct dynamodb *db, struct member *member, struct call *call);

#endif
