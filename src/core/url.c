#include "core/url.h"

#include <strings.h>

#ifndef TALLY_WITH_EMBEDDED
#define embedded_open NULL
#endif
#ifndef TALLY_WITH_DYNAMODB
#define dynamodb_open NULL
#endif
#ifndef TALLY_WITH_SQL
#define sql_open NULL
#endif

#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define FORMS "a path, memory:, dynamodb://TABLE, postgres://USER@HOST/DATABASE or dsql://HOST"
#define FOR_A_FILE "; for a file of that name, start with ./"

struct scheme {
    const char *prefix;
    const char *kind;
    const char *engine;
    engine_open_fn *open; /* NULL if left out of this build */
};

static const struct scheme path_scheme = {"", "embedded", "embedded", embedded_open};
static const struct scheme schemes[] = {
    {"dynamodb://", "dynamodb", "DynamoDB", dynamodb_open},
    {"postgres://", "postgres", "SQL", sql_open},
    {"postgresql://", "postgres", "SQL", sql_open},
    {"dsql://", "dsql", "SQL", sql_open},
};

static bool starts_with(const char *text, const char *start)
{
    return strncasecmp(text, start, strlen(start)) == 0;
}

/* `name` is the `size` bytes before the first slash. */
static bool is_host(const char *name, size_t size)
{
    static const char *const endings[] = {".on.aws", ".amazonaws.com"};
    const char *colon = memchr(name, ':', size);
    if (colon != NULL) {
        size_t port_size = size - (size_t)(colon + 1 - name);
        return memchr(name, '@', size) != NULL || strspn(colon + 1, "0123456789") == port_size;
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (size > strlen(endings[i]) &&
            starts_with(name + size - strlen(endings[i]), endings[i])) {
            return true;
        }
    }
    return false;
}

static tally_status check_path(const char *url, struct call *call)
{
    if (url[0] == '/' || starts_with(url, "./") || starts_with(url, "../") ||
        strcmp(url, "memory:") == 0) {
        return TALLY_OK;
    }
    const char *text = url + strspn(url, " \t\r\n\"'"); /* as an .env file may leave them */
    size_t scheme_size = strspn(text, WORD "+");
    size_t key_size = strspn(text, WORD "_ ");
    const char *cause = NULL;
    if (starts_with(text, ":memory:") || starts_with(text, "memory:")) {
        cause = "for a store in memory, write memory:";
    } else if (starts_with(text, "file:") || starts_with(text, "sqlite:") ||
               starts_with(text, "sqlite3:")) {
        cause = "for an embedded store, give the path alone, such as dev.db";
    } else if (key_size > 0 && text[key_size] == '=') {
        cause = "a key=value connection string is no URL; write postgres://USER@HOST/DATABASE";
    } else if (text != url && strstr(text, "://") != NULL) {
        cause = "the store's URL starts with a blank or a quotation mark";
    } else if (scheme_size > 0 && starts_with(text + scheme_size, "://")) {
        return call_fail(call, TALLY_INVALID, "unknown kind of store \"%.*s:\"; use " FORMS,
                         (int)scheme_size, text);
    } else if ((scheme_size > 0 && text[scheme_size] == ':') || strstr(text, ":/") != NULL ||
               is_host(text, strcspn(text, "/"))) {
        cause = "unknown kind of store; use " FORMS;
    }
    return cause == NULL ? TALLY_OK : call_fail(call, TALLY_INVALID, "%s" FOR_A_FILE, cause);
}

tally_status url_open_engine(const char *url, const tally_open_options *options,
                             struct engine **engine, struct call *call)
{
    if (url == NULL || url[0] == '\0') {
        return call_fail(call, TALLY_INVALID, "the store's URL is empty");
    }
    const struct scheme *scheme = &path_scheme;
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        if (strncmp(url, schemes[i].prefix, strlen(schemes[i].prefix)) == 0) {
            scheme = &schemes[i];
        }
    }
    tally_status status = scheme == &path_scheme ? check_path(url, call) : TALLY_OK;
    if (status != TALLY_OK) {
        return status;
    }
    if (scheme->open == NULL) {
        return call_fail(call, TALLY_UNSUPPORTED, "this build of Tally has no %s engine",
                         scheme->engine);
    }
    status = scheme->open(url, options, engine, call);
    if (status == TALLY_OK) {
        (*engine)->kind = scheme->kind;
    }
    return status;
}
