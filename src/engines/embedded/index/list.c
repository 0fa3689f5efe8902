#include "engines/embedded/index/list.h"

#include "base/hash.h"
#include "query/postings.h"

#define PREFETCHED_BUCKET_BYTES 768

static void list_borrow(struct list *list, const uint64_t *positions, size_t count)
{
    list->count = count;
    list->segment_count = 0;
    list->positions = positions;
    list->position_count = count;
}

tally_status list_read_filter(struct database *db, const struct run *run, uint64_t number,
                              struct slice *page)
{
    tally_status status = run_read_block(db, run, BLOCK_FILTER, number, page);
    return status == TALLY_OK && page->size != FILTER_PAGE_BYTES ? run_damaged(db, run) : status;
}

static const enum leaf_table tables[BLOCK_KINDS] = {
    [BLOCK_FILTER] = LEAF_FILTERS, [BLOCK_BUCKET] = LEAF_BUCKETS, [BLOCK_SEGMENT] = LEAF_SEGMENTS};

static uint64_t cache_key_of(const struct run *run, enum block_kind kind, uint64_t number)
{
    return run_block_key(run, kind, number) | CACHE_BLOCK_BIT;
}

/* Keeps all the run's blocks in the leaf that has this one, and says whether this was among them.
 * Terms are spread evenly over filters and buckets, so each is as likely to be wanted. */
static bool keep_leaf(struct database *db, struct cache_view cache, const struct run *run,
                      enum block_kind kind, uint64_t number)
{
    struct leaf leaf;
    leaf.number = 0;
    if (!leaf_find(&leaf, db, cache, tables[kind], run->id << 32 | number)) {
        return false;
    }
    bool kept = false;
    for (size_t row = 0; row < leaf.row_count; row++) {
        uint64_t id;
        struct slice block;
        if (leaf_row(&leaf, row, &id, &block) && id >> 32 == run->id &&
            checksum_take(&block, run_block_key(run, kind, (uint32_t)id))) {
            cache_put(cache, cache_key_of(run, kind, (uint32_t)id), block);
            kept = kept || (uint32_t)id == number;
        }
    }
    return kept;
}

/* As cache_get, but it tries to bring the block into the cache. */
static size_t copy_block(struct database *db, struct cache_view cache, const struct run *run,
                         enum block_kind kind, uint64_t number, size_t offset, uint8_t *bytes,
                         size_t capacity)
{
    uint64_t key = cache_key_of(run, kind, number);
    size_t size = cache_get(cache, key, offset, bytes, capacity);
    return size == 0 && keep_leaf(db, cache, run, kind, number)
               ? cache_get(cache, key, offset, bytes, capacity)
               : size;
}

void list_prefetch(struct cache_view cache, const struct run *const *runs, size_t count,
                   uint64_t term)
{
    uint64_t filters[LIST_PREFETCHED_RUNS];
    uint64_t buckets[LIST_PREFETCHED_RUNS];
    for (size_t i = 0; i < count; i++) {
        filters[i] = cache_key_of(runs[i], BLOCK_FILTER, run_block_of(runs[i], BLOCK_FILTER, term));
        buckets[i] = cache_key_of(runs[i], BLOCK_BUCKET, run_block_of(runs[i], BLOCK_BUCKET, term));
    }
    cache_prefetch(cache, filters, count, filter_line_of(term), FILTER_LINE_BYTES);
    cache_prefetch(cache, buckets, count, 0, PREFETCHED_BUCKET_BYTES);
}

