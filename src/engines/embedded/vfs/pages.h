/* Reading pages of the store without SQLite, while it holds a transaction that only reads. Each
 * function gives false where it cannot tell or cannot read, and SQLite is then to be asked. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_PAGES_H
#define TALLY_ENGINES_EMBEDDED_VFS_PAGES_H

#include "engines/embedded/vfs/vfs.h"

#define PAGE_BYTES 4096

/* The size of the main file. False if its pages are not of PAGE_BYTES, or too many: then use
 * nothing below. */
bool pages_measure(struct vfs_file *file, uint64_t *bytes);

/* The page as the transaction sees it. False if the -wal has any version of it. */
bool pages_read_exact(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES]);

/* The page as the transaction or a later one sees it. */
bool pages_read_recent(struct vfs_file *file, uint32_t number, uint8_t page[PAGE_BYTES]);

/* Has the system start to read a page of the main file from the disk. */
void pages_announce(struct vfs_file *file, uint32_t number);

#endif
