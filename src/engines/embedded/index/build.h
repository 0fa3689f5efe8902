/* Writing a run, from postings in memory or by merging others, in bounded memory. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_BUILD_H
#define TALLY_ENGINES_EMBEDDED_INDEX_BUILD_H

#include "engines/embedded/index/run.h"
#include "query/postings.h"

/* Both take `run` with its id and range set, fill in the rest, and publish it. */
tally_status build_from_postings(struct database *db, const struct postings *postings,
                                 struct run *run);
tally_status build_by_merging(struct database *db, const struct run *sources, size_t count,
                              struct run *run);

#endif
