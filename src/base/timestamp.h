/* Times in RFC 3339, to and from microseconds since 1970 UTC. */
#ifndef TALLY_BASE_TIMESTAMP_H
#define TALLY_BASE_TIMESTAMP_H

#include <stdbool.h>
#include <stdint.h>

#define TIMESTAMP_BYTES sizeof "2026-01-31T23:59:59.000000Z"

/* A time outside the years 1970 to 9999 is written as the nearest one inside. */
void timestamp_format(int64_t time_us, char text[TIMESTAMP_BYTES]);

/* Takes any fraction and any offset. */
bool timestamp_parse(const char *text, int64_t *time_us);

#endif
