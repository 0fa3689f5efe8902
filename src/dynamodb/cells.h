/* Counters and checkpoints. They are spread over shards by the hash of their names.
 *
 *     v  the value
 *     r  receipts: for each recent change, by its id, the value that it found
 *     e  the epoch, which rises when `r` is full...
 *     p  ...and `r` becomes the receipts of the previous epoch
 *
 * A change names an epoch, and applies only in that one or the next, and only if it has no receipt.
 * So however late a copy arrives, it either finds its receipt or is out of date. */
#ifndef TALLY_DYNAMODB_CELLS_H
#define TALLY_DYNAMODB_CELLS_H

#include "dynamodb/dynamodb.h"

#define CELL_SHARDS 16

struct address dynamodb_cell_address(enum cell_kind kind, const char *name);

/* Adds the attributes, but for the key, of a cell that has no receipts. */
void dynamodb_cell_put(struct request *request, int64_t value);

/* `item` may be NULL, for a cell that is not there. */
tally_status dynamodb_cell_parse(const struct node *item, struct cell_hint *cell,
                                 struct call *call);

/* Refuses, if the handle has seen an import that still has not finished. */
tally_status dynamodb_cell_ready(struct dynamodb *db, struct call *call);

/* A listing that does not ask about imports. */
tally_status dynamodb_cell_page(struct dynamodb *db, enum cell_kind kind, const char *after,
                                struct cell_page *page, struct call *call);

tally_status dynamodb_cell_get(struct engine *engine, enum cell_kind kind, const char *name,
                               int64_t *value, struct call *call);
tally_status dynamodb_cell_list(struct engine *engine, enum cell_kind kind, const char *after,
                                struct cell_page *page, struct call *call);

/* change.c */
tally_status dynamodb_cell_change(struct engine *engine, const struct cell_change *change,
                                  int64_t *value, struct call *call);

#endif
