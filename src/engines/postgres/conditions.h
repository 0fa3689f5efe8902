/* Finding the stored events that fail conditions.
 *
 * Most conditions hold because some tag of theirs has had no event since their `after`. One
 * statement, the prefilter, shows that for all the conditions of a commit; only the rest need a
 * search.
 */
#ifndef TALLY_ENGINES_POSTGRES_CONDITIONS_H
#define TALLY_ENGINES_POSTGRES_CONDITIONS_H

#include "core/conditions.h"
#include "engines/postgres/log.h"

struct sql_question {
    uint64_t term;
    uint64_t after;
    bool found; /* the term has a position above `after` */
};

/* Starts zeroed. */
struct sql_prefilter {
    VECTOR(struct sql_question) questions;
    struct sql_array terms;
    struct sql_array afters;
};

/* Puts at `steps[*count]`, counting on, the step that prefilters a group that would follow `head`,
 * if it needs one. That must not run before the true head is read. */
void sql_prefilter_group(struct sql_prefilter *prefilter, const struct commit_group *group,
                         uint64_t head, struct sql_step *steps, size_t *count);

/* Takes the answers from that step's result, or from NULL if there was no step. */
void sql_prefilter_take(struct sql_prefilter *prefilter, const PGresult *result);
void sql_prefilter_free(struct sql_prefilter *prefilter);

/* A Bloom filter, which seldom errs up to some 100,000 terms. Starts zeroed. */
struct sql_term_filter {
    uint8_t bits[256 * KIB];
};

void sql_term_filter_add(struct sql_term_filter *filter, uint64_t term);

struct sql_finder {
    struct finder finder;
    struct sql_connection *connection;

    /* The user may set these. */
    bool in_turn;            /* others wait, so a long search is costly unless it was presearched */
    uint64_t uploaded_above; /* events above this position are in the upload tables */
    const struct sql_term_filter *uploaded_terms; /* all of theirs */
    const struct sql_prefilter *answered;         /* what need not be asked again; or NULL */
};

struct sql_finder sql_finder_of(struct sql_connection *connection);

#endif
