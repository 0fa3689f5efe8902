#include "engines/postgres/client/config.h"

#include <libpq-fe.h>
#include <stdlib.h>

#include "base/settings.h"
#include "engines/postgres/client/values.h"

#define DSQL_SCHEME "dsql://"
#define DSQL_DOMAIN ".on.aws"

struct given {
    const char *dialect;
    const char *schema;
    uint64_t pool_size;
    uint64_t recycle_ms;
    const char *region;
    const char *profile;
};

/* DSQL closes a connection after an hour, and a transaction may last five minutes. */
static const struct setting settings[] = {
    {"dialect", offsetof(struct given, dialect)},
    {"schema", offsetof(struct given, schema)},
    {"pool_size", offsetof(struct given, pool_size), 10, 1, 1000},
    {"recycle_ms", offsetof(struct given, recycle_ms), 50 * 60000, 1, 54 * 60000},
    {"region", offsetof(struct given, region)},
    {"profile", offsetof(struct given, profile)},
};

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void set(struct sql_config *config, const char *keyword, const char *value)
{
    const char *keyword_copy = arena_printf(&config->arena, "%s", keyword);
    const char *value_copy = arena_printf(&config->arena, "%s", value);
    config->keywords.failed |= keyword_copy == NULL || value_copy == NULL;
    vector_push(&config->keywords, keyword_copy);
    vector_push(&config->values, value_copy);
}

const char *sql_config_get(const struct sql_config *config, const char *keyword)
{
    for (size_t i = LESSER(config->keywords.count, config->values.count); i-- > 0;) {
        if (strcmp(config->keywords.items[i], keyword) == 0) {
            return config->values.items[i];
        }
    }
    return NULL;
}

/* libpq quotes what it could not read, which may be the password. A setting's name is safe. */
static tally_status refuse_uri(const char *error, struct call *call)
{
    if (error == NULL) {
        return call_no_memory(call);
    }
    bool names_setting = starts_with(error, "invalid URI query parameter");
    return call_fail(call, TALLY_INVALID, "the store's URL is malformed: %.*s",
                     (int)strcspn(error, names_setting ? "\n" : ":\"\n"), error);
}

static tally_status take_uri(struct sql_config *config, const char *uri, struct call *call)
{
    char *error = NULL;
    PQconninfoOption *options = uri == NULL ? NULL : PQconninfoParse(uri, &error);
    if (options == NULL) {
        tally_status status = refuse_uri(error, call);
        PQfreemem(error);
        return status;
    }
    for (const PQconninfoOption *option = options; option->keyword != NULL; option++) {
        if (option->val != NULL) {
            set(config, option->keyword, option->val);
        }
    }
    PQconninfoFree(options);
    set(config, "client_encoding", "UTF8");
    return config->keywords.failed || config->values.failed ? call_no_memory(call) : TALLY_OK;
}

/* Keeps Tally's settings, and hands the rest to libpq. `address` follows the scheme. */
static tally_status take_url(struct sql_config *config, const char *address, struct given *given,
                             struct call *call)
{
    const char *host = address + strcspn(address, "@/");
    host = *host == '@' ? host + 1 : address;
    const char *end = host + strcspn(host, "?");
    if (memchr(host, '@', (size_t)(end - host)) != NULL) {
        return call_fail(call, TALLY_INVALID,
                         "the store's URL is malformed: in a password write @ as %%40, / as %%2F");
    }
    struct buffer others = {0};
    tally_status status = settings_parse(*end == '?' ? end + 1 : NULL, settings, COUNT_OF(settings),
                                         given, &others, &config->arena, call);
    if (status == TALLY_OK) {
        const char *query = buffer_text(&others);
        const char *uri = query == NULL ? NULL
                                        : arena_printf(&config->arena, "postgres://%.*s?%s",
                                                       (int)(end - address), address, query);
        status = take_uri(config, uri, call);
    }
    buffer_free(&others);
    return status;
}

/* A cluster is at ID.dsql.REGION.on.aws, or at ID.dsql-SUFFIX.REGION.on.aws by PrivateLink. */
static tally_status find_region(struct sql_config *config, struct call *call)
{
    const char *service = strstr(config->hostname, ".dsql");
    const char *region = service == NULL ? NULL : strchr(service + 1, '.');
    const char *domain = region == NULL ? NULL : strchr(region + 1, '.');
    if (domain == NULL || strcmp(domain, DSQL_DOMAIN) != 0) {
        return call_fail(call, TALLY_INVALID,
                         "the host \"%s\" names no Region; add ?region=REGION to the URL",
                         config->hostname);
    }
    config->region = arena_text(&config->arena, region + 1, (size_t)(domain - region - 1));
    return config->region == NULL ? call_no_memory(call) : TALLY_OK;
}

static void set_aurora_defaults(struct sql_config *config)
{
    set(config, "user", "admin");
    set(config, "dbname", "postgres");
    set(config, "port", "5432");
    set(config, "sslmode", "verify-full");
    set(config, "gssencmode", "disable");
}

