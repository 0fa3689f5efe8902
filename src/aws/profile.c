#include "aws/profile.h"

#include "aws/ini.h"

/* A section of the config file, such as [profile "my work"]. */
struct named_section {
    struct named_section *older;
    const char *kind;
    const char *name;
    const char *header;
};

struct profile_files {
    struct ini inis[PROFILE_FILE_COUNT];
    struct named_section *named; /* the last first */
};

/* Leaves `name` NULL for a header of no known form. botocore ignores a name with spaces and no
 * quotes, which can mean only one thing. */
static tally_status name_section(struct named_section *section, struct arena *arena,
                                 struct call *call)
{
    char **words = NULL;
    tally_status status = config_split_words(section->header, arena, &words, call);
    if (status != TALLY_OK) {
        return status == TALLY_INVALID ? TALLY_OK : status;
    }
    section->kind = words[0];
    section->name = words[1];
    if (words[1] == NULL && strcmp(words[0], "default") == 0) {
        section->kind = "profile";
        section->name = "default";
    } else if (words[1] != NULL && words[2] != NULL) {
        const char *rest = section->header + strspn(section->header, " \t");
        rest += strcspn(rest, " \t");
        char *name = arena_text(arena, rest, strlen(rest));
        if (name == NULL) {
            return call_no_memory(call);
        }
        section->name = config_trim(name);
    }
    return TALLY_OK;
}

static tally_status name_sections(struct profile_files *files, struct arena *arena,
                                  struct call *call)
{
    tally_status status = TALLY_OK;
    struct named_section **tail = &files->named;
    const struct ini_section *section = files->inis[PROFILE_CONFIG].sections;
    for (; section != NULL && status == TALLY_OK; section = section->older) {
        struct named_section *named = arena_array(arena, 1, sizeof *named);
        if (named == NULL) {
            return call_no_memory(call);
        }
        named->header = section->header;
        status = name_section(named, arena, call);
        if (named->name != NULL) {
            *tail = named;
            tail = &named->older;
        }
    }
    return status;
}

tally_status profile_load(const char *name, struct arena *arena, struct profile *profile,
                          struct call *call)
{
    const char *const paths[PROFILE_FILE_COUNT] = {
        [PROFILE_CREDENTIALS] =
            config_either(config_variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials"),
        [PROFILE_CONFIG] = config_either(config_variable("AWS_CONFIG_FILE"), "~/.aws/config")};
    name = config_either(name, config_variable("AWS_PROFILE"));
    name = config_either(name, config_variable("AWS_DEFAULT_PROFILE"));
    struct profile_files *files = arena_array(arena, 1, sizeof *files);
    *profile = (struct profile){.name = config_either(name, "default"), .files = files};
    if (files == NULL) {
        return call_no_memory(call);
    }
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < PROFILE_FILE_COUNT && status == TALLY_OK; i++) {
        const char *path = config_expand_path(paths[i], arena);
        status = path == NULL ? call_no_memory(call) : ini_read(path, arena, &files->inis[i], call);
    }
    return status == TALLY_OK ? name_sections(files, arena, call) : status;
}

/* Of two ways to write a section, such as [default] and [profile default], the later one counts. */
static const char *named_header(const struct profile *profile, const char *kind, const char *name)
{
    const struct named_section *section =
        profile->files != NULL && name != NULL ? profile->files->named : NULL;
    while (section != NULL &&
           (strcmp(section->kind, kind) != 0 || strcmp(section->name, name) != 0)) {
        section = section->older;
    }
    return section == NULL ? NULL : section->header;
}

static const char *own_header(const struct profile *profile, enum profile_file file)
{
    if (file == PROFILE_CONFIG || profile->files == NULL) {
        return named_header(profile, "profile", profile->name);
    }
    const struct ini_section *section = profile->files->inis[file].sections;
    while (section != NULL && strcmp(section->header, profile->name) != 0) {
        section = section->older;
    }
    return section == NULL ? NULL : section->header;
}

tally_status profile_require(const struct profile *profile, struct call *call)
{
    const char *name = profile->name;
    if (own_header(profile, PROFILE_CREDENTIALS) != NULL ||
        own_header(profile, PROFILE_CONFIG) != NULL || strcmp(name, "default") == 0) {
        return TALLY_OK;
    }
    return call_fail(call, TALLY_INVALID,
                     "the profile \"%s\" is in neither the credentials file, as [%s], nor the "
                     "config file, as [profile %s]",
                     name, name, name);
}

static const char *get(const struct profile *profile, enum profile_file file, const char *header,
                       const char *parent, const char *key)
{
    return header == NULL ? NULL : ini_get(&profile->files->inis[file], header, parent, key);
}

const char *profile_get_in(const struct profile *profile, enum profile_file file, const char *key)
{
    return get(profile, file, own_header(profile, file), NULL, key);
}

const char *profile_get(const struct profile *profile, const char *key)
{
    return config_either(profile_get_in(profile, PROFILE_CREDENTIALS, key),
                         profile_get_in(profile, PROFILE_CONFIG, key));
}

const char *profile_get_for(const struct profile *profile, const char *service, const char *key)
{
    const char *header = named_header(profile, "services", profile_get(profile, "services"));
    return get(profile, PROFILE_CONFIG, header, service, key);
}

const char *profile_get_sso(const struct profile *profile, const char *key)
{
    const char *header = named_header(profile, "sso-session", profile_get(profile, "sso_session"));
    return get(profile, PROFILE_CONFIG, header, NULL, key);
}

const char *profile_setting(const struct profile *profile, const char *variable, const char *key)
{
    return config_either(config_variable(variable), profile_get(profile, key));
}

void profile_put_files(const struct profile *profile, struct buffer *out)
{
    for (size_t i = 0; i < PROFILE_FILE_COUNT && profile->files != NULL; i++) {
        ini_put_all(&profile->files->inis[i], out);
    }
}
