/* Changing a counter or checkpoint at most once, by the receipts that register_item.h describes. */
#ifndef TALLY_ENGINES_DYNAMODB_REGISTERS_CHANGE_H
#define TALLY_ENGINES_DYNAMODB_REGISTERS_CHANGE_H

#include "engines/dynamodb/dynamodb.h"

/* A change under way. One thread at a time works on it, and another may go on with a copy. */
struct changing {
    struct dynamodb *db;
    struct register_change change;
    const struct entry_write *entry; /* to be written with it, or NULL */
    uint64_t id;
    struct register_state reg; /* as last seen, when no copy of the change had been applied */
    bool may_meet_import;      /* the store was empty, and at this generation */
    uint64_t generation;
    bool in_doubt;
    bool done;
    int64_t result;
};

struct changing dynamodb_change_start(struct dynamodb *db, const struct register_change *change);

/* Works until `result` is set. After a failure the change may have been applied if `in_doubt`. */
tally_status dynamodb_change_continue(struct changing *changing, struct call *call);

/* What to tell the caller of a change that is given up, or done, with `status`. */
tally_status dynamodb_change_status(const struct changing *changing, tally_status status,
                                    struct call *call);

/* All three in turn. */
tally_status dynamodb_change_once(struct dynamodb *db, const struct register_change *change,
                                  int64_t *value, struct call *call);

#endif
