#include "base/settings.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/text.h"

/* Undoes percent-encoding in place. */
static bool unescape(char *text)
{
    for (const char *from = text; (*text = *from) != '\0'; text++, from++) {
        if (*from == '%') {
            if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2])) {
                return false;
            }
            char digits[] = {from[1], from[2], '\0'};
            *text = (char)strtol(digits, NULL, 16);
            from += 2;
            if (*text == '\0') {
                return false;
            }
        }
    }
    return true;
}

static void set_field(const struct setting *setting, void *values, const char *text,
                      uint64_t number)
{
    char *field = (char *)values + setting->offset;
    if (setting->most > 0) {
        memcpy(field, &number, sizeof number);
    } else {
        memcpy(field, &text, sizeof text);
    }
}

static tally_status take(const struct setting *setting, char *text, void *values, struct call *call)
{
    if (text[0] == '\0' || !unescape(text)) {
        return call_fail(call, TALLY_INVALID, "the URL's %s is empty or badly percent-encoded",
                         setting->name);
    }
    uint64_t number = 0;
    if (setting->most > 0 &&
        (!text_to_u64(text, &number) || number < setting->least || number > setting->most)) {
        return call_fail(call, TALLY_INVALID,
                         "the URL's %s must be a whole number from %" PRIu64 " to %" PRIu64,
                         setting->name, setting->least, setting->most);
    }
    set_field(setting, values, text, number);
    return TALLY_OK;
}

static tally_status refuse(const char *name, const struct setting *table, size_t count,
                           struct call *call)
{
    call_fail(call, TALLY_INVALID, "the URL has an unknown setting \"%.40s\"; known are", name);
    for (size_t i = 0; i < count; i++) {
        call_fail(call, TALLY_INVALID, "%s%s %s", call->message, i > 0 ? "," : "", table[i].name);
    }
    return TALLY_INVALID;
}

static const struct setting *find(const struct setting *table, size_t count, const char *name,
                                  size_t size)
{
    for (size_t i = 0; i < count; i++) {
        if (strlen(table[i].name) == size && memcmp(table[i].name, name, size) == 0) {
            return &table[i];
        }
    }
    return NULL;
}

tally_status settings_parse(const char *query, const struct setting *table, size_t count,
                            void *values, struct buffer *others, struct arena *arena,
                            struct call *call)
{
    for (size_t i = 0; i < count; i++) {
        set_field(&table[i], values, NULL, table[i].initial);
    }
    char *rest = arena_printf(arena, "%s", query == NULL ? "" : query);
    tally_status status = rest == NULL ? call_no_memory(call) : TALLY_OK;
    while (status == TALLY_OK && rest != NULL) {
        char *pair = strsep(&rest, "&");
        if (pair[0] == '\0') {
            continue;
        }
        size_t name_size = strcspn(pair, "=");
        const struct setting *setting = find(table, count, pair, name_size);
        if (setting != NULL) {
            status = take(setting, pair + name_size + (pair[name_size] == '='), values, call);
        } else if (others != NULL) {
            buffer_printf(others, "%s%s", others->size > 0 ? "&" : "", pair);
            status = others->failed ? call_no_memory(call) : TALLY_OK;
        } else {
            pair[name_size] = '\0';
            status = refuse(pair, table, count, call);
        }
    }
    return status;
}
