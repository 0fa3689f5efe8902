/* Judges guards by the stored log, inside the transaction that holds its tip.
 *
 * Most guards hold because some tag of theirs has had no event since their `after`. One round trip
 * shows that for all the guards of a commit; only the rest need a search. */
#ifndef TALLY_SQL_GUARDS_H
#define TALLY_SQL_GUARDS_H

#include "core/batch.h"
#include "sql/log.h"

/* Starts zeroed. */
struct sql_sieve {
    size_t probe_count; /* so far: where those of the next guard will start */

    /* Private. */
    struct sql_array terms;
    struct sql_array afters;
    bool *found;
};

/* Adds the probes for a guard, given that the stored log ends at `head`. */
void sql_sieve_add(struct sql_sieve *sieve, const struct guard *guard, uint64_t head);

tally_status sql_sieve_run(struct sql_sieve *sieve, struct sql_connection *connection);

/* Whether the guard, whose probes start at `*probe`, needs a search. Moves `*probe` past them. */
bool sql_sieve_suspects(const struct sql_sieve *sieve, const struct guard *guard, uint64_t head,
                        size_t *probe);

void sql_sieve_free(struct sql_sieve *sieve);

/* Sets `*match` to the position of a stored event at or below `through` that fails the guard, or
 * to 0. */
tally_status sql_guard_search(struct sql_connection *connection, const struct guard *guard,
                              uint64_t through, uint64_t *match);

#endif
