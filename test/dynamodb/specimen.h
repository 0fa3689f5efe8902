/* The store in format1.jsonl.gz, which has every kind of item: one a line, as a Scan gives them.
 *
 * make_dynamodb_specimen wrote that file with the release that defined the format. It must never be
 * written again: it stands for the tables that users have. */
#ifndef TALLY_TEST_DYNAMODB_SPECIMEN_H
#define TALLY_TEST_DYNAMODB_SPECIMEN_H

#include "core/engine.h"

#define SPECIMEN_FILE SPECIMEN_FOLDER "/format1.jsonl.gz"
#define SPECIMEN_IMPORTED_AT 100000
#define SPECIMEN_BIG_BYTES 400000
#define SPECIMEN_COUNT 25

/* Hands an import some events, at consecutive positions from `first`. */
tally_status specimen_restore(struct restore *restore, const char *event_words, uint64_t first,
                              struct call *call);

/* Its two appends that have payloads. */
tally_command specimen_keyed(void);
tally_command specimen_big(void);

#endif
