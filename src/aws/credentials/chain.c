/* The order of the sources, which is botocore's, and those that are only settings. */
#include <strings.h>

#include "aws/credentials/source.h"

#define MAX_CHAINED_ROLES 32

typedef tally_status source(struct search *search);

static bool is_over(const struct search *search, tally_status status)
{
    return status != TALLY_OK || search->found.key_id != NULL;
}

/* When it finds nothing, the call's message says why. */
static tally_status from_environment(struct search *search)
{
    static const char *const names[PART_COUNT] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                                  "AWS_SESSION_TOKEN"};
    const char *const parts[PART_COUNT] = {
        config_variable(names[PART_KEY_ID]), config_variable(names[PART_SECRET]),
        config_either(config_variable(names[PART_TOKEN]), config_variable("AWS_SECURITY_TOKEN"))};
    if (parts[PART_KEY_ID] == NULL && parts[PART_SECRET] == NULL) {
        call_fail(search->call, TALLY_IO, "AWS_ACCESS_KEY_ID is not set");
        return TALLY_OK;
    }
    return source_accept(search, parts, names);
}

static tally_status from_file(struct search *search, enum profile_file file)
{
    static const char *const names[PART_COUNT] = {"aws_access_key_id", "aws_secret_access_key",
                                                  "aws_session_token"};
    const struct profile *profile = &search->profile;
    const char *const parts[PART_COUNT] = {
        profile_get_in(profile, file, names[PART_KEY_ID]),
        profile_get_in(profile, file, names[PART_SECRET]),
        config_either(profile_get_in(profile, file, names[PART_TOKEN]),
                      profile_get_in(profile, file, "aws_security_token"))};
    if (parts[PART_KEY_ID] == NULL && parts[PART_SECRET] == NULL) {
        return TALLY_OK;
    }
    return call_wrap(search->call, source_accept(search, parts, names), "the profile \"%s\"",
                     profile->name);
}

static tally_status from_credentials_file(struct search *search)
{
    return from_file(search, PROFILE_CREDENTIALS);
}

static tally_status from_config_file(struct search *search)
{
    return from_file(search, PROFILE_CONFIG);
}

/* botocore would go on to the machine's own credentials, which is not what such a profile meant. */
static tally_status refuse_half_a_source(struct search *search)
{
    static const struct {
        const char *key;
        const char *needs;
    } halves[] = {{"sso_session", "sso_account_id and sso_role_name"},
                  {"sso_start_url", "sso_account_id and sso_role_name"},
                  {"source_profile", "role_arn"}};
    for (size_t i = 0; i < COUNT_OF(halves); i++) {
        if (profile_get(&search->profile, halves[i].key) != NULL) {
            return call_fail(search->call, TALLY_INVALID, "the profile \"%s\" has %s, but lacks %s",
                             search->profile.name, halves[i].key, halves[i].needs);
        }
    }
    return TALLY_OK;
}

/* All that a profile can give without a source of other credentials. */
static tally_status from_own_settings(struct search *search)
{
    static source *const sources[] = {source_web_identity, source_sso,     from_credentials_file,
                                      source_login,        source_process, from_config_file,
                                      refuse_half_a_source};
    tally_status status = TALLY_OK;
    for (size_t i = 0; i < COUNT_OF(sources) && !is_over(search, status); i++) {
        status = sources[i](search);
    }
    return status;
}

static bool assumes_role(const struct profile *profile)
{
    return profile_get(profile, "role_arn") != NULL &&
           profile_get(profile, "web_identity_token_file") == NULL;
}

static bool has_keys(const struct profile *profile)
{
    return profile_get(profile, "aws_access_key_id") != NULL ||
           profile_get(profile, "aws_secret_access_key") != NULL;
}

