/* What the claims of the contract suite are written in. Each starts with an empty store.
 *
 * These functions assert that they succeed, so only the test's own thread may use them. */
#ifndef TALLY_TEST_CONTRACT_SUITE_H
#define TALLY_TEST_CONTRACT_SUITE_H

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "contract/subject.h"
#include "contract/words.h"

/* Defines a test and adds it to the suite. */
#define CLAIM(name)                                                                                \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void add_##name(void)                                      \
    {                                                                                              \
        suite_add(#name, name);                                                                    \
    }                                                                                              \
    static void name(void **state)

void suite_add(const char *name, CMUnitTestFunction test);
int suite_set_up(void **state);
int suite_tear_down(void **state);

/* A wait that only a broken library sits out, however loaded the machine. */
#define PATIENCE_MS 30000

extern const struct subject *subject;
extern tally_store *store;
extern tally_call call;
extern tally_receipt receipt; /* of the latest append or commit */

#define OK(status) assert_ok(status, call)
#define FAILS(expected, status) assert_status(status, expected, call)

static inline size_t scaled(size_t usually, size_t if_slow)
{
    return subject->slow ? if_slow : usually;
}

int64_t now_ms(void);

/* ---- Handles. What is still open when a test ends is closed for it. ---- */

const char *store_url(void);

/* A second store's place; it replaces the one that the test asked for before. */
const char *other_url(void);
tally_store *open_store(const char *url);

/* The same without `initialize`, so that it upgrades nothing. */
tally_store *open_as_it_is(const char *url);

/* A new handle on the test's store, or the same one where stores are private to their handles. */
tally_store *another_handle(void);
void reopen(void);

tally_cursor *open_cursor(const char *query_words, const tally_read_options *options);
tally_txn *begin(const tally_append_options *options);
tally_subscription *subscribe(const char *query_words, const tally_subscribe_options *options);

/* Closes any of these now. */
void release(void *handle);

/* ---- Writing ---- */

#define COMMANDS(...)                                                                              \
    (const tally_command[]){__VA_ARGS__},                                                          \
        sizeof((const tally_command[]){__VA_ARGS__}) / sizeof(tally_command)
#define APPEND(options, ...) tally_append(store, COMMANDS(__VA_ARGS__), options, &receipt, &call)
#define STAGE(txn, ...) tally_txn_stage(txn, COMMANDS(__VA_ARGS__), &call)
#define KEY(name) (&TALLY_APPEND_OPTIONS(.key = (name)))

/* Appends without a condition, and gives the last position. */
uint64_t append(const char *event_words);

tally_status append_if(const char *event_words, const tally_condition *condition);
tally_status append_event(const tally_event *one);
tally_status commit(tally_txn *txn);

/* ---- Reading ---- */

struct found {
    const tally_event *events;
    size_t count;
    uint64_t head;
};

#define READ(...) (&TALLY_READ_OPTIONS(__VA_ARGS__))

struct found drain(tally_cursor *cursor);
struct found read_from(tally_store *from, const tally_query *wanted,
                       const tally_read_options *options);
struct found read_events(const char *query_words, const tally_read_options *options);
const char *found_words(struct found found);
uint64_t head(void);

#define assert_read(query_words, options, expected)                                                \
    assert_string_equal(found_words(read_events(query_words, options)), expected)
#define assert_log(expected) assert_read("", NULL, expected)

/* Compares all but position and time. */
void assert_same_event(const tally_event *actual, const tally_event *expected);

/* Holds `found` to be the events of `expected`, in order, at rising positions. */
void assert_found(struct found found, tally_command expected);

/* ---- Counters and checkpoints ---- */

int64_t counter_next(const char *name, int64_t delta);
int64_t counter(const char *name);
uint64_t checkpoint(const char *name);

/* As "a=1 b=2 ". */
const char *counters_of(tally_store *from);
const char *checkpoints_of(tally_store *from);

/* ---- Threads ---- */

/* One of several threads, which record what happens to them for the test to judge. */
struct racer {
    size_t index;
    tally_store *store; /* racers are spread over two handles */
    void *context;
    tally_call call;
    tally_receipt receipt;
    int64_t value;
    tally_status status; /* what `run` returned */
};

struct racer *race(size_t count, tally_status (*run)(struct racer *), void *context);

/* How many ended with TALLY_OK. All others must have ended with `loss`. */
size_t winners(const struct racer *racers, size_t count, tally_status loss);

#define assert_all_ok(racers, count) assert_int_equal(winners(racers, count, TALLY_OK), count)

tally_status racer_append(struct racer *racer, tally_command one);

/* For tally_call: cancels once the int at `context` has been counted down to zero. */
bool cancel_after(void *context);

#endif
