/* A lease or snapshot as it is stored: its value in "v", its detail in "b", its bytes in "d". */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_ENTRY_ITEM_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_ENTRY_ITEM_H

#include "engines/dynamodb/format/register_item.h"

/* The put or deletion, on the condition of what `write` expects of the entry itself. */
struct action entry_item_write(const struct entry_write *write);

/* The check of its guard, for a transaction. */
struct action entry_item_guard(const struct entry_write *write);

/* `item` may be NULL, for an entry that is not there. */
tally_status entry_item_parse(const struct node *item, struct entry_version *version,
                              struct call *call);

#endif
