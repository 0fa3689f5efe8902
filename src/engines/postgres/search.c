#include "engines/postgres/search.h"

#include <inttypes.h>

#include "format/chunk.h"
#include "query/match.h"

/* The first steps are small, for readers that stop early, and later ones larger. */
#define FIRST_ROWS 32
#define MOST_ROWS 1024

/* A row has from one posting to hundreds. Pages of them stop growing at this size. */
#define PLENTY_OF_POSTING_BYTES (64 * KIB)

/* Of one step, in postings: about a millisecond. */
#define STEP_WORK 65536

/* To find a chunk by the index costs about as much as to read this many in order. */
#define CHUNKS_PER_LOOKUP 4

/* A page with hits in fewer chunks says nothing of those to come. */
#define FEWEST_DENSE_CHUNKS 16

/* A round trip costs as much as some dozens of chunks, and a chunk as some hundreds of postings. */
static const struct fetch_policy policy = {
    .filter_by_types = true,
    .few_candidates = 64,
    .most_density_ratio = 16,
    .batches = true,
    .refreshes_dense = true,
};

static size_t rows_for_step(const struct sql_search *search)
{
    size_t first = (size_t)LESSER(search->wanted, FIRST_ROWS);
    return LESSER(first << LESSER(search->steps, 10), MOST_ROWS);
}

static size_t candidates_left(const struct sql_search *search)
{
    return search->candidates.count - search->candidates_done;
}

static uint64_t candidate_at(const struct sql_search *search, size_t index)
{
    return search->candidates.items[search->candidates_done + index];
}

static void learn_head(struct sql_search *search, uint64_t head)
{
    if (search->finds_head) {
        search->finds_head = false;
        search->erasures = search->page.erasures;
        search->through = search->left.through = LESSER(search->left.through, head);
    }
}

/* Takes `done` off the near end of what is left. */
static void advance(struct sql_search *search, struct position_range done)
{
    if (search->backwards) {
        search->left.through = LESSER(search->left.through, done.after);
    } else {
        search->left.after = GREATER(search->left.after, done.through);
    }
}

static bool is_left(const struct sql_search *search, uint64_t position)
{
    return position > search->left.after && position <= search->left.through;
}

static tally_status add_hits(struct sql_search *search, const struct chunk *chunk,
                             struct call *call)
{
    struct decoder records = decoder_of(chunk->records);
    for (uint64_t position = chunk->first; position < chunk->first + chunk->count; position++) {
        struct sql_hit hit = {.position = position};
        tally_status status = chunk_take_record(&records, position, &hit.record, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (is_left(search, position) && query_matches(search->query, &hit.record)) {
            vector_push(&search->hits, hit);
        }
    }
    return search->hits.failed ? call_no_memory(call) : TALLY_OK;
}

static tally_status report_missing(uint64_t position, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED, "the events near position %" PRIu64 " are missing",
                     position);
}

/* The position that the next chunk must hold, or 0 if nothing more is wanted from this page. */
static uint64_t next_wanted(const struct sql_search *search)
{
    if (search->indexed && !search->dense) {
        return candidates_left(search) > 0 ? candidate_at(search, 0) : 0;
    }
    return sql_search_is_over(search) ? 0
           : search->backwards        ? search->left.through
                                      : search->left.after + 1;
}

static void reverse_hits(struct sql_search *search, size_t from)
{
    struct sql_hit *hits = search->hits.items;
    for (size_t to = search->hits.count; from + 1 < to; from++, to--) {
        struct sql_hit swapped = hits[from];
        hits[from] = hits[to - 1];
        hits[to - 1] = swapped;
    }
}

/* Changes nothing if it fails. */
static tally_status take_chunk(struct sql_search *search, const struct sql_row *row,
                               struct chunk *chunk, struct call *call)
{
    tally_status status = chunk_open_by_last(row->bytes, row->last, chunk, call);
    if (status != TALLY_OK) {
        return status;
    }
    struct position_range held = {.after = chunk->first - chunk->gap - 1, .through = row->last};
    if (next_wanted(search) <= held.after || next_wanted(search) > held.through) {
        return report_missing(next_wanted(search), call);
    }
    size_t earlier = search->hits.count;
    status = add_hits(search, chunk, call);
    if (status != TALLY_OK) {
        search->hits.count = earlier;
        return status;
    }
    if (search->backwards) {
        reverse_hits(search, earlier);
    }
    advance(search, held);
    while (candidates_left(search) > 0 && !is_left(search, candidate_at(search, 0))) {
        search->candidates_done++;
    }
    return TALLY_OK;
}

