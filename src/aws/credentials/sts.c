/* A role's credentials from STS: for other credentials (AssumeRole), or for an OpenID Connect token
 * as EKS and CI systems give out (AssumeRoleWithWebIdentity). */
#include <expat.h>
#include <inttypes.h>
#include <stdio.h>

#include "aws/credentials/token_file.h"
#include "aws/sigv4.h"
#include "base/text.h"
#include "json/writer.h"

enum { ERROR_CODE = PART_COUNT, REQUEST_ID };

static const char *const elements[] = {
    "AccessKeyId", "SecretAccessKey",     "SessionToken",
    "Expiration",  [ERROR_CODE] = "Code", [REQUEST_ID] = "RequestId"};

struct picker {
    struct arena *arena;
    struct buffer text; /* since the last start tag */
    const char *values[COUNT_OF(elements)];
    bool failed; /* out of memory */
};

static void on_start(void *context, const char *name, const char **attributes)
{
    buffer_clear(&((struct picker *)context)->text);
}

static void on_text(void *context, const char *text, int size)
{
    struct picker *picker = context;
    buffer_put(&picker->text, text, (size_t)size);
    picker->failed |= picker->text.failed;
}

static void on_end(void *context, const char *name)
{
    struct picker *picker = context;
    for (size_t i = 0; i < COUNT_OF(elements); i++) {
        if (strcmp(name, elements[i]) == 0) {
            char *text = arena_text(picker->arena, picker->text.bytes, picker->text.size);
            picker->failed |= text == NULL;
            picker->values[i] = text == NULL ? NULL : config_trim(text);
        }
    }
}

static enum XML_Error pick(struct picker *picker, const char *xml)
{
    XML_Parser parser = XML_ParserCreate(NULL);
    if (parser == NULL) {
        return XML_ERROR_NO_MEMORY;
    }
    XML_SetUserData(parser, picker);
    XML_SetElementHandler(parser, on_start, on_end);
    XML_SetCharacterDataHandler(parser, on_text);
    XML_Parse(parser, xml, (int)strlen(xml), XML_TRUE);
    enum XML_Error error = picker->failed ? XML_ERROR_NO_MEMORY : XML_GetErrorCode(parser);
    XML_ParserFree(parser);
    buffer_free(&picker->text);
    return error;
}

static tally_status accept_reply(struct search *search, struct source_reply *reply)
{
    struct picker picker = {.arena = search->arena};
    enum XML_Error error = pick(&picker, reply->body);
    if (error == XML_ERROR_NO_MEMORY) {
        return call_no_memory(search->call);
    }
    if (reply->status != 200) {
        if (picker.values[REQUEST_ID] != NULL) {
            snprintf(reply->request_id, sizeof reply->request_id, "%s", picker.values[REQUEST_ID]);
        }
        return source_refusal(search, reply, picker.values[ERROR_CODE]);
    }
    if (error != XML_ERROR_NONE) {
        return call_fail(search->call, TALLY_IO, "its answer is not XML");
    }
    return source_accept(search, picker.values, elements) == TALLY_OK ? TALLY_OK : TALLY_IO;
}

/* A request's parameters. Those that are NULL are left out. */
struct assumption {
    const char *role;
    const char *session;
    const char *web_identity_token;
    const char *external_id;
    const char *duration_seconds;
};

static void put_parameter(struct buffer *form, const char *name, const char *value)
{
    if (value != NULL) {
        buffer_printf(form, "&%s=", name);
        sigv4_put_escaped(form, value);
    }
}

/* `source` signs the request. It is NULL for a web identity. */
static tally_status assume(struct search *search, const struct assumption *assumption,
                           const struct credentials *source)
{
    struct http_request request = {
        .method = "POST",
        .headers = {{"Content-Type", "application/x-www-form-urlencoded; charset=utf-8"}},
        .timeout_us = SERVICE_TIMEOUT_US};
    tally_status status = source_url(search, "sts", search->region, "", &request.url);
    if (status != TALLY_OK) {
        return status;
    }
    char session[32];
    snprintf(session, sizeof session, "tally-%" PRId64, source_wall_us(search) / SECOND_US);
    struct buffer form = {0};
    buffer_printf(&form, "Action=AssumeRole%s&Version=2011-06-15",
                  source == NULL ? "WithWebIdentity" : "");
    put_parameter(&form, "RoleArn", assumption->role);
    put_parameter(&form, "RoleSessionName", config_either(assumption->session, session));
    put_parameter(&form, "WebIdentityToken", assumption->web_identity_token);
    put_parameter(&form, "ExternalId", assumption->external_id);
    put_parameter(&form, "DurationSeconds", assumption->duration_seconds);
    request.body = buffer_slice(&form);

    bool ready = !form.failed;
    if (ready && source != NULL) {
        struct signer signer = {.credentials = *source,
                                .region = search->region,
                                .service = "sts",
                                .wall_us = source_wall_us(search)};
        ready = sigv4_derive_key(&signer) && sigv4_sign(&signer, &request, search->arena);
    }
    struct source_reply reply = {0};
    status = ready ? source_fetch(search, request, SERVICE_ATTEMPTS, &reply)
                   : call_no_memory(search->call);
    buffer_free(&form);
    if (status == TALLY_OK) {
        status = accept_reply(search, &reply);
    }
    return call_wrap(search->call, status, "STS");
}

