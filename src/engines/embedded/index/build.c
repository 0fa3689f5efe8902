#include "engines/embedded/index/build.h"

#include <stdlib.h>

#include "engines/embedded/index/list.h"

/* Buckets aim at this size, by a guess at what terms and positions take. */
#define BUCKET_BYTES 768
#define TERM_BYTES 10
#define POSITION_BYTES 2

/* Takes terms in rising order, each after its positions. It remembers its first failure. */
struct builder {
    struct database *db;
    struct run *run;
    tally_status status;
    uint64_t written[BLOCK_KINDS];
    struct buffer blocks[BLOCK_KINDS]; /* the one of each kind that is being filled */

    /* The current term. */
    uint64_t count;
    uint64_t last;
    uint64_t segment_last; /* of the last segment written */
    struct buffer lasts;
};

static void start_filter(struct builder *builder)
{
    void *page = buffer_extend(&builder->blocks[BLOCK_FILTER], FILTER_PAGE_BYTES);
    if (page != NULL) {
        memset(page, 0, FILTER_PAGE_BYTES);
    } else if (builder->status == TALLY_OK) {
        builder->status = call_no_memory(builder->db->call);
    }
}

/* `terms` may be too high, at a cost in space alone. */
static void start(struct builder *builder, struct database *db, struct run *run, uint64_t terms,
                  uint64_t postings)
{
    *builder = (struct builder){.db = db, .run = run};
    builder->last = builder->segment_last = run->after;
    uint64_t inline_postings = LESSER(postings, terms * RUN_INLINE_POSITIONS);
    run->salt = db->call->host->random(db->call->host);
    run->terms = 0;
    run->postings = 0;
    run->blocks[BLOCK_FILTER] = 1 + terms / FILTER_PAGE_TERMS;
    run->blocks[BLOCK_BUCKET] =
        1 + (terms * TERM_BYTES + inline_postings * POSITION_BYTES) / BUCKET_BYTES;

    /* Blocks may be left from a run whose own row was lost. */
    builder->status = run_remove(db, run->id, run->id);
    start_filter(builder);
}

/* Writes blocks, empty ones too, until the one being filled is `number`. */
static void advance(struct builder *builder, enum block_kind kind, uint64_t number)
{
    while (builder->written[kind] < number && builder->status == TALLY_OK) {
        builder->status = run_write_block(builder->db, builder->run, kind, builder->written[kind]++,
                                          &builder->blocks[kind]);
        if (kind == BLOCK_FILTER) {
            start_filter(builder);
        }
    }
}

static void write_segment(struct builder *builder)
{
    advance(builder, BLOCK_SEGMENT, builder->written[BLOCK_SEGMENT] + 1);
    buffer_put_varint(&builder->lasts, builder->last - builder->segment_last);
    builder->segment_last = builder->last;
}

static void add_positions(struct builder *builder, const uint64_t *positions, size_t count)
{
    for (size_t i = 0; i < count && builder->status == TALLY_OK; i++) {
        assert(positions[i] > builder->last);
        buffer_put_varint(&builder->blocks[BLOCK_SEGMENT], positions[i] - builder->last);
        builder->last = positions[i];
        if (++builder->count % RUN_SEGMENT_POSITIONS == 0) {
            write_segment(builder);
        }
    }
}

static void end_term(struct builder *builder, uint64_t term)
{
    uint8_t head[2 * VARINT_MAX_BYTES];
    size_t head_size = store_varint(head, builder->count);
    struct buffer *body = &builder->blocks[BLOCK_SEGMENT];
    if (builder->count > RUN_INLINE_POSITIONS) {
        if (builder->count % RUN_SEGMENT_POSITIONS != 0) {
            write_segment(builder);
        }
        uint64_t segments = (builder->count - 1) / RUN_SEGMENT_POSITIONS + 1;
        head_size += store_varint(head + head_size, builder->written[BLOCK_SEGMENT] - segments);
        body = &builder->lasts;
    }
    if (body->failed && builder->status == TALLY_OK) {
        builder->status = call_no_memory(builder->db->call);
    }
    struct run *run = builder->run;
    advance(builder, BLOCK_FILTER, run_block_of(run, BLOCK_FILTER, term));
    advance(builder, BLOCK_BUCKET, run_block_of(run, BLOCK_BUCKET, term));
    if (builder->status != TALLY_OK) {
        return;
    }
    filter_add(builder->blocks[BLOCK_FILTER].bytes, term);
    struct buffer *bucket = &builder->blocks[BLOCK_BUCKET];
    buffer_put_u64(bucket, term);
    buffer_put_varint(bucket, head_size + body->size);
    buffer_put(bucket, head, head_size);
    buffer_put(bucket, body->bytes, body->size);

    run->terms++;
    run->postings += builder->count;
    builder->count = 0;
    builder->last = builder->segment_last = run->after;
    buffer_clear(body);
}

