#include "engines/dynamodb/sequencer/overlap.h"

#include <stdlib.h>

#include "engines/dynamodb/client/pager.h"

/* Leaving out some of an item's tags can only add a wait. */
#define MAX_PROBED_TAGS 4

/* Each probe costs requests. A query with more items waits for every large writer whose types it
 * allows. */
#define MAX_PROBED_ITEMS 1000

/* A look at the locks under the tags of one query item. A large writer locks before it reserves, so
 * it has no matching event below the head unless it holds a lock under each of them. */
struct probe {
    struct read_set *interest;
    const tally_query_item *item;
    reservation_set suspects;
    struct pager pagers[MAX_PROBED_TAGS];
    size_t tag_count;
};

#define PROBES_AT_ONCE MAX_PARALLEL_REQUESTS

struct search {
    const struct read_view *view;
    VECTOR(struct probe) probes;
};

struct holders {
    const struct sequencer_state *sequencer;
    const tally_query_item *item;
    reservation_set found;
};

static bool allows_type(const tally_query_item *item, uint64_t term)
{
    for (size_t i = 0; i < item->type_count; i++) {
        if (term_of_type(item->types[i]) == term) {
            return true;
        }
    }
    return item->type_count == 0;
}

static tally_status take_lock(void *context, const struct node *lock, struct call *call)
{
    struct holders *holders = context;
    struct address address;
    const struct reservation *holder =
        sequence_find(holders->sequencer, address_id_parse(attribute_text(lock, "h")));
    if (holder != NULL && address_parse(lock, &address) &&
        allows_type(holders->item, address.minor)) {
        holders->found |= RESERVATION_BIT(holder - holders->sequencer->reservations);
    }
    return TALLY_OK;
}

static tally_status finish_probe(const struct read_view *view, struct probe *probe,
                                 struct call *call)
{
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < probe->tag_count && status == TALLY_OK; i++) {
        struct holders holders = {view->sequencer, probe->item};
        status = pager_drain(&view->db->client, &probe->pagers[i], take_lock, &holders, call);
        probe->suspects &= holders.found;
    }
    probe->interest->blockers |= probe->suspects;
    return status;
}

static tally_status run_probes(struct search *search, struct call *call)
{
    struct probe *probes = search->probes.items;
    size_t count = search->probes.count;
    struct pager *pagers[PROBES_AT_ONCE * MAX_PROBED_TAGS] = {0};
    size_t pager_count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t tag = 0; tag < probes[i].tag_count; tag++) {
            pagers[pager_count++] = &probes[i].pagers[tag];
        }
    }
    tally_status status = pager_turn_all(&search->view->db->client, pagers, pager_count, call);
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = finish_probe(search->view, &probes[i], call);
    }
    for (size_t i = 0; i < pager_count; i++) {
        pager_free(pagers[i]);
    }
    vector_clear(&search->probes);
    return status;
}

static tally_status add_probe(struct search *search, struct read_set *interest,
                              const tally_query_item *item, reservation_set suspects,
                              struct call *call)
{
    if (!vector_reserve(&search->probes, 1)) {
        return call_no_memory(call);
    }
    struct probe *probe = &search->probes.items[search->probes.count++];
    *probe = (struct probe){.interest = interest,
                            .item = item,
                            .suspects = suspects,
                            .tag_count = LESSER(item->tag_count, MAX_PROBED_TAGS)};
    for (size_t i = 0; i < probe->tag_count; i++) {
        probe->pagers[i] =
            (struct pager){.span = SPAN_PARTITION,
                           .from = {.kind = ITEM_LOCK, .major = term_of_tag(item->tags[i])}};
    }
    bool full = search->probes.count == PROBES_AT_ONCE;
    return full ? run_probes(search, call) : TALLY_OK;
}

static tally_status judge_item(struct search *search, struct read_set *interest,
                               const tally_query_item *item, reservation_set in_range,
                               struct call *call)
{
    const struct sequencer_state *sequencer = search->view->sequencer;
    reservation_set allowed = 0;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct write_set *write_set = &sequencer->reservations[i].write_set;
        if ((in_range & RESERVATION_BIT(i)) && write_set_allows_types(write_set, item) &&
            ((sequencer->large & RESERVATION_BIT(i)) || write_set_allows_tags(write_set, item))) {
            allowed |= RESERVATION_BIT(i);
        }
    }
    interest->suspects |= allowed & sequencer->large;
    bool probes = item->tag_count > 0 && interest->query->item_count <= MAX_PROBED_ITEMS;
    interest->blockers |= probes ? allowed & ~sequencer->large : allowed;
    allowed &= ~interest->blockers;
    return allowed == 0 ? TALLY_OK : add_probe(search, interest, item, allowed, call);
}

static reservation_set reservations_in_range(const struct read_view *view, uint64_t after)
{
    reservation_set found = 0;
    for (size_t i = 0; i < view->sequencer->count && after < view->head; i++) {
        const struct reservation *reservation = &view->sequencer->reservations[i];
        if (reservation->id != view->self && reservation->first <= view->head &&
            reservation_last(reservation) > after) {
            found |= RESERVATION_BIT(i);
        }
    }
    return found;
}

static tally_status judge(struct search *search, struct read_set *interest, struct call *call)
{
    static const tally_query_item everything = {0};
    const tally_query *query = interest->query;
    reservation_set in_range = reservations_in_range(search->view, interest->after);
    interest->blockers = 0;
    interest->suspects = 0;
    if (query->item_count == 0) {
        return judge_item(search, interest, &everything, in_range, call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < query->item_count && in_range != 0 && status == TALLY_OK; i++) {
        status = judge_item(search, interest, &query->items[i], in_range, call);
    }
    return status;
}

tally_status ddb_find_overlaps(const struct read_view *view, struct read_set *interests,
                               size_t count, struct call *call)
{
    struct search search = {view};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        status = judge(&search, &interests[i], call);
    }
    if (status == TALLY_OK) {
        status = run_probes(&search, call);
    }
    vector_free(&search.probes);
    return status;
}
