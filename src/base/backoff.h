/* The one retry policy: pauses that double, with full jitter, inside the call's deadline. */
#ifndef TALLY_BASE_BACKOFF_H
#define TALLY_BASE_BACKOFF_H

#include "base/call.h"

struct backoff {
    int64_t deadline_us;
    int64_t ceiling_us; /* of the next pause */
    int64_t longest_us;
};

struct backoff backoff_start(const struct call *call, int64_t first_us, int64_t longest_us);

/* Pauses before another attempt. Returns TALLY_OK, TALLY_CANCELLED, or TALLY_BUSY once the deadline
 * has passed; then "timed out after N ms" is put before the call's message, which should say why
 * the last attempt failed. */
tally_status backoff_pause(struct backoff *backoff, struct call *call);

#endif
