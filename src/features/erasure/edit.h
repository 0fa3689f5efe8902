/* An edit: what an erasure does to one event. It names parts by their places, so it holds nothing
 * of what it removes, not even a member's name. This format is permanent.
 *
 *     byte     1 removes the data, 2 the metadata, 4 the parts that follow
 *     varint   the event's weight before the edit
 *     varint   bit N removes the tag at index N
 *     for each cut in the data and the metadata, taken as one text:
 *         varint   its distance from the end of the cut before
 *         varint   twice its size, plus 1 if it leaves null
 *
 * The weight is the number of tags and payload bytes, where "null" counts as nothing. Removing
 * parts lowers it, and no edit raises it. So an event that weighs less has had the edit already. */
#ifndef TALLY_FEATURES_ERASURE_EDIT_H
#define TALLY_FEATURES_ERASURE_EDIT_H

#include "base/call.h"
#include "format/record.h"

/* Adds the edit that a checked erasure makes of the event, or nothing if it has nothing to lose. */
tally_status edit_plan(const tally_erasure *erasure, const tally_event *event, struct buffer *out,
                       struct call *call);

/* Adds the edited record, which has RECORD_ERASED and an erased digest if it had one; or nothing if
 * it has had the edit.
 * Errors: TALLY_DAMAGED  the edit was not made for this record. */
tally_status edit_apply(struct slice edit, const struct record *record, struct buffer *out,
                        struct call *call);

#endif
