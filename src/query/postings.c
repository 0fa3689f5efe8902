#include "query/postings.h"

#include <stdlib.h>

#define FIRST_SLOT_COUNT 64
#define FIRST_LIST_CAPACITY 2

/* The slot that holds the term, or the empty one where it belongs. Terms are hashes already. */
static uint32_t *slot_of(const struct postings *postings, uint64_t term)
{
    const struct posting_list *lists = postings->lists.items;
    size_t mask = postings->slot_count - 1;
    size_t at = term & mask;
    while (postings->slots[at] != 0 && lists[postings->slots[at] - 1].term != term) {
        at = (at + 1) & mask;
    }
    return &postings->slots[at];
}

static bool grow_slots(struct postings *postings)
{
    size_t count = GREATER(postings->slot_count * 2, FIRST_SLOT_COUNT);
    uint32_t *slots = count <= UINT32_MAX ? calloc(count, sizeof *slots) : NULL;
    if (slots == NULL) {
        return false;
    }
    free(postings->slots);
    postings->slots = slots;
    postings->slot_count = count;
    for (size_t i = 0; i < postings->lists.count; i++) {
        *slot_of(postings, postings->lists.items[i].term) = (uint32_t)i + 1;
    }
    return true;
}

static struct posting_list *find_or_add(struct postings *postings, uint64_t term)
{
    if (postings->lists.count * 2 >= postings->slot_count && !grow_slots(postings)) {
        return NULL;
    }
    uint32_t *slot = slot_of(postings, term);
    if (*slot == 0) {
        vector_push(&postings->lists, (struct posting_list){.term = term});
        if (postings->lists.failed) {
            return NULL;
        }
        *slot = (uint32_t)postings->lists.count;
    }
    return &postings->lists.items[*slot - 1];
}

bool postings_add(struct postings *postings, uint64_t term, uint64_t number)
{
    struct posting_list *list = find_or_add(postings, term);
    if (list == NULL) {
        return false;
    }
    size_t count = list->count;
    if (count > 0 && list->numbers[count - 1] == number) {
        return true;
    }

    /* Capacities double, so a list is full when its count is a power of two. */
    if (count == 0 || (count >= FIRST_LIST_CAPACITY && (count & (count - 1)) == 0)) {
        size_t capacity = GREATER(count * 2, FIRST_LIST_CAPACITY);
        uint64_t *numbers = arena_array(&postings->arena, capacity, sizeof *numbers);
        if (numbers == NULL) {
            return false;
        }
        if (count > 0) {
            memcpy(numbers, list->numbers, count * sizeof *numbers);
        }
        list->numbers = numbers;
    }
    list->numbers[list->count++] = number;
    postings->total++;
    return true;
}

bool postings_add_record(struct postings *postings, const struct record *record, uint64_t number)
{
    uint64_t terms[RECORD_MAX_TERMS];
    size_t count = terms_of_record(record, terms);
    for (size_t i = 0; i < count; i++) {
        if (!postings_add(postings, terms[i], number)) {
            return false;
        }
    }
    return true;
}

const struct posting_list *postings_find(const struct postings *postings, uint64_t term)
{
    uint32_t slot = postings->slot_count == 0 ? 0 : *slot_of(postings, term);
    return slot == 0 ? NULL : &postings->lists.items[slot - 1];
}

static int compare_lists(const void *left, const void *right)
{
    uint64_t a = ((const struct posting_list *)left)->term;
    uint64_t b = ((const struct posting_list *)right)->term;
    return (a > b) - (a < b);
}

static size_t group_of(uint64_t term, size_t group_count)
{
    return (size_t)((term >> 32) * group_count >> 32);
}

/* Terms are hashes, so their top bits deal them into groups of one or two, which are soon sorted.
 */
bool postings_sort(const struct postings *postings, posting_lists *sorted)
{
    const struct posting_list *lists = postings->lists.items;
    size_t count = postings->lists.count;
    vector_clear(sorted);
    if (count == 0) {
        return true;
    }
    uint32_t *next = calloc(count + 1, sizeof *next); /* where each group's next list goes */
    if (next == NULL || !vector_reserve(sorted, count)) {
        free(next);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        next[group_of(lists[i].term, count) + 1]++;
    }
    for (size_t group = 1; group < count; group++) {
        next[group] += next[group - 1];
    }
    for (size_t i = 0; i < count; i++) {
        sorted->items[next[group_of(lists[i].term, count)]++] = lists[i];
    }
    sorted->count = count;
    for (size_t group = 0, start = 0; group < count; start = next[group++]) {
        if (next[group] - start > 1) {
            qsort(sorted->items + start, next[group] - start, sizeof *lists, compare_lists);
        }
    }
    free(next);
    return true;
}

void postings_clear(struct postings *postings)
{
    vector_clear(&postings->lists);
    if (postings->slots != NULL) {
        memset(postings->slots, 0, postings->slot_count * sizeof *postings->slots);
    }
    postings->total = 0;
    arena_clear(&postings->arena);
}

void postings_free(struct postings *postings)
{
    vector_free(&postings->lists);
    free(postings->slots);
    arena_free(&postings->arena);
    *postings = (struct postings){0};
}

size_t numbers_lower_bound(const uint64_t *numbers, size_t count, uint64_t least)
{
    /* Written so that no branch depends on the numbers. */
    size_t low = 0;
    for (; count > 1; count -= count / 2) {
        low += numbers[low + count / 2 - 1] < least ? count / 2 : 0;
    }
    return low + (count == 1 && numbers[low] < least);
}
