#include "engines/embedded/index/search.h"

#include "engines/embedded/index/list.h"
#include "query/match.h"

/* What things cost, in postings. */
#define FILTER_WORK 16
#define LIST_WORK 128
#define EVENT_WORK 32
#define EVENT_BYTES_PER_WORK 64

/* The tail's postings are copied so many at a time. */
#define TAIL_WINDOW 64

#define OPEN_LISTS 8

#define PREFETCHED_EVENT_BYTES 512

/* With a tag this rare, reading its events costs less than opening another list. */
static const struct fetch_policy policy = {.filter_by_types = true, .few_candidates = 8};

struct step {
    struct search *search;
    struct index *index;
    struct arena *arena;
    struct visitor *visitor;
    int64_t *work;
    bool has_prefetched;
    bool met_damage; /* beyond the candidates */
    uint64_t tail_window[TAIL_WINDOW];

    /* So that a long list is not opened again for each of its segments. */
    struct open_list {
        const struct posting_cursor *cursor;
        const struct run *run;
        struct list *list;
    } open[OPEN_LISTS];
};

/* Some of a term's postings: all that it has, from the search's position up to `reach`. */
struct window {
    const uint64_t *positions;
    size_t count;
    uint64_t reach;
};

void search_start(struct search *search, const tally_query *query, struct range range)
{
    search->left = range;
    search->query = query;
    search->indexed = false;
    search->candidate_count = search->examined = 0;
    search->fetching = (struct fetching){.is_history = range.after == 0};
}

/* ---- Postings ---- */

static void copy_window(struct step *step, const struct postings *tail, uint64_t term,
                        struct position_range lacking, struct window *window)
{
    const struct posting_list *list = postings_find(tail, term);
    if (list == NULL) {
        return;
    }
    size_t low = numbers_lower_bound(list->numbers, list->count, lacking.after + 1);
    size_t high = numbers_lower_bound(list->numbers, list->count, lacking.through + 1);
    bool backwards = step->search->left.backwards;
    window->count = LESSER(high - low, TAIL_WINDOW);
    window->positions =
        memcpy(step->tail_window, list->numbers + (backwards ? high - window->count : low),
               window->count * sizeof *list->numbers);
    if (window->count < high - low) {
        window->reach = window->positions[backwards ? 0 : window->count - 1];
    }
}

/* Like the cache, it is only for transactions that see a sound and lasting log. */
static struct shared_tail *shared_tail_of(const struct step *step)
{
    return step->index->log->cache.cache == NULL ? NULL : step->search->shared_tail;
}

static tally_status window_of_tail(struct step *step, uint64_t term, struct position_range lacking,
                                   struct window *window)
{
    struct shared_tail *shared = shared_tail_of(step);
    if (shared != NULL && shared_tail_lock(shared, step->index, lacking.through)) {
        copy_window(step, &shared->postings, term, lacking, window);
        shared_tail_unlock(shared);
        return TALLY_OK;
    }
    tally_status status = index_catch_up(step->index, lacking.through, false);
    if (status == TALLY_OK) {
        copy_window(step, &step->index->tail, term, lacking, window);
    }
    return status;
}

static tally_status window_of_run(struct step *step, const struct posting_cursor *cursor,
                                  const struct run *run, uint64_t from, struct window *window)
{
    struct database *db = step->index->log->db;
    struct open_list *open =
        &step->open[(cursor - step->search->intersection.cursors) % OPEN_LISTS];
    if (open->cursor != cursor || open->run != run) {
        bool may_exist = false;
        tally_status status = list_may_exist(db, step->index->cache, run, cursor->term, &may_exist);
        if (status != TALLY_OK || !may_exist) {
            return status;
        }
        if (open->list == NULL) {
            open->list = arena_array(step->arena, 1, sizeof *open->list);
        }
        if (open->list == NULL) {
            return call_no_memory(db->call);
        }
        open->cursor = NULL;
        status = list_find(db, step->index->cache, run, cursor->term, step->arena, open->list);
        if (status != TALLY_OK) {
            return status;
        }
        open->cursor = cursor;
        open->run = run;
        *step->work -= LIST_WORK + (int64_t)open->list->segment_count;
    }
    tally_status status =
        list_load_from(db, open->list, from, step->search->left.backwards, &window->reach);
    window->positions = open->list->positions;
    window->count = open->list->position_count;
    return status;
}

