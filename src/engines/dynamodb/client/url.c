#include "engines/dynamodb/client/url.h"

#include "base/settings.h"
#include "engines/dynamodb/client/keys.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define DIGITS "0123456789"
#define ACCOUNT_DIGITS 12

static const struct setting settings[] = {
    {"region", offsetof(struct dynamodb_url, region)},
    {"endpoint", offsetof(struct dynamodb_url, endpoint)},
    {"profile", offsetof(struct dynamodb_url, profile)},
    {"namespace", offsetof(struct dynamodb_url, space)},
    {"lease_ms", offsetof(struct dynamodb_url, lease_ms), 30000, 10, 86400000},
    {"poll_ms", offsetof(struct dynamodb_url, poll_ms), 1000, 1, 3600000},
};

/* Moves `*at` past `text`, if that comes next. */
static bool skip(const char **at, const char *text)
{
    bool found = strncmp(*at, text, strlen(text)) == 0;
    *at += found ? strlen(text) : 0;
    return found;
}

/* Moves `*at` past a run of the characters, and returns its length. */
static size_t skip_all(const char **at, const char *characters)
{
    size_t size = strspn(*at, characters);
    *at += size;
    return size;
}

/* Takes apart arn:PARTITION:dynamodb:REGION:ACCOUNT:table/NAME. */
static tally_status parse_arn(const char *arn, const char **region, const char **name,
                              struct arena *arena, struct call *call)
{
    const char *at = arn + strlen("arn:");
    bool valid = skip_all(&at, LOWER_CASE "-") > 0 && skip(&at, ":dynamodb:");
    const char *region_start = at;
    size_t region_size = skip_all(&at, LOWER_CASE DIGITS "-");
    valid = valid && region_size > 0 && skip(&at, ":") && skip_all(&at, DIGITS) == ACCOUNT_DIGITS &&
            skip(&at, ":table/") && strchr(at, '/') == NULL &&
            at - arn <= MAX_TABLE_ARN_BYTES - MAX_TABLE_NAME_BYTES;
    if (!valid) {
        return call_fail(call, TALLY_INVALID,
                         "the ARN in the URL must be a table's: "
                         "dynamodb://arn:aws:dynamodb:REGION:ACCOUNT:table/NAME");
    }
    *name = at;
    *region = arena_text(arena, region_start, region_size);
    return *region == NULL ? call_no_memory(call) : TALLY_OK;
}

/* A second one would win, so a name that was pasted into the URL could choose another store. */
static tally_status check_namespace(const char *name, const char *query, struct call *call)
{
    size_t count = 0;
    for (const char *at = query; at != NULL; at = strchr(at, '&')) {
        at++;
        count += skip(&at, "namespace=");
    }
    if (count > 1) {
        return call_fail(call, TALLY_INVALID, "the URL has more than one namespace");
    }
    if (name[address_namespace_size(name)] != '\0') {
        return call_fail(call, TALLY_INVALID,
                         "the URL's namespace must be 1 to %d letters, digits, '_', '.' or '-'",
                         MAX_NAMESPACE_BYTES);
    }
    return TALLY_OK;
}

tally_status dynamodb_url_parse(const char *url, struct dynamodb_url *parsed, struct arena *arena,
                                struct call *call)
{
    const char *start = url + strlen("dynamodb://");
    const char *query = strchr(start, '?');
    const char *table = arena_text(arena, start, strcspn(start, "?"));
    if (table == NULL) {
        return call_no_memory(call);
    }
    *parsed = (struct dynamodb_url){.table = table, .name = table};
    const char *region = NULL;
    if (strncmp(table, "arn:", strlen("arn:")) == 0) {
        tally_status status = parse_arn(table, &region, &parsed->name, arena, call);
        if (status != TALLY_OK) {
            return status;
        }
    }
    size_t size = strspn(parsed->name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ" LOWER_CASE DIGITS "_.-");
    if (size < 3 || size > MAX_TABLE_NAME_BYTES || parsed->name[size] != '\0') {
        return call_fail(call, TALLY_INVALID,
                         "the table's name in dynamodb://TABLE must be 3 to %d letters, digits, "
                         "'_', '.' or '-'",
                         MAX_TABLE_NAME_BYTES);
    }
    tally_status status = settings_parse(query != NULL ? query + 1 : NULL, settings,
                                         COUNT_OF(settings), parsed, NULL, arena, call);
    if (status == TALLY_OK && parsed->space != NULL) {
        status = check_namespace(parsed->space, query, call);
    }
    if (status != TALLY_OK || region == NULL) {
        return status;
    }
    if (parsed->region != NULL && strcmp(parsed->region, region) != 0) {
        return call_fail(call, TALLY_INVALID, "region= differs from the Region in the ARN, %s",
                         region);
    }
    parsed->region = region;
    return TALLY_OK;
}