/* The variables and the profile fill each other's gaps. Where both have a setting, the place that
 * names the token wins. */
static const char *web_setting(const struct search *search, const char *variable, const char *key)
{
    const char *own = profile_get(&search->profile, key);
    if (search->profile_name != NULL || search->depth > 0) {
        return own;
    }
    return config_variable("AWS_WEB_IDENTITY_TOKEN_FILE") != NULL
               ? config_either(config_variable(variable), own)
               : config_either(own, config_variable(variable));
}

/* The token is read each time, since the platform replaces it. */
tally_status source_web_identity(struct search *search)
{
    const char *path =
        web_setting(search, "AWS_WEB_IDENTITY_TOKEN_FILE", "web_identity_token_file");
    if (path == NULL) {
        return TALLY_OK;
    }
    struct assumption assumption = {
        .role = web_setting(search, "AWS_ROLE_ARN", "role_arn"),
        .session = web_setting(search, "AWS_ROLE_SESSION_NAME", "role_session_name")};
    if (assumption.role == NULL) {
        return call_fail(search->call, TALLY_INVALID,
                         "a web identity token needs AWS_ROLE_ARN too, or the profile's role_arn");
    }
    tally_status status = source_read_token(search, path, &assumption.web_identity_token);
    if (status == TALLY_OK) {
        status = assume(search, &assumption, NULL);
    }
    return call_wrap(search->call, status, "web identity for %s", assumption.role);
}

static tally_status read_assumption(struct search *search, struct assumption *assumption)
{
    const struct profile *profile = &search->profile;
    *assumption = (struct assumption){.role = profile_get(profile, "role_arn"),
                                      .session = profile_get(profile, "role_session_name"),
                                      .external_id = profile_get(profile, "external_id"),
                                      .duration_seconds = profile_get(profile, "duration_seconds")};
    uint64_t seconds = 0;
    if (assumption->duration_seconds != NULL &&
        !text_to_u64(assumption->duration_seconds, &seconds)) {
        return call_fail(search->call, TALLY_INVALID,
                         "the duration_seconds of the profile \"%s\" is not a whole number",
                         profile->name);
    }
    return TALLY_OK;
}

tally_status source_assume_role(struct search *search, struct credentials source)
{
    struct assumption assumption;
    tally_status status = read_assumption(search, &assumption);
    if (status != TALLY_OK) {
        return status;
    }
    return call_wrap(search->call, assume(search, &assumption, &source), "assume %s",
                     assumption.role);
}

static void put_member(struct buffer *out, const char *separator, const char *name,
                       const char *value)
{
    if (value != NULL) {
        buffer_printf(out, "%s\"%s\": ", separator, name);
        json_put_string(out, value);
    }
}

/* The AWS CLI names its cache entry after the parameters, as Python writes JSON with sorted keys.
 */
static void put_cache_key(struct buffer *key, const struct assumption *assumption,
                          const char *mfa_serial)
{
    buffer_put_text(key, "{");
    if (assumption->duration_seconds != NULL) {
        buffer_printf(key, "\"DurationSeconds\": %s, ", assumption->duration_seconds);
    }
    put_member(key, "", "ExternalId", assumption->external_id);
    put_member(key, assumption->external_id != NULL ? ", " : "", "RoleArn", assumption->role);
    put_member(key, ", ", "RoleSessionName", assumption->session);
    put_member(key, ", ", "SerialNumber", mfa_serial);
    buffer_put_text(key, "}");
}

tally_status source_cached_role(struct search *search)
{
    static const char *const names[PART_COUNT] = {
        "Credentials/AccessKeyId", "Credentials/SecretAccessKey", "Credentials/SessionToken",
        "Credentials/Expiration"};
    struct assumption assumption;
    tally_status status = read_assumption(search, &assumption);
    if (status != TALLY_OK) {
        return status;
    }
    struct buffer key = {0};
    put_cache_key(&key, &assumption, profile_get(&search->profile, "mfa_serial"));
    struct token_file file = {.folder = "~/.aws/cli/cache",
                              .key = buffer_text(&key),
                              .digest = EVP_sha1(),
                              .expiry_path = names[PART_EXPIRATION],
                              .secret_paths = (const char *const[]){names[PART_SECRET], NULL},
                              .command = "aws sts get-caller-identity"};
    status = file.key == NULL ? call_no_memory(search->call) : token_file_load(search, &file);
    buffer_free(&key);
    if (status == TALLY_OK) {
        status = source_accept_document(search, &file.token, names);
    }
    return call_wrap(search->call, status,
                     "%s needs an MFA code, which only the AWS CLI can ask for", assumption.role);
}
