/* The table of routes. docs/openapi.json describes the same ones, and a test compares them. */
#ifndef TALLY_SERVER_ROUTES_ROUTES_H
#define TALLY_SERVER_ROUTES_ROUTES_H

#include "base/buffer.h"
#include "server/route.h"

extern const struct route routes[];

/* NULL if there is none. */
const struct route *route_find(const char *method, const char *path);

/* What stands for {name} in the path, still escaped; no bytes if the route has none. */
struct slice route_name(const struct route *route, const char *path);

/* Replies to a request for which there is no route. */
void route_refuse(struct exchange *exchange, const char *path);

#endif
