/* Manifests: lists of what a large transaction or an import is about to write, so that anyone can
 * clean up after it without a Scan. All share a partition, and are deleted once that is done.
 *
 * The data is a list of addresses (see keys.h) and its XXH3-64, seeded with the id of the owner. A
 * transaction's manifest carries its id like any of its items; an import's carries none. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_MANIFEST_H
#define TALLY_ENGINES_DYNAMODB_WRITE_MANIFEST_H

#include "engines/dynamodb/dynamodb.h"
#include "engines/dynamodb/format/layout.h"

struct manifest {
    uint64_t owner;
    bool of_import;
    uint64_t written; /* how many of its items have been numbered */
    bool in_doubt;    /* a write of what it lists may yet arrive */

    /* What a transaction has listed since it was last seen to be active. Its writer frees it. */
    address_vector latest;
};

/* Lists locks, before they are taken. */
tally_status manifest_list(struct dynamodb *db, struct manifest *manifest,
                           const struct address *addresses, size_t count, struct call *call);

/* Lists the layout's items, for the caller to write. */
tally_status manifest_list_layout(struct dynamodb *db, struct manifest *manifest,
                                  const struct layout *layout, struct call *call);

/* Lists the layout's items, and then writes them. If a write of this call may yet arrive, it also
 * leaves a note of that (see doubt.h). */
tally_status manifest_write_layout(struct dynamodb *db, struct manifest *manifest,
                                   const struct layout *layout, struct call *call);

/* For an owner that has ended: releases its locks, deletes its announcements, its other items
 * unless it `committed`, and then its manifest. It adds to `recovery`. Any number of clients may do
 * this at once. */
tally_status manifest_clean_up(struct dynamodb *db, uint64_t owner, bool committed,
                               tally_recovery *recovery, struct call *call);

/* The same by a transaction's writer. A manifest that is in doubt outlasts an abort, so that the
 * next recovery or erasure removes what has arrived since. If others have removed some of it,
 * as when the writer was frozen, nothing names what was written after that, and no erasure could
 * find it. So then `latest` is removed too. */
tally_status manifest_clean_up_own(struct dynamodb *db, struct manifest *manifest, bool committed,
                                   struct call *call);

/* Who has a manifest. */
struct manifest_owner {
    uint64_t id;
    bool is_import;
    uint64_t generation; /* of an import */
};

typedef VECTOR(struct manifest_owner) manifest_owner_vector;

tally_status manifest_find_owners(struct dynamodb *db, manifest_owner_vector *owners,
                                  struct call *call);

/* Lends `take` each list of every import's manifest. It may change the list. */
typedef tally_status manifest_take_fn(void *context, address_vector *listed, struct call *call);
tally_status manifest_walk_imports(struct dynamodb *db, manifest_take_fn *take, void *context,
                                   struct call *call);

/* Cleans up after the imports among `owners` that have ended, one way or the other. It does nothing
 * while a continuation is unfinished. */
tally_status manifest_clean_up_imports(struct dynamodb *db, const manifest_owner_vector *owners,
                                       tally_recovery *recovery, struct call *call);

#endif