/* The first term that a step asks for is likely to drive it through the nearest runs. */
static void prefetch_lists(struct step *step, uint64_t term, struct position_range lacking)
{
    const run_vector *runs = &step->index->runs;
    const struct run *nearest[LIST_PREFETCHED_RUNS];
    size_t count = 0;
    for (size_t i = 0; i < runs->count && count < LESSER(step->visitor->wanted, COUNT_OF(nearest));
         i++) {
        const struct run *run =
            &runs->items[step->search->left.backwards ? runs->count - 1 - i : i];
        if (run->through > lacking.after && run->after < lacking.through) {
            nearest[count++] = run;
        }
    }
    list_prefetch(step->index->cache, nearest, count, term);
    step->has_prefetched = true;
}

/* Extends the cursor from the nearest run that has its term, or from the tail. */
static tally_status fetch_postings(struct step *step, struct posting_cursor *cursor)
{
    assert(cursor != NULL);
    struct intersection *intersection = &step->search->intersection;
    struct position_range lacking = intersection_lacking(intersection, cursor);
    bool backwards = step->search->left.backwards;
    size_t run_count = step->index->runs.count;
    struct window window = {.reach = backwards ? lacking.after + 1 : lacking.through};
    if (!step->has_prefetched) {
        prefetch_lists(step, cursor->term, lacking);
    }
    for (size_t i = 0; i <= run_count && window.count == 0; i++) {
        size_t part = backwards ? run_count - i : i;
        const struct run *run = part < run_count ? &step->index->runs.items[part] : NULL;
        struct position_range within = {
            .after = GREATER(lacking.after, run == NULL ? step->index->tail_after : run->after),
            .through = run == NULL ? lacking.through : LESSER(lacking.through, run->through),
        };
        if (within.after >= within.through) {
            continue;
        }
        *step->work -= FILTER_WORK;
        window.reach = backwards ? within.after + 1 : within.through;
        uint64_t from = backwards ? within.through : within.after + 1;
        tally_status status = run == NULL ? window_of_tail(step, cursor->term, within, &window)
                                          : window_of_run(step, cursor, run, from, &window);
        if (status != TALLY_OK) {
            return status;
        }
    }
    *step->work -= (int64_t)window.count / 4;
    return intersection_extend(intersection, cursor, window.positions, window.count, window.reach)
               ? TALLY_OK
               : call_no_memory(step->index->log->db->call);
}

static tally_status may_have_term(struct index *index, uint64_t term, struct range range, bool *may)
{
    const struct posting_list *list = postings_find(&index->tail, term);
    *may = list != NULL && list->numbers[list->count - 1] > range.after;
    tally_status status = TALLY_OK;
    const struct run *runs = index->runs.items;
    for (size_t i = index->runs.count;
         i-- > 0 && runs[i].through > range.after && status == TALLY_OK && !*may;) {
        status = list_may_exist(index->log->db, index->cache, &runs[i], term, may);
    }
    return status;
}

tally_status search_may_match(struct index *index, const tally_query *query, struct range range,
                              bool *may)
{
    assert(index->tail_through >= range.through);
    *may = query->item_count == 0 || query_is_large(query);
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < query->item_count && status == TALLY_OK && !*may; i++) {
        const tally_query_item *item = &query->items[i];
        *may = true;
        for (size_t j = 0; j < item->tag_count && status == TALLY_OK && *may; j++) {
            status = may_have_term(index, term_of_tag(item->tags[j]), range, may);
        }
    }
    return status;
}

/* ---- Events ---- */

static tally_status examine(void *context, const struct record *record, uint64_t position,
                            bool *stop)
{
    struct step *step = context;
    struct visitor *visitor = step->visitor;
    const tally_query *query = step->search->query;
    if (query_matches(query, record)) {
        tally_status status = visitor->visit(visitor->context, record, position, &visitor->enough);
        if (status != TALLY_OK) {
            return status;
        }
    }
    search_pass(step->search, position);
    *step->work -= EVENT_WORK + (int64_t)(record->encoded.size / EVENT_BYTES_PER_WORK);
    *stop = visitor->enough || *step->work <= 0;
    return TALLY_OK;
}

