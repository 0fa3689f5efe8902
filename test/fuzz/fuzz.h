/* What the fuzz targets share. A target says at its top what it holds the code to, beyond never
 * crashing, leaking or hanging. It states that with `assert`. */
#ifndef TALLY_TEST_FUZZ_FUZZ_H
#define TALLY_TEST_FUZZ_FUZZ_H

#include "base/buffer.h"
#include "base/call.h"

/* Each target defines this. */
void fuzz_one(struct slice input);

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

/* A failure must have one of the statuses in `allowed`, and a message that is safe to show. Returns
 * whether `status` is TALLY_OK. */
#define ALLOW(status) (1U << (status))
bool fuzz_succeeded(tally_status status, unsigned allowed, const char *message);

/* Changes `bytes` in one place, as the next of `script` say. A target whose valid inputs are hard
 * to come upon makes one itself, and takes the fuzzer's bytes as edits to it. */
void fuzz_edit(struct buffer *bytes, struct decoder *script);

/* The system's host, but for a wall clock that stands still and randomness that repeats. */
const struct host *fuzz_host(void);

/* A new `memory:` store on that host. */
tally_store *fuzz_store(void);

bool fuzz_same(struct slice a, struct slice b);

/* The rule of queries, written a second time. */
bool fuzz_matches(const tally_query *query, const tally_event *event);

/* Fills `found` with the positions of the events that a read gives and that also match `filter`,
 * oldest first. */
tally_status fuzz_read(tally_store *store, const tally_query *query, const tally_query *filter,
                       bool backwards, struct buffer *found, tally_call *call);

/* A tally_write_fn for a struct buffer. */
tally_status fuzz_gather(void *buffer, const void *bytes, size_t size);

#endif
