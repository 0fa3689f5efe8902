/* Files under TMPDIR that have no name, and so never outlive the process. */
#ifndef TALLY_BASE_TEMPORARY_H
#define TALLY_BASE_TEMPORARY_H

#include <stdio.h>

#include "base/call.h"

/* The file is unbuffered, so that a forked child has nothing of ours to flush at its exit. */
tally_status temporary_open(FILE **file, struct call *call);

/* TALLY_IO, from errno. `verb` says what could not be done to such a file. */
tally_status temporary_fail(const char *verb, struct call *call);

#endif
