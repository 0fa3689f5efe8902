#include "engines/dynamodb/sequencer/overlap.h"

#include <stdlib.h>

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/sequencer/announced.h"

/* Leaving out some of an item's tags can only add a wait. */
#define MAX_PROBED_TAGS 4

/* Each probe costs requests. A query with more items waits for every large writer whose types it
 * allows. */
#define MAX_PROBED_ITEMS 1000

/* A search for the tags of one query item. A large writer locks or announces before it reserves, so
 * it has no matching event below the head unless it has done one of those for each of them. */
struct probe {
    struct read_set *read_set;
    const tally_query_item *item;
    reservation_set suspects;
    reservation_set announcers[MAX_PROBED_TAGS];
    size_t tag_count;
};

#define PROBES_AT_ONCE MAX_PARALLEL_REQUESTS

typedef VECTOR(struct probe) probe_vector;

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

/* Format 1 has no announcements, and the format is no older than the view's sequence item. */
static tally_status find_announcers(const struct read_view *view, const probe_vector *due,
                                    struct call *call)
{
    sought_tag_vector tags = {0};
    for (size_t i = 0; i < due->count && atomic_load(&view->db->format) > 1; i++) {
        struct probe *probe = &due->items[i];
        for (size_t tag = 0; tag < probe->tag_count; tag++) {
            vector_push(&tags, (struct sought_tag){.term = term_of_tag(probe->item->tags[tag]),
                                                   .item = probe->item,
                                                   .suspects = probe->suspects,
                                                   .announcers = &probe->announcers[tag]});
        }
    }
    tally_status status = announced_find(view->db, view->sequencer, &tags, call);
    vector_free(&tags);
    return status;
}

/* Queries the locks under the probes' tags, and adds the suspects that are left to the blockers. */
static tally_status finish_probes(const struct read_view *view, struct probe *probes, size_t count,
                                  struct call *call)
{
    struct pager *locks = calloc(count * MAX_PROBED_TAGS, sizeof *locks);
    if (locks == NULL) {
        return call_no_memory(call);
    }
    struct pager *pagers[PROBES_AT_ONCE * MAX_PROBED_TAGS] = {0};
    size_t pager_count = 0;
    for (size_t i = 0; i < count; i++) {
        for (size_t tag = 0; tag < probes[i].tag_count; tag++, pager_count++) {
            locks[pager_count] = (struct pager){
                .span = SPAN_PARTITION,
                .from = {.kind = ITEM_LOCK, .major = term_of_tag(probes[i].item->tags[tag])}};
            pagers[pager_count] = &locks[pager_count];
        }
    }
    tally_status status = pager_turn_all(&view->db->client, pagers, pager_count, call);
    struct pager *next = locks;
    for (size_t i = 0; i < count && status == TALLY_OK; i++) {
        struct probe *probe = &probes[i];
        for (size_t tag = 0; tag < probe->tag_count && status == TALLY_OK; tag++) {
            struct holders holders = {
                .sequencer = view->sequencer, .item = probe->item, .found = probe->announcers[tag]};
            status = pager_drain(&view->db->client, next++, take_lock, &holders, call);
            probe->suspects &= holders.found;
        }
        probe->read_set->blockers |= probe->suspects;
    }
    for (size_t i = 0; i < pager_count; i++) {
        pager_free(&locks[i]);
    }
    free(locks);
    return status;
}

/* Adds the blockers that write sets show, and a probe if they cannot tell. */
static void match_item(const struct sequencer_state *sequencer, struct read_set *read_set,
                       const tally_query_item *item, reservation_set in_range, probe_vector *due)
{

    reservation_set allowed = 0;
    for (size_t i = 0; i < sequencer->count; i++) {
        const struct write_set *write_set = &sequencer->reservations[i].write_set;
        if ((in_range & RESERVATION_BIT(i)) && write_set_allows_types(write_set, item) &&
            ((sequencer->large & RESERVATION_BIT(i)) || write_set_allows_tags(write_set, item))) {
            allowed |= RESERVATION_BIT(i);
        }
    }
    read_set->suspects |= allowed & sequencer->large;
    bool probes = item->tag_count > 0 && read_set->query->item_count <= MAX_PROBED_ITEMS;
    read_set->blockers |= probes ? allowed & ~sequencer->large : allowed;
    allowed &= ~read_set->blockers;
    if (allowed != 0) {
        struct probe probe = {.read_set = read_set,
                              .item = item,
                              .suspects = allowed,
                              .tag_count = LESSER(item->tag_count, MAX_PROBED_TAGS)};
        vector_push(due, probe);
    }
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

tally_status ddb_find_overlaps(const struct read_view *view, struct read_set *read_sets,
                               size_t count, struct call *call)
{
    static const tally_query_item everything = {0};
    probe_vector due = {0};
    for (size_t i = 0; i < count; i++) {
        const tally_query *query = read_sets[i].query;
        reservation_set in_range = reservations_in_range(view, read_sets[i].after);
        read_sets[i].blockers = read_sets[i].suspects = 0;
        size_t items = in_range == 0 ? 0 : GREATER(query->item_count, 1);
        for (size_t at = 0; at < items; at++) {
            match_item(view->sequencer, &read_sets[i],
                       query->item_count == 0 ? &everything : &query->items[at], in_range, &due);
        }
    }
    tally_status status = due.failed ? call_no_memory(call) : find_announcers(view, &due, call);
    for (size_t at = 0; at < due.count && status == TALLY_OK; at += PROBES_AT_ONCE) {
        status = finish_probes(view, due.items + at, LESSER(due.count - at, PROBES_AT_ONCE), call);
    }
    vector_free(&due);
    return status;
}
