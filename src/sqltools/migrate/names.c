#include "sqltools/migrate/names.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <strings.h>

#include "sqltools/dsql_rules/tokens.h"

#define SEPARATORS "._- "
#define UNDO_WORDS "down undo rollback revert downgrade"
#define SUFFIX_BYTES (sizeof ".sql" - 1)

static struct slice span(const char *text, size_t size)
{
    return (struct slice){.bytes = (const uint8_t *)text, .size = size};
}

static bool has_suffix(const char *name, const char *suffixes)
{
    const char *dot = strrchr(name, '.');
    return dot != NULL && sql_word_in(slice_of_text(dot + 1), suffixes);
}

/* V1.2__name.sql, U1.2__name.sql, B1.2__name.sql or R__name.sql. */
static bool read_flyway_name(const char *base, struct sql_name *read)
{
    const char *gap = strstr(base, "__");
    size_t size = (gap == NULL ? strlen(base) - SUFFIX_BYTES : (size_t)(gap - base)) - 1;
    bool repeatable = base[0] == 'R' && gap == base + 1;
    if (!repeatable && (strchr("VUB", base[0]) == NULL || !isdigit((unsigned char)base[1]) ||
                        strspn(base + 1, SQL_DIGITS "._") < size)) {
        return false;
    }
    *read = (struct sql_name){
        .kind = base[0] == 'U' ? SQL_NAME_UNDO : SQL_NAME_MIGRATION,
        .layout = SQL_LAYOUT_FLYWAY,
        .key = span(base, strlen(base) - SUFFIX_BYTES),
        .version = span(base + 1, size),
        .repeatable = repeatable,
        .fault = base[0] == 'B' ? "Tally does not support Flyway's baseline migrations" : NULL};
    return true;
}

/* FOLDER/migration.sql or FOLDER/up.sql. */
static struct sql_name read_nested_name(const char *name, const char *base)
{
    size_t size = (size_t)(base - name) - 1;
    bool prisma = strcmp(base, "migration.sql") == 0;
    if (strcspn(name, "/") != size || (!prisma && strcmp(base, "up.sql") != 0)) {
        return (struct sql_name){.kind = SQL_NAME_OTHER};
    }
    return (struct sql_name){.kind = SQL_NAME_MIGRATION,
                             .layout = prisma ? SQL_LAYOUT_PRISMA : SQL_LAYOUT_DIESEL,
                             .key = span(name, size),
                             .version = span(name, strspn(name, SQL_DIGITS "-"))};
}

/* Whether there is a file named as `name` is, but with `other` for its bytes [from, to). */
static bool has_variant(const struct sql_listing *listing, const char *name, size_t from, size_t to,
                        const char *other)
{
    char variant[NAME_MAX + sizeof "upgrade"];
    snprintf(variant, sizeof variant, "%.*s%s%s", (int)from, name, other, name + to);
    return sql_listing_has(listing, variant);
}

static bool shares_version(const struct sql_listing *listing, const char *name, size_t digits)
{
    size_t index = sql_listing_seek(listing, name);
    for (size_t i = index - (index > 0); i <= index + 1 && i < listing->names.count; i++) {
        const char *other = listing->names.items[i];
        if (i != index && strspn(other, SQL_DIGITS) == digits &&
            strncmp(other, name, digits) == 0) {
            return true;
        }
    }
    return false;
}

/* The name's bytes [from, to) are a word such as "down". 007_scale_down.sql is no undo for that. */
static void classify_undo_word(const struct sql_listing *listing, const char *name, size_t from,
                               size_t to, struct sql_name *read)
{
    bool dotted = from > 0 && name[from - 1] == '.' && name[to] == '.';
    if (dotted || has_variant(listing, name, from, to, "up") ||
        has_variant(listing, name, from, to, "upgrade") ||
        (from > 0 && has_variant(listing, name, from - 1, to, ""))) {
        read->kind = SQL_NAME_UNDO;
    } else if (read->version.size == 0 || shares_version(listing, name, read->version.size)) {
        read->fault = "by its name it may be an undo; end the name with .down.sql if it is, and "
                      "give it a number of its own if it is not";
    }
}

static struct sql_name read_flat_name(const struct sql_listing *listing, const char *name)
{
    size_t stem = strlen(name) - SUFFIX_BYTES;
    bool up = stem >= 3 && strncasecmp(name + stem - 3, ".up", 3) == 0;
    struct sql_name read = {.kind = SQL_NAME_MIGRATION,
                            .layout = up ? SQL_LAYOUT_PAIRS : SQL_LAYOUT_PLAIN,
                            .key = slice_of_text(name),
                            .version = span(name, strspn(name, SQL_DIGITS))};
    for (size_t from = 0, to; from < stem && !up; from = to + 1) {
        to = from + strcspn(name + from, SEPARATORS);
        if (sql_word_in(span(name + from, to - from), UNDO_WORDS)) {
            classify_undo_word(listing, name, from, to, &read);
        }
    }
    if (tolower((unsigned char)name[0]) == 'u' && isdigit((unsigned char)name[1])) {
        read.fault = "by its name it may be an undo; Flyway's are named U1__NAME.sql";
    }
    return read;
}

struct sql_name sql_name_read(const struct sql_listing *listing, const char *name)
{
    const char *slash = strrchr(name, '/');
    const char *base = slash == NULL ? name : slash + 1;
    struct sql_name read = {.kind = SQL_NAME_OTHER};
    if (has_suffix(base, "sql")) {
        if (read_flyway_name(base, &read)) {
            return read;
        }
        return slash == NULL ? read_flat_name(listing, name) : read_nested_name(name, base);
    }
    if (slash == NULL && isdigit((unsigned char)name[name[0] == 'V']) &&
        has_suffix(name, "go js cjs mjs ts cts mts py rb java kt")) {
        read = (struct sql_name){.kind = SQL_NAME_MIGRATION,
                                 .key = slice_of_text(name),
                                 .version = span(name, strspn(name, SQL_DIGITS)),
                                 .fault = "it is a migration in code, and Tally runs only SQL"};
    }
    return read;
}
