#include "base/vector.h"

#include "base/macros.h"

#define FIRST_BYTES 256

void *vector_grow(void *items, size_t item_size, size_t count, size_t more, size_t *capacity,
                  bool *failed)
{
    if (*failed || (items != NULL && more <= *capacity - count)) {
        return items;
    }
    void *moved = NULL;
    size_t wanted = GREATER(*capacity * 2, FIRST_BYTES / item_size + 1);
    if (more <= SIZE_MAX / 4 / item_size - count) {
        wanted = GREATER(wanted, count + more);
        moved = realloc(items, wanted * item_size);
    }
    if (moved == NULL) {
        *failed = true;
        return items;
    }
    *capacity = wanted;
    return moved;
}
