/* Request digests, for claims about their erasure. */
#ifndef TALLY_TEST_CONTRACT_DIGESTS_H
#define TALLY_TEST_CONTRACT_DIGESTS_H

#include "core/append.h"
#include "features/erasure/scattered.h"

/* Last, since its variables have the names of the library's parameters. */
#include "contract/suite.h"

/* As release 0.1.0 did it: each command has its own time. The second has `event_words`. */
static inline void append_scattered(tally_store *to, const char *key, const char *event_words)
{
    struct call inner;
    struct append scattered;
    OK(store_enter(to, &inner, &call));
    OK(append_begin(&scattered, to, KEY(key), &inner));
    for (int i = 0; i < 2 * SCATTER_MARGIN; i++, scattered.time_us++) {
        OK(append_stage(&scattered, COMMANDS(bulk(i == 1 ? event_words : "Filler", 1, 1)), &inner));
    }
    OK(append_commit(&scattered, &inner));
    append_end(&scattered, &inner);
    store_leave(&inner, TALLY_OK, &call);
}

static inline bool has_digest(tally_store *in, const char *name)
{
    struct call inner;
    struct key key;
    OK(store_enter(in, &inner, &call));
    OK(key_init(&key, name, &inner));
    OK(key_look_up(&key, in->engine, &inner));
    store_leave(&inner, TALLY_OK, &call);
    assert_int_not_equal(key.last, 0);
    return memcmp(key.stored_digest, record_erased_digest, RECORD_DIGEST_BYTES) != 0;
}

static inline tally_status erase_payloads(tally_store *in, const char *query_words)
{
    return tally_erase(in, &TALLY_ERASURE(.query = *query(query_words), .yes = true), NULL, &call);
}

#endif