static tally_status from_credential_source(struct search *search, const char *name)
{
    tally_status status = TALLY_OK;
    if (strcasecmp(name, "Environment") == 0) {
        status = from_environment(search);
    } else if (strcasecmp(name, "Ec2InstanceMetadata") == 0) {
        status = source_instance(search);
    } else if (strcasecmp(name, "EcsContainer") == 0) {
        call_fail(search->call, TALLY_IO, "no container endpoint is set");
        status = source_container(search);
    } else {
        status = call_fail(search->call, TALLY_INVALID,
                           "it must be Environment, Ec2InstanceMetadata or EcsContainer");
    }
    return call_wrap(search->call, is_over(search, status) ? status : TALLY_IO,
                     "the credential_source of the profile \"%s\"", search->profile.name);
}

static tally_status from_role(struct search *search);

/* A source profile's keys beat its own role_arn, so a profile with keys may be its own source. */
static tally_status from_source_profile(struct search *search)
{
    const char *name = search->profile.name;
    const struct search *outer = search->outer;
    if (has_keys(&search->profile) && strcmp(name, outer->profile.name) == 0) {
        outer = outer->outer;
    }
    for (; outer != NULL; outer = outer->outer) {
        if (strcmp(name, outer->profile.name) == 0) {
            return call_fail(search->call, TALLY_INVALID,
                             "the source_profile of \"%s\" leads back to \"%s\", in a cycle",
                             search->outer->profile.name, name);
        }
    }
    if (search->depth > MAX_CHAINED_ROLES) {
        return call_fail(search->call, TALLY_INVALID,
                         "more than %d roles are chained by source_profile", MAX_CHAINED_ROLES);
    }
    tally_status status = profile_require(&search->profile, search->call);
    if (status == TALLY_OK) {
        bool chains = assumes_role(&search->profile) && !has_keys(&search->profile);
        status = chains ? from_role(search) : from_own_settings(search);
    }
    if (!is_over(search, status)) {
        return call_fail(
            search->call, TALLY_INVALID,
            "the profile \"%s\", which is the source_profile of \"%s\", has no credentials", name,
            search->outer->profile.name);
    }
    return status;
}

static tally_status from_role(struct search *search)
{
    const struct profile *profile = &search->profile;
    const char *source_profile = profile_get(profile, "source_profile");
    const char *credential_source = profile_get(profile, "credential_source");
    if ((source_profile == NULL) == (credential_source == NULL)) {
        return call_fail(search->call, TALLY_INVALID,
                         "the profile \"%s\" has a role_arn, so it needs exactly one of "
                         "source_profile, credential_source and web_identity_token_file",
                         profile->name);
    }
    if (profile_get(profile, "mfa_serial") != NULL) {
        return source_cached_role(search);
    }
    struct search inner = *search;
    inner.outer = search;
    inner.depth++;
    inner.profile.name = config_either(source_profile, profile->name);
    tally_status status = source_profile != NULL
                              ? from_source_profile(&inner)
                              : from_credential_source(&inner, credential_source);
    return status == TALLY_OK ? source_assume_role(search, inner.found) : status;
}

static tally_status from_profile(struct search *search)
{
    struct profile *profile = &search->profile;
    search->settings = profile;
    tally_status status = profile_load(search->profile_name, search->arena, profile, search->call);
    if (status == TALLY_OK) {
        status = profile_require(profile, search->call);
    }
    if (status == TALLY_OK) {
        status = assumes_role(profile) ? from_role(search) : from_own_settings(search);
    }
    if (!is_over(search, status) && search->from_profile) {
        return call_fail(search->call, TALLY_IO, "the profile \"%s\" no longer has any",
                         profile->name);
    }
    search->from_profile |= search->found.key_id != NULL;
    return status;
}

tally_status source_search(struct search *search)
{
    static source *const sources[] = {from_profile, source_container, source_instance};
    tally_status status = search->profile_name == NULL ? from_environment(search) : TALLY_OK;
    for (size_t i = 0; i < COUNT_OF(sources) && !is_over(search, status); i++) {
        status = sources[i](search);
    }
    if (is_over(search, status)) {
        return call_wrap(search->call, status, "AWS credentials");
    }
    /* The last source has put in the message why it has none. */
    return call_wrap(search->call, TALLY_IO,
                     "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                     "AWS_PROFILE. The profile \"%s\" has none, no web identity or container "
                     "endpoint is set, and the machine has none",
                     search->profile.name);
}
