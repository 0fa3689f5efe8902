#include "aws/ini.h"

#include <strings.h>
#include <sys/stat.h>

#define MAX_FILE_BYTES (16 * MIB)

struct ini_entry {
    const struct ini_entry *older;
    const char *header;
    const char *parent;
    const char *key;
    const char *value;
};

struct parser {
    struct ini *ini;
    struct arena *arena;
    const struct ini_entry *open; /* the section's latest entry that is not nested, or NULL */
    char *value_end;              /* of that entry */
    size_t indent;                /* of its key */
    size_t blank_lines;           /* since its last line */
};

/* Cuts the next line off `*rest`, which becomes NULL after the last. */
static char *take_line(char **rest)
{
    char *line = *rest;
    char *end = line + strcspn(line, "\r\n");
    *rest = *end == '\0' ? NULL : end + 1 + (end[0] == '\r' && end[1] == '\n');
    *end = '\0';
    return line;
}

static size_t count_characters(const char *from, const char *to)
{
    size_t count = 0;
    for (; from < to; from++) {
        count += ((unsigned char)*from & 0xC0) != 0x80;
    }
    return count;
}

/* A command is left whole, since its arguments may hold anything. */
static char *without_comment(const char *key, char *value)
{
    if (strcasecmp(key, "credential_process") == 0) {
        return config_trim(value);
    }
    for (char *at = value; *at != '\0'; at++) {
        if ((*at == ' ' || *at == '\t') && (at[1] == '#' || at[1] == ';')) {
            *at = '\0';
            break;
        }
    }
    return config_trim(value);
}

/* The value grows in place, over the line ends and indentation that lay between. */
static void continue_value(struct parser *parser, const char *text)
{
    size_t size = strlen(text);
    char *to = parser->value_end + parser->blank_lines + 1;
    assert(to <= text);
    memset(parser->value_end, '\n', parser->blank_lines + 1);
    memmove(to, text, size + 1);
    parser->value_end = to + size;
}

static tally_status add_section(struct parser *parser, const char *header)
{
    struct ini_section *section = arena_array(parser->arena, 1, sizeof *section);
    if (section == NULL) {
        return TALLY_NO_MEMORY;
    }
    *section = (struct ini_section){.older = parser->ini->sections, .header = header};
    parser->ini->sections = section;
    parser->open = NULL;
    return TALLY_OK;
}

static tally_status add_entry(struct parser *parser, char *text, const char *parent)
{
    char *key = config_trim(strsep(&text, parent == NULL ? "=:" : "="));
    if (text == NULL || (key[0] == '\0' && parent == NULL) || parser->ini->sections == NULL) {
        return TALLY_INVALID;
    }
    struct ini_entry *entry = arena_array(parser->arena, 1, sizeof *entry);
    if (entry == NULL) {
        return TALLY_NO_MEMORY;
    }
    char *value = without_comment(key, text);
    *entry = (struct ini_entry){.older = parser->ini->entries,
                                .header = parser->ini->sections->header,
                                .parent = parent,
                                .key = key,
                                .value = value};
    parser->ini->entries = entry;
    if (parent == NULL) {
        parser->open = entry;
        parser->value_end = value + strlen(value);
    }
    return TALLY_OK;
}

/* Sets no message. */
static tally_status parse_line(struct parser *parser, char *line)
{
    char *text = config_trim(line);
    if (text[0] == '\0' || text[0] == '#' || text[0] == ';') {
        parser->blank_lines += text[0] == '\0';
        return TALLY_OK;
    }
    tally_status status = TALLY_OK;
    size_t indent = count_characters(line, text);
    char *bracket = strrchr(text, ']');
    bool continues = parser->open != NULL && indent > parser->indent;
    if (continues && parser->open->value[0] == '\0') {
        status = add_entry(parser, text, parser->open->key);
    } else if (continues) {
        continue_value(parser, text);
    } else if (text[0] == '[' && bracket != NULL && bracket > text + 1) {
        *bracket = '\0';
        status = add_section(parser, text + 1);
    } else {
        parser->indent = indent;
        status = add_entry(parser, text, NULL);
    }
    parser->blank_lines = 0;
    return status;
}

tally_status ini_read(const char *path, struct arena *arena, struct ini *ini, struct call *call)
{
    *ini = (struct ini){0};

    /* Docker makes a folder where it is told to mount a file that is missing. */
    struct stat file;
    if (stat(path, &file) != 0 || S_ISDIR(file.st_mode)) {
        return TALLY_OK;
    }
    char *rest = NULL;
    tally_status status = config_read_file(path, MAX_FILE_BYTES, arena, &rest, call);
    struct parser parser = {.ini = ini, .arena = arena};
    for (size_t number = 1; status == TALLY_OK && rest != NULL; number++) {
        status = parse_line(&parser, take_line(&rest));
        if (status == TALLY_INVALID) {
            return call_fail(call, status, "%s:%zu: expected [section]%s", path, number,
                             ini->sections == NULL ? "" : " or key = value");
        }
    }
    return status == TALLY_NO_MEMORY ? call_no_memory(call) : status;
}

static bool same_key(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcasecmp(a, b) == 0;
}

static const char *find(const struct ini *ini, const char *header, const char *parent,
                        const char *key)
{
    for (const struct ini_entry *entry = ini->entries; entry != NULL; entry = entry->older) {
        if (same_key(entry->key, key) && same_key(entry->parent, parent) &&
            strcmp(entry->header, header) == 0) {
            return entry->value;
        }
    }
    return NULL;
}

const char *ini_get(const struct ini *ini, const char *header, const char *parent, const char *key)
{
    bool own = find(ini, header, NULL, config_either(parent, key)) != NULL;
    const char *value = find(ini, own ? header : "DEFAULT", parent, key);
    return value == NULL || value[0] == '\0' ? NULL : value;
}

void ini_put_all(const struct ini *ini, struct buffer *out)
{
    for (const struct ini_entry *entry = ini->entries; entry != NULL; entry = entry->older) {
        const char *const parts[] = {entry->header, entry->parent, entry->key, entry->value};
        buffer_put_byte(out, 1);
        for (size_t i = 0; i < COUNT_OF(parts); i++) {
            buffer_put_string(out, config_either(parts[i], ""));
        }
    }
    buffer_put_byte(out, 0);
}
