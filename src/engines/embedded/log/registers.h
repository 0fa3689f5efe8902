/* Counters and checkpoints, in the table `cells`, and counters' keys, in `entries`.
 *
 * A counter that damage had hidden would start again from 0 and hand out its numbers twice. So each
 * row names the next under its checksum, and a register counts as absent only when the row before
 * it says so. Each kind's chain starts at a row named "" and ends with a `next` of "".
 *
 * All of these work inside a transaction. */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_REGISTERS_H
#define TALLY_ENGINES_EMBEDDED_LOG_REGISTERS_H

#include "core/engine.h"
#include "engines/embedded/sqlite/database.h"

/* The last of the kinds that the store's format has. */
static inline enum register_kind registers_last_kind(const struct database *db)
{
    return db->format == 1 ? REGISTER_CHECKPOINT : REGISTER_KEY;
}

tally_status registers_empty_kind(struct database *db, enum register_kind kind);
tally_status registers_get(struct database *db, enum register_kind kind, const char *name,
                           int64_t *value);

/* TALLY_OVERFLOW, TALLY_CONFLICT, TALLY_INVALID and TALLY_NOT_READY come before any write. */
tally_status registers_change(struct database *db, const struct register_change *change,
                              int64_t *value);

tally_status registers_restore(struct database *db, enum register_kind kind,
                               const struct named_value *reg);

/* Removes one row, if it is there, and none of a counter's keys. */
tally_status registers_remove(struct database *db, enum register_kind kind, const char *name);

tally_status registers_list(struct database *db, const struct register_range *range,
                            struct register_page *page);

/* Follows the whole chain. */
tally_status registers_verify(struct database *db, enum register_kind kind);

#endif
