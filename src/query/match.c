/* The index of items is a trie, kept in one hash table. An item's path is its tags in their sorted
 * order, and then one of its types or ANY_TYPE. A record follows only the edges that it has the
 * terms for. Paths are known by their hashes, so what they lead to is verified by its names. */
#include "query/match.h"

#include <stdlib.h>

#include "format/term.h"

#define ROOT_PATH UINT64_C(1)
#define ANY_TYPE UINT64_C(0)

/* What is filed under a path: the index of an item, or in a set that of a query. */
struct value {
    size_t index;
    const struct value *next;
};

struct trie_node {
    uint64_t path; /* 0 in an empty slot */
    const struct value *values;
};

struct trie {
    struct trie_node *slots;
    size_t mask;
};

struct indexed_items {
    struct trie trie;
    const tally_query_item *self; /* `items`, which shows that query_prepare made these */
    tally_query_item items[];
};

struct query_set {
    const tally_query *queries;
    size_t count;
    struct trie trie; /* if there are more than a few */
    size_t *matches;
    size_t match_count;
    bool *matched; /* by query; all false between calls */
};

/* ---- One item ---- */

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool has_tag(const struct record *record, const char *wanted)
{
    const char *tag = record->tags;
    for (size_t i = 0; i < record->tag_count; i++, tag = record_next_tag(tag)) {
        if (strcmp(tag, wanted) == 0) {
            return true;
        }
    }
    return false;
}

static bool item_matches(const tally_query_item *item, const struct record *record)
{
    for (size_t i = 0; i < item->tag_count; i++) {
        if (!has_tag(record, item->tags[i])) {
            return false;
        }
    }
    return item->type_count == 0 || bsearch(&record->type, item->types, item->type_count,
                                            sizeof *item->types, compare_names) != NULL;
}

/* ---- The trie ---- */

/* Never 0, and it depends on the order of the terms. */
static uint64_t extend_path(uint64_t path, uint64_t term)
{
    uint64_t mixed = (path ^ term) * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) | UINT64_C(1) << 63;
}

/* The slot that holds the path, or the empty one where it belongs. */
static struct trie_node *trie_slot(const struct trie *trie, uint64_t path)
{
    size_t at = path & trie->mask;
    while (trie->slots[at].path != 0 && trie->slots[at].path != path) {
        at = (at + 1) & trie->mask;
    }
    return &trie->slots[at];
}

static size_t most_nodes(const tally_query *query)
{
    size_t count = 1;
    for (size_t i = 0; i < query->item_count; i++) {
        count += query->items[i].tag_count + GREATER(query->items[i].type_count, 1);
    }
    return count;
}

static bool trie_init(struct trie *trie, size_t node_count, struct arena *arena)
{
    size_t slot_count = 2;
    while (slot_count <= node_count + node_count / 2) {
        slot_count *= 2;
    }
    trie->slots = arena_array(arena, slot_count, sizeof *trie->slots);
    trie->mask = slot_count - 1;
    return trie->slots != NULL;
}

static bool trie_add(struct trie *trie, const tally_query_item *item, size_t index,
                     struct arena *arena)
{
    uint64_t path = ROOT_PATH;
    for (size_t i = 0; i < item->tag_count; i++) {
        path = extend_path(path, term_of_tag(item->tags[i]));
        trie_slot(trie, path)->path = path;
    }
    for (size_t i = 0; i < GREATER(item->type_count, 1); i++) {
        uint64_t end =
            extend_path(path, item->type_count == 0 ? ANY_TYPE : term_of_type(item->types[i]));
        struct trie_node *node = trie_slot(trie, end);
        node->path = end;
        if (node->values == NULL || node->values->index != index) {
            struct value value = {.index = index, .next = node->values};
            node->values = arena_copy(arena, &value, sizeof value);
        }
        if (node->values == NULL) {
            return false;
        }
    }
    return true;
}

/* Gets each index that the record's paths lead to. Returns true to end the search. */
typedef bool trie_visit_fn(void *context, size_t index, const struct record *record);

static bool visit_values(const struct trie *trie, uint64_t path, trie_visit_fn *visit,
                         void *context, const struct record *record)
{
    for (const struct value *value = trie_slot(trie, path)->values; value != NULL;
         value = value->next) {
        if (visit(context, value->index, record)) {
            return true;
        }
    }
    return false;
}

