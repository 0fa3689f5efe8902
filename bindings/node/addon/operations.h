/* What JavaScript can ask of the library. Each operation takes its request, makes the call, and
 * writes its result; a comment gives the two in the terms of wire.h, as "request -> result". */
#ifndef TALLY_NODE_OPERATIONS_H
#define TALLY_NODE_OPERATIONS_H

#include "runtime.h"

struct operation {
    const char *name; /* NULL ends a table */
    operation_fn *run;
};

extern const struct operation store_operations[];
extern const struct operation log_operations[];
extern const struct operation decision_operations[];
extern const struct operation callback_operations[];
extern const struct operation runner_operations[];
extern const struct operation sql_operations[]; /* empty without the SQL engine */

#endif
