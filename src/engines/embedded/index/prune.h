/* Taking postings out of stored runs, in place. It rewrites only the blocks of their terms. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_PRUNE_H
#define TALLY_ENGINES_EMBEDDED_INDEX_PRUNE_H

#include "engines/embedded/index/run.h"
#include "query/postings.h"

/* A term that loses all its postings in a run leaves no trace there, in the filter either. The runs
 * keep their ids and salts, so the transaction must also count an erasure. */
tally_status prune_runs(struct database *db, const struct postings *dropped);

#endif
