/* A growable array of one type:
 *
 *     VECTOR(struct record) records = {0};
 *     vector_push(&records, record);
 *     ...records.items[i], records.count...
 *     vector_free(&records);
 *
 * Like a buffer it remembers a lack of memory in `failed` and takes nothing after that, so its user
 * may check once, at the end. To pass one around, name its type with a typedef. The macros evaluate
 * the vector more than once. */
#ifndef TALLY_BASE_VECTOR_H
#define TALLY_BASE_VECTOR_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items; /* NOLINT(bugprone-macro-parentheses): it is a type */                        \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
        bool failed;                                                                               \
    }

typedef VECTOR(uint64_t) u64_vector;

/* Returns `items`, moved if need be, with room for `more` after `count`; or as it was, having set
 * `*failed`. */
void *vector_grow(void *items, size_t item_size, size_t count, size_t more, size_t *capacity,
                  bool *failed);

/* NOLINTNEXTLINE(bugprone-sizeof-expression): the items may be pointers */
#define VECTOR_ITEM_SIZE(vector) sizeof(__typeof__(*(vector)->items))

/* Makes room for `more` items. False if there is none. */
#define vector_reserve(vector, more)                                                               \
    ((vector)->items = vector_grow((vector)->items, VECTOR_ITEM_SIZE(vector), (vector)->count,     \
                                   more, &(vector)->capacity, &(vector)->failed),                  \
     !(vector)->failed)

/* Adds one item, which may be a compound literal. */
#define vector_push(vector, ...)                                                                   \
    do {                                                                                           \
        if (((vector)->count < (vector)->capacity && !(vector)->failed) ||                         \
            vector_reserve(vector, 1)) {                                                           \
            (vector)->items[(vector)->count] = (__VA_ARGS__);                                      \
            (vector)->count++;                                                                     \
        }                                                                                          \
    } while (0)

/* Adds `more` items from the array `from`. */
#define vector_append(vector, from, more)                                                          \
    do {                                                                                           \
        const __typeof__(*(vector)->items) *vector_from = (from);                                  \
        size_t vector_more = (more);                                                               \
        if (vector_more > 0 && vector_reserve(vector, vector_more)) {                              \
            memcpy((vector)->items + (vector)->count, vector_from,                                 \
                   VECTOR_ITEM_SIZE(vector) * vector_more);                                        \
            (vector)->count += vector_more;                                                        \
        }                                                                                          \
    } while (0)

#define vector_sort(vector, compare)                                                               \
    ((vector)->count > 1                                                                           \
         ? qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare)              \
         : (void)0)

/* Empties the vector and forgets a failure, keeping the memory. */
#define vector_clear(vector) ((void)((vector)->count = 0, (vector)->failed = false))

#define vector_free(vector) ((void)(free((vector)->items), memset(vector, 0, sizeof *(vector))))

#endif
