/* The names in a folder and in the folders below it. */
#ifndef TALLY_SQLTOOLS_MIGRATE_LISTING_H
#define TALLY_SQLTOOLS_MIGRATE_LISTING_H

#include "base/arena.h"
#include "base/call.h"
#include "base/vector.h"

/* Starts zeroed but for `root`. */
struct sql_listing {
    const char *root;
    VECTOR(const char *) names; /* from the root, in byte order; a folder's ends with a slash */
    struct arena arena;
};

/* Hidden names are left out: editors and archivers leave such files as ._001.sql. */
tally_status sql_listing_read(struct sql_listing *listing, struct call *call);
void sql_listing_free(struct sql_listing *listing);

/* The index of the first name that is not before `name`. */
size_t sql_listing_seek(const struct sql_listing *listing, const char *name);
bool sql_listing_has(const struct sql_listing *listing, const char *name);

/* The path by which `name` is opened. NULL if memory runs out. */
const char *sql_listing_path(struct sql_listing *listing, const char *name);

#endif
