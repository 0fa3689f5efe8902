/* The runs and the tail are searched one after another. Within each, a round gathers the first few
 * candidates of every item by intersecting lists, and then judges each by its event.
 *
 * The code reads as if it always went forwards. It works on ranks: a position as it is, or with its
 * bits flipped to go backwards. */
#include "embedded/search.h"

#include <stdlib.h>

#include "core/query.h"
#include "embedded/list.h"

#define NO_RANK UINT64_MAX
#define MOST_CANDIDATES 4096

/* With a tag this rare, reading its events costs less than opening the lists of the types. */
#define FEW_POSITIONS 8

struct searcher {
    struct index *index;
    struct database *db;
    struct search_scratch *scratch;
    const tally_query *query;
    bool backwards;
    size_t wanted; /* candidates in a round */

    const struct run *run; /* NULL for the tail */
    uint64_t first_rank;   /* of the round; `last_rank` falls once it has enough candidates */
    uint64_t last_rank;
};

/* The lists of one item that exist in the run. */
struct sieve {
    struct list **tags; /* the rarest first */
    size_t tag_count;
    struct list **types;
    size_t type_count;
};

/* It is its own inverse. */
static uint64_t rank_of(const struct searcher *searcher, uint64_t position)
{
    return searcher->backwards ? ~position : position;
}

static tally_status may_exist(struct searcher *searcher, uint64_t term, bool *may)
{
    if (searcher->run == NULL) {
        *may = postings_find(&searcher->index->tail, term) != NULL;
        return TALLY_OK;
    }
    return list_may_exist(searcher->db, searcher->index->cache, searcher->run, term, may);
}

/* Adds the list of a term that may exist to `lists`, unless it is empty. */
static tally_status open_list(struct searcher *searcher, uint64_t term, struct list **lists,
                              size_t *count)
{
    struct list *list = arena_array(&searcher->scratch->lists, 1, sizeof *list);
    if (list == NULL) {
        return call_no_memory(searcher->db->call);
    }
    tally_status status = TALLY_OK;
    if (searcher->run == NULL) {
        const struct posting_list *found = postings_find(&searcher->index->tail, term);
        list_borrow(list, found->numbers, found->count);
    } else {
        status = list_find(searcher->db, searcher->index->cache, searcher->run, term,
                           &searcher->scratch->lists, list);
    }
    if (status == TALLY_OK && list->count > 0) {
        lists[(*count)++] = list;
    }
    return status;
}

static int compare_lengths(const void *left, const void *right)
{
    uint64_t a = (*(struct list *const *)left)->count;
    uint64_t b = (*(struct list *const *)right)->count;
    return (a > b) - (a < b);
}

static tally_status open_tags(struct searcher *searcher, const tally_query_item *item,
                              struct sieve *sieve, bool *possible)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < item->tag_count && status == TALLY_OK && *possible; i++) {
        status = open_list(searcher, term_of_tag(item->tags[i]), sieve->tags, &sieve->tag_count);
        *possible = sieve->tag_count == i + 1;
    }
    qsort(sieve->tags, sieve->tag_count, sizeof(struct list *), compare_lengths);
    return status;
}

static tally_status open_types(struct searcher *searcher, const tally_query_item *item,
                               struct sieve *sieve, bool *possible)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < item->type_count && status == TALLY_OK; i++) {
        uint64_t term = term_of_type(item->types[i]);
        bool may = false;
        status = may_exist(searcher, term, &may);
        if (status == TALLY_OK && may) {
            status = open_list(searcher, term, sieve->types, &sieve->type_count);
        }
    }
    *possible = sieve->type_count > 0;
    return status;
}

static tally_status open_sieve(struct searcher *searcher, const tally_query_item *item,
                               struct sieve *sieve, bool *possible)
{
    *possible = item->tag_count <= RECORD_MAX_TAGS;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < item->tag_count && status == TALLY_OK && *possible; i++) {
        status = may_exist(searcher, term_of_tag(item->tags[i]), possible);
    }
    if (status != TALLY_OK || !*possible) {
        return status;
    }
    arena_clear(&searcher->scratch->lists);
    struct list **lists = arena_array(&searcher->scratch->lists, item->tag_count + item->type_count,
                                      sizeof(struct list *));
    if (lists == NULL) {
        return call_no_memory(searcher->db->call);
    }
    *sieve = (struct sieve){.tags = lists, .types = lists + item->tag_count};
    status = open_tags(searcher, item, sieve, possible);
    if (status != TALLY_OK || !*possible || item->type_count == 0 ||
        (sieve->tag_count > 0 && sieve->tags[0]->count <= FEW_POSITIONS)) {
        return status;
    }
    return open_types(searcher, item, sieve, possible);
}

/* Raises `*rank` to the least that any of the lists has. */
static tally_status seek_any(struct searcher *searcher, struct list **lists, size_t count,
                             uint64_t *rank)
{
    uint64_t target = rank_of(searcher, *rank);
    *rank = NO_RANK;
    for (size_t i = 0; i < count; i++) {
        uint64_t found;
        tally_status status =
            list_seek(searcher->db, lists[i], target, searcher->backwards, &found);
        if (status != TALLY_OK) {
            return status;
        }
        if (found != 0 && rank_of(searcher, found) < *rank) {
            *rank = rank_of(searcher, found);
        }
    }
    return TALLY_OK;
}