tally_status list_may_exist(struct database *db, struct cache_view cache, const struct run *run,
                            uint64_t term, bool *may_exist)
{
    uint64_t number = run_block_of(run, BLOCK_FILTER, term);
    uint8_t line[FILTER_LINE_BYTES];
    if (copy_block(db, cache, run, BLOCK_FILTER, number, filter_line_of(term), line, sizeof line) ==
        sizeof line) {
        *may_exist = filter_line_admits(line, term);
        return TALLY_OK;
    }
    struct slice page;
    tally_status status = leaf_note_miss(db, cache, LEAF_FILTERS, run->id << 32 | number);
    if (status == TALLY_OK) {
        status = list_read_filter(db, run, number, &page);
    }
    if (status == TALLY_OK) {
        cache_put(cache, cache_key_of(run, BLOCK_FILTER, number), page);
        *may_exist = filter_admits(page.bytes, term);
    }
    return status;
}

/* As run_read_block, but a block that the cache has is copied to `room`. */
static tally_status fetch_block(struct database *db, struct cache_view cache, const struct run *run,
                                enum block_kind kind, uint64_t number,
                                uint8_t room[CACHE_ITEM_BYTES], struct slice *block)
{
    *block = (struct slice){
        .bytes = room, .size = copy_block(db, cache, run, kind, number, 0, room, CACHE_ITEM_BYTES)};
    if (block->size > 0) {
        return TALLY_OK;
    }
    tally_status status = leaf_note_miss(db, cache, tables[kind], run->id << 32 | number);
    if (status == TALLY_OK) {
        status = run_read_block(db, run, kind, number, block);
    }
    if (status == TALLY_OK) {
        cache_put(cache, cache_key_of(run, kind, number), *block);
    }
    return status;
}

/* Decodes all the rest of `input`: positions that rise from above `last` to at most `most`. */
static bool decode_positions(struct decoder input, uint64_t last, uint64_t most,
                             uint64_t *positions, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t step = decode_varint(&input);
        if (step - 1 >= most - last) {
            return false;
        }
        last += step;
        positions[i] = last;
    }
    return decoder_done(&input);
}

static tally_status open_entry(struct database *db, const struct run *run, struct slice entry,
                               struct arena *arena, struct list *list)
{
    struct decoder input = decoder_of(entry);
    uint64_t count = decode_varint(&input);
    bool sound = count > 0 && count <= run->postings;
    if (sound && count <= RUN_INLINE_POSITIONS) {
        list_borrow(list, list->inline_positions, (size_t)count);
        sound = decode_positions(input, run->after, run->through, list->inline_positions,
                                 (size_t)count);
        return sound ? TALLY_OK : run_damaged(db, run);
    }
    list_borrow(list, NULL, 0);
    list->first_segment = decode_varint(&input);
    size_t segment_count = (size_t)((count - 1) / RUN_SEGMENT_POSITIONS + 1);
    if (!sound || segment_count > input.left || list->first_segment > run->blocks[BLOCK_SEGMENT]) {
        return run_damaged(db, run);
    }
    list->lasts = arena_array(arena, segment_count + (size_t)LESSER(count, RUN_SEGMENT_POSITIONS),
                              sizeof *list->lasts);
    if (list->lasts == NULL) {
        return call_no_memory(db->call);
    }
    if (!decode_positions(input, run->after, run->through, list->lasts, segment_count)) {
        return run_damaged(db, run);
    }
    list->run = run;
    list->count = count;
    list->segment_count = segment_count;
    list->segment = list->lasts + segment_count;
    list->loaded = SIZE_MAX;
    return TALLY_OK;
}

struct slice list_take_entry(struct decoder *bucket, uint64_t *term)
{
    *term = decode_u64(bucket);
    return decode_bytes(bucket, decode_varint(bucket));
}

tally_status list_find(struct database *db, struct cache_view cache, const struct run *run,
                       uint64_t term, struct arena *arena, struct list *list)
{
    list_borrow(list, NULL, 0);
    list->cache = cache;
    uint8_t room[CACHE_ITEM_BYTES];
    struct slice block;
    tally_status status = fetch_block(db, cache, run, BLOCK_BUCKET,
                                      run_block_of(run, BLOCK_BUCKET, term), room, &block);
    if (status != TALLY_OK) {
        return status;
    }
    struct decoder bucket = decoder_of(block);
    for (uint64_t found = 0; bucket.left > 0 && found <= term;) {
        struct slice entry = list_take_entry(&bucket, &found);
        if (found == term) {
            return open_entry(db, run, entry, arena, list);
        }
    }
    return bucket.failed ? run_damaged(db, run) : TALLY_OK;
}

