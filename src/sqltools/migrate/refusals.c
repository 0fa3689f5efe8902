#include "sqltools/migrate/refusals.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void sql_refuse(struct sql_refusals *refusals, const char *format, ...)
{
    char later[TALLY_MESSAGE_BYTES];
    char *cause = refusals->count++ == 0 ? refusals->first : later;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, TALLY_MESSAGE_BYTES, format, arguments);
    va_end(arguments);
    text_make_printable(cause);
    if (refusals->listener != NULL) {
        refusals->listener(refusals->context, cause);
    }
}

tally_status sql_refusals_status(const struct sql_refusals *refusals, struct call *call)
{
    if (refusals->count > 1) {
        return call_fail(call, TALLY_INVALID, "%s (and %zu more)", refusals->first,
                         refusals->count - 1);
    }
    return refusals->count == 0 ? TALLY_OK : call_fail(call, TALLY_INVALID, "%s", refusals->first);
}
