#include "core/query.h"

#include <stdlib.h>

#include "core/event.h"

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* Replaces a user's list with a sorted copy that has no repeats. */
static tally_status prepare_names(const char *what, const char *const **names, size_t *count,
                                  struct arena *arena, struct call *call)
{
    if (*count == 0) {
        *names = NULL;
        return TALLY_OK;
    }
    if (*names == NULL) {
        return call_fail(call, TALLY_INVALID, "the list of %ss is NULL", what);
    }
    const char **copies = arena_array(arena, *count, sizeof *copies);
    if (copies == NULL) {
        return call_no_memory(call);
    }
    for (size_t i = 0; i < *count; i++) {
        tally_status status = name_check(what, (*names)[i], call);
        if (status != TALLY_OK) {
            return status;
        }
        copies[i] = arena_text(arena, (*names)[i], strlen((*names)[i]));
        if (copies[i] == NULL) {
            return call_no_memory(call);
        }
    }
    qsort(copies, *count, sizeof *copies, compare_names);
    size_t kept = 1;
    for (size_t i = 1; i < *count; i++) {
        if (strcmp(copies[i], copies[kept - 1]) != 0) {
            copies[kept++] = copies[i];
        }
    }
    *names = copies;
    *count = kept;
    return TALLY_OK;
}

tally_status query_prepare(const tally_query *given, struct arena *arena, tally_query *query,
                           struct call *call)
{
    *query = (tally_query){0};
    if (given == NULL || given->item_count == 0) {
        return TALLY_OK;
    }
    if (given->item_count > TALLY_MAX_QUERY_ITEMS) {
        return call_fail(call, TALLY_INVALID, "the query has %zu items; the limit is %d",
                         given->item_count, TALLY_MAX_QUERY_ITEMS);
    }
    if (given->items == NULL) {
        return call_fail(call, TALLY_INVALID, "the list of query items is NULL");
    }
    tally_query_item *items = arena_copy(arena, given->items, given->item_count * sizeof *items);
    if (items == NULL) {
        return call_no_memory(call);
    }
    bool matches_all = false;
    for (size_t i = 0; i < given->item_count; i++) {
        tally_query_item *item = &items[i];
        tally_status status = prepare_names("type", &item->types, &item->type_count, arena, call);
        if (status == TALLY_OK) {
            status = prepare_names("tag", &item->tags, &item->tag_count, arena, call);
        }
        if (status != TALLY_OK) {
            return call_wrap(call, status, "query item %zu", i + 1);
        }
        matches_all = matches_all || (item->type_count == 0 && item->tag_count == 0);
    }
    if (!matches_all) {
        *query = (tally_query){items, given->item_count};
    }
    return TALLY_OK;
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

bool query_item_matches(const tally_query_item *item, const struct record *record)
{
    for (size_t i = 0; i < item->tag_count; i++) {
        if (!has_tag(record, item->tags[i])) {
            return false;
        }
    }
    return item->type_count == 0 || bsearch(&record->type, item->types, item->type_count,
                                            sizeof *item->types, compare_names) != NULL;
}

bool query_matches(const tally_query *query, const struct record *record)
{
    for (size_t i = 0; i < query->item_count; i++) {
        if (query_item_matches(&query->items[i], record)) {
            return true;
        }
    }
    return query->item_count == 0;
}
