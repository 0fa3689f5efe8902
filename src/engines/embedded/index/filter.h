/* Bloom filters over terms, which let a search pass over runs that lack its term. A term sets 6
 * bits in one line of one page; which bits is part of the format. */
#ifndef TALLY_ENGINES_EMBEDDED_INDEX_FILTER_H
#define TALLY_ENGINES_EMBEDDED_INDEX_FILTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FILTER_LINE_BYTES 64
#define FILTER_LINES 31 /* so that two pages fit one of SQLite's */
#define FILTER_PAGE_BYTES (FILTER_LINES * FILTER_LINE_BYTES)
#define FILTER_PAGE_TERMS 1500 /* about 1 false hit in 100 */

/* Where in its page the term's line starts. */
size_t filter_line_of(uint64_t term);

void filter_add(uint8_t page[FILTER_PAGE_BYTES], uint64_t term);
bool filter_line_admits(const uint8_t line[FILTER_LINE_BYTES], uint64_t term);

static inline bool filter_admits(const uint8_t page[FILTER_PAGE_BYTES], uint64_t term)
{
    return filter_line_admits(page + filter_line_of(term), term);
}

#endif
