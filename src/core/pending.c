#include "core/pending.h"

#include "query/match.h"

/* Up to here, looking at every event is cheaper than indexing them. */
#define FEW_EVENTS 16

/* Postings are copied so many at a time. */
#define WINDOW_POSTINGS 64

static const struct fetch_policy policy = {.filter_by_types = true, .few_candidates = 2};

tally_status pending_add(struct pending *pending, const struct batch *batch, uint64_t first,
                         struct call *call)
{
    for (size_t i = 0; i < batch->record_count; i++) {
        vector_push(&pending->events,
                    (struct pending_event){.record = &batch->records[i], .position = first + i});
    }
    return pending->events.failed ? call_no_memory(call) : TALLY_OK;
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

static bool extend_cursor(struct pending *pending, struct posting_cursor *cursor)
{
    struct position_range lacking = intersection_lacking(&pending->search, cursor);
    const struct posting_list *list = postings_find(&pending->postings, cursor->term);
    if (list == NULL) {
        return intersection_extend(&pending->search, cursor, NULL, 0, lacking.through);
    }
    size_t from = numbers_lower_bound(list->numbers, list->count, lacking.after + 1);
    size_t count = LESSER(list->count - from, WINDOW_POSTINGS);
    uint64_t reach = from + count < list->count ? list->numbers[from + count - 1] : lacking.through;
    return intersection_extend(&pending->search, cursor, list->numbers + from, count, reach);
}

/* Searches the events with indexes from `from` and below `to`. The postings number them from 1.
 * False when memory runs out. */
static bool find_by_postings(struct pending *pending, const tally_query *query, size_t from,
                             size_t to, uint64_t *match)
{
    const struct pending_event *events = pending->events.items;
    for (; pending->indexed < to; pending->indexed++) {
        if (!postings_add_record(&pending->postings, events[pending->indexed].record,
                                 pending->indexed + 1)) {
            return false;
        }
    }
    struct intersection *search = &pending->search;
    struct position_range range = {.after = from, .through = to};
    bool fine = intersection_open(search, query, range, false, &policy);
    for (int64_t work = INT64_MAX; fine && *match == 0;) {
        enum intersection_step step = intersection_next(search, &work);
        if (step == INTERSECTION_NEEDS_POSTINGS) {
            fine = extend_cursor(pending, search->cursor);
        } else if (step != INTERSECTION_CANDIDATE) {
            break;
        } else if (query_matches(query, events[search->candidate - 1].record)) {
            *match = events[search->candidate - 1].position;
        }
    }
    return fine;
}

tally_status pending_find(struct pending *pending, const tally_query *query, uint64_t after,
                          uint64_t before, uint64_t *match, struct call *call)
{
    const struct pending_event *events = pending->events.items;
    size_t from = count_through(events, pending->events.count, after);
    size_t to = before == 0 ? 0 : count_through(events, pending->events.count, before - 1);
    *match = 0;
    if (to > from + FEW_EVENTS && !plan_prefers_scan(query, to - from)) {
        return find_by_postings(pending, query, from, to, match) ? TALLY_OK : call_no_memory(call);
    }
    for (size_t i = from; i < to && *match == 0; i++) {
        *match = query_matches(query, events[i].record) ? events[i].position : 0;
    }
    return TALLY_OK;
}

void pending_free(struct pending *pending)
{
    vector_free(&pending->events);
    postings_free(&pending->postings);
    intersection_free(&pending->search);
    pending->indexed = 0;
}
