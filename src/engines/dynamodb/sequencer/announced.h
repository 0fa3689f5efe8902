/* Which open large writers have announced a tag. */
#ifndef TALLY_ENGINES_DYNAMODB_SEQUENCER_ANNOUNCED_H
#define TALLY_ENGINES_DYNAMODB_SEQUENCER_ANNOUNCED_H

#include "engines/dynamodb/sequencer/sequence.h"

struct sought_tag {
    uint64_t term;
    const tally_query_item *item; /* only its types count */
    reservation_set suspects;
    reservation_set *announcers; /* gains those of the suspects that have announced it */
};

typedef VECTOR(struct sought_tag) sought_tag_vector;

/* Sorts `tags`. It reads a shard of a writer's announcements once, however many tags are in it. */
tally_status announced_find(struct dynamodb *db, const struct sequencer_state *sequencer,
                            sought_tag_vector *tags, struct call *call);

#endif
