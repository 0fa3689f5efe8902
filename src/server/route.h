/* What a route is. The table of them is in routes.c. */
#ifndef TALLY_SERVER_ROUTE_H
#define TALLY_SERVER_ROUTE_H

#include "server/access/tokens.h"

#define MOST_ROUTES 48

/* Runs on the loop, once the body has arrived. It sets the reply, or defers the exchange. */
struct exchange;
typedef void handler_fn(struct exchange *exchange);

/* How long a request may keep its connection. */
enum route_kind {
    ROUTE_READ,   /* until the client has taken the reply */
    ROUTE_WRITE,  /* until the store has answered */
    ROUTE_FOLLOW, /* until something else happens */
    ROUTE_HEALTH  /* a few seconds */
};

struct route {
    const char *method;
    const char *path; /* which may have one {name} */
    enum route_kind kind;
    enum permission permission;
    uint32_t parameters; /* a set of PARAMETER_BIT */
    handler_fn *handle;
};

/* Only a reader may learn that a route does not exist. */
static inline enum permission route_permission(const struct route *route)
{
    return route == NULL ? PERMISSION_READ : route->permission;
}

/* The route's path, or a word for NULL. */
static inline const char *route_label(const struct route *route)
{
    return route == NULL ? "unknown" : route->path;
}

#endif
