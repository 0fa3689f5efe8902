/* The credentials that `aws login` has saved. They last 15 minutes, and AWS Sign-In refreshes them
 * for whoever proves to hold the session's key. */
#include "aws/credentials/dpop.h"
#include "aws/credentials/token_file.h"

#define REFRESH_MARGIN_US (5 * 60 * SECOND_US)

static const char *const names[PART_COUNT] = {"accessToken/accessKeyId",
                                              "accessToken/secretAccessKey",
                                              "accessToken/sessionToken", "accessToken/expiresAt"};

static tally_status address_refresh(struct search *search, struct token_file *file,
                                    struct http_request *request)
{
    const char *region =
        config_either(document_get(&file->token, "signInRegion"),
                      config_either(profile_get(&search->profile, "region"), search->region));
    tally_status status = source_url(search, "signin", region, "v1/token", &request->url);
    if (status != TALLY_OK) {
        return status;
    }
    const char *key = config_either(document_get(&file->token, "dpopKey"), "");
    const char *proof = NULL;
    status = dpop_prove(key, request->url, search->arena, &proof, search->call);
    file->refused = status == TALLY_IO;
    http_set_header(request, "DPoP", proof);
    return status;
}

tally_status source_login(struct search *search)
{
    struct token_file file = {
        .folder = config_either(config_variable("AWS_LOGIN_CACHE_DIRECTORY"), "~/.aws/login/cache"),
        .key = profile_get(&search->profile, "login_session"),
        .digest = EVP_sha256(),
        .expiry_path = names[PART_EXPIRATION],
        .secret_paths =
            (const char *const[]){names[PART_KEY_ID], names[PART_SECRET], names[PART_TOKEN], NULL},
        .command = "aws login",
        .address = address_refresh,
        .margin_us = REFRESH_MARGIN_US};
    if (file.key == NULL) {
        return TALLY_OK;
    }
    tally_status status = token_file_load(search, &file);
    if (status == TALLY_OK) {
        status = source_accept_document(search, &file.token, names);
    }
    return call_wrap(search->call, status, "the login_session of the profile \"%s\"",
                     search->profile.name);
}
