/* inih parses the files, but as distributions build it, it cuts lines at 200 bytes and section
 * names at 49. Session tokens and SSO profile names are longer, and where the limits can be raised
 * at all, it is for the whole process. So inih sees only the start of each line, and values and
 * section names are taken from the whole line. */
#include "aws/profile.h"

#include <ini.h>
#include <pwd.h>
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#define MAX_FILE_BYTES (16 * MIB)

struct profile_entry {
    const struct profile_entry *older;
    enum profile_file file;
    const char *services; /* the name of its [services] section, or NULL in the profile's own */
    const char *parent;   /* the key that it is indented under, or NULL */
    const char *key;
    const char *value;
};

struct parser {
    struct profile *profile;
    struct arena *arena;
    enum profile_file file;
    char *rest;
    char *line;
    size_t indent;
    bool in_profile;
    const char *services;
    const char *parent;
    size_t parent_indent;
    bool failed; /* out of memory */
};

static bool same(const char *a, const char *b)
{
    return a == NULL || b == NULL ? a == b : strcmp(a, b) == 0;
}

/* The NAME of a section called `kind NAME` or `kind "NAME"`, or NULL. */
static const char *name_after(const char *kind, char *section)
{
    size_t size = strlen(kind);
    if (strncmp(section, kind, size) != 0 || (section[size] != ' ' && section[size] != '\t')) {
        return NULL;
    }
    char *name = config_trim(section + size);
    char *last = name + strlen(name) - 1;
    if (last > name && (*name == '"' || *name == '\'') && *last == *name) {
        *last = '\0';
        name++;
    }
    return name;
}

static void enter_section(struct parser *parser)
{
    char *rest = parser->line + 1;
    char *section = config_trim(strsep(&rest, "]"));
    const char *name = section;
    if (parser->file == PROFILE_CONFIG) {
        parser->services = name_after("services", section);
        name = same(section, "default") ? section : name_after("profile", section);
    }
    parser->in_profile = same(name, parser->profile->name);
    parser->parent = NULL;
}

/* Lines go to inih unindented, or it would join keys that are merely indented alike. */
static char *next_line(char *start, int capacity, void *context)
{
    struct parser *parser = context;
    char *line = strsep(&parser->rest, "\n");
    if (line == NULL) {
        return NULL;
    }
    parser->line = config_trim(line);
    parser->indent = (size_t)(parser->line - line);
    bool is_section = parser->line[0] == '[' && strchr(parser->line, ']') != NULL;
    snprintf(start, (size_t)capacity, "%.*s\n", capacity - 3, is_section ? "[]" : parser->line);
    if (is_section) {
        enter_section(parser);
    }
    return start;
}

/* A comment may follow a value, after a space. */
static char *without_comment(char *value)
{
    for (char *at = value; *at != '\0'; at++) {
        if ((*at == ' ' || *at == '\t') && (at[1] == '#' || at[1] == ';')) {
            *at = '\0';
            break;
        }
    }
    return value;
}

static int on_pair(void *context, const char *cut_section, const char *cut_key,
                   const char *cut_value)
{
    struct parser *parser = context;
    if (!parser->in_profile && parser->services == NULL) {
        return 1;
    }
    struct profile_entry *entry = arena_array(parser->arena, 1, sizeof *entry);
    char *value = parser->line;
    const char *key = config_trim(strsep(&value, "=:"));
    if (entry == NULL || value == NULL) {
        parser->failed |= entry == NULL;
        return 0;
    }
    bool nested = parser->parent != NULL && parser->indent > parser->parent_indent;
    bool command = strcasecmp(key, "credential_process") == 0;
    *entry = (struct profile_entry){.older = parser->profile->newest,
                                    .file = parser->file,
                                    .services = parser->services,
                                    .parent = nested ? parser->parent : NULL,
                                    .key = key,
                                    .value = config_trim(command ? value : without_comment(value))};
    parser->profile->newest = entry;
    if (!nested) {
        parser->parent = entry->value[0] == '\0' ? key : NULL;
        parser->parent_indent = parser->indent;
    }
    return 1;
}

