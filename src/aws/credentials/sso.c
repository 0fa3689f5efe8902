/* Credentials from IAM Identity Center, for the token that `aws sso login` has saved. */
#include "aws/credentials/token_file.h"
#include "aws/sigv4.h"
#include "base/text.h"

#define REFRESH_MARGIN_US (15 * 60 * SECOND_US)

enum { ACCOUNT_ID, ROLE_NAME, START_URL, REGION, SETTING_COUNT };

static const char *const keys[SETTING_COUNT] = {"sso_account_id", "sso_role_name", "sso_start_url",
                                                "sso_region"};

static const char *setting(const struct profile *profile, const char *key)
{
    return config_either(profile_get_sso(profile, key), profile_get(profile, key));
}

static tally_status check_settings(const struct profile *profile, struct call *call)
{
    const char *session = profile_get(profile, "sso_session");
    if (session != NULL && profile_get_sso(profile, keys[START_URL]) == NULL) {
        return call_fail(call, TALLY_INVALID,
                         "the config file has no [sso-session %s] with an sso_start_url", session);
    }
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *value = setting(profile, keys[i]);
        if (value == NULL) {
            return call_fail(call, TALLY_INVALID, "%s is missing", keys[i]);
        }
        if (strcmp(value, config_either(profile_get(profile, keys[i]), value)) != 0) {
            return call_fail(call, TALLY_INVALID, "its %s differs from that of [sso-session %s]",
                             keys[i], session);
        }
    }
    return TALLY_OK;
}

static tally_status address_refresh(struct search *search, struct token_file *file,
                                    struct http_request *request)
{
    return source_url(search, "sso_oidc", setting(&search->profile, keys[REGION]), "token",
                      &request->url);
}

static tally_status accept_answer(struct search *search, const struct document *answer)
{
    static const char *const names[PART_COUNT] = {"roleCredentials/accessKeyId",
                                                  "roleCredentials/secretAccessKey",
                                                  "roleCredentials/sessionToken"};
    const char *expiration = document_get(answer, "roleCredentials/expiration");
    int64_t expires_ms = 0;
    if (expiration == NULL || !text_to_i64(expiration, &expires_ms) || expires_ms <= 0 ||
        expires_ms > INT64_MAX / MILLISECOND_US) {
        return call_fail(search->call, TALLY_IO, "its answer lacks roleCredentials/expiration");
    }
    tally_status status = source_accept_document(search, answer, names);
    search->found.expires_us = expires_ms * MILLISECOND_US;
    return status;
}

static tally_status get_role_credentials(struct search *search, const struct token_file *file)
{
    const struct profile *profile = &search->profile;
    const char *role = setting(profile, keys[ROLE_NAME]);
    const char *account = setting(profile, keys[ACCOUNT_ID]);
    struct buffer path = {0};
    buffer_put_text(&path, "federation/credentials?role_name=");
    sigv4_put_escaped(&path, role);
    buffer_put_text(&path, "&account_id=");
    sigv4_put_escaped(&path, account);
    struct http_request request = {
        .method = "GET",
        .headers = {{"x-amz-sso_bearer_token", document_get(&file->token, "accessToken")}}};
    tally_status status = buffer_text(&path) == NULL
                              ? call_no_memory(search->call)
                              : source_url(search, "sso", setting(profile, keys[REGION]),
                                           buffer_text(&path), &request.url);
    buffer_free(&path);

    struct document answer;
    int http_status = 0;
    if (status == TALLY_OK) {
        status = source_fetch_json(search, request, &answer, &http_status);
    }
    if (status == TALLY_OK) {
        status = accept_answer(search, &answer);
    }
    if (status == TALLY_IO && http_status == 401) {
        call_wrap(search->call, status, "the login is no longer valid");
        return token_file_advise(search, file);
    }
    return call_wrap(search->call, status, "role %s in account %s", role, account);
}

tally_status source_sso(struct search *search)
{
    const struct profile *profile = &search->profile;
    if (profile_get(profile, keys[ACCOUNT_ID]) == NULL &&
        profile_get(profile, keys[ROLE_NAME]) == NULL) {
        return TALLY_OK;
    }
    /* The legacy form has no session, and its token cannot be refreshed. */
    const char *session = profile_get(profile, "sso_session");
    struct token_file file = {.folder = "~/.aws/sso/cache",
                              .key = config_either(session, profile_get(profile, keys[START_URL])),
                              .digest = EVP_sha1(),
                              .expiry_path = "expiresAt",
                              .secret_paths = (const char *const[]){"accessToken", NULL},
                              .command = "aws sso login",
                              .address = session != NULL ? address_refresh : NULL,
                              .margin_us = REFRESH_MARGIN_US};
    tally_status status = check_settings(profile, search->call);
    if (status == TALLY_OK) {
        status = token_file_load(search, &file);
    }
    if (status == TALLY_OK) {
        status = get_role_credentials(search, &file);
    }
    return call_wrap(search->call, status, "SSO for the profile \"%s\"", profile->name);
}