static uint64_t length_left(const struct sql_search *search)
{
    return search->left.through - LESSER(search->left.after, search->left.through);
}

/* How much of a page was of use. */
struct yield {
    size_t chunks;      /* with hits */
    uint64_t positions; /* of those */
    size_t bytes;       /* likewise */
    size_t all_bytes;
};

/* What precedes a damaged chunk is still delivered; the next step then starts at the damage. */
static tally_status take_page(struct sql_search *search, struct call *call)
{
    const struct sql_page *page = &search->page;
    if (page->count == 0 && next_wanted(search) != 0) {
        return report_missing(next_wanted(search), call);
    }
    const uint64_t length = length_left(search);
    struct yield yield = {0};
    for (size_t i = 0; i < page->count && next_wanted(search) != 0; i++) {
        const struct sql_row *row = &page->rows[search->backwards ? page->count - 1 - i : i];
        size_t earlier = search->hits.count;
        struct chunk chunk;
        tally_status status = take_chunk(search, row, &chunk, call);
        if (status != TALLY_OK) {
            return i == 0 ? status : TALLY_OK;
        }
        yield.all_bytes += row->bytes.size;
        if (search->hits.count > earlier) {
            yield.chunks++;
            yield.positions += chunk.count;
            yield.bytes += row->bytes.size;
        }
    }
    search->dense = search->indexed && yield.chunks >= FEWEST_DENSE_CHUNKS &&
                    yield.positions * CHUNKS_PER_LOOKUP >= length - length_left(search) &&
                    yield.bytes * CHUNKS_PER_LOOKUP >= yield.all_bytes;
    return TALLY_OK;
}

static tally_status fetch_in_order(struct sql_search *search, const struct sql_source *source)
{
    struct sql_step step = {
        .statement = search->backwards ? SQL_CHUNKS_BACKWARDS : SQL_CHUNKS_FORWARDS,
        .values = {sql_number(search->backwards ? search->left.through : search->left.after),
                   sql_number(LESSER(rows_for_step(search), length_left(search)))},
    };
    tally_status status = sql_source_fetch(source, &search->page, step);
    if (status != TALLY_OK) {
        return status;
    }
    learn_head(search, search->page.head);
    status = take_page(search, source->call);
    if (status == TALLY_DAMAGED && search->dense) {
        search->dense = false; /* the index tells whether this search needs that chunk */
        return TALLY_OK;
    }
    return status;
}

static tally_status fetch_candidates(struct sql_search *search, const struct sql_source *source)
{
    struct sql_array positions = {0};
    while (positions.count < LESSER(candidates_left(search), rows_for_step(search))) {
        sql_array_add_number(&positions, candidate_at(search, positions.count));
    }
    struct sql_step step = {
        .statement = search->backwards ? SQL_PICK_CHUNKS_BACKWARDS : SQL_PICK_CHUNKS_FORWARDS,
        .values = {sql_array_value(&positions, SQL_BIGINT), sql_number(positions.count)},
    };
    tally_status status = sql_source_fetch(source, &search->page, step);
    sql_array_free(&positions);
    return status == TALLY_OK ? take_page(search, source->call) : status;
}

/* Uses those chunks that came with the postings and happen to be the next ones wanted. Whatever is
 * wrong with the others, or missing, is reported when it is fetched by itself. */
static void take_prefetched(struct sql_search *search, struct call *call)
{
    const struct sql_page *page = &search->page;
    for (size_t i = 0; i < page->count && next_wanted(search) != 0; i++) {
        const struct sql_row *row = &page->rows[search->backwards ? page->count - 1 - i : i];
        if (row->list == SQL_CHUNK_LIST && row->last >= next_wanted(search)) {
            take_chunk(search, row, &(struct chunk){0}, call);
        }
    }
}

