/* One call into the library as the layers below see it: its timeout, its cost and its failure.
 *
 * The lowest layer records the native cause with call_fail, and each layer above may say what it
 * was doing with call_wrap. Neither allocates. Never pass them a secret. */
#ifndef TALLY_BASE_CALL_H
#define TALLY_BASE_CALL_H

#include <tally/tally.h>

#include "base/host.h"
#include "base/macros.h"

/* How often a waiting call asks whether it has been cancelled. */
#define CALL_POLL_US (50 * MILLISECOND_US)

struct call {
    const struct host *host;
    int64_t timeout_us;
    bool (*cancelled)(void *context); /* may be NULL; only the calling thread may ask it */
    void *context;
    tally_cost cost;
    uint64_t attempts;
    bool write_in_doubt; /* a write that it sent got no clear answer, and may yet arrive */
    char message[TALLY_MESSAGE_BYTES];
};

/* Starts a call that nobody can cancel: background work, or clean-up. */
void call_init(struct call *call, const struct host *host, int64_t timeout_us);

/* These return `status`. Control characters and broken UTF-8 in the text become '?'. */
tally_status call_fail(struct call *call, tally_status status, const char *format, ...)
    PRINTF_LIKE(3);
tally_status call_fail_errno(struct call *call, tally_status status, int cause, const char *format,
                             ...) PRINTF_LIKE(4);

/* Puts "what: " before the message. Does nothing for TALLY_OK. */
tally_status call_wrap(struct call *call, tally_status status, const char *format, ...)
    PRINTF_LIKE(3);

static inline tally_status call_no_memory(struct call *call)
{
    call_fail(call, TALLY_NO_MEMORY, "out of memory");
    return TALLY_NO_MEMORY;
}

static inline int64_t call_now_us(const struct call *call)
{
    return call->host->now_us(call->host);
}

/* The deadline of a wait or retry loop that starts now. */
int64_t call_deadline_us(const struct call *call);

/* TALLY_CANCELLED if the caller wants to stop. */
tally_status call_check_cancelled(struct call *call);

/* Parks: TALLY_OK if it was unparked, TALLY_CANCELLED, or TALLY_BUSY when the time came, for
 * which the caller supplies the message. */
tally_status call_wait(struct call *call, struct parker *parker, int64_t until_us);

/* TALLY_OK after `duration_us`, or TALLY_CANCELLED sooner. */
tally_status call_sleep(struct call *call, int64_t duration_us);

void cost_add(tally_cost *sum, const tally_cost *part);

#endif
