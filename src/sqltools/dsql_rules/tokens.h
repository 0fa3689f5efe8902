/* SQL text as tokens, by PostgreSQL's own scanner. */
#ifndef TALLY_SQLTOOLS_DSQL_RULES_TOKENS_H
#define TALLY_SQLTOOLS_DSQL_RULES_TOKENS_H

#include "base/buffer.h"
#include "base/call.h"
#include "base/vector.h"

/* Starts zeroed. Comments are left out. */
struct sql_tokens {
    const struct slice *items; /* they point into the text */
    size_t count;

    /* Private. */
    VECTOR(struct slice) storage;
};

/* Errors: TALLY_INVALID, with `*where` at the fault. */
tally_status sql_tokens_scan(const char *text, struct sql_tokens *tokens, const char **where,
                             struct call *call);
void sql_tokens_free(struct sql_tokens *tokens);

/* Whether there is a token at `index` that is one of `words`, in any case. */
bool sql_token_is(const struct sql_tokens *tokens, size_t index, const char *words);

/* Whether `word` is one of `words`, which spaces set apart, in any case. */
bool sql_word_in(struct slice word, const char *words);

/* The place in `text` that a position in one of PostgreSQL's errors means, or its start for 0. */
const char *sql_place_of(const char *text, int64_t position);

#endif
