#include "engines/dynamodb/admin/unindex.h"

#include "base/hash.h"
#include "core/rewrite.h"
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/posting_block.h"
#include "format/term.h"

#define TERMS_AT_ONCE 32

/* Going down to a fence. A small append has no more chunks than a transaction has items. */
#define CHUNKS_PER_PAGE 8

/* One term's work. */
struct job {
    struct posting_list left;
    bool only_copies;
    uint64_t through; /* the key of the block that is being changed */
};

/* Makes the request that changes the block, unless it has nothing to lose. */
static tally_status build_change(struct client *client, const struct node *node, struct job *job,
                                 struct request *request, bool *built, struct call *call)
{
    struct item block;
    posting_vector postings = {0};
    struct buffer data = {0};
    tally_status status = bulk_parse_item(node, &block, call);
    status = status == TALLY_OK ? posting_block_decode(&block, &postings, call) : status;
    uint64_t last = 0;
    for (size_t i = 0; i < postings.count && status == TALLY_OK; i++) {
        struct posting *posting = &postings.items[i];
        bool listed = rewrite_drops(&job->left, posting->position);
        if (listed) {
            *built |= !job->only_copies || posting->copy.size > 0;
            posting->copy = (struct slice){0};
        }
        if (!listed || job->only_copies) {
            posting_block_put(&data, posting, last);
            last = posting->position;
        }
    }
    job->through = block.address.minor;
    checksum_put(&data, job->left.term);
    *built = *built && !data.failed;
    if (*built) {
        block.data = buffer_slice(&data);
        struct action action = bulk_revise_action(&block, last == 0 ? DELETE_ITEM : PUT_ITEM);
        ddb_build(request, client, &action);
    }
    status = data.failed ? call_no_memory(call) : status;
    vector_free(&postings);
    buffer_free(&data);
    return status;
}

static void pass_block(struct job *job)
{
    size_t done = numbers_lower_bound(job->left.numbers, job->left.count, job->through + 1);
    job->left.numbers += done;
    job->left.count -= done;
}

/* Changes the block of each job's next posting. A refusal leaves that for the next round. */
static tally_status run_round(struct client *client, uint64_t generation, struct job *jobs,
                              size_t count, struct call *call)
{
    struct pager pagers[TERMS_AT_ONCE];
    pager_vector due = {0};
    for (size_t i = 0; i < count; i++) {
        struct address from = {.kind = ITEM_POSTING_BLOCK,
                               .generation = generation,
                               .major = jobs[i].left.term,
                               .minor = jobs[i].left.numbers[0]};
        pagers[i] = pager_of_range(from, TALLY_MAX_POSITION, false, 0);
        pagers[i].one_item = true;
        vector_push(&due, &pagers[i]);
    }
    tally_status status = pager_turn_listed(client, &due, call);
    struct request requests[TERMS_AT_ONCE];
    struct job *senders[TERMS_AT_ONCE];
    size_t sent = 0;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        const struct node *node = NULL;
        bool built = false;
        jobs[i].through = TALLY_MAX_POSITION;
        status = pager_find_item(client, &pagers[i], &node, call);
        if (node != NULL) {
            status = build_change(client, node, &jobs[i], &requests[sent], &built, call);
        }
        if (built) {
            senders[sent++] = &jobs[i];
        } else {
            pass_block(&jobs[i]);
        }
    }
    status = status == TALLY_OK ? ddb_send(client, requests, sent, call) : status;
    for (size_t i = 0; i < sent && status == TALLY_OK; i++) {
        if (!ddb_refused(&requests[i])) {
            pass_block(senders[i]);
        }
    }
    ddb_free(requests, sent);
    for (size_t i = 0; i < count; i++) {
        pager_free(&pagers[i]);
    }
    return status;
}

/* A refusal means that the block has lost a posting or a copy to somebody, so this ends. */
static tally_status change_blocks(struct client *client, uint64_t generation,
                                  const struct posting_list *lists, size_t count, bool only_copies,
                                  struct call *call)
{
    struct job jobs[TERMS_AT_ONCE];
    size_t active = 0;
    tally_status status = TALLY_OK;
    for (size_t next = 0; (next < count || active > 0) && status == TALLY_OK;) {
        while (next < count && active < TERMS_AT_ONCE) {
            jobs[active++] = (struct job){.left = lists[next++], .only_copies = only_copies};
        }
        status = run_round(client, generation, jobs, active, call);
        for (size_t i = active; i-- > 0;) {
            jobs[i] = jobs[i].left.count == 0 ? jobs[--active] : jobs[i];
        }
    }
    return status;
}

tally_status unindex_postings(struct client *client, uint64_t generation,
                              const struct posting_list *dropped, size_t count, struct call *call)
{
    return change_blocks(client, generation, dropped, count, false, call);
}

tally_status unindex_copies(struct client *client, uint64_t generation,
                            const struct posting_list *stale, size_t count, struct call *call)
{
    return change_blocks(client, generation, stale, count, true, call);
}

