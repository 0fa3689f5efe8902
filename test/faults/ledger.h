/* A fixed workload, and a record of what its writers were told, to hold a store to afterwards.
 *
 * Each writer takes numbered steps: appends of several sizes, streamed transactions, counters and
 * checkpoints. What a step writes follows from the two numbers alone. */
#ifndef TALLY_TEST_FAULTS_LEDGER_H
#define TALLY_TEST_FAULTS_LEDGER_H

#include <stdatomic.h>

#include "support/test.h"

#define LEDGER_WRITERS 128
#define LEDGER_STEPS 256

/* Step n is of kind n % STEP_KINDS. */
enum step_kind {
    STEP_GUARDED,
    STEP_COUNTER,
    STEP_KEYED,
    STEP_CHECKPOINT,
    STEP_STREAMED,
    STEP_LARGE,
    STEP_BULK,
    STEP_KINDS
};

enum fate { UNTRIED, UNKNOWN_OUTCOME, ACKNOWLEDGED, REFUSED };

struct entry {
    _Atomic enum fate fate;
    _Atomic uint64_t result; /* an append's first position, or a counter's value */
};

/* Shared with child processes. */
struct ledger {
    size_t bulk_events;
    atomic_size_t acknowledged;
    struct entry entries[LEDGER_WRITERS][LEDGER_STEPS];
};

struct ledger *ledger_create(size_t bulk_events);
void ledger_destroy(struct ledger *ledger);

/* Takes a step, and records its fate. Only a keyed step may be taken again. It allocates nothing
 * from the heap, and asserts nothing. */
tally_status ledger_step(struct ledger *ledger, tally_store *store, size_t writer, size_t step,
                         tally_call *call);

/* Whether `event` is the `index`th of that step. */
bool ledger_wrote(const tally_event *event, size_t writer, size_t step, size_t index);

size_t ledger_step_events(const struct ledger *ledger, size_t step);

/* What is wrong with the store, or "" if it is sound and holds all that was acknowledged, nothing
 * that was refused, and no part of a step. The text lasts until the thread's next audit. */
const char *ledger_audit(const struct ledger *ledger, tally_store *store);
const char *ledger_audit_path(const struct ledger *ledger, const char *path);

#endif
