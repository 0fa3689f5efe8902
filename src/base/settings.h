/* The `name=value&...` part of a store's URL, read by a table of what an engine accepts. */
#ifndef TALLY_BASE_SETTINGS_H
#define TALLY_BASE_SETTINGS_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

struct setting {
    const char *name;
    size_t offset; /* of its field: a uint64_t if `most` is set, else a `const char *` or NULL */
    uint64_t initial;
    uint64_t least;
    uint64_t most;
};

/* Fills the struct `values` from `query`, the text after the '?', which may be NULL. A setting that
 * is not in the table is added to `others` as written, joined by '&', or refused if that is NULL.
 * Messages name settings but never quote a value, which might be a secret. */
tally_status settings_parse(const char *query, const struct setting *table, size_t count,
                            void *values, struct buffer *others, struct arena *arena,
                            struct call *call);

#endif
