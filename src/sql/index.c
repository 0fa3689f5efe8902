/* An item of a query is a conjunction of clauses: each of its tags, and the union of its types. The
 * same number of rows is read for every term, so the rarest clause is known furthest. That one
 * nominates, and the others strike off what they can. */
#include "sql/index.h"

#include <stdlib.h>

#include "sql/pack.h"

#define MOST_ROWS 2048 /* of all terms together, unless there are more terms than that */
#define GLANCE_TERMS 8
#define GLANCE_NOMINEES 64

/* Rising positions that are complete within `known`. */
struct list {
    uint64_t term;
    struct buffer positions;
    struct sql_range known;
};

struct lookup {
    struct sql_inquiry inquiry;
    bool skipped_types;
    struct buffer terms; /* of uint64_t, rising */
    struct list *lists;  /* one for each of those */
    size_t count;
    struct list types; /* of the item at hand */
};

static uint64_t *numbers_of(const struct buffer *buffer)
{
    return (void *)buffer->bytes;
}

static size_t count_of(const struct buffer *buffer)
{
    return buffer->size / sizeof(uint64_t);
}

static int compare_numbers(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static void make_set(struct buffer *buffer)
{
    uint64_t *numbers = numbers_of(buffer);
    size_t count = count_of(buffer);
    if (count < 2) {
        return;
    }
    qsort(numbers, count, sizeof *numbers, compare_numbers);
    size_t kept = 1;
    for (size_t i = 1; i < count; i++) {
        if (numbers[i] != numbers[kept - 1]) {
            numbers[kept++] = numbers[i];
        }
    }
    buffer->size = kept * sizeof *numbers;
}

static bool covers(struct sql_range range, uint64_t position)
{
    return position > range.after && position <= range.through;
}

static struct sql_range overlap(struct sql_range a, struct sql_range b)
{
    return (struct sql_range){GREATER(a.after, b.after), LESSER(a.through, b.through)};
}

static void add_terms(struct buffer *terms, const char *const *names, size_t count,
                      uint64_t (*term_of)(const char *name))
{
    for (size_t i = 0; i < count; i++) {
        uint64_t term = term_of(names[i]);
        buffer_put(terms, &term, sizeof term);
    }
}

static size_t types_to_read(const struct lookup *lookup, const tally_query_item *item)
{
    return lookup->inquiry.glance && item->tag_count > 0 ? 0 : item->type_count;
}

static bool gather_terms(struct lookup *lookup)
{
    const tally_query *query = lookup->inquiry.query;
    for (size_t i = 0; i < query->item_count; i++) {
        const tally_query_item *item = &query->items[i];
        add_terms(&lookup->terms, item->tags, item->tag_count, term_of_tag);
        add_terms(&lookup->terms, item->types, types_to_read(lookup, item), term_of_type);
        lookup->skipped_types |= types_to_read(lookup, item) < item->type_count;
    }
    make_set(&lookup->terms);
    size_t count = lookup->terms.failed ? 0 : count_of(&lookup->terms);
    lookup->lists = count == 0 ? NULL : calloc(count, sizeof *lookup->lists);
    lookup->count = lookup->lists == NULL ? 0 : count;
    for (size_t i = 0; i < lookup->count; i++) {
        lookup->lists[i].term = numbers_of(&lookup->terms)[i];
    }
    return lookup->lists != NULL;
}

static const struct list *list_of(const struct lookup *lookup, uint64_t term)
{
    return &lookup->lists[numbers_lower_bound(numbers_of(&lookup->terms), lookup->count, term)];
}

static tally_status fetch(struct lookup *lookup, struct sql_connection *connection,
                          struct sql_page *page)
{
    bool backwards = lookup->inquiry.backwards;
    bool with_chunks = lookup->inquiry.glance && lookup->count <= GLANCE_TERMS;
    struct sql_array terms = {0};
    struct sql_array bounds = {0};
    for (size_t i = 0; i < lookup->count; i++) {
        sql_array_add_number(&terms, lookup->lists[i].term);
        sql_array_add_number(&bounds, backwards ? lookup->inquiry.range.through
                                                : lookup->inquiry.range.after);
    }
    struct sql_step step = {
        with_chunks ? (backwards ? SQL_GLANCE_BACKWARDS : SQL_GLANCE_FORWARDS)
                    : (backwards ? SQL_POSTINGS_BACKWARDS : SQL_POSTINGS_FORWARDS),
        {sql_array_value(&terms, SQL_BIGINT), sql_array_value(&bounds, SQL_BIGINT),
         sql_number(lookup->inquiry.rows)},
    };
    tally_status status = sql_page_fetch(page, connection, step);
    sql_array_free(&terms);
    sql_array_free(&bounds);
    return status;
}

/* A term that gave all the rows asked for may have more beyond them. */
static tally_status unpack(struct lookup *lookup, const struct sql_page *page, struct call *call)
{
    size_t at = 0;
    for (size_t i = 0; i < lookup->count; i++) {
        struct list *list = &lookup->lists[i];
        size_t first = at;
        for (; at < page->count && page->rows[at].list == i + 1; at++) {
            tally_status status =
                sql_unpack_postings(&page->rows[at], list->term, &list->positions, call);
            if (status != TALLY_OK) {
                return status;
            }
        }
        list->known = lookup->inquiry.range;
        bool full = at - first == lookup->inquiry.rows;
        if (full && lookup->inquiry.backwards) {
            list->known.after = GREATER(list->known.after, numbers_of(&list->positions)[0] - 1);
        } else if (full) {
            list->known.through = LESSER(list->known.through, page->rows[at - 1].last);
        }
    }
    return TALLY_OK;
}

static void unite_types(struct lookup *lookup, const tally_query_item *item)
{
    struct list *types = &lookup->types;
    types->positions.size = 0;
    types->known = lookup->inquiry.range;
    for (size_t i = 0; i < types_to_read(lookup, item); i++) {
        const struct list *list = list_of(lookup, term_of_type(item->types[i]));
        buffer_put(&types->positions, list->positions.bytes, list->positions.size);
        types->known = overlap(types->known, list->known);
    }
    if (item->type_count > 1) {
        make_set(&types->positions);
    }
}

static const struct list *clause_of(const struct lookup *lookup, const tally_query_item *item,
                                    size_t index)
{
    return index < item->tag_count ? list_of(lookup, term_of_tag(item->tags[index]))
                                   : &lookup->types;
}

static bool is_better(const struct list *a, const struct list *b)
{
    int64_t a_span = (int64_t)(a->known.through - a->known.after);
    int64_t b_span = (int64_t)(b->known.through - b->known.after);
    return a_span != b_span ? a_span > b_span : a->positions.size < b->positions.size;
}

static bool rules_out(const struct list *list, uint64_t position)
{
    size_t count = count_of(&list->positions);
    size_t at = count == 0 ? 0 : numbers_lower_bound(numbers_of(&list->positions), count, position);
    return covers(list->known, position) &&
           (at == count || numbers_of(&list->positions)[at] != position);
}

/* Drops from `nominees`, past the first `from`, what `list` rules out or `range` does not cover. */
static void strike_off(struct buffer *nominees, size_t from, const struct list *list,
                       struct sql_range range)
{
    uint64_t *numbers = numbers_of(nominees);
    size_t kept = from;
    for (size_t i = from; i < count_of(nominees); i++) {
        if (covers(range, numbers[i]) && (list == NULL || !rules_out(list, numbers[i]))) {
            numbers[kept++] = numbers[i];
        }
    }
    nominees->size = kept * sizeof *numbers;
}

static void nominate_item(struct lookup *lookup, const tally_query_item *item,
                          struct sql_window *window)
{
    unite_types(lookup, item);
    size_t clause_count = item->tag_count + (types_to_read(lookup, item) > 0);
    const struct list *best = clause_of(lookup, item, 0);
    for (size_t i = 1; i < clause_count; i++) {
        const struct list *clause = clause_of(lookup, item, i);
        best = is_better(clause, best) ? clause : best;
    }
    window->range = overlap(window->range, best->known);
    size_t from = count_of(&window->nominees);
    buffer_put(&window->nominees, best->positions.bytes, best->positions.size);
    for (size_t i = 0; i < clause_count; i++) {
        const struct list *clause = clause_of(lookup, item, i);
        strike_off(&window->nominees, from, clause == best ? NULL : clause, window->range);
    }
}

static tally_status nominate(struct lookup *lookup, struct sql_window *window, struct call *call)
{
    const tally_query *query = lookup->inquiry.query;
    window->range = lookup->inquiry.range;
    for (size_t i = 0; i < query->item_count; i++) {
        nominate_item(lookup, &query->items[i], window);
    }
    if (query->item_count > 1) {
        strike_off(&window->nominees, 0, NULL, window->range);
        make_set(&window->nominees);
    }
    return window->nominees.failed || lookup->types.positions.failed ? call_no_memory(call)
                                                                     : TALLY_OK;
}

static tally_status look_up(struct lookup *lookup, struct sql_connection *connection,
                            struct sql_page *page, struct sql_window *window)
{
    struct call *call = connection->call;
    buffer_clear(&window->nominees);
    tally_status status = gather_terms(lookup) ? TALLY_OK : call_no_memory(call);
    if (status == TALLY_OK) {
        /* Backwards, the first row may lie wholly above the range; a second makes progress. */
        size_t share = MOST_ROWS / GREATER(lookup->count, 1);
        lookup->inquiry.rows = GREATER(LESSER(lookup->inquiry.rows, share), 2);
        status = fetch(lookup, connection, page);
    }
    if (status == TALLY_OK) {
        status = unpack(lookup, page, call);
    }
    if (status == TALLY_OK) {
        status = nominate(lookup, window, call);
    }
    for (size_t i = 0; i < lookup->count; i++) {
        buffer_free(&lookup->lists[i].positions);
    }
    free(lookup->lists);
    buffer_free(&lookup->terms);
    buffer_free(&lookup->types.positions);
    return status;
}

tally_status sql_index_nominate(struct sql_connection *connection, struct sql_inquiry inquiry,
                                struct sql_page *page, struct sql_window *window)
{
    struct lookup lookup = {inquiry};
    tally_status status = look_up(&lookup, connection, page, window);
    if (status == TALLY_OK && lookup.skipped_types &&
        count_of(&window->nominees) > GLANCE_NOMINEES) {
        inquiry.glance = false;
        status = look_up(&(struct lookup){inquiry}, connection, page, window);
    }
    return status;
}
