/* Reading registers: one, or all in order by merging their shards. */
#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/registers/keys.h"
#include "engines/dynamodb/sequencer/sequence.h"

#define REGISTERS_PER_SHARD_PAGE (2 * REGISTER_PAGE_REGISTERS / REGISTER_SHARDS)

/* Every import raises the generation, so what is read between two looks that show the same one, and
 * no fence, is no import's unfinished work. */
tally_status dynamodb_register_fetch(struct dynamodb *db, enum register_kind kind, const char *name,
                                     struct register_state *reg, uint64_t *generation,
                                     struct call *call)
{
    for (;;) {
        bool in_use = atomic_load(&db->in_use) && !atomic_load(&db->rewound);
        *generation = atomic_load(&db->generation);
        tally_status status = dynamodb_register_read(&db->client, kind, name, reg, call);
        if (status != TALLY_OK || in_use) {
            return status;
        }
        struct sequencer_state sequencer;
        status = sequence_read_ready(db, &sequencer, call);
        if (status != TALLY_OK) {
            return status;
        }
        if (sequencer.generation == *generation) {
            if (reg->exists) {
                atomic_store(&db->in_use, true);
            }
            return TALLY_OK;
        }
    }
}

tally_status dynamodb_register_get(struct engine *engine, enum register_kind kind, const char *name,
                                   int64_t *value, struct call *call)
{
    struct register_state reg = {0};
    tally_status status =
        dynamodb_register_fetch(dynamodb_of(engine), kind, name, &reg, &(uint64_t){0}, call);
    *value = reg.value;
    return status;
}

struct shards {
    const struct register_range *range;
    bool with_deleted;
    uint64_t incarnations[REGISTER_PAGE_REGISTERS]; /* of the keys on the page */
    struct pager pagers[REGISTER_SHARDS];
    const struct node *next[REGISTER_SHARDS]; /* on each one's page */
};

/* Leaves every shard with a next item, or at its end. */
static tally_status top_up(struct client *client, struct shards *shards, struct call *call)
{
    for (;;) {
        struct pager *due[REGISTER_SHARDS];
        size_t count = 0;
        for (size_t i = 0; i < REGISTER_SHARDS; i++) {
            if (shards->next[i] == NULL && !shards->pagers[i].at_end) {
                pager_drop_page(&shards->pagers[i]);
                due[count++] = &shards->pagers[i];
            }
        }
        tally_status status = pager_turn_all(client, due, count, call);
        if (count == 0 || status != TALLY_OK) {
            return status;
        }
        for (size_t i = 0; i < count; i++) {
            shards->next[due[i] - shards->pagers] = pager_items(due[i]);
        }
    }
}

/* Takes the item with the lowest name, or gives NULL. */
static const struct node *take_lowest(struct shards *shards)
{
    const struct node **lowest = &shards->next[0];
    for (const struct node **next = lowest + 1; next < shards->next + REGISTER_SHARDS; next++) {
        if (*next != NULL && (*lowest == NULL || strcmp(attribute_text(*next, "SK"),
                                                        attribute_text(*lowest, "SK")) < 0)) {
            lowest = next;
        }
    }
    const struct node *item = *lowest;
    *lowest = item == NULL ? NULL : item->next;
    return item;
}

static tally_status add_item(struct shards *shards, const struct node *item,
                             struct register_page *page, struct call *call)
{
    if (shards->range->kind == REGISTER_KEY) {
        struct key_state key;
        tally_status status = key_item_parse(item, &key, call);
        shards->incarnations[page->count] = key.incarnation;
        return status == TALLY_OK ? register_page_add(page, key.named, call) : status;
    }
    if (register_kind_is_entry(shards->range->kind)) { /* a malformed one too, to be removed */
        struct named_value entry = {.name = attribute_text(item, "SK")};
        attribute_i64(item, "v", &entry.value);
        attribute_i64(item, "b", &entry.delta);
        return register_page_add(page, entry, call);
    }
    struct register_state reg;
    tally_status status = dynamodb_register_parse(item, &reg, call);
    if (status != TALLY_OK || (reg.deleted && !shards->with_deleted)) {
        return status;
    }
    return register_page_add(
        page, (struct named_value){.name = attribute_text(item, "SK"), .value = reg.value}, call);
}

static tally_status fill_page(struct client *client, struct shards *shards,
                              struct register_page *page, struct call *call)
{
    tally_status status = TALLY_OK;
    bool ended = false;
    while (status == TALLY_OK && !ended && page->count < REGISTER_PAGE_REGISTERS) {
        size_t first = page->count;
        while (status == TALLY_OK && !ended && page->count < REGISTER_PAGE_REGISTERS) {
            status = top_up(client, shards, call);
            const struct node *item = status == TALLY_OK ? take_lowest(shards) : NULL;
            ended =
                item == NULL || register_range_ends_by(shards->range, attribute_text(item, "SK"));
            status = ended ? status : add_item(shards, item, page, call);
        }
        if (status == TALLY_OK && shards->range->kind == REGISTER_KEY && !shards->with_deleted) {
            status = keys_drop_deleted(client, page, first, shards->incarnations, call);
        }
    }
    return status;
}

tally_status dynamodb_register_page(struct dynamodb *db, const struct register_range *range,
                                    bool with_deleted, struct register_page *page,
                                    struct call *call)
{
    struct pager pager = {.span = range->below.text[0] != '\0'  ? SPAN_RANGE
                                  : range->from.text[0] != '\0' ? SPAN_FROM
                                                                : SPAN_PARTITION,
                          .from = dynamodb_register_address(range->kind, range->from.text),
                          .through = dynamodb_register_address(range->kind, range->below.text),
                          .limit = REGISTERS_PER_SHARD_PAGE};
    struct shards shards = {.range = range, .with_deleted = with_deleted};
    for (size_t i = 0; i < REGISTER_SHARDS; i++) {
        shards.pagers[i] = pager;
        shards.pagers[i].from.major = i;
    }
    tally_status status = fill_page(&db->client, &shards, page, call);
    for (size_t i = 0; i < REGISTER_SHARDS; i++) {
        pager_free(&shards.pagers[i]);
    }
    return status;
}

tally_status dynamodb_register_list(struct engine *engine, const struct register_range *range,
                                    struct register_page *page, struct call *call)
{
    struct dynamodb *db = dynamodb_of(engine);
    tally_status status = sequence_refuse_import(db, call);
    if (status == TALLY_OK) {
        status = dynamodb_register_page(db, range, false, page, call);
    }
    return status == TALLY_OK ? sequence_refuse_import(db, call) : status;
}
