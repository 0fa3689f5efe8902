/* JSON Pointers (RFC 6901) into events, and the bytes of stored JSON that they name. */
#ifndef TALLY_FEATURES_ERASURE_POINTERS_H
#define TALLY_FEATURES_ERASURE_POINTERS_H

#include "base/buffer.h"
#include "base/call.h"
#include "base/vector.h"

/* Bytes to take out, which leave valid JSON. An array's element leaves `null`, so that the others
 * keep their places and a repeated erasure finds nothing more. */
struct cut {
    size_t offset;
    size_t size;
    bool leaves_null;
};

typedef VECTOR(struct cut) cut_vector;

/* TALLY_INVALID unless it is a pointer to or into "/data" or "/metadata". */
tally_status pointer_check(const char *pointer, struct call *call);

/* What is left of a pointer whose first step is `name`, or NULL if that is another. */
const char *pointer_enter(const char *pointer, struct slice name);

/* Adds, in rising order and counted from `base`, the cuts for all that `pointers` name inside
 * `json`, which is clean (see format/event.h). They are at most TALLY_MAX_ERASED_NAMES, and any may
 * be NULL. A lack of memory shows in `cuts`. */
void pointers_find(const char *const *pointers, size_t count, struct slice json, size_t base,
                   cut_vector *cuts);

#endif
