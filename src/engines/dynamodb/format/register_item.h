/* A counter or checkpoint as it is stored. They are spread over shards by the hash of their names.
 *
 *     v  the value; a deleted register has none
 *     n  its incarnation, which is how often it has been deleted; none for 0
 *     r  receipts: for each recent change, by its id, the value that it found
 *     e  the epoch, which rises when `r` is full...
 *     p  ...and `r` becomes the receipts of the previous epoch
 *
 * A change names an epoch, and applies only in that one or the next, and only if it has no receipt.
 * So however late a copy arrives, it either finds its receipt or is out of date.
 *
 * A deleted register keeps its item, since that is what refuses late copies. Releases that know
 * only format 1 take an item without a value for damage, and so leave it alone.
 *
 * Before a counter's epoch ends, its receipts go into one of its archive items, which are reused in
 * turn, so that a sender who is out of date can still learn whether a copy was applied. Each has
 * the epoch in "e", and in "d" the id and the value of each receipt as u64s. */
#ifndef TALLY_ENGINES_DYNAMODB_FORMAT_REGISTER_ITEM_H
#define TALLY_ENGINES_DYNAMODB_FORMAT_REGISTER_ITEM_H

#include "core/engine.h"
#include "engines/dynamodb/client/builder.h"

#define REGISTER_SHARDS 16

/* Two epochs of these fit one write unit. */
#define RECEIPTS_PER_EPOCH 20

/* An item takes 1,000 writes a second, so an archive item is kept for 20 seconds at the least. */
#define ARCHIVED_EPOCHS 1024

struct register_state {
    bool exists; /* as an item */
    bool deleted;
    int64_t value;
    uint64_t incarnation;
    uint64_t epoch;
    size_t receipt_count;
    uint8_t receipts[RECEIPTS_PER_EPOCH][2][sizeof(uint64_t)]; /* as the archive has them */
};

struct address dynamodb_register_address(enum register_kind kind, const char *name);

struct action dynamodb_register_get_action(enum register_kind kind, const char *name);

/* Writes a counter or checkpoint that has no receipts. */
struct action dynamodb_register_put(enum register_kind kind, const struct named_value *reg);

/* `item` may be NULL, for a register that is not there. */
tally_status dynamodb_register_parse(const struct node *item, struct register_state *reg,
                                     struct call *call);
tally_status dynamodb_register_read(struct client *client, enum register_kind kind,
                                    const char *name, struct register_state *reg,
                                    struct call *call);

/* Keeps the receipts of a counter whose epoch is full. */
tally_status dynamodb_register_archive(struct client *client, const char *name,
                                       const struct register_state *reg, struct call *call);

/* Looks for the receipt `id` in an epoch that has ended, and if it is there sets both results.
 * Errors: TALLY_OUTCOME_UNKNOWN  its archive item has been reused since. */
tally_status dynamodb_register_recall(struct client *client, const char *name, uint64_t epoch,
                                      uint64_t id, bool *found, int64_t *value, struct call *call);

#endif
