/* /v1/checkpoints/{name}/wait. A wait has no thread. All waits for one checkpoint share its polls,
 * and one timer, which never calls the store, ends them on time. */
#ifndef TALLY_SERVER_ROUTES_WAITS_H
#define TALLY_SERVER_ROUTES_WAITS_H

#include "server/state.h"

tally_status waits_open(struct server *server, struct call *call);

/* Has a checkpoint that this server has just changed polled at once. */
void waits_note_change(struct server *server, const char *name);

/* Call it once no wait is left, and before the pools close. It accepts waits never opened. */
void waits_close(struct server *server);

#endif
