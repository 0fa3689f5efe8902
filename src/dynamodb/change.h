/* Changing a counter or checkpoint at most once, by the receipts that cell.h describes. */
#ifndef TALLY_DYNAMODB_CHANGE_H
#define TALLY_DYNAMODB_CHANGE_H

#include "dynamodb/dynamodb.h"

tally_status dynamodb_change_once(struct dynamodb *db, const struct cell_change *change,
                                  int64_t *value, struct call *call);

#endif