/* Replaces the candidates, which are all done, with those that the postings at hand give. */
static tally_status find_candidates(struct sql_search *search, enum intersection_step *last_step,
                                    struct call *call)
{
    vector_clear(&search->candidates);
    search->candidates_done = 0;

    /* The room comes first, so that a candidate is never lost for lack of it. */
    if (!vector_reserve(&search->candidates, MOST_ROWS)) {
        return call_no_memory(call);
    }
    intersection_narrow(&search->intersection, search->left);
    int64_t work = STEP_WORK;
    while (search->candidates.count < MOST_ROWS &&
           (*last_step = intersection_next(&search->intersection, &work)) ==
               INTERSECTION_CANDIDATE) {
        vector_push(&search->candidates, search->intersection.candidate);
    }
    return TALLY_OK;
}

static tally_status fetch_postings(struct sql_search *search, const struct sql_source *source)
{
    struct sql_lookup lookup = {
        .backwards = search->backwards,
        .finds_head = search->finds_head,
        .rows = search->most_posting_rows != 0 ? search->most_posting_rows : rows_for_step(search),
        .prefetch = search->steps == 0,
    };
    tally_status status = sql_index_fetch(source, lookup, &search->intersection, &search->page);
    if (status != TALLY_OK) {
        search->indexed = !search->finds_head; /* the next try may find another head */
        return status;
    }
    size_t bytes = 0;
    for (size_t i = 0; i < search->page.count; i++) {
        bytes += search->page.rows[i].list == SQL_CHUNK_LIST ? 0 : search->page.rows[i].bytes.size;
    }
    search->most_posting_rows = bytes >= PLENTY_OF_POSTING_BYTES ? lookup.rows : 0;
    learn_head(search, search->page.head);
    status = find_candidates(search, &(enum intersection_step){0}, source->call);
    if (status == TALLY_OK) {
        take_prefetched(search, source->call);
    }
    return status;
}

static tally_status step_by_index(struct sql_search *search, const struct sql_source *source)
{
    tally_status status = TALLY_OK;
    enum intersection_step last_step = INTERSECTION_PAUSED;
    if (candidates_left(search) == 0) {
        status = find_candidates(search, &last_step, source->call);
    }
    if (status == TALLY_OK && candidates_left(search) > 0) {
        status = fetch_candidates(search, source);
    } else if (status == TALLY_OK && last_step == INTERSECTION_NEEDS_POSTINGS) {
        status = fetch_postings(search, source);
    }
    if (status == TALLY_OK && candidates_left(search) == 0) {
        struct position_range left = intersection_left(&search->intersection);
        search->left.after = GREATER(search->left.after, left.after);
        search->left.through = LESSER(search->left.through, left.through);
    }
    return status;
}

/* A large query learns the head from a first page in order, which may be all that there is. */
static bool prefers_scan(const struct sql_search *search)
{
    return plan_prefers_scan(search->query, search->finds_head ? 0 : length_left(search));
}

tally_status sql_search_step(struct sql_search *search, const struct sql_source *source)
{
    vector_clear(&search->hits);
    search->hits_taken = 0;
    if (!search->indexed && !prefers_scan(search)) {
        if (!intersection_open(&search->intersection, search->query, search->left,
                               search->backwards, &policy)) {
            return call_no_memory(source->call);
        }
        search->indexed = true;
    }
    tally_status status = search->indexed && !search->dense ? step_by_index(search, source)
                                                            : fetch_in_order(search, source);
    search->steps += status == TALLY_OK;
    return status;
}

const struct sql_hit *sql_search_take(struct sql_search *search)
{
    return search->hits_taken < search->hits.count ? &search->hits.items[search->hits_taken++]
                                                   : NULL;
}

bool sql_search_is_over(const struct sql_search *search)
{
    return search->left.after >= search->left.through;
}

void sql_search_free(struct sql_search *search)
{
    intersection_free(&search->intersection);
    vector_free(&search->candidates);
    sql_page_free(&search->page);
    vector_free(&search->hits);
}