/* The tags that the edit drops lose their postings, and with them their copies. */
tally_status unindex_find_copies(const struct item *item, const struct loaded_chunk *chunk,
                                 struct slice edited, struct stale_copies *stale, struct call *call)
{
    struct decoder input = decoder_of(edited);
    bool fine = true;
    for (size_t i = 0; i < LESSER(chunk->count, item->copies.size) && fine; i++) {
        struct record record;
        bool sound = record_decode(&input, &record);
        assert(sound);
        struct slice old = chunk->records[i].encoded;
        bool changes = record.encoded.size != old.size ||
                       memcmp(record.encoded.bytes, old.bytes, old.size) != 0;
        buffer_put_byte(&stale->counts, changes ? 0 : item->copies.bytes[i]);
        size_t tag_count = changes && item_copies(item, i) > 0 ? record.tag_count : 0;
        const char *tag = record.tags;
        for (size_t t = 0; t < tag_count && fine; t++, tag = record_next_tag(tag)) {
            fine = postings_add(&stale->postings, term_of_tag(tag), chunk->first + i);
        }
    }
    return fine && !stale->counts.failed ? TALLY_OK : call_no_memory(call);
}

void stale_copies_free(struct stale_copies *stale)
{
    postings_free(&stale->postings);
    buffer_free(&stale->counts);
}

/* The append has been read, so nobody needs those entries to confirm its commit. Its types' remain,
 * and with them the list that marks a fence. */
tally_status unindex_list(const struct item *fence, const struct postings *dropped,
                          struct buffer *out, struct call *call)
{
    address_vector others = {0};
    tally_status status = bulk_parse_others(fence, &others, call);
    buffer_clear(out);
    for (size_t i = 0; i < others.count; i++) {
        const struct address *other = &others.items[i];
        if (other->kind != ITEM_POSTING_BLOCK || postings_find(dropped, other->major) == NULL) {
            address_encode(out, other);
        }
    }
    if (out->size == 0 && fence->others.size > 0) {
        address_encode(out, &fence->address); /* a type had the term of a tag */
    }
    vector_free(&others);
    return out->failed ? call_no_memory(call) : status;
}

/* Sets `*decided` if a chunk on the page is the fence or shows that there is none. */
static tally_status look_for_fence(const struct pager *pager, struct known_fence *known,
                                   size_t *seen, bool *decided, struct call *call)
{
    tally_status status = TALLY_OK;
    for (const struct node *node = pager_items(pager); node != NULL && !*decided;
         node = node->next) {
        struct item item;
        status = bulk_parse_item(node, &item, call);
        *decided = status != TALLY_OK || item.others.size > 0 || item.txn != 0 || item.parts > 0 ||
                   item.address.minor == known->chunk || ++*seen == MAX_TRANSACTION_ITEMS;
        if (*decided && item.address.minor != known->chunk) {
            known->fence = item.others.size > 0 ? item.address.minor : 0;
        }
    }
    return status;
}

/* A small append's chunks are consecutive, so an empty bucket ends the search too. */
static tally_status find_fence(struct client *client, const struct address *chunk,
                               struct known_fence *known, struct call *call)
{
    tally_status status = TALLY_OK;
    bool decided = false;
    size_t seen = 0;
    for (uint64_t below = chunk->minor; below > 1 && !decided && status == TALLY_OK;) {
        uint64_t start = (below - 1) - (below - 1) % BUCKET_POSITIONS;
        struct pager pager = pager_of_range(address_of_chunk(chunk->generation, start), below - 1,
                                            true, CHUNKS_PER_PAGE);
        size_t before = seen;
        while (!pager_is_spent(&pager) && !decided && status == TALLY_OK) {
            status = pager_turn(client, &pager, call);
            status =
                status == TALLY_OK ? look_for_fence(&pager, known, &seen, &decided, call) : status;
            pager_drop_page(&pager);
        }
        pager_free(&pager);
        below = seen > before ? start : 0;
    }
    *known = (struct known_fence){.chunk = chunk->minor, .fence = decided ? known->fence : 0};
    return status;
}

static tally_status try_fence(struct client *client, struct address address,
                              const struct postings *dropped, bool *done, struct call *call)
{
    struct request read;
    struct item fence;
    struct buffer list = {0};
    tally_status status =
        ddb_perform(client, &(struct action){.operation = GET_ITEM, .key = address}, &read, call);
    status = status == TALLY_OK ? bulk_parse_item(ddb_item(&read), &fence, call) : status;
    status = status == TALLY_OK ? unindex_list(&fence, dropped, &list, call) : status;
    *done = status != TALLY_OK || list.size == fence.others.size;
    if (!*done) {
        fence.others = buffer_slice(&list);
        struct action put = bulk_revise_action(&fence, PUT_ITEM);
        struct request write;
        status = ddb_perform(client, &put, &write, call);
        *done = status != TALLY_OK || !ddb_refused(&write);
        ddb_free(&write, 1);
    }
    ddb_free(&read, 1);
    buffer_free(&list);
    return status;
}

tally_status unindex_fence(struct client *client, const struct address *chunk,
                           const struct postings *dropped, struct known_fence *known,
                           struct call *call)
{
    tally_status status =
        known->chunk == chunk->minor ? TALLY_OK : find_fence(client, chunk, known, call);
    for (bool done = known->fence == 0; status == TALLY_OK && !done;) {
        status = try_fence(client, address_of_chunk(chunk->generation, known->fence), dropped,
                           &done, call);
    }
    return status;
}
