/* Counters' keys. A deletion raises its counter's incarnation, which deletes all its keys in one
 * write. Their items are removed afterwards. */
#ifndef TALLY_ENGINES_DYNAMODB_REGISTERS_KEYS_H
#define TALLY_ENGINES_DYNAMODB_REGISTERS_KEYS_H

#include "engines/dynamodb/client/client.h"
#include "engines/dynamodb/format/key_item.h"

/* Removes the items of the counter's keys from before `incarnation`. */
tally_status keys_sweep(struct client *client, const char *counter, uint64_t incarnation,
                        struct call *call);

/* Takes the deleted keys out of the page, from index `first` on. `incarnations` has that of each
 * key at its index. A later read of a counter shows the increments of the keys that are left. */
tally_status keys_drop_deleted(struct client *client, struct register_page *page, size_t first,
                               const uint64_t *incarnations, struct call *call);

#endif
