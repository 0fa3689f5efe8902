/* The helpers that engine.h offers to every engine. */
#include "core/engine.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

tally_status position_check(const char *what, uint64_t position, uint64_t last, struct call *call)
{
    if (position <= last) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_INVALID,
                     "%s is %" PRIu64 ", but the log's last position is %" PRIu64
                     "; it may come from another store, or from before a restore",
                     what, position, last);
}

tally_status batch_check_after(const struct batch *batch, uint64_t last, struct call *call)
{
    for (size_t i = 0; i < batch->condition_count; i++) {
        const struct condition *condition = &batch->conditions[i];
        if (condition->after > last) {
            return call_wrap(call,
                             position_check("the condition's after", condition->after, last, call),
                             "command %" PRIu64, condition->command + 1);
        }
    }
    return TALLY_OK;
}

void audit_problem(struct audit *audit, const char *format, ...)
{
    char description[TALLY_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
    text_make_printable(description);

    if (audit->report.problems++ == 0) {
        memcpy(audit->first_problem, description, strlen(description) + 1);
    }
    if (audit->options.problem != NULL) {
        audit->options.problem(audit->options.context, description);
    }
}

tally_status engine_refuse_unfinished_import(struct call *call)
{
    return call_fail(call, TALLY_NOT_READY,
                     "an import into this store has not finished; if it was interrupted, run "
                     "`tally import` again");
}

tally_status engine_refuse_not_empty(struct call *call)
{
    return call_fail(call, TALLY_INVALID, "the store is not empty; import needs an empty one");
}

tally_status engine_refuse_unfinished_continuation(struct call *call)
{
    return call_fail(call, TALLY_INVALID,
                     "the store is not empty, and has an unfinished continuation; import that "
                     "again, or a later one from the same position");
}

tally_status engine_refuse_out_of_turn(uint64_t after, uint64_t head, struct call *call)
{
    return call_fail(call, TALLY_INVALID,
                     "the continuation is out of turn: it comes after position %" PRIu64
                     ", but the store's head is %" PRIu64 "; %s",
                     after, head,
                     head < after ? "import the backups before it first"
                                  : "the store has had a later one, or has been written to");
}
