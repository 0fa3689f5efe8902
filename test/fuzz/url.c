/* The URL of a remote store. It is accepted or TALLY_INVALID, and no message shows its password.
 *
 * Nothing is contacted or opened: an SQL URL only goes to its parser, DynamoDB gets a transport
 * that sends nothing, and no input is taken as a path. */
#include <stdlib.h>

#include "aws/http.h"
#include "core/store.h"
#include "fuzz.h"
#include "sql/config.h"

#define PASSWORD "hush"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static tally_status send_nothing(struct http *http, struct http_exchange *exchanges, size_t count,
                                 struct call *call)
{
    const char *url = exchanges[0].request.url;
    assert(starts_with(url, "http://") || starts_with(url, "https://"));
    return call_fail(call, TALLY_CANCELLED, "the URL was accepted");
}

static void parse_dynamodb(const char *url)
{
    setenv("AWS_ACCESS_KEY_ID", "test", 1);
    setenv("AWS_SECRET_ACCESS_KEY", "test", 1);
    setenv("AWS_EC2_METADATA_DISABLED", "true", 1);
    setenv("AWS_CONFIG_FILE", "/dev/null", 1);
    setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", 1);

    struct host host = host_system;
    host.http = &(struct http){send_nothing};
    tally_store *store = NULL;
    tally_call call = TALLY_CALL();
    unsigned allowed = ALLOW(TALLY_INVALID) | ALLOW(TALLY_CANCELLED);
    if (strstr(url, "default") != NULL) {
        allowed |= ALLOW(TALLY_IO); /* that profile is allowed to be empty */
    }
    assert(!fuzz_succeeded(store_open_on(&host, url, NULL, &store, &call), allowed, call.message));
}

/* Whether the URL has PASSWORD as its password, and nowhere else. */
static bool has_password(const char *url)
{
    const char *user = strstr(url, "://");
    const char *end = user == NULL ? "" : user + 3 + strcspn(user + 3, ":/?@");
    return starts_with(end, ":" PASSWORD "@") && strstr(url, PASSWORD) == end + 1 &&
           strstr(end + 2, PASSWORD) == NULL && strchr(url, '%') == NULL;
}

static void parse_sql(const char *url)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct sql_config config = {0};
    if (fuzz_succeeded(sql_config_parse(url, &config, &call), ALLOW(TALLY_INVALID), call.message)) {
        assert(config.keywords.size == config.values.size);
        assert(!config.aurora || (config.hostname && config.role && config.region));
    } else if (has_password(url)) {
        assert(strstr(call.message, PASSWORD) == NULL);
    }
    sql_config_free(&config);
}

void fuzz_one(struct slice input)
{
    char *url = strndup((const char *)input.bytes, input.size);
    (starts_with(url, "dynamodb://") ? parse_dynamodb : parse_sql)(url);
    free(url);
}
