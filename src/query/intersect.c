/* A heap orders the conjunctions by the least rank at which each may still have a candidate. The
 * one on top moves on by leapfrogging: each clause in turn raises the rank to its next posting.
 * Beyond its window a clause rules nothing out.
 *
 * 1. No candidate that is still to be given lies below the frontier, or below its conjunction's
 * rank.
 * 2. A window has every posting from the frontier up to its `known`.
 * 3. Postings are asked for only at the frontier, so those below it are never wanted again. */
#include "query/intersect.h"

#include <string.h>

#include "query/postings.h"

struct heap_entry {
    uint64_t rank;
    const struct conjunction *conjunction;
};

static struct posting_cursor *cursor_of(const struct intersection *search,
                                        const struct clause *clause, size_t index)
{
    return &search->cursors[clause->terms[index]];
}

/* ---- The cursors that are due ---- */

static void remove_due(struct intersection *search, struct posting_cursor *cursor)
{
    if (cursor->due_at != 0) {
        struct posting_cursor *moved = search->due[--search->due_count];
        search->due[cursor->due_at - 1] = moved;
        moved->due_at = cursor->due_at;
        cursor->due_at = 0;
    }
}

static void add_due(struct intersection *search, struct posting_cursor *cursor)
{
    if (cursor->due_at == 0) {
        search->due[search->due_count++] = cursor;
        cursor->due_at = search->due_count;
    }
}

size_t intersection_due(const struct intersection *search, struct posting_cursor **cursors,
                        size_t most)
{
    size_t count = LESSER(search->due_count, most);
    for (size_t i = 0; i < count; i++) {
        cursors[i] = search->due[search->due_count - count + i];
    }
    return count;
}

/* ---- Ranges and windows ---- */

static struct position_range range_from(const struct intersection *search, uint64_t rank)
{
    if (rank > search->last) {
        return (struct position_range){0};
    }
    return search->flip == 0
               ? (struct position_range){.after = rank - 1, .through = search->last}
               : (struct position_range){.after = ~search->last - 1, .through = ~rank};
}

struct position_range intersection_left(const struct intersection *search)
{
    return range_from(search, search->frontier);
}

struct position_range intersection_lacking(const struct intersection *search,
                                           const struct posting_cursor *cursor)
{
    return range_from(search, GREATER(search->frontier, cursor->known + 1));
}

void intersection_narrow(struct intersection *search, struct position_range range)
{
    uint64_t first = search->flip == 0 ? range.after + 1 : ~range.through;
    uint64_t last = search->flip == 0 ? range.through : ~(range.after + 1);
    search->frontier = GREATER(search->frontier, first);
    search->last = LESSER(search->last, last);
    search->alone_through = 0;
}

bool intersection_extend(struct intersection *search, struct posting_cursor *cursor,
                         const uint64_t *positions, size_t count, uint64_t reach)
{
    uint64_t from = GREATER(search->frontier, cursor->known + 1);
    uint64_t known = LESSER(reach ^ search->flip, search->last);
    search->alone_through = 0;
    if (known < from) {
        remove_due(search, cursor);
        return true;
    }
    size_t low = 0;
    size_t high = 0;
    if (count > 0) {
        low = numbers_lower_bound(positions, count, search->flip == 0 ? from : ~known);
        high = numbers_lower_bound(positions, count, (search->flip == 0 ? known : ~from) + 1);
    }
    size_t added = high > low ? high - low : 0;
    size_t passed = cursor->count == 0
                        ? 0
                        : numbers_lower_bound(cursor->ranks, cursor->count, search->frontier);
    size_t kept = cursor->count - passed;

    uint64_t *ranks = cursor->ranks;
    if (kept + added > cursor->capacity) {
        size_t capacity = GREATER(kept + added, 2 * cursor->capacity);
        ranks = arena_array(&search->arena, capacity, sizeof *ranks);
        if (ranks == NULL) {
            return false;
        }
        cursor->capacity = capacity;
    }
    if (kept > 0) {
        memmove(ranks, cursor->ranks + passed, kept * sizeof *ranks);
    }
    if (search->flip == 0 && added > 0) {
        memcpy(ranks + kept, positions + low, added * sizeof *ranks);
    }
    for (size_t i = 0; search->flip != 0 && i < added; i++) {
        ranks[kept + i] = ~positions[high - 1 - i];
    }
    cursor->ranks = ranks;
    cursor->count = kept + added;
    cursor->known = known;
    cursor->last_found = 0;
    cursor->last_added = added;
    cursor->density = (float)added / (float)(known - from + 1);
    cursor->loaded = true;
    remove_due(search, cursor);
    return true;
}

