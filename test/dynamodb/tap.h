/* Clients of the test's store whose requests and time the test controls.
 *
 * A tapped client sends its requests one by one, each through the tap's rules. Its clock moves only
 * when it waits, and then ten times as fast, so leases and timeouts take no real time and no load
 * on the machine can hurry them. Its heartbeat beats only when the test says. Only the test's own
 * thread may use it. */
#ifndef TALLY_TEST_DYNAMODB_TAP_H
#define TALLY_TEST_DYNAMODB_TAP_H

#include "core/store.h"
#include "dynamodb/service.h"

/* Last, since its variables have the names of the library's parameters. */
#include "contract/suite.h"

/* Too short for a small lease, of 3 s, to run out. */
#define BRIEFLY_MS 500

enum tap_action {
    PASS,
    HOLD,       /* it is neither delivered nor answered, until the test sends it */
    LOSE_REPLY, /* it is delivered, but not answered */
    REPEAT,     /* it is delivered twice, and the second copy answered */
    ANSWER,     /* it is not delivered, and the rule's own reply is given */
    DIE_BEFORE, /* the client sends nothing from this request on */
    DIE_AFTER   /* the same, but this one is still delivered */
};

struct rule {
    const char *operation;  /* NULL for any */
    const char *containing; /* in the body, or NULL */
    enum tap_action action;
    size_t skip;  /* let this many go by first */
    size_t times; /* then apply this often; by default once */

    /* Run around the request. They may use other clients. */
    void (*before)(void);
    void (*after)(void);

    int status;
    bool bad_checksum;
    const char *reply; /* with ' for " */
    int64_t date_us;

    /* Out. */
    size_t applied;
    const char *body; /* of the last that it applied to */
};

struct tap {
    tally_store *store;
    bool dead;
    int64_t wall_offset_us;
    int64_t now_us;
    void (*on_wait)(void); /* runs each time that its clock has moved */

    /* Private. */
    struct host host;
    struct http http;
    struct aws *aws;
    struct rule *rules[8];
    size_t rule_count;
    _Atomic unsigned beats_asked;
    _Atomic unsigned beats_done;
};

/* The Date of every reply to a tapped client. It moves only when the test says, and each test
 * starts with 0, which is none. */
extern _Atomic int64_t tap_date_us;

/* It is closed by the next tap_close_all, after its transactions. */
struct tap *tap_open(void);
void tap_close_all(void);

/* The rule lasts as long as the test. */
struct rule *tap_rule(struct tap *tap, struct rule rule);

/* Makes the service deny the client's writes. */
struct tap *tap_read_only(struct tap *tap);

/* Delivers, once more or at last, the request that the rule last applied to. */
void tap_deliver_late(const struct rule *rule);

/* Lets the heartbeat of the tap's one open transaction beat once. */
void tap_beat(struct tap *tap);

/* Steps of a tapped client. They use the suite's `call` and `receipt`. */
tally_status tap_append(struct tap *tap, const char *event_words, const tally_condition *condition);
tally_txn *tap_begin(struct tap *tap, const char *event_words, const tally_condition *condition);
tally_status tap_stage(tally_txn *txn, const char *event_words, const tally_condition *condition);

/* What a new tapped client gets if it will wait no longer than BRIEFLY_MS. */
tally_status try_append(const char *event_words, const tally_condition *condition);
tally_status try_read(const char *query_words);

/* So many new clients each reserve a position for "Dead x", and die. */
void fill_with_dead_writers(size_t count);

/* What it reads if it waits out any lease. */
const char *read_patiently(const char *query_words);

/* The number of the table's items whose partition key starts with the letter (see keys.h). */
size_t count_items(char kind);
size_t count_open_reservations(void);

/* A claim that uses taps. */
#define TAPPED(name)                                                                               \
    static void run_##name(void);                                                                  \
    CLAIM(name)                                                                                    \
    {                                                                                              \
        tap_close_all();                                                                           \
        tap_date_us = 0;                                                                           \
        run_##name();                                                                              \
        tap_close_all();                                                                           \
    }                                                                                              \
    static void run_##name(void)

#endif
