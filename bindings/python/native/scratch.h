/* Memory that lasts until the end of a call. It is used with the GIL. */
#ifndef TALLY_PYTHON_SCRATCH_H
#define TALLY_PYTHON_SCRATCH_H

#include "cpython.h"

struct scratch {
    struct block *blocks;
};

/* Gives zeroed memory, or raises. */
void *scratch_allocate(struct scratch *scratch, size_t count, size_t size);

void scratch_free(struct scratch *scratch);

#endif