/* The index of the first rank in the window that is at least `least`. That is mostly a little
 * beyond the last one found, so this strides on from there before it halves. */
static size_t seek_in_window(struct posting_cursor *cursor, uint64_t least)
{
    const uint64_t *ranks = cursor->ranks;
    size_t low = cursor->last_found;
    size_t high = low;
    if (low > 0 && ranks[low - 1] >= least) {
        low = 0;
    }
    for (size_t stride = 1; high < cursor->count && ranks[high] < least; stride *= 4) {
        low = high + 1;
        high = LESSER(high + stride, cursor->count);
    }
    cursor->last_found =
        low == high ? low : low + numbers_lower_bound(ranks + low, high - low, least);
    return cursor->last_found;
}

/* ---- One conjunction ---- */

/* The least rank from `rank` on that the clause does not rule out. Sets `*holder` to a cursor that
 * has it, or to NULL if it lies beyond a window. */
static uint64_t seek_clause(const struct intersection *search, const struct clause *clause,
                            uint64_t rank, struct posting_cursor **holder)
{
    uint64_t least = UINT64_MAX;
    *holder = NULL;
    for (size_t i = 0; i < clause->count; i++) {
        struct posting_cursor *cursor = cursor_of(search, clause, i);
        size_t at = seek_in_window(cursor, rank);
        bool found = at < cursor->count;
        uint64_t next = found ? cursor->ranks[at] : GREATER(cursor->known + 1, rank);
        if (next < least || (next == least && found)) {
            least = next;
            *holder = found ? cursor : NULL;
        }
    }
    return least;
}

/* Raises `*rank` until no clause rules it out, and returns true with `holders` as seek_clause left
 * it for each. Returns false if it stops short, at a higher rank than it was given. */
static bool leapfrog(const struct intersection *search, const struct conjunction *conjunction,
                     uint64_t *rank, struct posting_cursor **holders, int64_t *work)
{
    const uint64_t start = *rank;
    for (size_t i = 0; i < conjunction->count;) {
        const struct clause *clause = &conjunction->clauses[i];
        uint64_t next = seek_clause(search, clause, *rank, &holders[i]);
        *work -= clause->count;
        bool raised = next > *rank;
        *rank = next;
        if (next != start && (next > search->last || *work <= 0)) {
            return false;
        }
        if (conjunction->anchored && holders[0] == NULL) {
            memset(holders, 0, conjunction->count * sizeof(struct posting_cursor *));
            break;
        }
        i = raised && i > 0 ? 0 : i + 1;
    }
    return true;
}

static float density_of(const struct intersection *search, const struct clause *clause)
{
    float density = 0;
    for (size_t i = 0; i < clause->count; i++) {
        density += cursor_of(search, clause, i)->density;
    }
    return density;
}

/* The first of the clause's cursors whose window ends before the frontier, or NULL. */
static struct posting_cursor *first_behind(const struct intersection *search,
                                           const struct clause *clause)
{
    for (size_t i = 0; i < clause->count; i++) {
        if (cursor_of(search, clause, i)->known < search->frontier) {
            return cursor_of(search, clause, i);
        }
    }
    return NULL;
}

/* The clause that drives the intersection at the frontier: the rarest that has a posting there, or
 * if none has, the rarest of all. Types that were never fetched are taken to be common. */
static size_t choose_driver(const struct intersection *search,
                            const struct conjunction *conjunction,
                            struct posting_cursor *const *holders)
{
    size_t best = 0;
    for (size_t i = 1; i < conjunction->count && !conjunction->anchored; i++) {
        const struct clause *clause = &conjunction->clauses[i];
        bool holds = holders[i] != NULL;
        if (holds != (holders[best] != NULL)) {
            best = holds ? i : best;
        } else if ((holds || !clause->of_types || first_behind(search, clause)->loaded) &&
                   density_of(search, clause) < density_of(search, &conjunction->clauses[best])) {
            best = i;
        }
    }
    return best;
}

