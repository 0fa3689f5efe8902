#include "embedded/specimen.h"

#define IMPORTED_EVENTS 18500

tally_command specimen_imported(void)
{
    tally_event *events = ARRAY(tally_event, IMPORTED_EVENTS);
    for (size_t i = 0; i < IMPORTED_EVENTS; i++) {
        events[i] = *event(i % 500 == 0 ? text("B x n%zu", i % 1500) : i % 7 == 0 ? "A x" : "A");
        events[i].position = 3 + i + i / 5000 * 1000000;
        events[i].time_us = INT64_C(1700000000000000) + (int64_t)i / 1000;
    }
    return (tally_command){events, IMPORTED_EVENTS, NULL};
}

tally_command specimen_keyed(void)
{
    tally_event *events = event("C x 名 | D | E n0");
    set_data(&events[0], "{\"total\":1.10}");
    set_metadata(&events[0], "[null]");
    events[1].data = repeated("\xff\x01", 5000);
    events[1].data_size = 10000;
    events[1].data_encoding = TALLY_BYTES;
    return (tally_command){events, 3, NULL};
}
