/* Checks what appends were told, their conditions, their keys and their order. */
#include <inttypes.h>

#include "sim/history/operation.h"

/* The offers that have their positions: those of the append that this one repeats. */
static const struct offer *placed_offers(const struct operation *append)
{
    return ITEMS_OF(append->append.original->append.offers, struct offer);
}

static uint64_t last_position(const struct operation *append)
{
    size_t count = COUNT_IN(append->append.original->append.offers, struct offer);
    return placed_offers(append)[count - 1].position;
}

static bool verify_acknowledgement(const struct operation *append)
{
    const struct append *original = &append->append.original->append;
    const tally_receipt *receipt = &append->append.receipt;
    if (!original->stored) {
        return history_blame(append, "was acknowledged at %" PRIu64 ", and is lost",
                             receipt->first);
    }
    if (receipt->first != placed_offers(append)->position ||
        receipt->last != last_position(append)) {
        return history_blame(
            append,
            "has a receipt for %" PRIu64 " to %" PRIu64 ", but is at %" PRIu64 " to %" PRIu64,
            receipt->first, receipt->last, placed_offers(append)->position, last_position(append));
    }
    if (receipt->repeated && original->possible_from > append->ended) {
        return history_blame(append, "was called a repeat of an append that had not committed");
    }
    for (const struct operation *other = append->append.next_repeat; other != NULL;
         other = other->append.next_repeat) {
        if (other->status == TALLY_OK && !other->append.receipt.repeated && !receipt->repeated) {
            return history_blame(append, "and #%zu both claim to have stored a key", other->number);
        }
    }
    return true;
}

static bool own_event_matches(const struct operation *append, const struct clause *clause)
{
    const struct offer *offers = ITEMS_OF(append->append.offers, struct offer);
    for (size_t i = 0; i < clause->at && !append->append.ignore_own; i++) {
        if (offer_matches(&offers[i], &clause->condition.query)) {
            return true;
        }
    }
    return false;
}

static bool explains_conflict(const struct operation *append, const struct clause *clause)
{
    const struct history *history = append->history;
    uint64_t position = append->append.receipt.conflict_position;
    if (clause->command != append->append.receipt.conflict_command ||
        position <= clause->condition.after) {
        return false;
    }
    size_t at = log_index_above(history, position - 1);
    const struct offer *match = at < history->log_count ? history->log[at] : NULL;
    return own_event_matches(append, clause) ||
           (match != NULL && match->position == position &&
            offer_matches(match, &clause->condition.query) &&
            match->append->append.possible_from < append->ended);
}

static bool verify_conflict(const struct operation *append)
{
    const struct append *original = &append->append.original->append;
    if (original->stored && original->certain_from < append->began) {
        return history_blame(append, "repeated a stored key, and was rejected");
    }
    const struct clause *clauses = ITEMS_OF(append->append.clauses, struct clause);
    for (size_t i = 0; i < COUNT_IN(append->append.clauses, struct clause); i++) {
        if (explains_conflict(append, &clauses[i])) {
            return true;
        }
    }
    return history_blame(
        append,
        "was rejected, but no event at %" PRIu64 " matches the condition of its command %" PRIu64,
        append->append.receipt.conflict_position, append->append.receipt.conflict_command);
}

/* The position of an event that should have stopped the append, or 0. */
static uint64_t find_violation(const struct operation *append)
{
    const struct history *history = append->history;
    const struct clause *clauses = ITEMS_OF(append->append.clauses, struct clause);
    for (size_t i = 0; i < COUNT_IN(append->append.clauses, struct clause); i++) {
        uint64_t guarded = placed_offers(append)[clauses[i].at].position;
        for (size_t at = log_index_above(history, clauses[i].condition.after);
             at < history->log_count && history->log[at]->position < guarded; at++) {
            const struct offer *event = history->log[at];
            bool ignored = append->append.ignore_own && event->append == append->append.original;
            if (!ignored && offer_matches(event, &clauses[i].condition.query)) {
                return event->position;
            }
        }
    }
    return 0;
}

/* Of an append and its repeats, one that may have stored the events must have had the right to. */
static bool verify_conditions(const struct operation *original)
{
    uint64_t violation = 0;
    for (const struct operation *each = original; each != NULL; each = each->append.next_repeat) {
        if (operation_may_have_written(each) && !each->append.receipt.repeated &&
            each->append.commit_began != MOMENT_NEVER) {
            violation = find_violation(each);
            if (violation == 0) {
                return true;
            }
        }
    }
    return history_blame(
        original, "is stored at %" PRIu64 ", though the event at %" PRIu64 " matches its condition",
        placed_offers(original)->position, violation);
}

/* A condition says what its author has read, and nobody has read what came after the append. */
static bool verify_afters(const struct operation *append)
{
    const struct clause *clauses = ITEMS_OF(append->append.clauses, struct clause);
    for (size_t i = 0; i < COUNT_IN(append->append.clauses, struct clause); i++) {
        if (clauses[i].condition.after >= placed_offers(append)[clauses[i].at].position) {
            return history_blame(append, "is stored, though its condition is after %" PRIu64,
                                 clauses[i].condition.after);
        }
    }
    return true;
}

static bool verify_key(const struct operation *append)
{
    for (const struct operation *other = append->next; other != NULL; other = other->next) {
        if (other->kind == OPERATION_APPEND && other->append.stored && other->append.key != NULL &&
            strcmp(other->append.key, append->append.key) == 0) {
            return history_blame(append, "and #%zu are both stored under one key", other->number);
        }
    }
    return true;
}

static uint64_t first_began(const struct operation *original)
{
    uint64_t began = MOMENT_NEVER;
    for (const struct operation *each = original; each != NULL; each = each->append.next_repeat) {
        began = LESSER(began, each->began);
    }
    return began;
}

/* No event lies below one that was known to be stored before its own append began. */
static bool verify_order(const struct history *history)
{
    const struct operation *earliest = NULL; /* of those above, the first known to be stored */
    for (size_t i = history->log_count; i-- > 0;) {
        const struct operation *append = history->log[i]->append;
        if (earliest != NULL && earliest->append.certain_from < first_began(append)) {
            return history_blame(append,
                                 "began after #%zu was stored, yet lies below it at %" PRIu64,
                                 earliest->number, history->log[i]->position);
        }
        if (earliest == NULL || append->append.certain_from < earliest->append.certain_from) {
            earliest = append;
        }
    }
    return true;
}

static bool verify_append(const struct operation *append)
{
    bool stored = append->append.stored;
    return (append->status != TALLY_OK || verify_acknowledgement(append)) &&
           (append->status != TALLY_CONFLICT || verify_conflict(append)) &&
           (!stored || (verify_conditions(append) && verify_afters(append))) &&
           (!stored || append->append.key == NULL || verify_key(append));
}

bool verify_appends(struct history *history)
{
    for (const struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_APPEND && !verify_append(each)) {
            return false;
        }
    }
    return verify_order(history);
}
