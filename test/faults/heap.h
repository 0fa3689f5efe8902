/* A heap that fails on request. It replaces malloc for the whole program, so SQLite, yajl and libc
 * feel it too. */
#ifndef TALLY_TEST_FAULTS_HEAP_H
#define TALLY_TEST_FAULTS_HEAP_H

#include <stdbool.h>
#include <stdint.h>

enum heap_fault {
    HEAP_OWN,     /* one allocation fails, and those of other libraries do not count */
    HEAP_ANY,     /* one allocation fails */
    HEAP_LASTING, /* so do all that follow */
    HEAP_FAULTS
};

/* Strikes at the `nth` allocation from now, counted from 1, or never for 0. */
void heap_fail(enum heap_fault fault, uint64_t nth);

/* Ends that, and says whether an allocation failed. */
bool heap_mend(void);

/* The number of blocks that are allocated. */
int64_t heap_blocks(void);

#endif
