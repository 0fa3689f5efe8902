/* The table of counters and checkpoints.
 *
 * A counter that damage had hidden would start again from 0 and hand out its numbers twice. So each
 * row names the next under its checksum, and a register counts as absent only when the row before
 * it says so. Each kind's chain starts at a row named "" and ends with a `next` of "". */
#ifndef TALLY_ENGINES_EMBEDDED_LOG_REGISTERS_H
#define TALLY_ENGINES_EMBEDDED_LOG_REGISTERS_H

#include "core/engine.h"
#include "engines/embedded/sqlite/database.h"

/* All of these work inside a transaction. */
tally_status registers_empty(struct database *db);
tally_status registers_get(struct database *db, enum register_kind kind, const char *name,
                           int64_t *value);

/* TALLY_OVERFLOW comes before any write. */
tally_status registers_change(struct database *db, const struct register_change *change,
                              int64_t *value);

/* Sets `name`, which is "" at first, to that of the next register, and to "" again at the end. */
tally_status registers_next(struct database *db, enum register_kind kind,
                            char name[TALLY_MAX_NAME_BYTES + 1], int64_t *value);

#endif