static tally_status finish(struct builder *builder)
{
    struct run *run = builder->run;
    advance(builder, BLOCK_FILTER, run->blocks[BLOCK_FILTER]);
    advance(builder, BLOCK_BUCKET, run->blocks[BLOCK_BUCKET]);
    run->blocks[BLOCK_SEGMENT] = builder->written[BLOCK_SEGMENT];
    for (size_t kind = 0; kind < BLOCK_KINDS; kind++) {
        buffer_free(&builder->blocks[kind]);
    }
    buffer_free(&builder->lasts);
    return builder->status == TALLY_OK ? run_publish(builder->db, run) : builder->status;
}

tally_status build_from_postings(struct database *db, const struct postings *postings,
                                 struct run *run)
{
    posting_lists sorted = {0};
    if (!postings_sort(postings, &sorted)) {
        vector_free(&sorted);
        return call_no_memory(db->call);
    }
    const struct posting_list *lists = sorted.items;
    struct builder builder;
    start(&builder, db, run, sorted.count, postings->total);
    for (size_t i = 0; i < sorted.count && builder.status == TALLY_OK; i++) {
        add_positions(&builder, lists[i].numbers, lists[i].count);
        end_term(&builder, lists[i].term);
    }
    vector_free(&sorted);
    return finish(&builder);
}

static void add_list(struct builder *builder, struct list *list)
{
    if (list->segment_count == 0) {
        add_positions(builder, list->positions, list->position_count);
    }
    for (size_t i = 0; i < list->segment_count && builder->status == TALLY_OK; i++) {
        builder->status = list_load(builder->db, list, i);
        add_positions(builder, list->positions, list->position_count);
    }
}

static void step(struct builder *builder, struct term_walk *walk)
{
    if (builder->status == TALLY_OK) {
        builder->status = term_walk_next(builder->db, walk);
    }
}

/* The sources cover rising ranges, so a term's lists are joined, not interleaved. */
static void merge(struct builder *builder, struct term_walk *walks, size_t count)
{
    while (builder->status == TALLY_OK) {
        const struct term_walk *least = NULL;
        for (size_t i = 0; i < count; i++) {
            if (!walks[i].ended && (least == NULL || walks[i].term < least->term)) {
                least = &walks[i];
            }
        }
        if (least == NULL) {
            return;
        }
        uint64_t term = least->term;
        for (size_t i = (size_t)(least - walks); i < count; i++) {
            if (!walks[i].ended && walks[i].term == term) {
                add_list(builder, &walks[i].list);
                step(builder, &walks[i]);
            }
        }
        end_term(builder, term);
    }
}

tally_status build_by_merging(struct database *db, const struct run *sources, size_t count,
                              struct run *run)
{
    struct term_walk *walks = calloc(count, sizeof *walks);
    if (walks == NULL) {
        return call_no_memory(db->call);
    }
    uint64_t terms = 0;
    uint64_t postings = 0;
    for (size_t i = 0; i < count; i++) {
        terms += sources[i].terms;
        postings += sources[i].postings;
    }
    struct builder builder;
    start(&builder, db, run, terms, postings);
    for (size_t i = 0; i < count; i++) {
        walks[i].run = &sources[i];
        step(&builder, &walks[i]);
    }
    merge(&builder, walks, count);
    for (size_t i = 0; i < count; i++) {
        term_walk_free(&walks[i]);
    }
    free(walks);
    return finish(&builder);
}
