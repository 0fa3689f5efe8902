#include <tally/tally.h>

#include "base/macros.h"

const char *tally_version(void)
{
    return TALLY_VERSION;
}

const char *tally_status_name(tally_status status)
{
    static const char *const names[] = {
        [TALLY_OK] = "ok",
        [TALLY_CONFLICT] = "conflict",
        [TALLY_INVALID] = "invalid",
        [TALLY_BUSY] = "busy",
        [TALLY_OUTCOME_UNKNOWN] = "outcome_unknown",
        [TALLY_DAMAGED] = "damaged",
        [TALLY_IO] = "io",
        [TALLY_NO_MEMORY] = "no_memory",
        [TALLY_OVERFLOW] = "overflow",
        [TALLY_NOT_READY] = "not_ready",
        [TALLY_UNSUPPORTED] = "unsupported",
        [TALLY_CANCELLED] = "cancelled",
        [TALLY_DECLINED] = "declined",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}
