/* The stamp ties a main file to its -wal. It lies in the 20 bytes that SQLite's header reserves,
 * which SQLite copies and never interprets:
 *
 *     72  salt      of the -wal, which SQLite draws anew each time that file starts over
 *     80  frames    how many of its frames hold acknowledged commits, at least
 *     84  copied    how many of those the main file has, for certain
 *     88  checksum  of the three
 *
 * Copies of page 1 in the -wal bear the salt at the same place, and no counts. They are *salted*.
 *
 * 1. The salt is synced to the main file before a page is salted with it. So a -wal with a salted
 *    page, beside a main file with another salt, is not that file's.
 * 2. `frames` is written after those frames were synced. So a -wal with fewer has lost commits.
 * 3. While `frames` exceeds `copied`, the -wal holds a page 1 that is still to be copied. So if a
 *    program that knows no stamps checkpoints and removes the -wal, it has overwritten the stamp
 *    with that page's, which keeps the salt and asks for no -wal. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_STAMP_H
#define TALLY_ENGINES_EMBEDDED_VFS_STAMP_H

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define STAMP_AT 72
#define STAMP_BYTES 20

/* Both counts are 0 if the checksum is not right. */
struct stamp {
    uint64_t salt;
    uint32_t frames;
    uint32_t copied;
};

static inline bool stamp_needs_wal(struct stamp stamp)
{
    return stamp.frames > stamp.copied;
}

/* These take the lower VFS's file, and give SQLite's codes. An empty file has a stamp of zeros. */
int stamp_read(sqlite3_file *main, struct stamp *stamp);
int stamp_write(sqlite3_file *main, struct stamp stamp);

/* Salts a copy of page 1, without changing the checksum that SQLite has made for its frame. */
void stamp_salt_page(uint8_t *page, const uint8_t *wal_header);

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

struct wal_checksum wal_checksum_add(struct wal_checksum sum, const uint8_t *bytes, size_t size,
                                     bool big_endian);

#endif
