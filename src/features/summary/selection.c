/* 1. The cursor's first scan fixes the head. A leap only narrows what the cursor has still to give.
 * 2. A leap passes only spans that have no time in the range, or whose events it counts. So the
 *    result is exact, whatever the times are and however far the summary has come.
 * 3. The summary is extended only after a share of the events that it lacks have been read in vain.
 *    So a search that the index serves well never reads the whole log. */
#include "features/summary/selection.h"

#include "features/summary/summary.h"
#include "query/match.h"

/* Reading so many events costs about as much as a new scan. */
#define EVENTS_BETWEEN_LEAPS 64

/* That share of invariant 3: one in so many. */
#define WASTED_SHARE 16

static bool ignores_tags(const tally_query *query)
{
    bool ignores = true;
    for (size_t i = 0; i < query->item_count; i++) {
        ignores = ignores && query->items[i].tag_count == 0;
    }
    return ignores;
}

tally_status selection_start(struct selection *selection, tally_store *store,
                             const tally_query *query, const tally_read_options *options,
                             bool counts, struct call *call)
{
    tally_read_options scanned = *options;
    selection->limit = options->head_only ? 0 : options->limit == 0 ? UINT64_MAX : options->limit;
    selection->is_timed = options->since != NULL || options->until != NULL;
    selection->counts = counts;
    selection->counts_spans = counts && query->item_count == 0;
    selection->counts_types =
        counts && !selection->is_timed && options->after == 0 && ignores_tags(query);
    bool leaps_first = selection->is_timed ? query->item_count == 0
                                           : selection->counts_types && options->limit == 0;
    selection->until_leap = leaps_first ? 0 : EVENTS_BETWEEN_LEAPS;
    if (selection->is_timed && options->limit != 0) {
        scanned.limit = selection->scan_limit =
            LESSER(options->limit, TALLY_MAX_POSITION) + EVENTS_BETWEEN_LEAPS;
    }
    scanned.backwards = options->backwards && !counts;
    tally_status status = time_range_parse(options, &selection->times, call);
    if (status == TALLY_OK) {
        status = cursor_start(&selection->cursor, store, query, &scanned, call);
    }
    if (status == TALLY_OK && selection->times.first_us > selection->times.last_us) {
        cursor_stop(&selection->cursor);
    }
    return status;
}

/* ---- Leaps ---- */

/* What the cursor has still to give after a leap, and the count of what lies before that. */
struct landing {
    uint64_t after;
    uint64_t through;
    uint64_t found;
};

static bool is_ruled_out(const struct selection *selection, const struct span *span)
{
    return !time_range_meets(selection->times, span->earliest_us, span->latest_us);
}

static void leap_backwards(const struct selection *selection, struct landing *to)
{
    const struct spans *spans = &selection->summary->spans;
    size_t i = spans_find(spans, to->through);
    for (; i < spans->count && is_ruled_out(selection, &spans->items[i]); i--) { /* i wraps round */
        to->through = GREATER(spans_start(spans, i), to->after);
    }
}

static void leap_forwards(const struct selection *selection, struct landing *to)
{
    const struct spans *spans = &selection->summary->spans;
    for (size_t i = spans_find(spans, to->after + 1); i < spans->count; i++) {
        const struct span *span = &spans->items[i];
        if (selection->counts_spans && to->after == spans_start(spans, i) &&
            span->last <= to->through &&
            time_range_covers(selection->times, span->earliest_us, span->latest_us)) {
            to->found += span->events;
        } else if (!is_ruled_out(selection, span)) {
            break;
        }
        to->after = LESSER(span->last, to->through);
    }
}

static void leap_by_types(const struct selection *selection, struct landing *to)
{
    const struct type_counts *types = &selection->summary->types;
    to->after = selection->summary->head;
    to->found = 0;
    for (size_t i = 0; i < types->all.count; i++) {
        struct record typed = {.type = types->all.items[i].type, .tags = ""};
        if (query_matches(&selection->cursor.rest.query, &typed)) {
            to->found += types->all.items[i].events;
        }
    }
}

static tally_status prepare_summary(struct selection *selection, int64_t until_us,
                                    struct call *call)
{
    tally_status status = selection->summary == NULL
                              ? summary_open(selection->cursor.store, &selection->summary, call)
                              : TALLY_OK;
    uint64_t head = selection->cursor.head;
    if (status != TALLY_OK || selection->summary->head >= head ||
        selection->wasted < GREATER((head - selection->summary->head) / WASTED_SHARE, 1)) {
        return status;
    }
    tally_read_options bounds = {.before = head + 1, .no_wait = true};
    status = summary_extend(selection->summary, bounds, until_us, call);
    if (status == TALLY_OK) {
        selection->wasted = 0;
    }
    return status;
}

