/* Many items at once: batches that are sent side by side, until nothing is left unprocessed. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_BULK_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_BULK_H

#include "engines/dynamodb/client/builder.h"

/* An item that only an erasure changes: a chunk, part, posting block, gap or manifest. */
struct item {
    struct address address;
    struct slice data;   /* "d" */
    uint64_t txn;        /* "x": the transaction whose status decides whether it is visible, or 0 */
    uint64_t parts;      /* "p": how many further items hold the rest of a chunk's data */
    struct slice others; /* "k": in a fence, the list of its transaction's other addresses */
    struct slice copies; /* "c": for each event of a chunk, how many posting blocks have a copy */
    uint64_t revision;   /* "e": how often an erasure has changed it */
};

/* How many copies the chunk's event with that index has. The list may stop before its zeros. */
static inline unsigned item_copies(const struct item *chunk, size_t index)
{
    return index < chunk->copies.size ? chunk->copies.bytes[index] : 0;
}

/* The action that puts it, which borrows its bytes. */
struct action bulk_put_action(const struct item *item);

/* The PUT_ITEM or DELETE_ITEM that changes the stored item, if that still has this revision. */
struct action bulk_revise_action(const struct item *item, enum operation operation);

/* `item` borrows from `node`. TALLY_DAMAGED if that is no such item. */
tally_status bulk_parse_item(const struct node *node, struct item *item, struct call *call);

/* Adds the addresses that a fence lists to `others`. */
tally_status bulk_parse_others(const struct item *fence, address_vector *others, struct call *call);

/* In all three, the addresses have no names and differ from each other. */
tally_status bulk_write(struct client *client, const struct item *items, size_t count,
                        struct call *call);
tally_status bulk_delete(struct client *client, const struct address *addresses, size_t count,
                         struct call *call);

/* Lends `take` each item that exists, in any order. */
typedef tally_status bulk_take_fn(void *context, const struct node *item, struct call *call);
tally_status bulk_get(struct client *client, const struct address *addresses, size_t count,
                      bulk_take_fn *take, void *context, struct call *call);

#endif
