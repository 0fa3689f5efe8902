#include "server/routes.h"

#include "server/reply.h"

#define NAME_MARK "{name}"

#define BIT(name) PARAMETER_BIT(PARAMETER_##name)
#define SELECTION (BIT(TYPE) | BIT(TAG) | BIT(QUERY))
#define RANGE (BIT(AFTER) | BIT(BEFORE) | BIT(LIMIT) | BIT(BACKWARDS) | BIT(NO_WAIT))

const struct route routes[] = {
    {"POST", "/v1/append", RIGHT_WRITE, BIT(IGNORE_OWN_EVENTS), handle_append},
    {"GET", "/v1/read", RIGHT_READ, SELECTION | RANGE, handle_read},
    {"POST", "/v1/read", RIGHT_READ, RANGE, handle_read},
    {"GET", "/v1/subscribe", RIGHT_READ, SELECTION | BIT(AFTER), handle_subscribe},
    {"POST", "/v1/subscribe", RIGHT_READ, BIT(AFTER), handle_subscribe},
    {"GET", "/v1/head", RIGHT_READ, 0, handle_head},

    {"GET", "/v1/counters", RIGHT_READ, 0, handle_counter_list},
    {"GET", "/v1/counters/{name}", RIGHT_READ, 0, handle_counter_current},
    {"PUT", "/v1/counters/{name}", RIGHT_WRITE, 0, handle_counter_reset},
    {"POST", "/v1/counters/{name}/next", RIGHT_WRITE, 0, handle_counter_next},

    {"GET", "/v1/checkpoints", RIGHT_READ, 0, handle_checkpoint_list},
    {"GET", "/v1/checkpoints/{name}", RIGHT_READ, 0, handle_checkpoint_get},
    {"PUT", "/v1/checkpoints/{name}", RIGHT_WRITE, 0, handle_checkpoint_reset},
    {"POST", "/v1/checkpoints/{name}/advance", RIGHT_WRITE, 0, handle_checkpoint_advance},
    {"GET", "/v1/checkpoints/{name}/wait", RIGHT_READ, BIT(POSITION) | BIT(TIMEOUT_MS),
     handle_checkpoint_wait},

    {"GET", "/v1/openapi.json", RIGHT_NONE, 0, handle_openapi},
    {"GET", "/health", RIGHT_NONE, 0, handle_health},
    {"GET", "/metrics", RIGHT_READ, 0, handle_metrics},

    {"POST", "/append", RIGHT_WRITE, 0, handle_dcb_append},
    {"GET", "/read", RIGHT_READ, BIT(QUERY) | BIT(OPTIONS), handle_dcb_read},
};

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
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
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
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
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

const char *route_label(const struct route *route)
{
    return route == NULL ? "unknown" : route->path;
}
