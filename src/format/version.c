#include "format/version.h"

#include <inttypes.h>

tally_status format_check(uint64_t format, struct call *call)
{
    if (format > FORMAT_NEWEST) {
        return call_fail(call, TALLY_UNSUPPORTED,
                         "the store has format %" PRIu64
                         ", newer than the %d that Tally %s knows; upgrade Tally",
                         format, FORMAT_NEWEST, TALLY_VERSION);
    }
    return format == 0 ? call_fail(call, TALLY_DAMAGED, "the store's format is 0") : TALLY_OK;
}

tally_status format_require_newest(uint64_t format, const char *what, struct call *call)
{
    if (format == FORMAT_NEWEST) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_NOT_READY,
                     "%s needs format %d, and the store has format %" PRIu64
                     "; once no earlier release of Tally uses it, run `tally init` with the rights "
                     "of its owner",
                     what, FORMAT_NEWEST, format);
}

tally_status format_refuse_unknown(const char *what, struct call *call)
{
    return call_fail(call, TALLY_UNSUPPORTED,
                     "the store has %s, which Tally %s does not know; upgrade Tally", what,
                     TALLY_VERSION);
}