/* Raises `*rank` to the least that all the tags and one of the types have, or out of the round. */
static tally_status seek_all(struct searcher *searcher, const struct sieve *sieve, uint64_t *rank)
{
    size_t parties = sieve->tag_count + (sieve->type_count > 0);
    tally_status status = TALLY_OK;
    size_t agreed = 0;
    for (size_t i = 0; agreed < parties && *rank <= searcher->last_rank && status == TALLY_OK;
         i = i + 1 == parties ? 0 : i + 1) {
        uint64_t proposed = *rank;
        status = i < sieve->tag_count ? seek_any(searcher, &sieve->tags[i], 1, rank)
                                      : seek_any(searcher, sieve->types, sieve->type_count, rank);
        agreed = *rank == proposed ? agreed + 1 : 1;
    }
    return status;
}

static int compare_ranks(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Keeps the first `wanted` candidates, once each. If that is how many there are, the round ends at
 * the last of them, because an item may have more beyond it. */
static void trim_candidates(struct searcher *searcher, bool sorted)
{
    struct buffer *candidates = &searcher->scratch->candidates;
    uint64_t *ranks = (void *)candidates->bytes;
    size_t count = candidates->size / sizeof *ranks;
    if (!sorted) {
        qsort(ranks, count, sizeof *ranks, compare_ranks);
    }
    size_t kept = 1;
    for (size_t i = 1; i < count && kept < searcher->wanted; i++) {
        if (ranks[i] != ranks[kept - 1]) {
            ranks[kept++] = ranks[i];
        }
    }
    candidates->size = kept * sizeof *ranks;
    if (kept == searcher->wanted) {
        searcher->last_rank = ranks[kept - 1];
    }
}

static tally_status gather(struct searcher *searcher, const tally_query_item *item)
{
    struct buffer *candidates = &searcher->scratch->candidates;
    size_t size_before = candidates->size;
    struct sieve sieve = {0};
    bool possible = false;
    tally_status status = open_sieve(searcher, item, &sieve, &possible);
    uint64_t rank = searcher->first_rank;
    for (size_t i = 0; i < searcher->wanted && status == TALLY_OK && possible; i++, rank++) {
        status = seek_all(searcher, &sieve, &rank);
        if (rank > searcher->last_rank) {
            break;
        }
        buffer_put(candidates, &rank, sizeof rank);
    }
    if (status == TALLY_OK && candidates->failed) {
        return call_no_memory(searcher->db->call);
    }
    if (status == TALLY_OK && candidates->size > size_before) {
        trim_candidates(searcher, size_before == 0);
    }
    return status;
}

static tally_status judge_candidates(struct searcher *searcher, struct visitor *visitor)
{
    const uint64_t *ranks = (const void *)searcher->scratch->candidates.bytes;
    size_t count = searcher->scratch->candidates.size / sizeof *ranks;
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK && !visitor->enough; i++) {
        uint64_t position = rank_of(searcher, ranks[i]);
        struct record record;
        status = log_fetch(searcher->index->log, position, &record);
        if (status == TALLY_OK && query_matches(searcher->query, &record)) {
            status = visitor->visit(visitor->context, &record, position, &visitor->enough);
        }
    }
    return status;
}

static tally_status search_part(struct searcher *searcher, struct range range,
                                struct visitor *visitor)
{
    const struct run *run = searcher->run;
    uint64_t after = GREATER(range.after, run == NULL ? searcher->index->tail_after : run->after);
    uint64_t through = run == NULL ? range.through : LESSER(range.through, run->through);
    if (after >= through) {
        return TALLY_OK;
    }
    uint64_t end = rank_of(searcher, range.backwards ? after + 1 : through);
    searcher->first_rank = rank_of(searcher, range.backwards ? through : after + 1);
    tally_status status = TALLY_OK;
    while (searcher->first_rank <= end && status == TALLY_OK && !visitor->enough) {
        searcher->last_rank = end;
        buffer_clear(&searcher->scratch->candidates);
        for (size_t i = 0; i < searcher->query->item_count && status == TALLY_OK; i++) {
            status = gather(searcher, &searcher->query->items[i]);
        }
        if (status == TALLY_OK) {
            status = judge_candidates(searcher, visitor);
        }
        if (searcher->last_rank < end) {
            searcher->wanted = LESSER(searcher->wanted * 4, MOST_CANDIDATES);
        }
        searcher->first_rank = searcher->last_rank + 1;
    }
    return status;
}

tally_status search(struct index *index, struct search_scratch *scratch, const tally_query *query,
                    struct range range, size_t expected, struct visitor *visitor)
{
    if (query->item_count == 0 || range.after >= range.through) {
        return log_walk(index->log, range, visitor);
    }
    struct searcher searcher = {
        .index = index,
        .db = index->log->db,
        .scratch = scratch,
        .query = query,
        .backwards = range.backwards,
        .wanted = LESSER(GREATER(expected, 1), MOST_CANDIDATES),
    };
    tally_status status = index_catch_up(index, range.through, false);
    size_t run_count = index_run_count(index);
    for (size_t i = 0; i <= run_count && status == TALLY_OK && !visitor->enough; i++) {
        size_t part = range.backwards ? run_count - i : i;
        searcher.run = part < run_count ? &index_runs(index)[part] : NULL;
        status = search_part(&searcher, range, visitor);
    }
    return status;
}

void search_scratch_free(struct search_scratch *scratch)
{
    arena_free(&scratch->lists);
    buffer_free(&scratch->candidates);
}
