#include "features/summary/time_range.h"

#include <stdio.h>
#include <string.h>

#include "base/timestamp.h"

#define MICROSECOND_DIGITS 6

static bool is_between_microseconds(const char *text)
{
    const char *point = strchr(text, '.');
    size_t digits = point == NULL ? 0 : strspn(point + 1, "0123456789");
    return digits > MICROSECOND_DIGITS &&
           strspn(point + 1 + MICROSECOND_DIGITS, "0") < digits - MICROSECOND_DIGITS;
}

/* Gives the first microsecond that is not before the time. */
static tally_status parse_bound(const char *name, const char *text, int64_t *time_us,
                                struct call *call)
{
    char midnight[sizeof "2026-01-31T00:00:00Z"];
    bool is_date = strlen(text) == strlen("2026-01-31");
    snprintf(midnight, sizeof midnight, "%.10sT00:00:00Z", text);
    if (!timestamp_parse(is_date ? midnight : text, time_us)) {
        return call_fail(call, TALLY_INVALID,
                         "%s: \"%.64s\" is neither a date, such as 2026-01-31, nor a time in "
                         "RFC 3339 with its zone, such as 2026-01-31T23:59:59Z",
                         name, text);
    }
    *time_us += is_between_microseconds(text);
    return TALLY_OK;
}

tally_status time_range_parse(const tally_read_options *options, struct time_range *range,
                              struct call *call)
{
    *range = (struct time_range){INT64_MIN, INT64_MAX};
    tally_status status = TALLY_OK;
    if (options->since != NULL) {
        status = parse_bound("since", options->since, &range->first_us, call);
    }
    if (status == TALLY_OK && options->until != NULL) {
        status = parse_bound("until", options->until, &range->last_us, call);
        range->last_us -= status == TALLY_OK;
    }
    return status;
}
