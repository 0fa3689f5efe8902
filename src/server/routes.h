/* The table of routes. docs/openapi.json describes the same ones, and a test compares them. */
#ifndef TALLY_SERVER_ROUTES_H
#define TALLY_SERVER_ROUTES_H

#include "base/buffer.h"
#include "server/access.h"
#include "server/lane.h"

#define ROUTE_COUNT 20

/* A step either sets the exchange's reply or defers it. */
struct exchange;
typedef void step_fn(struct exchange *exchange);

struct route {
    const char *method;
    const char *path; /* which may have one {name} */
    enum right right;
    uint32_t parameters; /* a set of PARAMETER_BIT */
    step_fn *handle;     /* runs on the loop, once the body has arrived */
};

extern const struct route routes[ROUTE_COUNT];

/* NULL if there is none. */
const struct route *route_find(const char *method, const char *path);

/* What stands for {name} in the path, still escaped; no bytes if the route has none. */
struct slice route_name(const struct route *route, const char *path);

/* Replies to a request for which there is no route. */
void route_refuse(struct exchange *exchange, const char *path);

/* The route's path, or a word for NULL. */
const char *route_label(const struct route *route);

step_fn handle_append;
step_fn handle_checkpoint_advance;
step_fn handle_checkpoint_get;
step_fn handle_checkpoint_list;
step_fn handle_checkpoint_reset;
step_fn handle_checkpoint_wait;
step_fn handle_counter_current;
step_fn handle_counter_list;
step_fn handle_counter_next;
step_fn handle_counter_reset;
step_fn handle_dcb_append;
step_fn handle_dcb_read;
step_fn handle_head;
step_fn handle_health;
step_fn handle_metrics;
step_fn handle_openapi;
step_fn handle_read;
step_fn handle_subscribe;

/* For the rules of their lanes. */
void append_run_commits(struct job *jobs);
void subscribe_run_look(struct job *job);

/* Ends the subscriptions that have lost their client or their server, and has silent ones show that
 * they are alive. Call it about once a second. */
void subscribe_tend(struct server *server);

#endif
