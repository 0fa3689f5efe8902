/* Writing and removing announcements (see format/announcement.h). A lock costs two requests, and
 * is worth them only where a condition names the tag: there it makes rivals take turns before they
 * have positions. No promise rests on that. */
#ifndef TALLY_ENGINES_DYNAMODB_WRITE_ANNOUNCE_H
#define TALLY_ENGINES_DYNAMODB_WRITE_ANNOUNCE_H

#include "engines/dynamodb/write/manifest.h"

/* Moves from `locks` to the empty `pairs` those whose tag no condition of the batch names. It moves
 * none in format 1, whose other clients look only at locks. */
tally_status announce_choose(struct dynamodb *db, const struct batch *batch, address_vector *locks,
                             address_vector *pairs, struct call *call);

/* Lists their announcements in the manifest, and then writes them. */
tally_status announce(struct dynamodb *db, struct manifest *manifest, uint64_t batch_number,
                      const address_vector *pairs, struct call *call);

/* Deletes the announcements that could have the tags of these sorted pairs, whether a manifest
 * lists them or not. The transaction has ended. */
tally_status announce_remove(struct dynamodb *db, uint64_t txn, const address_vector *pairs,
                             struct call *call);

#endif
