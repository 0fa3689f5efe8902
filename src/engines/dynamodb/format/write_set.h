/* What an open writer may write, as the low 16 bits of terms. Names that share those can cost each
 * other a wait, but never a rejection. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_WRITE_SET_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_WRITE_SET_H

#include "core/batch.h"
#include "format/term.h"

/* A small append has a chunk, and a posting block for each term, so its write set fits with one to
 * spare. */
#define WRITE_SET_MAX_FINGERPRINTS 100
#define WRITE_SET_MAX_TYPES 32

/* Starts zeroed. */
struct write_set {
    bool any;
    size_t count;
    uint16_t fingerprints[WRITE_SET_MAX_FINGERPRINTS];
};

static inline uint16_t write_set_fingerprint(uint64_t term)
{
    return (uint16_t)term;
}

void write_set_add(struct write_set *write_set, uint64_t term);

/* For a large writer, whose locks and announcements stand for its tags. */
void write_set_add_types(struct write_set *write_set, const struct batch *batch);

bool write_set_allows(const struct write_set *write_set, uint64_t term);
bool write_set_allows_types(const struct write_set *write_set, const tally_query_item *item);
bool write_set_allows_tags(const struct write_set *write_set, const tally_query_item *item);

#endif