static tally_status step_in_order(struct step *step)
{
    struct search *search = step->search;
    struct visitor each = {.visit = examine, .context = step};
    struct visitor *visitor = search->query->item_count == 0 ? step->visitor : &each;
    tally_status status = log_walk(step->index->log, search->left, visitor);
    if (status == TALLY_OK && !visitor->enough) {
        search->left.after = search->left.through;
    }
    return status;
}

/* Finds none only if the search has ended or paused. */
static tally_status find_candidates(struct step *step)
{
    struct search *search = step->search;
    size_t most = (size_t)LESSER(GREATER(step->visitor->wanted, 1), SEARCH_CANDIDATES);
    search->candidate_count = search->examined = 0;
    tally_status status = TALLY_OK;
    enum intersection_step next = INTERSECTION_CANDIDATE;
    while (status == TALLY_OK && search->candidate_count < most && next != INTERSECTION_PAUSED &&
           next != INTERSECTION_ENDED) {
        next = intersection_next(&search->intersection, step->work);
        if (next == INTERSECTION_CANDIDATE) {
            search->candidates[search->candidate_count++] = search->intersection.candidate;
        } else if (next == INTERSECTION_NEEDS_POSTINGS) {
            status = fetch_postings(step, search->intersection.cursor);
        }
    }
    if (search->candidate_count == 0 && next == INTERSECTION_ENDED) {
        search->left.after = search->left.through;
    }
    cache_prefetch(step->index->log->cache, search->candidates, search->candidate_count, 0,
                   PREFETCHED_EVENT_BYTES);
    search->fetching.upcoming = search->candidates;
    search->fetching.upcoming_count = search->candidate_count;

    /* The candidates before the damage are sound, and the next step will meet it again. */
    step->met_damage = status == TALLY_DAMAGED && search->candidate_count > 0;
    return step->met_damage ? TALLY_OK : status;
}

static tally_status step_by_index(struct step *step)
{
    struct search *search = step->search;
    struct shared_tail *shared = shared_tail_of(step);
    tally_status status = shared != NULL
                              ? shared_tail_catch_up(shared, step->index, search->left.through)
                              : index_catch_up(step->index, search->left.through, false);
    for (bool stop = false; status == TALLY_OK && !stop;) {
        if (search->examined == search->candidate_count) {
            status = step->met_damage ? TALLY_OK : find_candidates(step);
            stop = search->examined == search->candidate_count;
            continue;
        }
        uint64_t position = search->candidates[search->examined];
        struct record record;
        status = log_fetch(step->index->log, position, &search->fetching, &record);
        if (status == TALLY_OK) {
            status = examine(step, &record, position, &stop);
        }
        search->examined += status == TALLY_OK;
    }
    return status;
}

tally_status search_step(struct search *search, struct index *index, struct search_scratch *scratch,
                         struct visitor *visitor, int64_t *work)
{
    if (search_is_over(search)) {
        return TALLY_OK;
    }
    struct step step = {
        .search = search,
        .index = index,
        .arena = &scratch->lists,
        .visitor = visitor,
        .work = work,
    };
    struct position_range left = {.after = search->left.after, .through = search->left.through};
    if (!search->indexed && plan_prefers_scan(search->query, left.through - left.after)) {
        return step_in_order(&step);
    }
    if (!search->indexed && !intersection_open(&search->intersection, search->query, left,
                                               search->left.backwards, &policy)) {
        return call_no_memory(index->log->db->call);
    }
    search->indexed = true;
    if (scratch->lists.size > 0) {
        arena_clear(&scratch->lists);
    }
    return step_by_index(&step);
}

void search_free(struct search *search)
{
    intersection_free(&search->intersection);
}

void search_scratch_free(struct search_scratch *scratch)
{
    arena_free(&scratch->lists);
    search_free(&scratch->condition);
}
