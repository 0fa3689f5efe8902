/* /v1/subscribe: server-sent events. */
#ifndef TALLY_SERVER_ROUTES_SUBSCRIBE_H
#define TALLY_SERVER_ROUTES_SUBSCRIBE_H

#include "server/state.h"

/* Wakes the subscribers that have lost their client or their server, or are due a heartbeat. Call
 * it about once a second. */
void subscribers_check(struct server *server);

#endif
