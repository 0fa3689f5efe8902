/* Finds the offers in the final log, and checks that as a whole: it holds only what was offered,
 * each event once, and each append whole and in order. */
#include <inttypes.h>
#include <stdlib.h>

#include "sim/history/operation.h"

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0) {
            return true;
        }
    }
    return false;
}

bool offer_matches(const struct offer *offer, const tally_query *query)
{
    for (size_t i = 0; i < query->item_count; i++) {
        const tally_query_item *item = &query->items[i];
        bool matches =
            item->type_count == 0 || is_among(offer->type, item->types, item->type_count);
        for (size_t j = 0; matches && j < item->tag_count; j++) {
            matches = is_among(item->tags[j], offer->tags, offer->tag_count);
        }
        if (matches) {
            return true;
        }
    }
    return query->item_count == 0;
}

size_t log_index_above(const struct history *history, uint64_t position)
{
    size_t low = 0;
    size_t high = history->log_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (history->log[middle]->position > position) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

/* Offers by fingerprint, with open addressing. */
struct offer_table {
    struct offer **slots;
    size_t slot_count;
};

static struct offer **table_slot(const struct offer_table *table, uint64_t fingerprint)
{
    size_t at = fingerprint % table->slot_count;
    while (table->slots[at] != NULL && table->slots[at]->fingerprint != fingerprint) {
        at = (at + 1) % table->slot_count;
    }
    return &table->slots[at];
}

/* Enters the offers of an append, or links it to the append that it repeats. A streamed attempt may
 * have failed before it staged everything, so longer appends must be entered first. */
static void table_add(struct offer_table *table, struct operation *append)
{
    struct offer *offers = ITEMS_OF(append->append.offers, struct offer);
    size_t count = COUNT_IN(append->append.offers, struct offer);
    const struct offer *known = count == 0 ? NULL : *table_slot(table, offers[0].fingerprint);
    struct operation *original = known == NULL ? append : known->append;
    append->append.original = original;
    if (original != append) {
        assert(append->append.key != NULL); /* or the workload made two equal events */
        append->append.next_repeat = original->append.next_repeat;
        original->append.next_repeat = append;
        return;
    }
    for (size_t i = 0; i < count; i++) {
        struct offer **slot = table_slot(table, offers[i].fingerprint);
        assert(*slot == NULL);
        *slot = &offers[i];
    }
}

static int compare_longest_first(const void *left, const void *right)
{
    const struct operation *a = *(struct operation *const *)left;
    const struct operation *b = *(struct operation *const *)right;
    if (a->append.offers.size != b->append.offers.size) {
        return a->append.offers.size > b->append.offers.size ? -1 : 1;
    }
    return a->number < b->number ? -1 : 1;
}

static struct offer_table table_of(struct history *history)
{
    struct operation **appends = history_array(history, history->count, sizeof(void *));
    size_t count = 0;
    struct offer_table table = {.slot_count = 1};
    for (struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_APPEND) {
            appends[count++] = each;
            table.slot_count += 2 * COUNT_IN(each->append.offers, struct offer);
        }
    }
    table.slots = history_array(history, table.slot_count, sizeof(void *));
    qsort(appends, count, sizeof(void *), compare_longest_first);
    for (size_t i = 0; i < count; i++) {
        table_add(&table, appends[i]);
    }
    return table;
}

static bool place_offers(struct history *history, const struct operation *log)
{
    struct offer_table table = table_of(history);
    const struct sighting *events = ITEMS_OF(log->read.sightings, struct sighting);
    history->log_count = COUNT_IN(log->read.sightings, struct sighting);
    history->log = history_array(history, history->log_count, sizeof(void *));
    for (size_t i = 0; i < history->log_count; i++) {
        uint64_t position = events[i].position;
        struct offer *offer = *table_slot(&table, events[i].fingerprint);
        if (position <= (i == 0 ? 0 : events[i - 1].position)) {
            return history_blame(log, "gave position %" PRIu64 " out of order", position);
        }
        if (offer == NULL) {
            return history_blame(log, "gave an event at %" PRIu64 " that nobody appended",
                                 position);
        }
        if (offer->position != 0) {
            return history_blame(offer->append, "is stored twice, at %" PRIu64 " and %" PRIu64,
                                 offer->position, position);
        }
        offer->position = position;
        offer->append->append.stored = true;
        history->log[i] = offer;
    }
    return true;
}

static bool verify_whole(const struct operation *append)
{
    const struct offer *offers = ITEMS_OF(append->append.offers, struct offer);
    for (size_t i = 0; i < COUNT_IN(append->append.offers, struct offer); i++) {
        if (offers[i].position == 0) {
            return history_blame(append, "is torn: the log lacks its event %zu", i);
        }
        if (i > 0 && offers[i].position < offers[i - 1].position) {
            return history_blame(append, "is stored out of order at %" PRIu64, offers[i].position);
        }
    }
    return true;
}

/* Bounds the moment of the commit by what the append and its repeats were told. */
static bool verify_commit(struct operation *original)
{
    struct append *append = &original->append;
    append->possible_from = MOMENT_NEVER;
    append->certain_from = MOMENT_NEVER;
    for (const struct operation *each = original; each != NULL; each = each->append.next_repeat) {
        if (operation_may_have_written(each) && !each->append.receipt.repeated) {
            append->possible_from = LESSER(append->possible_from, each->append.commit_began);
        }
        if (each->status == TALLY_OK) {
            append->certain_from = LESSER(append->certain_from, each->ended);
        }
    }
    if (append->possible_from == MOMENT_NEVER) {
        return history_blame(original, "is stored, though it %s (%s)",
                             append->commit_began == MOMENT_NEVER
                                 ? "never committed"
                                 : "was told that it stored nothing",
                             tally_status_name(original->status));
    }
    return true;
}

/* Whoever has seen one event of an append knows that it has committed. */
static void learn_from_read(struct history *history, const struct operation *read)
{
    const struct sighting *events = ITEMS_OF(read->read.sightings, struct sighting);
    for (size_t i = 0; i < COUNT_IN(read->read.sightings, struct sighting); i++) {
        size_t at = log_index_above(history, events[i].position - 1);
        if (at < history->log_count && history->log[at]->position == events[i].position) {
            struct append *append = &history->log[at]->append->append;
            append->certain_from = LESSER(append->certain_from, read->ended);
        }
    }
}

bool verify_log(struct history *history, const struct operation *log)
{
    if (!place_offers(history, log)) {
        return false;
    }
    for (struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_APPEND && each->append.stored &&
            !(verify_whole(each) && verify_commit(each))) {
            return false;
        }
    }
    for (const struct operation *each = history->first; each != NULL; each = each->next) {
        if (each->kind == OPERATION_READ) {
            learn_from_read(history, each);
        }
    }
    return true;
}
