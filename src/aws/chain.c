/* The order of the sources, and those that are only settings. */
#include "aws/source.h"

static tally_status from_environment(struct search *search)
{
    static const char *const names[PART_COUNT] = {"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY",
                                                  "AWS_SESSION_TOKEN"};
    const char *parts[PART_COUNT] = {0};
    for (size_t i = 0; i <= PART_TOKEN; i++) {
        parts[i] = config_variable(names[i]);
    }
    if (search->profile_name != NULL ||
        (parts[PART_KEY_ID] == NULL && parts[PART_SECRET] == NULL)) {
        return TALLY_OK;
    }
    return source_accept(search, parts, names);
}

static tally_status load_profile(struct search *search)
{
    struct profile *profile = &search->profile;
    tally_status status = profile_load(search->profile_name, search->arena, profile, search->call);
    if (status == TALLY_OK && profile_is_empty(profile) && strcmp(profile->name, "default") != 0) {
        return call_fail(search->call, TALLY_INVALID,
                         "the profile \"%s\" is in neither the credentials file, as [%s], nor the "
                         "config file, as [profile %s]",
                         profile->name, profile->name, profile->name);
    }
    return status;
}

static tally_status refuse_profile(struct search *search, const char *reason)
{
    const char *name = search->profile.name;
    const char *quote = strpbrk(name, " \t") != NULL ? "\"" : "";
    return call_fail(search->call, TALLY_INVALID,
                     "the profile \"%s\" %s, which Tally leaves to the AWS CLI. Add a section "
                     "[profile tally] to ~/.aws/config with the line `credential_process = aws "
                     "configure export-credentials --profile %s%s%s --format process` and your "
                     "region, and set AWS_PROFILE=tally",
                     name, reason, quote, name, quote);
}

/* Keys or a process beside role_arn are those that assume the role, not the role's. */
static tally_status refuse_role(struct search *search)
{
    bool assumes = profile_get(&search->profile, "role_arn") != NULL &&
                   profile_get(&search->profile, "web_identity_token_file") == NULL;
    return assumes ? refuse_profile(search, "assumes a role") : TALLY_OK;
}

/* A process beside these settings is there for programs like this one. */
static tally_status refuse_sign_in(struct search *search)
{
    const struct profile *profile = &search->profile;
    if (profile_get(profile, "credential_process") != NULL) {
        return TALLY_OK;
    }
    if (profile_get(profile, "sso_session") != NULL ||
        profile_get(profile, "sso_start_url") != NULL) {
        return refuse_profile(search, "signs in with SSO");
    }
    if (profile_get(profile, "login_session") != NULL) {
        return refuse_profile(search, "signs in with `aws login`");
    }
    return TALLY_OK;
}

static tally_status from_file(struct search *search, enum profile_file file)
{
    static const char *const names[PART_COUNT] = {"aws_access_key_id", "aws_secret_access_key",
                                                  "aws_session_token"};
    const char *parts[PART_COUNT] = {0};
    for (size_t i = 0; i <= PART_TOKEN; i++) {
        parts[i] = profile_get_in(&search->profile, file, names[i]);
    }
    if (parts[PART_KEY_ID] == NULL && parts[PART_SECRET] == NULL) {
        return TALLY_OK;
    }
    return call_wrap(search->call, source_accept(search, parts, names), "profile \"%s\"",
                     search->profile.name);
}

static tally_status from_credentials_file(struct search *search)
{
    return from_file(search, PROFILE_CREDENTIALS);
}

static tally_status from_config_file(struct search *search)
{
    return from_file(search, PROFILE_CONFIG);
}

tally_status source_search(struct search *search)
{
    static tally_status (*const steps[])(struct search *) = {
        from_environment, load_profile,          refuse_role,    source_web_identity,
        refuse_sign_in,   from_credentials_file, source_process, from_config_file,
        source_container, source_instance,
    };
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        tally_status status = steps[i](search);
        if (status != TALLY_OK || search->found.key_id != NULL) {
            return call_wrap(search->call, status, "AWS credentials");
        }
    }
    /* The last source has left word of why it has none. */
    return call_fail(search->call, TALLY_IO,
                     "no AWS credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
                     "AWS_PROFILE. The profile \"%s\" has none, no web identity or container "
                     "endpoint is set, and %s",
                     search->profile.name, search->call->message);
}
