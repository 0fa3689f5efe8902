/* A history: what clients asked of a store and what they were told, and its checker.
 *
 * The checker knows only the guarantees in tally.h, and shares no logic with the library. observe.h
 * makes the calls and records them; this header is for recording by hand.
 *
 * Any number of threads may record at once. An operation begins before its call and ends after it,
 * and one that never ends may or may not have happened. Workloads keep three rules:
 *
 * - No two events are equal, unless one append repeats another's key and all of its events. So put
 *   a serial number in the data. Give tags without repeats, and JSON without spacing.
 * - Counters only count up, and each reset is to a value that the counter has no other way to
 *   reach, such as a fresh multiple of 2^32. Checkpoints are not reset.
 * - The store starts empty, and all writes to it are recorded. */
#ifndef TALLY_TEST_SIM_HISTORY_HISTORY_H
#define TALLY_TEST_SIM_HISTORY_HISTORY_H

#include <tally/tally.h>

struct history;
struct operation;

/* Recording aborts the program if memory runs out. */
struct history *history_new(void);
void history_free(struct history *history);

/* For a network that repeats requests behind the sender's back: a write that timed out, was
 * cancelled or lost its connection may then have landed all the same. */
void history_distrust_failures(struct history *history);

/* An append, streamed or not: begin, add its commands, say when its commit is asked for, end. */
struct operation *history_begin_append(struct history *history,
                                       const tally_append_options *options);
void history_add_commands(struct operation *append, const tally_command *commands, size_t count);
void history_add_commit(struct operation *append);
void history_end_append(struct operation *append, tally_status status,
                        const tally_receipt *receipt);

/* A read. If it failed part of the way, the events that it gave until then are still checked. */
struct operation *history_begin_read(struct history *history, const tally_query *query,
                                     const tally_read_options *options);
void history_add_event(struct operation *read, const tally_event *event);
void history_end_read(struct operation *read, tally_status status, uint64_t head);

enum history_verb {
    HISTORY_COUNT,  /* tally_counter_next; with an operand of 0 also tally_counter_current */
    HISTORY_RESET,  /* tally_counter_reset */
    HISTORY_ADVANCE /* tally_checkpoint_advance; with an operand of 0 also tally_checkpoint_get */
};

struct operation *history_begin_register(struct history *history, enum history_verb verb,
                                         const char *name, int64_t operand);
void history_end_register(struct operation *reg, tally_status status, int64_t value);

/* Checks the history against `log`: a recorded read of every event, made when no write can land any
 * more. Returns NULL, or the first broken promise, which lasts as long as the history. */
const char *history_verify(struct history *history, const struct operation *log);

/* Operations are numbered from 1 as they begin, and violations name them so. */
size_t history_number(const struct operation *operation);

#endif
