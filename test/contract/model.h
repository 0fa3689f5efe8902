/* A naive event store to compare with: an array, searched from end to end. Its names come from a
 * fixed table, so two are equal only if they are the same pointer. */
#ifndef TALLY_TEST_CONTRACT_MODEL_H
#define TALLY_TEST_CONTRACT_MODEL_H

#include "contract/suite.h"

struct model {
    tally_event *log; /* with room for all that will be added */
    size_t count;
};

uint64_t model_last_position(const struct model *model);

/* Adds an append's events at the positions after the last, for the caller to correct. */
void model_add(struct model *model, const tally_command *commands, size_t count);

/* Whether the condition of commands[index] fails: by any event, or by the one at `position` if that
 * is not 0. The append's own events are taken to follow the log without a gap. */
bool model_conflicts(struct model *model, const tally_command *commands, size_t index,
                     bool ignore_own_events, uint64_t position);

/* Free its events. */
struct found model_read(const struct model *model, const tally_query *wanted,
                        const tally_read_options *options);

/* Holds the same read of a store, events and head, to that. */
void model_assert_read(const struct model *model, tally_store *from, const tally_query *wanted,
                       const tally_read_options *options);

#endif
