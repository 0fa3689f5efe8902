#include "query/prepare.h"

#include <stdlib.h>

#include "format/event.h"
#include "query/match.h"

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
    tally_query_item *items = query_copy_items(given, arena);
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
    if (matches_all) {
        return TALLY_OK;
    }
    if (!query_index_items(items, given->item_count, arena)) {
        return call_no_memory(call);
    }
    *query = (tally_query){.items = items, .item_count = given->item_count};
    return TALLY_OK;
}
