#include "core/rewrite.h"

#include <inttypes.h>

tally_status rewrite_fail_missing(uint64_t position, struct call *call)
{
    return call_fail(call, TALLY_DAMAGED, "the event at position %" PRIu64 " is missing", position);
}

/* Two names may share a term, so a term is dropped only if no name that is left has it. */
static bool drop_terms(struct postings *dropped, const struct record *before, struct slice after,
                       uint64_t position)
{
    struct decoder input = decoder_of(after);
    struct record edited;
    bool sound = record_decode(&input, &edited);
    assert(sound);
    uint64_t had[RECORD_MAX_TERMS];
    uint64_t has[RECORD_MAX_TERMS];
    size_t had_count = terms_of_record(before, had);
    size_t has_count = terms_of_record(&edited, has);
    for (size_t i = 0; i < had_count; i++) {
        bool stays = false;
        for (size_t j = 0; j < has_count; j++) {
            stays |= has[j] == had[i];
        }
        if (!stays && !postings_add(dropped, had[i], position)) {
            return false;
        }
    }
    return true;
}

static tally_status rewrite_record(const struct rewrite *rewrite, const struct record *record,
                                   uint64_t position, struct rewritten *rewritten,
                                   struct call *call)
{
    struct buffer *out = &rewritten->chunk;
    size_t start = out->size;
    tally_status status = TALLY_OK;
    if (rewritten->done < rewrite->count && rewrite->positions[rewritten->done] == position) {
        status = rewrite->edit(rewrite->context, rewritten->done++, record, out, call);
    }
    if (status != TALLY_OK || out->failed || out->size == start) {
        buffer_put(out, record->encoded.bytes, record->encoded.size);
        return status;
    }
    rewritten->changed = true;
    struct slice edited = {out->bytes + start, out->size - start};
    return drop_terms(&rewritten->dropped, record, edited, position) ? TALLY_OK
                                                                     : call_no_memory(call);
}

tally_status rewrite_chunk(const struct rewrite *rewrite, const struct chunk *chunk,
                           struct rewritten *rewritten, struct call *call)
{
    assert(rewritten->done < rewrite->count);
    uint64_t wanted = rewrite->positions[rewritten->done];
    if (wanted < chunk->first || wanted - chunk->first >= chunk->count) {
        return rewrite_fail_missing(wanted, call);
    }
    rewritten->changed = false;
    buffer_clear(&rewritten->chunk);
    struct decoder input = decoder_of(chunk->records);
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < chunk->count && status == TALLY_OK; i++) {
        struct record record;
        status = chunk_take_record(&input, chunk->first + i, &record, call);
        if (status == TALLY_OK) {
            status = rewrite_record(rewrite, &record, chunk->first + i, rewritten, call);
        }
    }
    chunk_finish(&rewritten->chunk, chunk->first, chunk->count, chunk->gap);
    return status == TALLY_OK && rewritten->chunk.failed ? call_no_memory(call) : status;
}

bool rewrite_drops(const struct posting_list *dropped, uint64_t position)
{
    size_t at = numbers_lower_bound(dropped->numbers, dropped->count, position);
    return at < dropped->count && dropped->numbers[at] == position;
}

void rewritten_free(struct rewritten *rewritten)
{
    buffer_free(&rewritten->chunk);
    postings_free(&rewritten->dropped);
}
