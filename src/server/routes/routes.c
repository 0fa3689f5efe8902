#include "server/routes/routes.h"

#include "server/reply.h"
#include "server/routes/handlers.h"

#define NAME_MARK "{name}"

#define BIT(name) PARAMETER_BIT(PARAMETER_##name)
#define SELECTION (BIT(TYPE) | BIT(TAG) | BIT(QUERY))
#define RANGE                                                                                      \
    (BIT(AFTER) | BIT(BEFORE) | BIT(SINCE) | BIT(UNTIL) | BIT(LIMIT) | BIT(BACKWARDS) |            \
     BIT(NO_WAIT))
#define PAGE (BIT(START_AFTER) | BIT(LIMIT))

const struct route routes[] = {
    {"POST", "/v1/append", ROUTE_WRITE, PERMISSION_WRITE, BIT(IGNORE_OWN_EVENTS), handle_append},
    {"GET", "/v1/read", ROUTE_READ, PERMISSION_READ, SELECTION | RANGE, handle_read},
    {"POST", "/v1/read", ROUTE_READ, PERMISSION_READ, RANGE, handle_read},
    {"GET", "/v1/subscribe", ROUTE_FOLLOW, PERMISSION_READ, SELECTION | BIT(AFTER),
     handle_subscribe},
    {"POST", "/v1/subscribe", ROUTE_FOLLOW, PERMISSION_READ, BIT(AFTER), handle_subscribe},
    {"POST", "/v1/erase", ROUTE_WRITE, PERMISSION_ERASE, 0, handle_erase},
    {"GET", "/v1/head", ROUTE_READ, PERMISSION_READ, 0, handle_head},
    {"GET", "/v1/count", ROUTE_READ, PERMISSION_READ, SELECTION | RANGE, handle_count},
    {"POST", "/v1/count", ROUTE_READ, PERMISSION_READ, RANGE, handle_count},
    {"GET", "/v1/stats", ROUTE_READ, PERMISSION_READ, BIT(LIMIT) | BIT(NO_WAIT), handle_stats},
    {"GET", "/v1/status", ROUTE_READ, PERMISSION_READ, 0, handle_status},

    {"GET", "/v1/counters", ROUTE_READ, PERMISSION_READ, BIT(PREFIX) | PAGE, handle_counter_list},
    {"GET", "/v1/counters/{name}", ROUTE_READ, PERMISSION_READ, 0, handle_counter_current},
    {"PUT", "/v1/counters/{name}", ROUTE_WRITE, PERMISSION_WRITE, 0, handle_counter_reset},
    {"DELETE", "/v1/counters/{name}", ROUTE_WRITE, PERMISSION_WRITE, 0, handle_counter_delete},
    {"POST", "/v1/counters/{name}/next", ROUTE_WRITE, PERMISSION_WRITE, 0, handle_counter_next},

    {"GET", "/v1/checkpoints", ROUTE_READ, PERMISSION_READ, PAGE, handle_checkpoint_list},
    {"GET", "/v1/checkpoints/{name}", ROUTE_READ, PERMISSION_READ, 0, handle_checkpoint_get},
    {"PUT", "/v1/checkpoints/{name}", ROUTE_WRITE, PERMISSION_CONSUME, 0, handle_checkpoint_reset},
    {"DELETE", "/v1/checkpoints/{name}", ROUTE_WRITE, PERMISSION_WRITE, 0,
     handle_checkpoint_delete},
    {"POST", "/v1/checkpoints/{name}/advance", ROUTE_WRITE, PERMISSION_CONSUME, 0,
     handle_checkpoint_advance},
    {"POST", "/v1/checkpoints/{name}/skip", ROUTE_WRITE, PERMISSION_CONSUME, 0,
     handle_checkpoint_skip},
    {"POST", "/v1/checkpoints/{name}/acquire", ROUTE_WRITE, PERMISSION_CONSUME, 0,
     handle_checkpoint_acquire},
    {"POST", "/v1/checkpoints/{name}/renew", ROUTE_WRITE, PERMISSION_CONSUME, 0,
     handle_checkpoint_renew},
    {"POST", "/v1/checkpoints/{name}/release", ROUTE_WRITE, PERMISSION_CONSUME, 0,
     handle_checkpoint_release},
    {"GET", "/v1/checkpoints/{name}/wait", ROUTE_FOLLOW, PERMISSION_READ,
     BIT(POSITION) | BIT(TIMEOUT_MS), handle_checkpoint_wait},

    {"GET", "/v1/openapi.json", ROUTE_READ, PERMISSION_NONE, 0, handle_openapi},
    {"GET", "/health", ROUTE_HEALTH, PERMISSION_NONE, 0, handle_health},
    {"GET", "/metrics", ROUTE_READ, PERMISSION_READ, 0, handle_metrics},

    {"GET", "/", ROUTE_READ, PERMISSION_NONE, 0, handle_console_redirect},
    {"GET", "/console", ROUTE_READ, PERMISSION_NONE, 0, handle_console_redirect},
    {"GET", "/console/", ROUTE_READ, PERMISSION_NONE, 0, handle_console},
    {"GET", "/console/{name}", ROUTE_READ, PERMISSION_NONE, 0, handle_console},

    {"POST", "/append", ROUTE_WRITE, PERMISSION_WRITE, 0, handle_dcb_append},
    {"GET", "/read", ROUTE_READ, PERMISSION_READ, BIT(QUERY) | BIT(OPTIONS), handle_dcb_read},
};
_Static_assert(COUNT_OF(routes) <= MOST_ROUTES, "the metrics have room for each route");

static bool path_matches(const struct route *route, const char *path)
{
    size_t size = strcspn(route->path, "{");
    if (route->path[size] == '\0') {
        return strcmp(route->path, path) == 0;
    }
    if (strncmp(route->path, path, size) != 0) {
        return false;
    }
    size_t name_size = strcspn(path + size, "/");
    return name_size > 0 &&
           strcmp(route->path + size + strlen(NAME_MARK), path + size + name_size) == 0;
}

const struct route *route_find(const char *method, const char *path)
{
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (strcmp(route->method, method) == 0 && path_matches(route, path)) {
            return route;
        }
    }
    return NULL;
}

struct slice route_name(const struct route *route, const char *path)
{
    size_t at = strcspn(route->path, "{");
    return route->path[at] == '\0'
               ? (struct slice){0}
               : (struct slice){(const uint8_t *)path + at, strcspn(path + at, "/")};
}

void route_refuse(struct exchange *exchange, const char *path)
{
    const char *methods = "";
    for (const struct route *route = routes; route < routes + COUNT_OF(routes); route++) {
        if (methods != NULL && path_matches(route, path)) {
            methods = arena_printf(&exchange->arena, "%s%s%s", methods,
                                   methods[0] == '\0' ? "" : ", ", route->method);
        }
    }
    if (methods == NULL) {
        reply_failure(exchange, call_no_memory(&exchange->own));
    } else if (methods[0] == '\0') {
        reply_refusal(exchange, REFUSAL_NOT_FOUND, "no such route; /v1/openapi.json lists them");
    } else {
        reply_header(exchange, MHD_HTTP_HEADER_ALLOW, methods);
        reply_refusal(exchange, REFUSAL_METHOD, "this path takes only %s", methods);
    }
}
