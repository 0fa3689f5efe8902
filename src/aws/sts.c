/* Credentials for an OpenID Connect token (EKS, CI systems), by STS's AssumeRoleWithWebIdentity. */
#include <expat.h>
#include <inttypes.h>

#include "aws/endpoint.h"
#include "aws/sigv4.h"
#include "aws/source.h"

#define TIMEOUT_US (10 * SECOND_US)
#define ATTEMPTS 4
#define ERROR_CODE PART_COUNT
#define LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

static const char *const elements[] = {"AccessKeyId", "SecretAccessKey", "SessionToken",
                                       "Expiration", [ERROR_CODE] = "Code"};

struct identity {
    const char *token_path;
    const char *role;
    const char *session; /* may be NULL */
};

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

/* Of an error only the code is shown: the text beside it may quote the request. */
static tally_status accept_reply(struct search *search, const struct source_reply *reply)
{
    struct picker picker = {.arena = search->arena};
    enum XML_Error error = pick(&picker, reply->body);
    if (error == XML_ERROR_NO_MEMORY) {
        return call_no_memory(search->call);
    }
    if (reply->status != 200) {
        const char *code = picker.values[ERROR_CODE];
        bool shown = code != NULL && code[strspn(code, LETTERS)] == '\0';
        return call_fail(search->call, TALLY_IO, "STS answered with HTTP status %d%s%.64s",
                         reply->status, shown ? ", " : "", shown ? code : "");
    }
    if (error != XML_ERROR_NONE) {
        return call_fail(search->call, TALLY_IO, "STS's answer is not XML");
    }
    return source_accept(search, picker.values, elements) == TALLY_OK ? TALLY_OK : TALLY_IO;
}

static void put_form(struct buffer *form, const struct identity *identity, const char *token,
                     const struct host *host)
{
    buffer_put_text(form, "Action=AssumeRoleWithWebIdentity&Version=2011-06-15&RoleArn=");
    sigv4_put_escaped(form, identity->role);
    buffer_put_text(form, "&WebIdentityToken=");
    sigv4_put_escaped(form, token);
    buffer_put_text(form, "&RoleSessionName=");
    if (identity->session != NULL) {
        sigv4_put_escaped(form, identity->session);
    } else {
        buffer_printf(form, "tally-%" PRId64, host->wall_us(host) / SECOND_US);
    }
}

/* The token is read each time, since the platform replaces it. */
static tally_status assume_role(struct search *search, const struct identity *identity)
{
    struct http_request request = {
        .method = "POST",
        .headers = {{"Content-Type", "application/x-www-form-urlencoded; charset=utf-8"}},
        .timeout_us = TIMEOUT_US};
    const char *token = NULL;
    tally_status status = source_read_token(search, identity->token_path, &token);
    if (status == TALLY_OK) {
        status = endpoint_of_service(NULL, "sts", search->region, &search->profile, search->arena,
                                     &request.url, search->call);
    }
    if (status != TALLY_OK) {
        return status;
    }
    struct buffer form = {0};
    struct source_reply reply = {0};
    put_form(&form, identity, token, search->call->host);
    request.body = buffer_slice(&form);
    status = form.failed ? call_no_memory(search->call)
                         : source_fetch(search, request, ATTEMPTS, &reply);
    buffer_free(&form);
    return status == TALLY_OK ? accept_reply(search, &reply) : status;
}

tally_status source_web_identity(struct search *search)
{
    const struct profile *profile = &search->profile;
    struct identity identity = {config_variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
                                config_variable("AWS_ROLE_ARN"),
                                config_variable("AWS_ROLE_SESSION_NAME")};
    const char *role_setting = "AWS_ROLE_ARN";
    if (identity.token_path == NULL || search->profile_name != NULL) {
        identity = (struct identity){profile_get(profile, "web_identity_token_file"),
                                     profile_get(profile, "role_arn"),
                                     profile_get(profile, "role_session_name")};
        role_setting = "the profile's role_arn";
    }
    if (identity.token_path == NULL) {
        return TALLY_OK;
    }
    if (identity.role == NULL) {
        return call_fail(search->call, TALLY_INVALID, "a web identity token needs %s too",
                         role_setting);
    }
    return call_wrap(search->call, assume_role(search, &identity), "web identity for %s",
                     identity.role);
}
