/* A history as the recorder leaves it for the checks. */
#ifndef TALLY_TEST_SIM_HISTORY_OPERATION_H
#define TALLY_TEST_SIM_HISTORY_OPERATION_H

#include <pthread.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "sim/history/history.h"

/* Moments count the beginnings and ends in a history, so they order them as real time does. */
#define MOMENT_NEVER UINT64_MAX

/* An event that an append offered. */
struct offer {
    uint64_t fingerprint;
    const char *type;
    const char *const *tags;
    size_t tag_count;
    struct operation *append;
    uint64_t position; /* in the log, or 0; the checker finds it */
};

struct clause {
    tally_condition condition;
    uint64_t command;
    size_t at; /* the command's first offer */
};

struct append {
    const char *key;
    bool ignore_own;
    uint64_t command_count;
    struct buffer offers;
    struct buffer clauses;
    uint64_t commit_began;
    tally_receipt receipt;

    /* Found by the checker. Appends that repeat each other share the `original`, and only that has
     * the rest: whether the events are stored, and between which moments that happened. */
    struct operation *original;
    struct operation *next_repeat;
    bool stored;
    uint64_t possible_from;
    uint64_t certain_from;
};

/* An event that a read gave. */
struct sighting {
    uint64_t position;
    uint64_t fingerprint;
};

struct read {
    tally_query query;
    tally_read_options options;
    struct buffer sightings;
    uint64_t head;
};

struct register_use {
    enum history_verb verb;
    const char *name;
    int64_t operand;
    int64_t value;
};

enum operation_kind { OPERATION_APPEND, OPERATION_READ, OPERATION_REGISTER };

struct operation {
    struct history *history;
    struct operation *next;
    enum operation_kind kind;
    size_t number;
    uint64_t began;
    uint64_t ended;
    tally_status status; /* TALLY_OUTCOME_UNKNOWN until it ends */
    union {
        struct append append;
        struct read read;
        struct register_use reg;
    };
};

struct history {
    pthread_mutex_t mutex;
    struct arena arena;
    struct operation *first;
    struct operation *last;
    size_t count;
    uint64_t moment;
    bool distrusts_failures;

    /* The checker's: the stored offers by rising position, and what it has to say. */
    struct offer **log;
    size_t log_count;
    char violation[TALLY_MESSAGE_BYTES];
};

/* A buffer as an array. */
#define ITEMS_OF(buffer, type) ((type *)(void *)(buffer).bytes)
#define COUNT_IN(buffer, type) ((buffer).size / sizeof(type))

void *history_array(struct history *history, size_t count, size_t item_size);

/* Sets the violation and returns false. */
bool history_blame(const struct operation *operation, const char *format, ...) PRINTF_LIKE(2);

/* Whether a write with this status may have changed the store. */
static inline bool operation_may_have_written(const struct operation *operation)
{
    return operation->status == TALLY_OK || operation->status == TALLY_OUTCOME_UNKNOWN;
}

bool offer_matches(const struct offer *offer, const tally_query *query);

/* The index in the log of the first event above `position`. */
size_t log_index_above(const struct history *history, uint64_t position);

/* The checks, in the order in which they must run. Each returns false with a violation. */
bool verify_log(struct history *history, const struct operation *log);
bool verify_appends(struct history *history);
bool verify_reads(struct history *history);
bool verify_registers(struct history *history);

#endif
