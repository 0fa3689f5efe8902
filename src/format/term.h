/* Terms: the 64-bit hashes by which indexes know types and tags. Stored indexes depend on them, so
 * they are permanent. Two names may share a term, so an index only gives candidates; the query
 * itself has the last word. */
#ifndef TALLY_FORMAT_TERM_H
#define TALLY_FORMAT_TERM_H

#include "format/record.h"

#define RECORD_MAX_TERMS (RECORD_MAX_TAGS + 1)

uint64_t term_of_type(const char *type); /* XXH3-64 with seed 1 */
uint64_t term_of_tag(const char *tag);   /* XXH3-64 with seed 2 */

/* The term of the type, then those of the tags. Returns their number. */
size_t terms_of_record(const struct record *record, uint64_t terms[RECORD_MAX_TERMS]);

#endif
