/* The rules for what users hand in: names, and events. */
#ifndef TALLY_FORMAT_EVENT_H
#define TALLY_FORMAT_EVENT_H

#include "base/call.h"
#include "format/record.h"

/* Checks a type, tag, key or other name. `what` says which, for the message. */
tally_status name_check(const char *what, const char *name, struct call *call);

/* A clean event is within the limits, has no repeated tags, and its JSON is valid and compact.
 * Starts zeroed, and can be used again. */
struct clean_event {
    struct event_view view;
    struct buffer data;
    struct buffer metadata;
};

/* Makes `clean->view.event` the clean form of `event`, from which it still borrows. */
tally_status event_clean(const tally_event *event, struct clean_event *clean, struct call *call);
void clean_event_free(struct clean_event *clean);

#endif