/* Depth first. Returns true if `visit` did. */
static bool trie_search(const struct trie *trie, const struct record *record, trie_visit_fn *visit,
                        void *context)
{
    uint64_t terms[RECORD_MAX_TERMS];
    size_t term_count = terms_of_record(record, terms);
    struct {
        uint64_t path;
        size_t next_term;
    } stack[RECORD_MAX_TERMS];
    stack[0].path = ROOT_PATH;
    stack[0].next_term = 0;
    for (size_t depth = 1; depth > 0;) {
        uint64_t path = stack[depth - 1].path;
        size_t next = stack[depth - 1].next_term++;
        if (next == 0) {
            if (visit_values(trie, extend_path(path, terms[0]), visit, context, record) ||
                visit_values(trie, extend_path(path, ANY_TYPE), visit, context, record)) {
                return true;
            }
        } else if (next >= term_count || depth == term_count) {
            depth--;
        } else if (trie_slot(trie, extend_path(path, terms[next]))->path != 0) {
            stack[depth].path = extend_path(path, terms[next]);
            stack[depth++].next_term = 0;
        }
    }
    return false;
}

/* ---- One query ---- */

tally_query_item *query_copy_items(const tally_query *given, struct arena *arena)
{
    size_t size = given->item_count * sizeof *given->items;
    if (!query_is_large(given)) {
        return arena_copy(arena, given->items, size);
    }
    struct indexed_items *indexed = arena_array(arena, 1, sizeof *indexed + size);
    return indexed == NULL ? NULL : memcpy(indexed->items, given->items, size);
}

bool query_index_items(tally_query_item *items, size_t count, struct arena *arena)
{
    const tally_query query = {.items = items, .item_count = count};
    if (!query_is_large(&query)) {
        return true;
    }
    struct indexed_items *indexed = CONTAINER_OF(items, struct indexed_items, items);
    indexed->self = items;
    bool fine = trie_init(&indexed->trie, most_nodes(&query), arena);
    for (size_t i = 0; i < count && fine; i++) {
        fine = trie_add(&indexed->trie, &items[i], i, arena);
    }
    return fine;
}

static bool verify_item(void *context, size_t index, const struct record *record)
{
    const tally_query *query = context;
    return item_matches(&query->items[index], record);
}

bool query_matches(const tally_query *query, const struct record *record)
{
    if (query_is_large(query)) {
        const struct indexed_items *indexed =
            (const void *)((const char *)query->items - offsetof(struct indexed_items, items));
        assert(indexed->self == query->items);
        tally_query context = *query;
        return trie_search(&indexed->trie, record, verify_item, &context);
    }
    for (size_t i = 0; i < query->item_count; i++) {
        if (item_matches(&query->items[i], record)) {
            return true;
        }
    }
    return query->item_count == 0;
}

/* ---- Several queries ---- */

static bool index_queries(struct query_set *set, struct arena *arena)
{
    static const tally_query_item everything = {0};
    size_t node_count = 0;
    for (size_t i = 0; i < set->count; i++) {
        node_count += most_nodes(&set->queries[i]);
    }
    set->matched = arena_array(arena, set->count, sizeof *set->matched);
    bool fine = set->matched != NULL && trie_init(&set->trie, node_count, arena);
    for (size_t i = 0; i < set->count && fine; i++) {
        const tally_query *query = &set->queries[i];
        for (size_t j = 0; j < GREATER(query->item_count, 1) && fine; j++) {
            fine = trie_add(&set->trie, query->item_count == 0 ? &everything : &query->items[j], i,
                            arena);
        }
    }
    return fine;
}

struct query_set *query_set_build(const tally_query *queries, size_t count, struct arena *arena)
{
    struct query_set *set = arena_array(arena, 1, sizeof *set);
    size_t *matches = arena_array(arena, count, sizeof *matches);
    if (set == NULL || matches == NULL) {
        return NULL;
    }
    *set = (struct query_set){.queries = queries, .count = count, .matches = matches};
    return count <= QUERY_FEW_ITEMS || index_queries(set, arena) ? set : NULL;
}

static bool note_query(void *context, size_t index, const struct record *record)
{
    struct query_set *set = context;
    if (!set->matched[index] && query_matches(&set->queries[index], record)) {
        set->matched[index] = true;
        set->matches[set->match_count++] = index;
    }
    return false;
}

static int compare_indexes(const void *left, const void *right)
{
    size_t a = *(const size_t *)left;
    size_t b = *(const size_t *)right;
    return (a > b) - (a < b);
}

size_t query_set_match(struct query_set *set, const struct record *record, const size_t **indexes)
{
    *indexes = set->matches;
    set->match_count = 0;
    if (set->count <= QUERY_FEW_ITEMS) {
        for (size_t i = 0; i < set->count; i++) {
            if (query_matches(&set->queries[i], record)) {
                set->matches[set->match_count++] = i;
            }
        }
        return set->match_count;
    }
    trie_search(&set->trie, record, note_query, set);
    qsort(set->matches, set->match_count, sizeof *set->matches, compare_indexes);
    for (size_t i = 0; i < set->match_count; i++) {
        set->matched[set->matches[i]] = false;
    }
    return set->match_count;
}