/* Whether a clause costs less to fetch than the events that it may rule out. One that many items
 * share serves them all. */
static bool is_worth_fetching(const struct intersection *search, const struct clause *clause,
                              const struct clause *driver)
{
    const struct fetch_policy *policy = search->policy;
    size_t uses = search->plan.terms[clause->terms[0]].uses;
    size_t candidates = 0;
    for (size_t i = 0; i < driver->count; i++) {
        candidates += cursor_of(search, driver, i)->last_added;
    }
    return candidates * uses > policy->few_candidates &&
           (policy->most_density_ratio == 0 ||
            density_of(search, clause) <=
                (float)(policy->most_density_ratio * uses) * density_of(search, driver));
}

/* Lists the conjunction's cursors that have run low, for the next batch. */
static void note_low(struct intersection *search, const struct conjunction *conjunction,
                     size_t driver)
{
    for (size_t i = 0; i < conjunction->count; i++) {
        const struct clause *clause = &conjunction->clauses[i];
        bool followed =
            i == driver || is_worth_fetching(search, clause, &conjunction->clauses[driver]);
        for (size_t j = 0; j < clause->count; j++) {
            struct posting_cursor *cursor = cursor_of(search, clause, j);
            size_t left = cursor->count - seek_in_window(cursor, search->frontier);
            if (followed ? cursor->known < search->last && left <= cursor->last_added / 2
                         : search->policy->refreshes_dense && cursor->loaded &&
                               cursor->known < search->frontier) {
                add_due(search, cursor);
            }
        }
    }
}

/* The cursor to extend before the frontier is given as a candidate, or NULL. */
static struct posting_cursor *find_needed(const struct intersection *search,
                                          const struct conjunction *conjunction,
                                          struct posting_cursor *const *holders, size_t driver)
{
    if (holders[driver] == NULL) {
        return first_behind(search, &conjunction->clauses[driver]);
    }
    for (size_t i = 0; i < conjunction->count; i++) {
        const struct clause *clause = &conjunction->clauses[i];
        if (holders[i] == NULL &&
            is_worth_fetching(search, clause, &conjunction->clauses[driver])) {
            return first_behind(search, clause);
        }
    }
    return NULL;
}

/* ---- The union ---- */

