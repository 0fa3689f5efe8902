/* The record of an erasure, or of up to some thousands of its events: an event of the type
 * TALLY_ERASED_TYPE that has RECORD_ERASURE. This format is permanent.
 *
 *     data      {"positions":[3,17]}
 *     metadata  {"edits":"BASE64","digests":[19]}
 *
 * `edits` has a varint size and an edit (see edit.h) for each position. `digests` lists the other
 * events whose request digests cover those. Both lists rise. */
#ifndef TALLY_FEATURES_ERASURE_RECORD_H
#define TALLY_FEATURES_ERASURE_RECORD_H

#include "core/append.h"

/* Starts zeroed. */
struct erasure_record {
    u64_vector positions;
    struct buffer edits;
    u64_vector digests;
};

void erasure_record_add(struct erasure_record *record, uint64_t position, struct slice edit);
bool erasure_record_is_full(const struct erasure_record *record);

/* Adds the record, which has positions, to the append, and empties it. */
tally_status erasure_record_append(struct erasure_record *record, struct append *append,
                                   struct call *call);

void erasure_record_free(struct erasure_record *record);

/* Has the engine make the edits that a stored record lists. */
tally_status erasure_record_apply(const tally_event *event, struct engine *engine,
                                  struct call *call);

#endif
