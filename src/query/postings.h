/* An index in memory, from terms to the rising numbers (positions, say) filed under them. */
#ifndef TALLY_QUERY_POSTINGS_H
#define TALLY_QUERY_POSTINGS_H

#include "base/arena.h"
#include "base/vector.h"
#include "format/term.h"

struct posting_list {
    uint64_t term;
    uint64_t *numbers;
    size_t count;
};

typedef VECTOR(struct posting_list) posting_lists;

/* Starts zeroed. */
struct postings {
    posting_lists lists; /* in the order that their terms first came */
    uint32_t *slots;     /* a hash table of indexes into `lists`, plus one */
    size_t slot_count;
    size_t total; /* of all lists' counts */
    struct arena arena;
};

/* File `number`, which is no lower than any before it. False when memory runs out. */
bool postings_add(struct postings *postings, uint64_t term, uint64_t number);
bool postings_add_record(struct postings *postings, const struct record *record, uint64_t number);

/* The term's list, valid until the next change, or NULL. */
const struct posting_list *postings_find(const struct postings *postings, uint64_t term);

/* All lists in the order of their terms, in `sorted`. False when memory runs out. */
bool postings_sort(const struct postings *postings, posting_lists *sorted);

void postings_clear(struct postings *postings);
void postings_free(struct postings *postings);

/* The index of the first of `count` rising numbers that is at least `least`, or `count`. */
size_t numbers_lower_bound(const uint64_t *numbers, size_t count, uint64_t least);

#endif
