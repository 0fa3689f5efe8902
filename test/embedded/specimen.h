/* What the committed store of each format version holds: a little of all that a file can have.
 * None of this may change, since the files never do. */
#ifndef TALLY_TEST_EMBEDDED_SPECIMEN_H
#define TALLY_TEST_EMBEDDED_SPECIMEN_H

#include "contract/words.h"

#define SPECIMEN_KEY "clé"
#define SPECIMEN_COUNTERS "invoices=41 lowest=-9223372036854775808 zero=0 "
#define SPECIMEN_CHECKPOINTS "invoices=7 "

/* The start of the log, with its positions, gaps and times: enough for two index runs. */
tally_command specimen_imported(void);

/* The append that follows, under SPECIMEN_KEY, in the tail above the runs. */
tally_command specimen_keyed(void);

#endif
