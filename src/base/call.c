#include "base/call.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"
#include "platform/system.h"

void call_init(struct call *call, const struct host *host, int64_t timeout_us)
{
    call->host = host;
    call->timeout_us = timeout_us;
    call->cancelled = NULL;
    call->context = NULL;
    call->cost = (tally_cost){0};
    call->attempts = 1;
    call->write_in_doubt = false;
    call->message[0] = '\0';
}

/* Sets the message to the formatted text, then ": " and `cause` if there is one. The arguments and
 * the cause may be the present message. */
__attribute__((format(printf, 3, 0))) static void set_message(struct call *call, const char *cause,
                                                              const char *format, va_list arguments)
{
    char text[TALLY_MESSAGE_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    size_t size = strlen(text);
    if (cause[0] != '\0' && size + sizeof ": " < sizeof text) {
        snprintf(text + size, sizeof text - size, ": %.*s", (int)(sizeof text - size - sizeof ": "),
                 cause);
    }
    text_make_printable(text);
    memcpy(call->message, text, strlen(text) + 1);
}

tally_status call_fail(struct call *call, tally_status status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    set_message(call, "", format, arguments);
    va_end(arguments);
    return status;
}

tally_status call_fail_errno(struct call *call, tally_status status, int cause, const char *format,
                             ...)
{
    char scratch[128];
    va_list arguments;
    va_start(arguments, format);
    set_message(call, system_error_text(cause, scratch, sizeof scratch), format, arguments);
    va_end(arguments);
    return status;
}

tally_status call_wrap(struct call *call, tally_status status, const char *format, ...)
{
    if (status != TALLY_OK) {
        va_list arguments;
        va_start(arguments, format);
        set_message(call, call->message, format, arguments);
        va_end(arguments);
    }
    return status;
}

int64_t call_deadline_us(const struct call *call)
{
    return call_now_us(call) + call->timeout_us;
}

tally_status call_check_cancelled(struct call *call)
{
    if (call->cancelled != NULL && call->cancelled(call->context)) {
        return call_fail(call, TALLY_CANCELLED, "cancelled");
    }
    return TALLY_OK;
}

tally_status call_wait(struct call *call, struct parker *parker, int64_t until_us)
{
    for (;;) {
        int64_t next_us = until_us;
        if (call->cancelled != NULL) {
            int64_t poll_us = call_now_us(call) + CALL_POLL_US;
            next_us = LESSER(until_us, poll_us);
        }
        if (call->host->wait(call->host, parker, next_us)) {
            return TALLY_OK;
        }
        if (call_check_cancelled(call) != TALLY_OK) {
            return TALLY_CANCELLED;
        }
        if (next_us == until_us) {
            return TALLY_BUSY;
        }
    }
}

tally_status call_sleep(struct call *call, int64_t duration_us)
{
    struct parker unheard = {0};
    tally_status status = call_wait(call, &unheard, call_now_us(call) + duration_us);
    return status == TALLY_CANCELLED ? status : TALLY_OK;
}

void cost_add(tally_cost *sum, const tally_cost *part)
{
    sum->requests += part->requests;
    sum->read_units += part->read_units;
    sum->write_units += part->write_units;
}
