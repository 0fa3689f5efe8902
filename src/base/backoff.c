#include "base/backoff.h"

#include <inttypes.h>

struct backoff backoff_start(const struct call *call, int64_t first_us, int64_t longest_us)
{
    assert(first_us > 0);
    return (struct backoff){call_deadline_us(call), first_us, GREATER(first_us, longest_us)};
}

tally_status backoff_pause(struct backoff *backoff, struct call *call)
{
    int64_t left_us = backoff->deadline_us - call_now_us(call);
    if (left_us <= 0) {
        return call_wrap(call, TALLY_BUSY, "timed out after %" PRId64 " ms",
                         call->timeout_us / MILLISECOND_US);
    }
    int64_t pause_us =
        1 + (int64_t)(call->host->random(call->host) % (uint64_t)backoff->ceiling_us);
    backoff->ceiling_us = LESSER(backoff->ceiling_us * 2, backoff->longest_us);
    return call_sleep(call, LESSER(pause_us, left_us));
}
