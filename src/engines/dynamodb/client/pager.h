/* A Query or a Scan, page by page. Many pagers can turn their pages side by side. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_PAGER_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_PAGER_H

#include "engines/dynamodb/client/bulk.h"

/* For emulators, which do not end a page at 1 MB. */
#define SCAN_PAGE_ITEMS 2000

enum pager_span {
    SPAN_RANGE,     /* sort keys from `from` through `through` */
    SPAN_ABOVE,     /* sort keys above `from` */
    SPAN_FROM,      /* sort keys at or above `from` */
    SPAN_PARTITION, /* all of the partition of `from` */
    SPAN_TABLE      /* never in a namespace */
};

/* Starts zeroed but for what it is to fetch. */
struct pager { /* NOLINT(clang-analyzer-optin.performance.Padding): ordered for reading */
    enum pager_span span;
    struct address from;
    struct address through;
    bool backwards;
    bool one_item;  /* it ends with the first item found */
    uint64_t limit; /* items a page, or 0 for as many as fit; it may change between pages */

    /* Out. A page may be empty though more follow. */
    bool has_page;
    bool at_end; /* no page follows */
    struct reply page;

    struct buffer resume; /* private: the start key of the next page */
};

typedef VECTOR(struct pager *) pager_vector;

/* A pager for the numbers from that of `from` through `last`. */
struct pager pager_of_range(struct address from, uint64_t last, bool backwards, uint64_t limit);

/* Makes a forward range go on from the number `first`, which is past all that it has fetched. It
 * does nothing while a page is at hand. */
void pager_skip_to(struct pager *pager, uint64_t first);

static inline bool pager_is_spent(const struct pager *pager)
{
    return pager->at_end && !pager->has_page;
}

/* Gives a page to each that has none and is not at its end. After a failure it may be repeated. */
tally_status pager_turn_all(struct client *client, struct pager *const *pagers, size_t count,
                            struct call *call);

/* The same for a vector, which it frees. */
tally_status pager_turn_listed(struct client *client, pager_vector *pagers, struct call *call);

static inline tally_status pager_turn(struct client *client, struct pager *pager, struct call *call)
{
    return pager_turn_all(client, &pager, 1, call);
}

/* The first item of the page, or NULL. */
const struct node *pager_items(const struct pager *pager);

/* Turns pages until one has an item, and lends the first; or gives NULL if none is left. */
tally_status pager_find_item(struct client *client, struct pager *pager, const struct node **item,
                             struct call *call);

void pager_drop_page(struct pager *pager);

/* Lends `take` every item that is left, in order, and frees the pager. */
tally_status pager_drain(struct client *client, struct pager *pager, bulk_take_fn *take,
                         void *context, struct call *call);

void pager_free(struct pager *pager);

#endif