static tally_status leap(struct selection *selection, int64_t until_us, struct call *call)
{
    tally_status status = prepare_summary(selection, until_us, call);
    if (status != TALLY_OK) {
        return status;
    }
    const struct scan_request *rest = &selection->cursor.rest;
    struct landing to = {rest->after, rest->through, selection->found};
    uint64_t summarized = selection->summary->head;
    if (selection->counts_types && to.after < summarized && summarized <= to.through) {
        leap_by_types(selection, &to);
    } else if (to.after < to.through) {
        (rest->backwards ? leap_backwards : leap_forwards)(selection, &to);
    }
    status = cursor_narrow(&selection->cursor, to.after, to.through, call);
    if (status == TALLY_OK) {
        selection->found = LESSER(to.found, selection->limit);
        selection->until_leap = EVENTS_BETWEEN_LEAPS;
    }
    return status;
}

/* ---- Steps ---- */

static bool ends_a_span(const struct spans *spans, uint64_t position)
{
    size_t i = spans_find(spans, position);
    return i < spans->count && spans->items[i].last == position;
}

static void note_waste(struct selection *selection, uint64_t position)
{
    const struct summary *summary = selection->summary;
    selection->wasted += summary == NULL || position > summary->head;
    selection->until_leap--;
    if (selection->counts_spans && summary != NULL && ends_a_span(&summary->spans, position)) {
        selection->until_leap = 0; /* only whole spans can be counted */
    }
}

static bool is_over(const struct selection *selection)
{
    return selection->found == selection->limit || selection->cursor.scan == NULL;
}

/* Reads one event, and gives it if it is in the range; or leaps. */
static tally_status step(struct selection *selection, const tally_event **event, int64_t until_us,
                         struct call *call)
{
    if (selection->until_leap == 0) {
        tally_status status = call_check_cancelled(call);
        return status == TALLY_OK ? leap(selection, until_us, call) : status;
    }
    if (selection->scan_limit != 0 && selection->cursor.rest.limit == 1) {
        selection->scan_limit = LESSER(2 * selection->scan_limit, TALLY_MAX_POSITION);
        return cursor_set_limit(&selection->cursor, selection->scan_limit, call);
    }
    const tally_event *read = NULL;
    tally_status status = cursor_next(&selection->cursor, &read, call);
    if (read == NULL) {
        return status;
    }
    if (time_range_covers(selection->times, read->time_us, read->time_us)) {
        selection->found++;
        *event = read;
    }
    if (*event == NULL || selection->counts_spans || selection->counts_types) {
        note_waste(selection, read->position);
    }
    return TALLY_OK;
}

tally_status selection_next(struct selection *selection, const tally_event **event,
                            struct call *call)
{
    if (!selection->is_timed) {
        return cursor_next(&selection->cursor, event, call);
    }
    *event = NULL;
    int64_t until_us = call_deadline_us(call);
    tally_status status = TALLY_OK;
    while (status == TALLY_OK && *event == NULL && !is_over(selection)) {
        bool leaps = selection->until_leap == 0;
        status = step(selection, event, until_us, call);
        if (leaps && (status == TALLY_OK || status == TALLY_BUSY) &&
            call_now_us(call) >= until_us) {
            status = call_fail(call, TALLY_BUSY, "the search by time has not ended in time");
        }
    }
    if (*event != NULL && selection->found == selection->limit &&
        !selection->cursor.rest.backwards) {
        selection->cursor.head = (*event)->position;
    }
    if (status == TALLY_OK && *event == NULL) {
        selection_stop(selection);
    }
    return status;
}

tally_status selection_count(struct selection *selection, struct call *call)
{
    tally_status status = TALLY_OK;
    for (uint64_t steps = 1; status == TALLY_OK && !is_over(selection); steps++) {
        const tally_event *event = NULL;
        status = steps % EVENTS_BETWEEN_LEAPS == 0 ? call_check_cancelled(call) : TALLY_OK;
        if (status == TALLY_OK) {
            status = step(selection, &event, INT64_MAX, call);
        }
    }
    return status;
}

void selection_stop(struct selection *selection)
{
    cursor_stop(&selection->cursor);
    summary_close(selection->summary);
    selection->summary = NULL;
}