static void set_defaults(struct sql_config *config)
{
    set(config, "fallback_application_name", "tally");

    /* A connection that the network drops in the middle of a call is found out in 20 seconds. */
    set(config, "keepalives_idle", "10");
    set(config, "keepalives_interval", "3");
    set(config, "keepalives_count", "3");
    set(config, "tcp_user_timeout", "20000");
    if (!config->aurora) {
        /* A read from a replica could miss an acknowledged append. */
        set(config, "target_session_attrs", "primary");
    }
}

/* libpq reads these itself, but the dial must know them too. A service file would outrank them. */
static void take_environment(struct sql_config *config)
{
    static const char *const variables[][2] = {{"host", "PGHOST"},
                                               {"hostaddr", "PGHOSTADDR"},
                                               {"port", "PGPORT"},
                                               {"connect_timeout", "PGCONNECT_TIMEOUT"},
                                               {"sslrootcert", "PGSSLROOTCERT"}};
    bool service = sql_config_get(config, "service") != NULL || getenv("PGSERVICE") != NULL;
    for (size_t i = 0; i < COUNT_OF(variables) && (!service || config->aurora); i++) {
        const char *value = getenv(variables[i][1]);
        if (value != NULL && *value != '\0' && sql_config_get(config, variables[i][0]) == NULL) {
            set(config, variables[i][0], value);
        }
    }
}

static tally_status quote_schema(struct sql_config *config, struct call *call)
{
    struct buffer quoted = {0};
    sql_put_quoted(&quoted, config->schema, '"');
    const char *text = buffer_text(&quoted);
    config->search_path = text == NULL ? NULL : arena_printf(&config->arena, "%s", text);
    buffer_free(&quoted);
    return config->search_path == NULL ? call_no_memory(call) : TALLY_OK;
}

static tally_status finish_aurora(struct sql_config *config, struct call *call)
{
    config->hostname = sql_config_get(config, "host");
    config->role = sql_config_get(config, "user");
    if (config->hostname == NULL || config->hostname[0] == '\0' ||
        strpbrk(config->hostname, ",/@") != NULL) {
        return call_fail(call, TALLY_INVALID, "a dsql:// URL names one host: dsql://[ROLE@]HOST");
    }
    if (sql_config_get(config, "password") != NULL) {
        return call_fail(call, TALLY_INVALID,
                         "a dsql:// URL takes no password: tokens are made from AWS credentials");
    }
    if (strcmp(sql_config_get(config, "sslmode"), "verify-full") != 0) {
        return call_fail(call, TALLY_INVALID, "a dsql:// URL always has sslmode=verify-full");
    }
    return config->region == NULL ? find_region(config, call) : TALLY_OK;
}

static tally_status adopt(struct sql_config *config, const struct given *given, struct call *call)
{
    if (given->dialect != NULL && strcmp(given->dialect, "dsql") != 0) {
        return call_fail(call, TALLY_INVALID, "the URL's dialect must be dsql, or left out");
    }
    if (given->schema != NULL && strlen(given->schema) > SQL_MAX_IDENTIFIER_BYTES) {
        return call_fail(call, TALLY_INVALID, "the URL's schema is longer than %d bytes",
                         SQL_MAX_IDENTIFIER_BYTES);
    }
    if (!config->aurora && (given->region != NULL || given->profile != NULL)) {
        return call_fail(call, TALLY_INVALID, "region and profile belong in a dsql:// URL");
    }
    config->dsql_rules = config->aurora || given->dialect != NULL;
    config->schema = given->schema;
    config->pool_size = given->pool_size;
    config->recycle_ms = given->recycle_ms;
    config->region = given->region;
    config->profile = given->profile;
    return config->aurora ? finish_aurora(config, call) : TALLY_OK;
}

tally_status sql_config_parse(const char *url, struct sql_config *config, struct call *call)
{
    config->aurora = starts_with(url, DSQL_SCHEME);
    if (!config->aurora && !starts_with(url, "postgres://") && !starts_with(url, "postgresql://")) {
        return call_fail(call, TALLY_INVALID, "this needs a postgres:// or dsql:// store");
    }
    set_defaults(config);
    if (config->aurora) {
        set_aurora_defaults(config);
    }
    struct given given = {0};
    tally_status status = take_url(config, strstr(url, "//") + 2, &given, call);
    if (status != TALLY_OK || (status = adopt(config, &given, call)) != TALLY_OK) {
        return status;
    }
    take_environment(config);
    if (config->keywords.failed || config->values.failed) {
        return call_no_memory(call);
    }
    return config->schema == NULL ? TALLY_OK : quote_schema(config, call);
}

void sql_config_free(struct sql_config *config)
{
    vector_free(&config->keywords);
    vector_free(&config->values);
    arena_free(&config->arena);
}
