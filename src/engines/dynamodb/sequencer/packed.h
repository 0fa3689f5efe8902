/* In format 2 a small writer's reservation is packed into its name in the sequence item, so that
 * more of them fit one write unit. The name is these bytes in base 64:
 *
 *     6 bytes  a random number, never 0
 *     3 bytes  the low bits of its stamp in seconds
 *     varint   twice the size of its range, plus one if the stamp is by the service's clock
 *     varint   its lease in milliseconds
 *     2 bytes  for each fingerprint of its write set; none for "any"
 *
 * The low byte comes first. Its id is a hash of all that, so two writers share an id only if they
 * draw the same number in the same second for the same write set. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_PACKED_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_PACKED_H

#include "engines/dynamodb/sequencer/sequence.h"

/* Adds the reservation's name in the sequence item, packed or not, and a NUL. */
void packed_put_name(struct buffer *out, const struct reservation *reservation);

/* Packs the reservation, and gives it the id that goes with its present stamp. Adds its name as
 * above. */
void packed_identify(struct buffer *out, struct reservation *reservation);

/* Fills in all but the positions. False if the name is malformed, or `scratch` has failed. */
bool packed_parse(const char *name, const struct service_clock *clock, struct buffer *scratch,
                  struct reservation *reservation);

#endif
