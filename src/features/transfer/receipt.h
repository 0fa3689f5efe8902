/* The receipt: what a store remembers of its last import, so that the next can tell whether it has
 * been written to since. It is two entries of the kind REGISTER_RECEIPT. This format is permanent.
 *
 *     name        value                                detail
 *     export      when the export began, or 0          when it was imported
 *     registers   the head, or RECEIPT_UNFINISHED      the digest of all registers
 *
 * The digest is the sum of a hash of each counter, key and checkpoint. */
#ifndef TALLY_FEATURES_TRANSFER_RECEIPT_H
#define TALLY_FEATURES_TRANSFER_RECEIPT_H

#include "core/engine.h"

/* The head while a continuation is changing registers. */
#define RECEIPT_UNFINISHED (TALLY_MAX_POSITION + 1)

struct receipt {
    bool exists;
    uint64_t after; /* not stored: where a continuation starts */
    uint64_t head;
    int64_t time_us; /* 0 for a whole export, which has none */
    int64_t imported_us;
    uint64_t digest;
};

/* What a register adds to the digest. */
uint64_t receipt_hash_of(enum register_kind kind, const struct named_value *reg);

/* Takes it from the first page of its kind. */
struct receipt receipt_of_page(const struct register_page *page);

tally_status receipt_write(struct restore *restore, const struct receipt *receipt,
                           struct call *call);

#endif