/* `path` with a leading "~/" expanded, if the user has a home. NULL when memory runs out. */
static const char *expand_home(const char *path, struct arena *arena)
{
    if (strncmp(path, "~/", 2) != 0) {
        return path;
    }
    const char *home = config_variable("HOME");
    struct passwd user;
    struct passwd *found = NULL;
    char scratch[4 * KIB];
    if (home == NULL && getpwuid_r(geteuid(), &user, scratch, sizeof scratch, &found) == 0 &&
        found != NULL) {
        home = user.pw_dir;
    }
    return home == NULL ? path : arena_printf(arena, "%s%s", home, path + 1);
}

static tally_status load_file(struct parser parser, const char *variable, const char *usual_path,
                              struct call *call)
{
    const char *chosen = config_variable(variable);
    const char *path = expand_home(chosen != NULL ? chosen : usual_path, parser.arena);
    if (path == NULL) {
        return call_no_memory(call);
    }
    if (access(path, F_OK) != 0) {
        return TALLY_OK;
    }
    tally_status status = config_read_file(path, MAX_FILE_BYTES, parser.arena, &parser.rest, call);
    if (status != TALLY_OK) {
        return status;
    }
    int bad_line = ini_parse_stream(next_line, &parser, on_pair, &parser);
    if (parser.failed || bad_line < 0) {
        return call_no_memory(call);
    }
    if (bad_line > 0) {
        return call_fail(call, TALLY_INVALID, "%s:%d: expected [section] or key = value", path,
                         bad_line);
    }
    return TALLY_OK;
}

tally_status profile_load(const char *name, struct arena *arena, struct profile *profile,
                          struct call *call)
{
    name = name != NULL ? name : config_variable("AWS_PROFILE");
    *profile = (struct profile){.name = name != NULL ? name : "default"};
    struct parser parser = {.profile = profile, .arena = arena, .file = PROFILE_CREDENTIALS};
    tally_status status =
        load_file(parser, "AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials", call);
    parser.file = PROFILE_CONFIG;
    return status == TALLY_OK ? load_file(parser, "AWS_CONFIG_FILE", "~/.aws/config", call)
                              : status;
}

bool profile_is_empty(const struct profile *profile)
{
    const struct profile_entry *entry = profile->newest;
    while (entry != NULL && entry->services != NULL) {
        entry = entry->older;
    }
    return entry == NULL;
}

static const char *find(const struct profile *profile, struct profile_entry wanted)
{
    for (const struct profile_entry *entry = profile->newest; entry != NULL; entry = entry->older) {
        if (entry->file == wanted.file && same(entry->services, wanted.services) &&
            same(entry->parent, wanted.parent) && strcasecmp(entry->key, wanted.key) == 0) {
            return entry->value[0] == '\0' ? NULL : entry->value;
        }
    }
    return NULL;
}

const char *profile_get_in(const struct profile *profile, enum profile_file file, const char *key)
{
    return find(profile, (struct profile_entry){.file = file, .key = key});
}

const char *profile_get(const struct profile *profile, const char *key)
{
    const char *value = profile_get_in(profile, PROFILE_CREDENTIALS, key);
    return value != NULL ? value : profile_get_in(profile, PROFILE_CONFIG, key);
}

const char *profile_get_for(const struct profile *profile, const char *service, const char *key)
{
    struct profile_entry wanted = {.file = PROFILE_CONFIG,
                                   .services = profile_get(profile, "services"),
                                   .parent = service,
                                   .key = key};
    return wanted.services == NULL ? NULL : find(profile, wanted);
}

const char *profile_setting(const struct profile *profile, const char *variable, const char *key)
{
    const char *value = config_variable(variable);
    return value != NULL ? value : profile_get(profile, key);
}
