#include "engines/embedded/index/prune.h"

#include "core/rewrite.h"
#include "engines/embedded/index/list.h"

/* One term's list, as it is written again over its own segments. Writing never overtakes reading,
 * since the list only gets shorter. */
struct pruning {
    struct database *db;
    struct run *run;
    uint64_t first_segment;
    uint64_t count;
    uint64_t last;
    uint64_t segment_last; /* of the last segment that is full */
    bool changed;          /* so far */
    struct buffer segment;
    struct buffer lasts;
};

static tally_status end_segment(struct pruning *pruning)
{
    buffer_put_varint(&pruning->lasts, pruning->last - pruning->segment_last);
    pruning->segment_last = pruning->last;
    if (!pruning->changed) {
        buffer_clear(&pruning->segment);
        return TALLY_OK;
    }
    uint64_t number = pruning->first_segment + (pruning->count - 1) / RUN_SEGMENT_POSITIONS;
    return run_replace_block(pruning->db, pruning->run, BLOCK_SEGMENT, number, &pruning->segment);
}

static tally_status keep_undropped(struct pruning *pruning, const struct list *list,
                                   const struct posting_list *dropped)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < list->position_count && status == TALLY_OK; i++) {
        if (rewrite_drops(dropped, list->positions[i])) {
            pruning->changed = true;
            continue;
        }
        buffer_put_varint(&pruning->segment, list->positions[i] - pruning->last);
        pruning->last = list->positions[i];
        status = ++pruning->count % RUN_SEGMENT_POSITIONS == 0 ? end_segment(pruning) : TALLY_OK;
    }
    return status;
}

/* Puts in `entry` what follows the term and the size in its bucket, or nothing if it is empty. */
static tally_status prune_list(struct pruning *pruning, struct list *list,
                               const struct posting_list *dropped, struct buffer *entry)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < GREATER(list->segment_count, 1) && status == TALLY_OK; i++) {
        status = list->segment_count == 0 ? TALLY_OK : list_load(pruning->db, list, i);
        status = status == TALLY_OK ? keep_undropped(pruning, list, dropped) : status;
    }
    size_t used = 0;
    const struct buffer *body = &pruning->segment;
    if (pruning->count > 0) {
        buffer_put_varint(entry, pruning->count);
    }
    if (status == TALLY_OK && pruning->count > RUN_INLINE_POSITIONS) {
        status = pruning->count % RUN_SEGMENT_POSITIONS == 0 ? TALLY_OK : end_segment(pruning);
        used = (size_t)((pruning->count - 1) / RUN_SEGMENT_POSITIONS + 1);
        buffer_put_varint(entry, pruning->first_segment);
        body = &pruning->lasts;
    }
    buffer_put(entry, body->bytes, body->size);
    entry->failed |= body->failed;
    for (size_t i = used; i < list->segment_count && status == TALLY_OK; i++) {
        buffer_clear(&pruning->segment);
        status = run_replace_block(pruning->db, pruning->run, BLOCK_SEGMENT,
                                   pruning->first_segment + i, &pruning->segment);
    }
    return status == TALLY_OK && entry->failed ? call_no_memory(pruning->db->call) : status;
}

static tally_status replace_entry(struct database *db, const struct run *run, uint64_t term,
                                  struct slice entry)
{
    uint64_t number = run_block_of(run, BLOCK_BUCKET, term);
    struct slice block;
    struct buffer bucket = {0};
    tally_status status = run_read_block(db, run, BLOCK_BUCKET, number, &block);
    for (struct decoder input = decoder_of(block); status == TALLY_OK && input.left > 0;) {
        uint64_t found = 0;
        struct slice kept = list_take_entry(&input, &found);
        kept = found == term ? entry : kept;
        if (kept.size > 0) {
            buffer_put_u64(&bucket, found);
            buffer_put_varint(&bucket, kept.size);
            buffer_put(&bucket, kept.bytes, kept.size);
        }
    }
    status =
        status == TALLY_OK ? run_replace_block(db, run, BLOCK_BUCKET, number, &bucket) : status;
    buffer_free(&bucket);
    return status;
}

/* Makes a filter page anew, from the buckets whose terms may belong in it. */
static tally_status rebuild_filter(struct database *db, const struct run *run, uint64_t number)
{
    uint8_t page[FILTER_PAGE_BYTES] = {0};
    uint64_t buckets = run->blocks[BLOCK_BUCKET];
    uint64_t last = LESSER((number + 1) * buckets / run->blocks[BLOCK_FILTER], buckets - 1);
    tally_status status = TALLY_OK;
    for (uint64_t i = number * buckets / run->blocks[BLOCK_FILTER]; i <= last && status == TALLY_OK;
         i++) {
        struct slice block;
        status = run_read_block(db, run, BLOCK_BUCKET, i, &block);
        for (struct decoder input = decoder_of(block); status == TALLY_OK && input.left > 0;) {
            uint64_t term = 0;
            list_take_entry(&input, &term);
            if (run_block_of(run, BLOCK_FILTER, term) == number) {
                filter_add(page, term);
            }
        }
    }
    struct buffer block = {0};
    buffer_put(&block, page, sizeof page);
    status = status == TALLY_OK ? run_replace_block(db, run, BLOCK_FILTER, number, &block) : status;
    buffer_free(&block);
    return status;
}

static tally_status prune_term(struct database *db, struct run *run,
                               const struct posting_list *dropped)
{
    struct arena arena = {0};
    struct list list = {0};
    struct buffer entry = {0};
    tally_status status = list_find(db, (struct cache_view){0}, run, dropped->term, &arena, &list);
    struct pruning pruning = {.db = db,
                              .run = run,
                              .first_segment = list.first_segment,
                              .last = run->after,
                              .segment_last = run->after};
    if (status == TALLY_OK) {
        status = prune_list(&pruning, &list, dropped, &entry);
    }
    if (status == TALLY_OK && pruning.changed) {
        status = replace_entry(db, run, dropped->term, buffer_slice(&entry));
    }
    if (status == TALLY_OK && pruning.changed && pruning.count == 0) {
        run->terms--;
        status = rebuild_filter(db, run, run_block_of(run, BLOCK_FILTER, dropped->term));
        status = status == TALLY_OK ? run_publish(db, run) : status;
    }
    buffer_free(&pruning.segment);
    buffer_free(&pruning.lasts);
    buffer_free(&entry);
    arena_free(&arena);
    return status;
}

tally_status prune_runs(struct database *db, const struct postings *dropped)
{
    run_vector runs = {0};
    tally_status status = dropped->total == 0 ? TALLY_OK : run_load_all(db, &runs);
    for (size_t r = 0; r < runs.count; r++) {
        struct run *run = &runs.items[r];
        for (size_t i = 0; i < dropped->lists.count && status == TALLY_OK; i++) {
            const struct posting_list *list = &dropped->lists.items[i];
            size_t at = numbers_lower_bound(list->numbers, list->count, run->after + 1);
            if (at < list->count && list->numbers[at] <= run->through) {
                status = prune_term(db, run, list);
            }
        }
    }
    vector_free(&runs);
    return status;
}
