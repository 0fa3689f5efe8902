/* The events that the pointers nominate for a query, merged by position. They include every match,
 * and may include others, committed or not. */
#ifndef TALLY_DYNAMODB_NOMINEES_H
#define TALLY_DYNAMODB_NOMINEES_H

#include "dynamodb/trail.h"

/* Starts zeroed. */
struct nominees {
    struct buffer trails;  /* in the order of their terms */
    struct buffer clauses; /* an event is nominated if any of them holds */
    uint64_t frontier;     /* the rank up to which all have been given out */
    bool pruned;
};

/* The query has items, and outlives the nominees. It sends nothing. */
tally_status nominees_open(struct nominees *nominees, const struct stretch *stretch,
                           const tally_query *query, struct call *call);

/* Adds to an array the pagers that the next step would turn, so that several can share a trip. */
void nominees_list_due(struct nominees *nominees, struct buffer *pagers);

/* Fills the empty `postings` with the next, perhaps none, and moves the frontier past them. After a
 * failure it may be repeated. */
tally_status nominees_step(struct nominees *nominees, const struct stretch *stretch,
                           struct buffer *postings, struct call *call);

void nominees_free(struct nominees *nominees);

#endif
