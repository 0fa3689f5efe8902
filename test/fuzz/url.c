/* The URL of a remote store. It is accepted or TALLY_INVALID, and no message shows its password.
 * It only goes to the parsers, so nothing that it names is contacted or opened. */
#include <stdlib.h>

#include "aws/endpoint.h"
#include "engines/dynamodb/client/url.h"
#include "engines/postgres/client/config.h"
#include "fuzz.h"

#define PASSWORD "hush"

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static void parse_dynamodb(const char *url)
{
    struct call call;
    call_init(&call, &host_system, 0);
    struct arena arena = {0};
    struct dynamodb_url parsed;
    const struct profile profile = {.name = "default"};
    const char *region = NULL;
    const char *endpoint = NULL;
    tally_status status = dynamodb_url_parse(url, &parsed, &arena, &call);
    if (status == TALLY_OK) {
        status = endpoint_region(parsed.region, &profile, &arena, &region, &call);
    }
    if (status == TALLY_OK) {
        status = endpoint_of_service(parsed.endpoint, "dynamodb", region, &profile, &arena,
                                     &endpoint, &call);
    }
    if (fuzz_succeeded(status, ALLOW(TALLY_INVALID), call.message)) {
        assert(endpoint != NULL);
        assert(starts_with(endpoint, "http://") || starts_with(endpoint, "https://"));
        assert(strchr(endpoint + strlen("https://"), '/') != NULL); /* the signer needs a path */
        assert(strpbrk(endpoint, "\r\n") == NULL);
    }
    arena_free(&arena);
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
        assert(config.keywords.count == config.values.count);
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
