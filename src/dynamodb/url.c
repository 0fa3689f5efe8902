#include "dynamodb/url.h"

#include "base/settings.h"
#include "dynamodb/client.h"

static const struct setting settings[] = {
    {"region", offsetof(struct dynamodb_url, region)},
    {"endpoint", offsetof(struct dynamodb_url, endpoint)},
    {"profile", offsetof(struct dynamodb_url, profile)},
    {"lease_ms", offsetof(struct dynamodb_url, lease_ms), 30000, 10, 86400000},
    {"poll_ms", offsetof(struct dynamodb_url, poll_ms), 1000, 1, 3600000},
};

tally_status dynamodb_url_parse(const char *url, struct dynamodb_url *parsed, struct arena *arena,
                                struct call *call)
{
    const char *name = url + strlen("dynamodb://");
    size_t size = strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_.-");
    if (size < 3 || size > MAX_TABLE_NAME_BYTES || (name[size] != '\0' && name[size] != '?')) {
        return call_fail(call, TALLY_INVALID,
                         "the table's name in dynamodb://TABLE must be 3 to %d letters, digits, "
                         "'_', '.' or '-'",
                         MAX_TABLE_NAME_BYTES);
    }
    *parsed = (struct dynamodb_url){arena_text(arena, name, size)};
    if (parsed->table == NULL) {
        return call_no_memory(call);
    }
    return settings_parse(name[size] == '?' ? name + size + 1 : NULL, settings, COUNT_OF(settings),
                          parsed, NULL, arena, call);
}
