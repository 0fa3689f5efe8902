/* The few macros that every file may use. */
#ifndef TALLY_BASE_MACROS_H
#define TALLY_BASE_MACROS_H

#include <assert.h>
#include <stddef.h>

/* Assertions catch our own bugs, never bad input or damage, and stay on in every build. */
#ifdef NDEBUG
#error "Tally must be built without NDEBUG"
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* These evaluate their arguments twice. */
#define LESSER(a, b) ((a) < (b) ? (a) : (b))
#define GREATER(a, b) ((a) > (b) ? (a) : (b))

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

#endif
