/* The format of a store, which every engine keeps as a number. docs/formats.md describes them. */
#ifndef TALLY_FORMAT_VERSION_H
#define TALLY_FORMAT_VERSION_H

#include "base/call.h"

/* The format of new stores. Those in format 1 are used as they are, until they are upgraded. */
#define FORMAT_NEWEST 2

/* TALLY_UNSUPPORTED if `format` is above FORMAT_NEWEST, and TALLY_DAMAGED if it is 0. */
tally_status format_check(uint64_t format, struct call *call);

/* TALLY_NOT_READY, asking for an upgrade, if `format` is 1. `what` is the feature that needs it. */
tally_status format_require_newest(uint64_t format, const char *what, struct call *call);

/* TALLY_UNSUPPORTED, for something stored that a later release has given a meaning. */
tally_status format_refuse_unknown(const char *what, struct call *call);

#endif
