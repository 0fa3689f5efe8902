/* What an open writer may write, as the low 16 bits of terms. Names that share those can cost each
 * other a wait, but never a rejection. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_WRITE_SET_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_WRITE_SET_H

#include "core/batch.h"
#include "format/term.h"

/* A small append has a chunk, and a pointer for each term, so its scope fits with one to spare. */
#define SCOPE_MAX_MARKS 100
#define SCOPE_MAX_TYPES 32

/* Starts zeroed. */
struct scope {
    bool any;
    size_t count;
    uint16_t marks[SCOPE_MAX_MARKS];
};

static inline uint16_t scope_mark(uint64_t term)
{
    return (uint16_t)term;
}

void scope_add(struct scope *scope, uint64_t term);

/* For a large writer, whose locks stand for its tags. */
void scope_add_types(struct scope *scope, const struct batch *batch);

bool scope_allows(const struct scope *scope, uint64_t term);
bool scope_allows_types(const struct scope *scope, const tally_query_item *item);
bool scope_allows_tags(const struct scope *scope, const tally_query_item *item);

#endif
