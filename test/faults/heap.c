#include "faults/heap.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>

#ifdef HEAP_IS_SANITIZED
#define BEHIND(name) __interceptor_##name
#else
#define BEHIND(name) __libc_##name
#endif

void *BEHIND(malloc)(size_t size);
void *BEHIND(calloc)(size_t count, size_t size);
void *BEHIND(realloc)(void *block, size_t size);
void BEHIND(free)(void *block);

static _Atomic uint64_t first_to_fail; /* 0 for none */
static _Atomic uint64_t counted;
static _Atomic enum heap_fault kind;
static _Atomic int64_t blocks;

void heap_fail(enum heap_fault fault, uint64_t nth)
{
    counted = 0;
    kind = fault;
    first_to_fail = nth;
}

bool heap_mend(void)
{
    uint64_t nth = atomic_exchange(&first_to_fail, 0);
    return counted >= nth;
}

int64_t heap_blocks(void)
{
    return blocks;
}

/* The linker's bounds of the program's code, which includes Tally. */
extern const char __executable_start[];
extern const char etext[];

static bool refuses(const char *caller)
{
    uint64_t nth = first_to_fail;
    if (nth == 0 || (kind == HEAP_OWN && (caller < __executable_start || caller >= etext))) {
        return false;
    }
    uint64_t number = ++counted;
    if (number < nth || (number > nth && kind != HEAP_LASTING)) {
        return false;
    }
    errno = ENOMEM;
    return true;
}

static void *count_block(void *block)
{
    blocks += block != NULL;
    return block;
}

#pragma GCC visibility push(default)

void *malloc(size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : count_block(BEHIND(malloc)(size));
}

void *calloc(size_t count, size_t size)
{
    return refuses(__builtin_return_address(0)) ? NULL : count_block(BEHIND(calloc)(count, size));
}

void *realloc(void *block, size_t size)
{
    void *moved = refuses(__builtin_return_address(0)) ? NULL : BEHIND(realloc)(block, size);
    return block == NULL ? count_block(moved) : moved;
}

void free(void *block)
{
    blocks -= block != NULL;
    BEHIND(free)(block);
}

#pragma GCC visibility pop
