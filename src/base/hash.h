/* XXH3, for checksums and indexes. Its results are fixed by its specification. */
#ifndef TALLY_BASE_HASH_H
#define TALLY_BASE_HASH_H

#include "base/buffer.h"

#define HASH128_BYTES 16

uint64_t hash64(struct slice bytes, uint64_t seed);

/* In XXH3's canonical byte order. */
void hash128(struct slice bytes, uint8_t digest[HASH128_BYTES]);

/* Ends `buffer` with the u64 hash64 of what it holds. */
void checksum_put(struct buffer *buffer, uint64_t seed);

/* Takes that off the end of `*bytes`. False if it is not there or not right. */
bool checksum_take(struct slice *bytes, uint64_t seed);

#endif
