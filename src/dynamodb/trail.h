/* The postings of one term, in the order of a walk, fetched a page at a time. */
#ifndef TALLY_DYNAMODB_TRAIL_H
#define TALLY_DYNAMODB_TRAIL_H

#include "dynamodb/pager.h"
#include "dynamodb/pointer.h"
#include "dynamodb/stretch.h"

struct trail {
    uint64_t term;
    bool wanted;
    uint64_t reach;         /* the rank up to which all postings have come */
    uint64_t seen;          /* how many have come */
    struct buffer postings; /* those not yet passed */

    /* Private. */
    struct pager pagers[2];
    uint64_t most_per_page;
    size_t last_page_postings;
};

void trail_init(struct trail *trail, const struct stretch *stretch, uint64_t term,
                uint64_t most_per_page);

/* The pager to turn if the trail is running low, else NULL. */
struct pager *trail_due(struct trail *trail);

/* Takes in the page, if one has come. After a failure it may be repeated. */
tally_status trail_absorb(struct trail *trail, const struct stretch *stretch, struct call *call);

/* The number of postings up to `rank`. */
size_t trail_count_through(const struct trail *trail, const struct stretch *stretch, uint64_t rank);

/* Forgets the first `count` postings. */
void trail_pass(struct trail *trail, size_t count);

void trail_free(struct trail *trail);

#endif
