/* Fetches postings from the index, for a search's cursors. */
#ifndef TALLY_ENGINES_POSTGRES_INDEX_H
#define TALLY_ENGINES_POSTGRES_INDEX_H

#include "engines/postgres/source.h"
#include "query/intersect.h"

struct sql_lookup {
    bool backwards;
    bool finds_head; /* the search is to be narrowed to the head that comes with the page */
    size_t rows;     /* to read for each term: the more, the further the windows reach */

    /* Most queries have few matches, so for few terms, bring some of the candidates' chunks along.
     * They are in the page under SQL_CHUNK_LIST. */
    bool prefetch;
};

/* Extends the cursors that are due, in one round trip. After a failure it may be repeated. */
tally_status sql_index_fetch(const struct sql_source *source, struct sql_lookup lookup,
                             struct intersection *intersection, struct sql_page *page);

#endif
