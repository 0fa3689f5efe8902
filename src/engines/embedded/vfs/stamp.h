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

#endif
