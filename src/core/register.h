/* Registers: the named 64-bit numbers that engines store, and what a change does to one. */
#ifndef TALLY_CORE_REGISTER_H
#define TALLY_CORE_REGISTER_H

#include "base/arena.h"
#include "base/buffer.h"
#include "base/call.h"

/* Each kind has a name space of its own. The numbers are stored.
 *
 * A counter's key holds the value that its increment gave, and the delta. It is listed and restored
 * as a register is, but changes only with its counter. Format 1 has none.
 *
 * The kinds after that are entries (see entry.h), which are only listed as registers are. */
enum register_kind {
    REGISTER_COUNTER = 0,
    REGISTER_CHECKPOINT = 1,
    REGISTER_KEY = 2,
    REGISTER_LEASE = 3,
    REGISTER_SNAPSHOT = 4,
    REGISTER_RECEIPT = 5, /* of the last import */
    REGISTER_ERASURE = 6, /* how far erasures are finished; it is never listed */
    REGISTER_LAST_KIND = REGISTER_ERASURE
};

/* A key's name is its counter's, this, and the key. No name has it, and it sorts below all that
 * names do have, so keys are in the order of their counters. */
#define REGISTER_KEY_SEPARATOR '\t'

/* Room for any name, one more byte, and a NUL. */
struct register_name {
    char text[TALLY_MAX_COUNTER_KEY_BYTES + 3];
};

struct register_name register_key_name(const char *counter, const char *key);

/* The counter's part of a key's name. */
struct register_name register_key_counter(const char *name);

/* TALLY_INVALID unless both are names, and short enough together. */
tally_status register_key_check(const char *counter, const char *key, struct call *call);

/* ---- Changes ---- */

/* Counters are added to, checkpoints are raised, and both are set and deleted. */
enum register_verb { REGISTER_ADD, REGISTER_RAISE, REGISTER_SET, REGISTER_DELETE };

struct register_change {
    enum register_kind kind;
    const char *name;
    enum register_verb verb;
    int64_t operand;

    /* For REGISTER_ADD, as in tally_counter_options. */
    const char *key;
    bool has_min;
    bool has_max;
    int64_t min;
    int64_t max;
};

/* Whether the change has no key and no bound, and is no deletion. Only such changes may be merged.
 */
static inline bool register_change_is_plain(const struct register_change *change)
{
    return change->key == NULL && !change->has_min && !change->has_max &&
           change->verb != REGISTER_DELETE;
}

/* Whether the change needs format 2. */
static inline bool register_change_needs_upgrade(const struct register_change *change)
{
    return change->key != NULL || change->verb == REGISTER_DELETE;
}

/* TALLY_NOT_READY if it does, and the store has `format` 1. */
tally_status register_change_check_format(const struct register_change *change, uint64_t format,
                                          struct call *call);

/* Makes `*value` what `change` makes of it; a deletion makes it 0. Otherwise TALLY_CONFLICT for a
 * bound or TALLY_OVERFLOW, with a message. */
tally_status register_apply(const struct register_change *change, int64_t *value,
                            struct call *call);

/* The values for which register_apply succeeds. If there are none, `least` is above `most`. */
struct value_range {
    int64_t least;
    int64_t most;
};
struct value_range register_accepted_values(const struct register_change *change);

static inline bool register_accepts(const struct register_change *change, int64_t value)
{
    struct value_range range = register_accepted_values(change);
    return range.least <= value && value <= range.most;
}

struct named_value {
    const char *name;
    int64_t value;
    int64_t delta; /* of a key; or an entry's detail */
};

/* The result of a change whose key is `known`: its value, or TALLY_INVALID for another delta. */
tally_status register_repeat(const struct register_change *change, struct named_value known,
                             int64_t *value, struct call *call);

/* ---- Listings ---- */

struct register_range {
    enum register_kind kind;
    struct register_name from;  /* names at or above this... */
    struct register_name below; /* ...and below this, unless it is "" */
};

/* The names that start with `prefix`, which is UTF-8 and perhaps "". */
struct register_range register_range_of_prefix(enum register_kind kind, const char *prefix);
struct register_range register_range_of_keys(const char *counter);

/* Takes `name`, and all below it, out of the range. */
void register_range_skip(struct register_range *range, const char *name);

static inline bool register_range_ends_by(const struct register_range *range, const char *name)
{
    return range->below.text[0] != '\0' && strcmp(name, range->below.text) >= 0;
}

#define REGISTER_PAGE_REGISTERS 256

struct register_page {
    struct named_value registers[REGISTER_PAGE_REGISTERS];
    size_t count;
    struct arena names;
};

/* Adds `reg`, with a copy of its name. */
tally_status register_page_add(struct register_page *page, struct named_value reg,
                               struct call *call);

#endif
