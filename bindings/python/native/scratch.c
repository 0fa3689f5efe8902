#include "scratch.h"

struct block {
    struct block *next;
    max_align_t bytes[];
};

void *scratch_allocate(struct scratch *scratch, size_t count, size_t size)
{
    /* No overflow: `count` is the length of a tuple that exists, and `size` a small struct's. */
    struct block *block = PyMem_Calloc(1, sizeof *block + count * size);
    if (block == NULL) {
        return PyErr_NoMemory();
    }
    block->next = scratch->blocks;
    scratch->blocks = block;
    return block->bytes;
}

void scratch_free(struct scratch *scratch)
{
    while (scratch->blocks != NULL) {
        struct block *block = scratch->blocks;
        scratch->blocks = block->next;
        PyMem_Free(block);
    }
}
