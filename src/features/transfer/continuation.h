/* Importing a continuation: an export of what came after a position. */
#ifndef TALLY_FEATURES_TRANSFER_CONTINUATION_H
#define TALLY_FEATURES_TRANSFER_CONTINUATION_H

#include "features/transfer/export_writer.h"
#include "features/transfer/register_diff.h"

/* Starts zeroed but for the first two fields. */
struct continuation {
    const struct export_header *header;
    struct loader *loader;

    /* Private. */
    struct item_spool records;
    uint64_t events_digest; /* the sum of anchor_hash_of */
    struct register_diff diff;
    uint64_t register_count;
};

/* These only keep what they are given, until the input has proved whole. */
tally_status continuation_add_record(struct continuation *continuation, const struct record *record,
                                     uint64_t position, struct call *call);
tally_status continuation_add_register(struct continuation *continuation, enum register_kind kind,
                                       const struct named_value *reg, struct call *call);

/* Brings the store to the state that `receipt` describes, or finds it there and sets `*repeated`.
 * Errors: TALLY_INVALID  the store stands elsewhere, and is as it was. */
tally_status continuation_apply(struct continuation *continuation, const struct receipt *receipt,
                                bool *repeated, struct call *call);

void continuation_free(struct continuation *continuation);

#endif
