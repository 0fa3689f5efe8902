/* Closing in a crowd. The sequence item takes only so many writes, so a small writer notes in
 * another item that it has finished, and the next to reserve closes for it in the same write.
 *
 * That item has the id of a finished reservation in each of the attributes "0" to "60". A note
 * says that the owner will write no more with that id, which stays true. So one that is lost,
 * overwritten or late costs only a close, and nobody deletes them. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_FINISHED_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_FINISHED_H

#include "engines/dynamodb/sequencer/sequence.h"

/* sequence_read, which also gives the open reservations that are noted as finished. */
tally_status finished_read(struct dynamodb *db, struct sequencer_state *sequencer,
                           reservation_set *finished, struct call *call);

/* sequence_close_own for a packed reservation, which first gives others a moment to do it. */
void finished_close(struct dynamodb *db, const struct reservation *own, int64_t patience_us,
                    struct call *call);

#endif
