#include "base/timestamp.h"

#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/host.h"
#include "base/macros.h"

#define LAST_TIME_US (INT64_C(253402300800) * SECOND_US - 1)
#define DAY_S 86400

struct date {
    uint32_t year;
    uint32_t month;
    uint32_t day;
};

/* Every event that is read needs this, and gmtime_r takes a lock. Counted from 1 March 1600, each
 * cycle of 400, 100, 4 and 1 years has its leap day, if any, at its very end. */
static struct date date_of(uint32_t days_since_1970)
{
    uint32_t day = days_since_1970 + 135080;
    uint32_t centuries = (4 * day + 3) / 146097;
    day -= centuries * 146097 / 4;
    uint32_t years = (4 * day + 3) / 1461;
    day -= years * 1461 / 4;
    uint32_t months = (5 * day + 2) / 153; /* from March on, every five have 153 days */
    day -= (153 * months + 2) / 5;
    return (struct date){1600 + 100 * centuries + years + (months >= 10), (months + 2) % 12 + 1,
                         day + 1};
}

static char *put_field(char *text, uint32_t value, size_t digits, char after)
{
    for (size_t i = digits; i > 0; i--, value /= 10) {
        text[i - 1] = (char)('0' + value % 10);
    }
    text[digits] = after;
    return text + digits + 1;
}

void timestamp_format(int64_t time_us, char text[TIMESTAMP_BYTES])
{
    int64_t shown_us = LESSER(GREATER(time_us, 0), LAST_TIME_US);
    uint32_t seconds = (uint32_t)(shown_us / SECOND_US % DAY_S);
    struct date date = date_of((uint32_t)(shown_us / SECOND_US / DAY_S));
    text = put_field(text, date.year, 4, '-');
    text = put_field(text, date.month, 2, '-');
    text = put_field(text, date.day, 2, 'T');
    text = put_field(text, seconds / 3600, 2, ':');
    text = put_field(text, seconds / 60 % 60, 2, ':');
    text = put_field(text, seconds % 60, 2, '.');
    *put_field(text, (uint32_t)(shown_us % SECOND_US), 6, 'Z') = '\0';
}

bool timestamp_parse(const char *text, int64_t *time_us)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%d", &parts);
    if (rest == NULL ||
        (toupper((unsigned char)*rest) != 'T' && *rest != ' ')) { /* SQL clients print a space */
        return false;
    }
    struct tm day = parts;
    timegm(&day); /* which would take 30 February for a day in March */
    rest = day.tm_mday == parts.tm_mday ? strptime(rest + 1, "%H:%M:%S", &parts) : NULL;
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
    rest = *rest == 'z' ? rest + 1 : strptime(rest, "%z", &zone);
    *time_us = (timegm(&parts) - zone.tm_gmtoff) * SECOND_US + fraction_us;
    return rest != NULL && *rest == '\0';
}
