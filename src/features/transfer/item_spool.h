/* A list of byte strings that is written once and then read once. All but the last megabyte waits
 * in a temporary file. */
#ifndef TALLY_FEATURES_TRANSFER_ITEM_SPOOL_H
#define TALLY_FEATURES_TRANSFER_ITEM_SPOOL_H

#include <stdio.h>

#include "base/buffer.h"
#include "base/call.h"

/* Starts zeroed. */
struct item_spool {
    FILE *file;
    uint64_t written; /* frames in the file */
    uint64_t replayed;
    struct buffer tail; /* the items after those */
    struct buffer frame;
    struct decoder unread;
    bool tail_is_taken;
};

/* Adds a number and some bytes. */
tally_status item_spool_add(struct item_spool *spool, uint64_t number, struct slice bytes,
                            struct call *call);

/* Lends the next item until the next call. `bytes->bytes` is NULL at the end. */
tally_status item_spool_next(struct item_spool *spool, uint64_t *number, struct slice *bytes,
                             struct call *call);

void item_spool_free(struct item_spool *spool);

#endif
