/* A counter's key as it is stored: an entry in space 1, in the shard of its counter.
 *
 *     v  the value that its increment gave
 *     b  the delta
 *     n  its counter's incarnation. A key of an earlier one has been deleted, and counts as absent
 */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_KEY_ITEM_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_KEY_ITEM_H

#include "engines/dynamodb/format/register_item.h"

struct key_state {
    struct named_value named; /* its name is borrowed */
    uint64_t incarnation;
};

struct action key_item_put(const struct key_state *key);
tally_status key_item_parse(const struct node *item, struct key_state *key, struct call *call);

#endif
