/* Entries: two numbers and some bytes under a name, written on a condition. Leases and snapshots
 * are entries. They are no part of the data: exports leave them out, and a store that holds nothing
 * else is empty. Format 1 has none. */
#ifndef TALLY_CORE_ENTRY_H
#define TALLY_CORE_ENTRY_H

#include "core/register.h"

/* What one of DynamoDB's items holds beside the longest name. */
#define ENTRY_MAX_BYTES 400000

/* An upgrade writes this entry of the kind REGISTER_ERASURE, with a detail of 1, before it raises
 * the format: see features/erasure/scattered.h. */
#define SCATTERED_ENTRY "scattered"

static inline bool register_kind_is_entry(enum register_kind kind)
{
    return kind > REGISTER_KEY;
}

/* The number that keys and entries are stored under. */
static inline int entry_space(enum register_kind kind)
{
    return (int)kind - REGISTER_KEY + 1;
}

/* A read of one entry. It starts zeroed but for the first three fields. */
struct entry_read {
    enum register_kind kind;
    const char *name;
    bool with_checkpoint; /* also read the checkpoint of that name, as of the same moment */

    bool in_format_1; /* so nothing is found. Only a read with a checkpoint notices an upgrade. */
    bool found;
    int64_t value;
    int64_t detail;
    struct buffer bytes; /* the caller frees it, whatever the status */
    int64_t checkpoint;

    /* The store's own clock, which all its clients share, was within these bounds. Since 1970. */
    int64_t earliest_us;
    int64_t latest_us;
};

/* The numbers that an entry has, if it is there. */
struct entry_version {
    bool found;
    int64_t value;
    int64_t detail;
};

static inline struct entry_version entry_version_of(const struct entry_read *read)
{
    return (struct entry_version){read->found, read->value, read->detail};
}

static inline bool entry_version_equals(struct entry_version a, struct entry_version b)
{
    return a.found == b.found && (!a.found || (a.value == b.value && a.detail == b.detail));
}

/* One atomic write. It stores or removes an entry, if all that is expected holds. */
struct entry_write {
    enum register_kind kind;
    const char *name;
    bool remove; /* it expects nothing of the entry itself */
    int64_t value;
    int64_t detail;
    struct slice bytes;

    const struct entry_version *expected; /* of the entry, or NULL for any */

    /* Unless NULL, another entry of the kind, which must be there with `guard_version`. */
    const char *guard;
    struct entry_version guard_version;

    /* Unless NULL, a change of a checkpoint. The write must then have no guard, expect a version,
     * and leave one that the entry has never had. */
    const struct register_change *checkpoint;
};

static inline tally_status entry_fail_changed(const struct entry_write *write, struct call *call)
{
    return call_fail(call, TALLY_CONFLICT, "the entry \"%s\" or its guard has changed",
                     write->name);
}

/* What an entry of the kind is called, with its article. */
static inline const char *entry_noun(enum register_kind kind)
{
    return kind == REGISTER_LEASE      ? "a lease"
           : kind == REGISTER_SNAPSHOT ? "a snapshot"
           : kind == REGISTER_ERASURE  ? "an erasure"
                                       : "the receipt of an import";
}

#endif
