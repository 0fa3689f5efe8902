#include "base/timestamp.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/host.h"
#include "base/macros.h"

#define LAST_TIME_US (INT64_C(253402300800) * SECOND_US - 1)

void timestamp_format(int64_t time_us, char text[TIMESTAMP_BYTES])
{
    uint64_t shown_us = (uint64_t)LESSER(GREATER(time_us, 0), LAST_TIME_US);
    time_t seconds = (time_t)(shown_us / SECOND_US);
    struct tm parts;
    size_t size = strftime(text, TIMESTAMP_BYTES, "%Y-%m-%dT%H:%M:%S", gmtime_r(&seconds, &parts));
    snprintf(text + size, TIMESTAMP_BYTES - size, ".%06uZ", (unsigned)(shown_us % SECOND_US));
}

bool timestamp_parse(const char *text, int64_t *time_us)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (rest == NULL) {
        return false;
    }
    int64_t fraction_us = 0;
    if (*rest == '.') {
        for (int64_t unit_us = SECOND_US / 10; isdigit((unsigned char)*++rest); unit_us /= 10) {
            fraction_us += (*rest - '0') * unit_us;
        }
    }
    struct tm zone = {0};
    rest = strptime(rest, "%z", &zone);
    *time_us = (timegm(&parts) - zone.tm_gmtoff) * SECOND_US + fraction_us;
    return rest != NULL && *rest == '\0';
}
