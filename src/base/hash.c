#include "base/hash.h"

#ifdef TALLY_XXHASH_DISPATCHES
#include <xxh_x86dispatch.h>
#else
#include <xxhash.h>
#endif

uint64_t hash64(struct slice bytes, uint64_t seed)
{
    return XXH3_64bits_withSeed(bytes.bytes, bytes.size, seed);
}

void hash128(struct slice bytes, uint8_t digest[HASH128_BYTES])
{
    XXH128_canonical_t canonical;
    XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.bytes, bytes.size));
    memcpy(digest, canonical.digest, HASH128_BYTES);
}

void checksum_put(struct buffer *buffer, uint64_t seed)
{
    buffer_put_u64(buffer, hash64(buffer_slice(buffer), seed));
}

bool checksum_take(struct slice *bytes, uint64_t seed)
{
    if (bytes->size < sizeof(uint64_t)) {
        return false;
    }
    bytes->size -= sizeof(uint64_t);
    return load_u64(bytes->bytes + bytes->size) == hash64(*bytes, seed);
}