/* Gives the conjunction on top a higher rank, or drops it if that is past the end. */
static void move_top(struct intersection *search, uint64_t rank, int64_t *work)
{
    struct heap_entry *heap = search->heap;
    struct heap_entry moved = {.rank = rank, .conjunction = heap[0].conjunction};
    if (rank > search->last) {
        moved = heap[--search->heap_count];
    }
    size_t at = 0;
    for (size_t child = 1; child < search->heap_count; child = 2 * at + 1, --*work) {
        child += child + 1 < search->heap_count && heap[child + 1].rank < heap[child].rank;
        if (heap[child].rank >= moved.rank) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = moved;
}

/* The rank up to which the conjunction on top stays there. */
static uint64_t end_of_lead(const struct intersection *search)
{
    uint64_t rank = search->last;
    for (size_t i = 1; i < LESSER(search->heap_count, 3); i++) {
        rank = LESSER(rank, search->heap[i].rank);
    }
    return rank;
}

/* Whether the driver's next postings are candidates too, with no other clause to consult. */
static bool drives_alone(const struct intersection *search, const struct conjunction *conjunction,
                         size_t driver)
{
    for (size_t i = 0; i < conjunction->count; i++) {
        const struct clause *clause = &conjunction->clauses[i];
        for (size_t j = 0; j < clause->count && i != driver; j++) {
            if (cursor_of(search, clause, j)->known >= search->frontier) {
                return false;
            }
        }
    }
    return conjunction->clauses[driver].count == 1 && !search->policy->batches &&
           search->policy->admits == NULL;
}

static enum intersection_step give(struct intersection *search, uint64_t rank)
{
    search->candidate = rank ^ search->flip;
    search->frontier = rank + 1;
    return INTERSECTION_CANDIDATE;
}

/* Kept out of its caller, whose short cut would otherwise pay for this frame. */
__attribute__((noinline)) static enum intersection_step search_heap(struct intersection *search,
                                                                    int64_t *work)
{
    const struct fetch_policy *policy = search->policy;
    while (search->heap_count > 0) {
        const struct conjunction *conjunction = search->heap[0].conjunction;
        uint64_t rank = search->frontier = GREATER(search->frontier, search->heap[0].rank);
        if (rank > search->last) {
            break;
        }
        if (*work <= 0) {
            return INTERSECTION_PAUSED;
        }
        struct posting_cursor *holders[PLAN_MOST_CLAUSES];
        holders[0] = NULL;
        if (!leapfrog(search, conjunction, &rank, holders, work) ||
            (rank > search->frontier && rank > end_of_lead(search))) {
            move_top(search, rank, work);
            continue;
        }
        search->frontier = rank;
        size_t driver = choose_driver(search, conjunction, holders);
        if (policy->batches) {
            note_low(search, conjunction, driver);
        }
        search->cursor = find_needed(search, conjunction, holders, driver);
        if (search->cursor != NULL) {
            if (policy->batches) { /* to the end of the list, from which batches are taken */
                remove_due(search, search->cursor);
                add_due(search, search->cursor);
            }
            return INTERSECTION_NEEDS_POSTINGS;
        }
        assert(holders[driver] != NULL);
        search->cursor = holders[driver];
        search->index = search->cursor->last_found;
        if (policy->admits == NULL || conjunction->item == NULL ||
            policy->admits(search->context, search->cursor, search->index, conjunction->item)) {
            search->alone_through =
                drives_alone(search, conjunction, driver) ? end_of_lead(search) : 0;
            return give(search, rank);
        }
        move_top(search, rank + 1, work);
    }
    search->frontier = GREATER(search->frontier, search->last + 1);
    return INTERSECTION_ENDED;
}

enum intersection_step intersection_next(struct intersection *search, int64_t *work)
{
    if (search->alone_through != 0) {
        struct posting_cursor *cursor = search->cursor;
        size_t next = search->index + 1;
        if (next < cursor->count && cursor->ranks[next] <= search->alone_through) {
            --*work;
            cursor->last_found = search->index = next;
            return give(search, cursor->ranks[next]);
        }
        search->alone_through = 0;
    }
    return search_heap(search, work);
}

/* ---- Opening ---- */

static bool open_batches(struct intersection *search)
{
    search->due =
        arena_array(&search->arena, search->cursor_count, sizeof(struct posting_cursor *));
    for (size_t i = 0; i < search->plan.count && search->due != NULL; i++) {
        const struct conjunction *conjunction = &search->plan.conjunctions[i];
        for (size_t j = 0; j < conjunction->count && !conjunction->clauses[j].of_types; j++) {
            add_due(search, cursor_of(search, &conjunction->clauses[j], 0));
        }
    }
    return search->due != NULL;
}

bool intersection_open(struct intersection *search, const tally_query *query,
                       struct position_range range, bool backwards,
                       const struct fetch_policy *policy)
{
    arena_clear(&search->arena);
    search->policy = policy;
    search->flip = backwards ? UINT64_MAX : 0;
    search->frontier = 0;
    search->last = UINT64_MAX;
    search->cursor_count = 0;
    search->heap_count = 0;
    search->due_count = 0;
    intersection_narrow(search, range);

    struct plan *plan = &search->plan;
    if (!plan_build(plan, query, policy->filter_by_types, &search->arena)) {
        return false;
    }
    search->cursors = arena_array(&search->arena, plan->term_count, sizeof *search->cursors);
    search->heap = arena_array(&search->arena, plan->count, sizeof *search->heap);
    if (search->cursors == NULL || search->heap == NULL) {
        return false;
    }
    for (; search->cursor_count < plan->term_count; search->cursor_count++) {
        search->cursors[search->cursor_count].term = plan->terms[search->cursor_count].term;
    }
    for (; search->heap_count < plan->count; search->heap_count++) {
        search->heap[search->heap_count].conjunction = &plan->conjunctions[search->heap_count];
    }
    return !policy->batches || open_batches(search);
}

void intersection_free(struct intersection *search)
{
    arena_free(&search->arena);
}
