#include "engines/dynamodb/sequencer/announced.h"

#include <stdlib.h>

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/announcement.h"

/* Each holds a page of up to 1 MB. */
#define SHARDS_AT_ONCE 16

/* One shard of one writer, and the tags that are sought in it. */
struct shard {
    struct pager pager;
    reservation_set writer;
    const struct sought_tag *tags;
    size_t count;
};

static int compare_terms(const void *left, const void *right)
{
    const struct sought_tag *a = left;
    const struct sought_tag *b = right;
    return (a->term > b->term) - (a->term < b->term);
}

static bool allows_fingerprint(const tally_query_item *item, uint16_t type)
{
    for (size_t i = 0; i < item->type_count; i++) {
        if (write_set_fingerprint(term_of_type(item->types[i])) == type) {
            return true;
        }
    }
    return item->type_count == 0;
}

static void take_pair(void *context, uint64_t term, uint16_t type)
{
    const struct shard *shard = context;
    const struct sought_tag *tag = bsearch(&(struct sought_tag){.term = term}, shard->tags,
                                           shard->count, sizeof *tag, compare_terms);
    while (tag != NULL && tag > shard->tags && tag[-1].term == term) {
        tag--;
    }
    for (; tag != NULL && tag < shard->tags + shard->count && tag->term == term; tag++) {
        if ((tag->suspects & shard->writer & ~*tag->announcers) != 0 &&
            allows_fingerprint(tag->item, type)) {
            *tag->announcers |= shard->writer;
        }
    }
}

static tally_status take_announcement(void *context, const struct node *node, struct call *call)
{
    struct item item;
    tally_status status = bulk_parse_item(node, &item, call);
    return status == TALLY_OK ? announcement_decode(&item, take_pair, context, call) : status;
}

static tally_status read_shards(struct client *client, struct shard *shards, size_t count,
                                struct call *call)
{
    struct pager *pagers[SHARDS_AT_ONCE] = {0};
    for (size_t i = 0; i < count; i++) {
        pagers[i] = &shards[i].pager;
    }
    tally_status status = pager_turn_all(client, pagers, count, call);
    for (size_t i = 0; i < count; i++) {
        if (status == TALLY_OK) {
            status = pager_drain(client, pagers[i], take_announcement, &shards[i], call);
        }
        pager_free(pagers[i]);
    }
    return status;
}

tally_status announced_find(struct dynamodb *db, const struct sequencer_state *sequencer,
                            sought_tag_vector *tags, struct call *call)
{
    if (tags->failed) {
        return call_no_memory(call);
    }
    vector_sort(tags, compare_terms);
    const struct sought_tag *list = tags->items;
    struct shard due[SHARDS_AT_ONCE];
    size_t count = 0;
    tally_status status = TALLY_OK;
    for (size_t from = 0, to = 0; from < tags->count && status == TALLY_OK; from = to) {
        struct address partition = announcement_partition(0, list[from].term);
        reservation_set suspects = 0;
        while (to < tags->count &&
               announcement_partition(0, list[to].term).generation == partition.generation) {
            suspects |= list[to++].suspects;
        }
        for (; suspects != 0 && status == TALLY_OK; suspects &= suspects - 1) {
            int index = __builtin_ctz(suspects);
            partition.major = sequencer->reservations[index].id;
            due[count++] = (struct shard){.pager = {.span = SPAN_PARTITION, .from = partition},
                                          .writer = RESERVATION_BIT(index),
                                          .tags = list + from,
                                          .count = to - from};
            if (count == SHARDS_AT_ONCE) {
                status = read_shards(&db->client, due, count, call);
                count = 0;
            }
        }
    }
    return status == TALLY_OK ? read_shards(&db->client, due, count, call) : status;
}
