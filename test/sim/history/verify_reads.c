/* Checks reads: each gave exactly what the final log holds up to its head, and that head was
 * neither too high to be safe nor too low to be current. */
#include <inttypes.h>

#include "sim/history/operation.h"

static size_t given_count(const struct operation *read)
{
    return COUNT_IN(read->read.sightings, struct sighting);
}

static uint64_t limit_of(const tally_read_options *options)
{
    if (options->head_only) {
        return 0;
    }
    return options->limit == 0 ? UINT64_MAX : options->limit;
}

static uint64_t through_of(const tally_read_options *options)
{
    return options->before == 0 ? UINT64_MAX : options->before - 1;
}

static bool verify_observation(const struct operation *read, size_t index, const struct offer *due)
{
    const struct sighting *given = &ITEMS_OF(read->read.sightings, struct sighting)[index];
    if (given->position != due->position) {
        return history_blame(read, "gave position %" PRIu64 " where %" PRIu64 " was due",
                             given->position, due->position);
    }
    if (given->fingerprint != due->fingerprint) {
        return history_blame(read, "gave another event at %" PRIu64 " than the log holds",
                             due->position);
    }
    return true;
}

/* A read that failed must have given a prefix of what was due. */
static bool verify_events(const struct operation *read)
{
    const struct history *history = read->history;
    const tally_read_options *options = &read->read.options;
    size_t low = log_index_above(history, options->after);
    size_t high = log_index_above(history, read->read.head);
    size_t taken = 0;
    for (size_t i = low; i < high && taken < limit_of(options); i++) {
        const struct offer *due = history->log[options->backwards ? high - 1 - (i - low) : i];
        if (!offer_matches(due, &read->read.query)) {
            continue;
        }
        if (taken == given_count(read)) {
            return read->status != TALLY_OK ||
                   history_blame(read, "missed the event at %" PRIu64 ", with a head of %" PRIu64,
                                 due->position, read->read.head);
        }
        if (!verify_observation(read, taken++, due)) {
            return false;
        }
    }
    return taken == given_count(read) ||
           history_blame(read, "gave an event at %" PRIu64 " that was not due",
                         ITEMS_OF(read->read.sightings, struct sighting)[taken].position);
}

/* This also covers the events that a limit kept out of sight. */
static bool verify_head_is_safe(const struct operation *read)
{
    const struct history *history = read->history;
    if (read->read.head > through_of(&read->read.options)) {
        return history_blame(read, "has a head of %" PRIu64 ", beyond its bound", read->read.head);
    }
    size_t high = log_index_above(history, read->read.head);
    for (size_t i = log_index_above(history, read->read.options.after); i < high; i++) {
        const struct offer *event = history->log[i];
        if (event->append->append.possible_from > read->ended &&
            offer_matches(event, &read->read.query)) {
            return history_blame(read,
                                 "had a head of %" PRIu64 " before #%zu committed at %" PRIu64,
                                 read->read.head, event->append->number, event->position);
        }
    }
    return true;
}

static bool shows_some_of(const struct operation *read, const struct operation *append)
{
    const struct offer *offers = ITEMS_OF(append->append.offers, struct offer);
    for (size_t i = 0; offers[i].position <= read->read.head; i++) {
        if (offers[i].position > read->read.options.after &&
            offer_matches(&offers[i], &read->read.query)) {
            return true;
        }
    }
    return false;
}

/* A read that waits stops short neither of a finished append nor in the middle of one. */
static bool verify_head_is_current(const struct operation *read)
{
    const struct history *history = read->history;
    const tally_read_options *options = &read->read.options;
    bool cut_short = !options->backwards && given_count(read) == limit_of(options);
    if (options->no_wait || cut_short) {
        return true;
    }
    size_t high = log_index_above(history, through_of(options));
    for (size_t i = log_index_above(history, GREATER(read->read.head, options->after)); i < high;
         i++) {
        const struct offer *event = history->log[i];
        bool stale = event->append->append.certain_from < read->began;
        if ((stale || shows_some_of(read, event->append)) &&
            offer_matches(event, &read->read.query)) {
            return history_blame(read, "%s #%zu: its head is %" PRIu64 ", below %" PRIu64,
                                 stale ? "is older than the finished append" : "shows part of",
                                 event->append->number, read->read.head, event->position);
        }
    }
    return true;
}

bool verify_reads(struct history *history)
{
    for (const struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind != OPERATION_READ || each->ended == MOMENT_NEVER) {
            continue;
        }
        if (!verify_events(each) || !verify_head_is_safe(each) ||
            (each->status == TALLY_OK && !verify_head_is_current(each))) {
            return false;
        }
    }
    return true;
}
