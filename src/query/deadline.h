/* How long a search may go on without finding anything. */
#ifndef TALLY_QUERY_DEADLINE_H
#define TALLY_QUERY_DEADLINE_H

#include "base/call.h"

/* Call it between the steps of a search that has found nothing yet. `*deadline_us` starts at 0, and
 * is set by the first call, so that a search of one step never reads the clock.
 * Errors: TALLY_CANCELLED, and TALLY_BUSY once the call's timeout is over. */
static inline tally_status search_may_continue(struct call *call, int64_t *deadline_us)
{
    tally_status status = call_check_cancelled(call);
    if (status == TALLY_OK && *deadline_us == 0) {
        *deadline_us = call_deadline_us(call);
    } else if (status == TALLY_OK && call_now_us(call) >= *deadline_us) {
        return call_fail(call, TALLY_BUSY,
                         "the search found no matching event within the timeout, and has more of "
                         "the log to go through");
    }
    return status;
}

#endif
