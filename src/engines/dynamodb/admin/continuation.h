/* The restore of a continuation, for restore.c to hand over to. */
#ifndef TALLY_ENGINES_DYNAMODB_ADMIN_CONTINUATION_H
#define TALLY_ENGINES_DYNAMODB_ADMIN_CONTINUATION_H

#include "engines/dynamodb/admin/import_fence.h"
#include "engines/dynamodb/write/manifest.h"

/* Fences a store whose head is `after`, and clears away what an earlier continuation has left. If
 * `fence->id` is set after a failure, the fence may stand. */
tally_status continuation_begin(struct import_fence *fence, uint64_t after, bool *replaced,
                                struct call *call);

tally_status continuation_write_layout(struct import_fence *fence, struct manifest *manifest,
                                       const struct layout *layout, struct call *call);

/* Moves the head and lifts the fence. */
tally_status continuation_commit(const struct import_fence *fence, uint64_t head,
                                 struct call *call);

/* Deletes all that lies above the head, and lifts the fence. */
tally_status continuation_abandon(struct import_fence *fence, struct call *call);

#endif
