/* When SQLite moves rows between the pages of a B-tree it may leave copies in a page's unallocated
 * space, also with secure_delete. A later erasure of such a row would miss them. So that space is
 * wiped as a checkpoint copies the page to the main file. */
#ifndef TALLY_ENGINES_EMBEDDED_VFS_WIPE_H
#define TALLY_ENGINES_EMBEDDED_VFS_WIPE_H

#include "engines/embedded/vfs/file.h"

/* For any page but the first. */
void wipe_page(const struct vfs_file *file, uint8_t *page, size_t size);

#endif
