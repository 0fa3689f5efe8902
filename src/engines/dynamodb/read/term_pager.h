/* The posting blocks of one term, in the order of a scan, fetched a page at a time. */
#ifndef TALLY_ENGINES_DYNAMODB_READ_TERM_PAGER_H
#define TALLY_ENGINES_DYNAMODB_READ_TERM_PAGER_H

#include "engines/dynamodb/client/pager.h"
#include "engines/dynamodb/format/posting_block.h"
#include "engines/dynamodb/read/scan_range.h"
#include "query/intersect.h"

struct term_pager {
    posting_vector postings; /* one for each in the window of the term's cursor */

    /* Private. */
    struct pager pagers[2];
    uint64_t most_per_page;
    uint8_t *copies; /* those of `postings` */
    size_t most_copy_bytes;
    uint64_t reach; /* the rank up to which all postings have come */
};

/* Postings whose copies would exceed `most_copy_bytes` are given without them. */
void term_pager_init(struct term_pager *term, const struct scan_range *range, enum item_kind kind,
                     const struct posting_cursor *cursor, uint64_t most_per_page,
                     size_t most_copy_bytes);

/* The pager to turn for what the cursor lacks, or NULL if there is no more. */
struct pager *term_pager_next(struct term_pager *term, const struct scan_range *range,
                              struct position_range lacking);

/* Extends the cursor by the page that has come, which moves all copies. After a failure it may be
 * repeated. */
tally_status term_pager_take(struct term_pager *term, const struct scan_range *range,
                             struct intersection *intersection, struct posting_cursor *cursor,
                             struct call *call);

void term_pager_free(struct term_pager *term);

#endif
