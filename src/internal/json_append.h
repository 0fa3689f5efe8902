/* One atomic append from JSON text (see json_commands.h) that arrives in pieces, through a streamed
 * transaction if it is large. The calls follow those of tally_txn, and so do their results: after a
 * failure every call repeats it, and the commit is the way to the receipt of a conflict. */
#ifndef TALLY_INTERNAL_JSON_APPEND_H
#define TALLY_INTERNAL_JSON_APPEND_H

#include "base/buffer.h"
#include "base/call.h"

struct json_append;

/* `call` must not be NULL. It serves every later step too, and must outlive the append. */
tally_status json_append_begin(tally_store *store, const tally_append_options *options,
                               struct json_append **append, tally_call *call);

/* The message of bad input starts with its line, and so does that of a command's conflict. */
tally_status json_append_feed(struct json_append *append, struct slice text);
tally_status json_append_commit(struct json_append *append, tally_receipt *receipt);

/* Ends the text ahead of the commit. True if json_append_commit_many can then take the append. */
bool json_append_finish(struct json_append *append);

/* As append_commit_many. Afterwards json_append_commit gives each one's result at once. */
void json_append_commit_many(struct json_append *const *appends, size_t count);

/* Before the commit: it is to wait at most so long for another writer's open transaction.
 * Afterwards json_append_is_blocked says whether it gave up for that, with nothing stored. Pass
 * what that said of the last attempt as `was_blocked`, so that this one writes nothing while it
 * must wait. */
void json_append_limit_wait(struct json_append *append, int64_t patience_us, bool was_blocked);
bool json_append_is_blocked(const struct json_append *append);

/* The number of events staged so far. */
uint64_t json_append_events(const struct json_append *append);

/* Aborts what has not committed. It accepts NULL. */
void json_append_close(struct json_append *append);

#endif
