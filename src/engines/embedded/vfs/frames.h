/* The -wal file's layout and checksum, as SQLite documents them. Frames are numbered from 1. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_FRAMES_H
#define TALLY_ENGINES_EMBEDDED_VFS_FRAMES_H

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"

#define WAL_HEADER_BYTES 32
#define WAL_PAGE_SIZE_AT 8
#define WAL_SALT_AT 16
#define WAL_CHECKSUM_AT 24
#define FRAME_HEADER_BYTES 24
#define FRAME_COMMIT_AT 4
#define FRAME_SALT_AT 8
#define FRAME_CHECKSUM_AT 16

static inline int64_t frame_offset(uint32_t frame, uint32_t page_bytes)
{
    return WAL_HEADER_BYTES + (int64_t)(frame - 1) * (FRAME_HEADER_BYTES + page_bytes);
}

static inline uint32_t load_big_u32(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

/* The running checksum of a -wal file. */
struct wal_checksum {
    uint32_t first;
    uint32_t second;
};

static inline struct wal_checksum wal_checksum_load(const uint8_t *bytes)
{
    return (struct wal_checksum){.first = load_big_u32(bytes), .second = load_big_u32(bytes + 4)};
}

static inline bool wal_checksum_equal(struct wal_checksum a, struct wal_checksum b)
{
    return a.first == b.first && a.second == b.second;
}

/* The last bit of the header's magic number gives the byte order in which words are summed. */
static inline bool wal_is_big_endian(const uint8_t *wal_header)
{
    return (wal_header[3] & 1) != 0;
}

static inline uint32_t load_word(const uint8_t *bytes, bool big_endian)
{
    uint32_t word = load_big_u32(bytes);
    return big_endian ? word : __builtin_bswap32(word);
}

static inline struct wal_checksum wal_checksum_add(struct wal_checksum sum, const uint8_t *bytes,
                                                   size_t size, bool big_endian)
{
    assert(size % 8 == 0);
    for (size_t at = 0; at < size; at += 8) {
        sum.first += load_word(bytes + at, big_endian) + sum.second;
        sum.second += load_word(bytes + at + 4, big_endian) + sum.first;
    }
    return sum;
}

#endif
