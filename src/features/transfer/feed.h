/* The input of an import, whichever grammar it has: reading it, and holding it to the order that a
 * restore needs. */
#ifndef TALLY_FEATURES_TRANSFER_FEED_H
#define TALLY_FEATURES_TRANSFER_FEED_H

#include "core/engine.h"
#include "json/parser.h"

#define FEED_PIECE_BYTES (64 * KIB)

/* Starts zeroed but for the first three fields. */
struct feed {
    tally_read_fn read;
    void *context;
    struct json_parser parser;

    bool malformed; /* it was the parser that refused, and not `read` */
    uint64_t last_position;
    enum register_kind last_kind;
    struct register_name last_name; /* of that kind */

    struct buffer encoded;
    uint8_t piece[FEED_PIECE_BYTES];
};

/* Gives the parser all of the input. */
tally_status feed_parse(struct feed *feed, struct call *call);

/* Takes the next event, which is clean, and lends its record until the next call. `key` and
 * `request_digest` may be NULL. */
tally_status feed_take_event(struct feed *feed, const struct event_view *view, const char *key,
                             const uint8_t *request_digest, struct record *record,
                             struct call *call);

/* Takes the next register's name, which is valid. All of one kind must come together. */
tally_status feed_take_name(struct feed *feed, enum register_kind kind, const char *name,
                            struct call *call);

/* Takes a head, which counts as a position used. */
tally_status feed_take_head(struct feed *feed, uint64_t head, struct call *call);

/* A json_take_fn for an int64_t of microseconds, which an export can show. */
tally_status feed_take_time(void *target, const struct json_value *value, struct call *call);

/* The rule of that, and those that add a flag to an event_view's `flags`. */
extern const struct json_rule feed_time;
extern const struct json_rule feed_erased;
extern const struct json_rule feed_erasure;

void feed_free(struct feed *feed);

#endif
