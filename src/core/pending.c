#include "core/pending.h"

#include "core/query.h"

/* Up to here, looking at every event is cheaper than indexing them. */
#define FEW_EVENTS 16

struct pending_event {
    const struct record *record;
    uint64_t position;
};

/* One search. `match` falls as the items find earlier events. */
struct search {
    const struct pending_event *events;
    size_t from; /* indexes into `events` */
    size_t to;
    uint64_t match;
};

static size_t event_count(const struct pending *pending)
{
    return pending->events.size / sizeof(struct pending_event);
}

tally_status pending_add(struct pending *pending, const struct batch *batch, uint64_t first,
                         struct call *call)
{
    struct pending_event *events =
        buffer_extend(&pending->events, batch->record_count * sizeof *events);
    if (events == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < batch->record_count; i++) {
        events[i] = (struct pending_event){&batch->records[i], first + i};
    }
    return TALLY_OK;
}

/* The number of events at or below `position`. */
static size_t count_through(const struct pending_event *events, size_t count, uint64_t position)
{
    size_t low = 0;
    while (low < count) {
        size_t middle = low + (count - low) / 2;
        if (events[middle].position <= position) {
            low = middle + 1;
        } else {
            count = middle;
        }
    }
    return low;
}

static void search_list(struct search *search, const struct posting_list *list,
                        const tally_query_item *item)
{
    size_t count = list == NULL ? 0 : list->count;
    size_t i = count == 0 ? 0 : numbers_lower_bound(list->numbers, count, search->from);
    for (; i < count && list->numbers[i] < search->to; i++) {
        const struct pending_event *event = &search->events[list->numbers[i]];
        if (query_item_matches(item, event->record)) {
            search->match = event->position;
            search->to = (size_t)list->numbers[i];
        }
    }
}

/* Goes by the item's rarest tag, or by its types if those are rarer still. */
static void search_item(struct search *search, const struct postings *postings,
                        const tally_query_item *item)
{
    const struct posting_list *rarest = NULL;
    for (size_t i = 0; i < item->tag_count; i++) {
        const struct posting_list *list = postings_find(postings, term_of_tag(item->tags[i]));
        if (list == NULL) {
            return;
        }
        rarest = rarest == NULL || list->count < rarest->count ? list : rarest;
    }
    size_t typed = 0;
    for (size_t i = 0; i < item->type_count; i++) {
        const struct posting_list *list = postings_find(postings, term_of_type(item->types[i]));
        typed += list == NULL ? 0 : list->count;
    }
    if (rarest != NULL && (item->type_count == 0 || rarest->count <= typed)) {
        search_list(search, rarest, item);
        return;
    }
    for (size_t i = 0; i < item->type_count; i++) {
        search_list(search, postings_find(postings, term_of_type(item->types[i])), item);
    }
}

tally_status pending_find(struct pending *pending, const tally_query *query, uint64_t after,
                          uint64_t before, uint64_t *match, struct call *call)
{
    const struct pending_event *events = (const void *)pending->events.bytes;
    struct search search = {
        .events = events,
        .from = count_through(events, event_count(pending), after),
        .to = before == 0 ? 0 : count_through(events, event_count(pending), before - 1),
    };
    if (query->item_count == 0 || search.to <= search.from + FEW_EVENTS) {
        for (size_t i = search.from; i < search.to && search.match == 0; i++) {
            search.match = query_matches(query, events[i].record) ? events[i].position : 0;
        }
    } else {
        for (; pending->indexed < search.to; pending->indexed++) {
            if (!postings_add_record(&pending->postings, events[pending->indexed].record,
                                     pending->indexed)) {
                return call_no_memory(call);
            }
        }
        for (size_t i = 0; i < query->item_count; i++) {
            search_item(&search, &pending->postings, &query->items[i]);
        }
    }
    *match = search.match;
    return TALLY_OK;
}

void pending_free(struct pending *pending)
{
    buffer_free(&pending->events);
    postings_free(&pending->postings);
    pending->indexed = 0;
}

tally_status pending_check_own(const struct batch *batch, uint64_t first, size_t *guard,
                               uint64_t *match, struct call *call)
{
    struct pending own = {0};
    tally_status status = TALLY_OK;
    *match = 0;
    for (*guard = 0; *guard < batch->guard_count; ++*guard) {
        const struct guard *next = &batch->guards[*guard];
        if (next->ignore_own || next->at == 0) {
            continue;
        }
        if (event_count(&own) == 0) {
            status = pending_add(&own, batch, first, call);
        }
        if (status == TALLY_OK) {
            status = pending_find(&own, &next->query, next->after, first + next->at, match, call);
        }
        if (status != TALLY_OK || *match != 0) {
            break;
        }
    }
    pending_free(&own);
    return status;
}