tally_status list_load(struct database *db, struct list *list, size_t segment)
{
    assert(segment < list->segment_count);
    if (segment == list->loaded) {
        return TALLY_OK;
    }
    list->loaded = SIZE_MAX;
    uint8_t room[CACHE_ITEM_BYTES];
    struct slice block;
    tally_status status = fetch_block(db, list->cache, list->run, BLOCK_SEGMENT,
                                      list->first_segment + segment, room, &block);
    if (status != TALLY_OK) {
        return status;
    }
    uint64_t left = list->count - (uint64_t)segment * RUN_SEGMENT_POSITIONS;
    size_t count = (size_t)LESSER(left, RUN_SEGMENT_POSITIONS);
    uint64_t after = segment == 0 ? list->run->after : list->lasts[segment - 1];
    if (!decode_positions(decoder_of(block), after, list->lasts[segment], list->segment, count) ||
        list->segment[count - 1] != list->lasts[segment]) {
        return run_damaged(db, list->run);
    }
    list->loaded = segment;
    list->positions = list->segment;
    list->position_count = count;
    return TALLY_OK;
}

tally_status list_load_from(struct database *db, struct list *list, uint64_t from, bool backwards,
                            uint64_t *reach)
{
    if (list->segment_count == 0) {
        return TALLY_OK;
    }
    size_t last = list->segment_count - 1;
    size_t segment = numbers_lower_bound(list->lasts, list->segment_count, from);
    if (segment > last && !backwards) {
        list->loaded = SIZE_MAX;
        list->position_count = 0;
        return TALLY_OK;
    }
    segment = LESSER(segment, last);
    if (segment != (backwards ? 0 : last)) {
        *reach = backwards ? list->lasts[segment - 1] + 1 : list->lasts[segment];
    }
    return list_load(db, list, segment);
}

/* Several walks take turns with one statement, so each keeps a copy of its bucket. */
static tally_status load_bucket(struct database *db, struct term_walk *walk)
{
    struct slice block;
    tally_status status = run_read_block(db, walk->run, BLOCK_BUCKET, walk->next_bucket++, &block);
    if (status != TALLY_OK) {
        return status;
    }
    buffer_clear(&walk->bucket);
    buffer_put(&walk->bucket, block.bytes, block.size);
    walk->rest = decoder_of(buffer_slice(&walk->bucket));
    return walk->bucket.failed ? call_no_memory(db->call) : TALLY_OK;
}

tally_status term_walk_next(struct database *db, struct term_walk *walk)
{
    const struct run *run = walk->run;
    while (walk->rest.left == 0) {
        if (walk->next_bucket == run->blocks[BLOCK_BUCKET]) {
            walk->ended = true;
            return walk->terms_seen == run->terms ? TALLY_OK : run_damaged(db, run);
        }
        tally_status status = load_bucket(db, walk);
        if (status != TALLY_OK) {
            return status;
        }
    }
    uint64_t previous = walk->term;
    struct slice entry = list_take_entry(&walk->rest, &walk->term);
    if ((walk->terms_seen++ > 0 && walk->term <= previous) ||
        run_block_of(run, BLOCK_BUCKET, walk->term) != walk->next_bucket - 1) {
        return run_damaged(db, run);
    }
    if (walk->arena.size > 0) {
        arena_clear(&walk->arena);
    }
    return open_entry(db, run, entry, &walk->arena, &walk->list);
}

void term_walk_free(struct term_walk *walk)
{
    buffer_free(&walk->bucket);
    arena_free(&walk->arena);
}
