/* Bloom filters over terms, which let a search pass over runs that lack its term, and a handle's
 * cache of them. A term sets 6 bits in one 64-byte line of one page; the bits are permanent. */
#ifndef TALLY_EMBEDDED_FILTER_H
#define TALLY_EMBEDDED_FILTER_H

#include <stdbool.h>
#include <stdint.h>

#define FILTER_LINES 31 /* so that two pages fit one of SQLite's */
#define FILTER_PAGE_BYTES (FILTER_LINES * 64)
#define FILTER_PAGE_TERMS 1500 /* about 1 false hit in 100 */

void filter_add(uint8_t page[FILTER_PAGE_BYTES], uint64_t term);
bool filter_admits(const uint8_t page[FILTER_PAGE_BYTES], uint64_t term);

/* Holds up to 32 MiB of pages, for any number of threads. NULL when memory runs out. */
struct filter_cache *filter_cache_new(void);
void filter_cache_free(struct filter_cache *cache);

/* False if the page is not there. Keys are random: a page's key is never another's. */
bool filter_cache_ask(struct filter_cache *cache, uint64_t key, uint64_t term, bool *admits);
void filter_cache_put(struct filter_cache *cache, uint64_t key,
                      const uint8_t page[FILTER_PAGE_BYTES]);

/* Frees the page's memory, once its run is gone. */
void filter_cache_drop(struct filter_cache *cache, uint64_t key);

#endif
