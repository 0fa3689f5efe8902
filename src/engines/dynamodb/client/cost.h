/* What a request cost. */
#ifndef TALLY_ENGINES_DYNAMODB_CLIENT_COST_H
#define TALLY_ENGINES_DYNAMODB_CLIENT_COST_H

#include "engines/dynamodb/client/request.h"

#define READ_UNIT_BYTES (4 * KIB)
#define WRITE_UNIT_BYTES KIB

/* The capacity units of the latest reply. That is what the service states, but at least what its
 * rules make of the items in sight: it states nothing for a refusal, which it bills all the same,
 * and emulators ignore sizes. */
double ddb_units(const struct request *request, bool writes);

#endif
